use aten_export::{Device, LoadOptions, Program, Tensor};

use crate::support::{archive, assert_close, recorded};

fn names() -> Vec<String> {
    let paths =
        archive("any").parent().unwrap().read_dir().unwrap().map(|it| it.unwrap().file_name());
    paths.filter_map(|it| Some(it.to_str()?.strip_suffix(".pt2")?.to_owned())).collect()
}

#[test]
fn each_archive_gives_pytorchs_results_however_it_is_loaded() {
    assert!(names().len() >= 24);
    for name in names() {
        let path = archive(&name);
        // SAFETY: nothing writes to the repository's files.
        let mapped = unsafe { Program::load_mapped(&path) };
        for program in [Program::load(&path), LoadOptions::new().as_exported().load(&path), mapped]
        {
            let (program, (inputs, wanted)) = (program.unwrap(), recorded(&name));
            assert_close(&program.run(inputs).unwrap(), &wanted, &name);
            assert_eq!(
                program.run(program.sample_inputs().unwrap()).unwrap().len(),
                program.outputs().len()
            );
        }
    }
}

#[test]
fn sixteen_threads_that_share_a_program_get_the_bits_of_one() {
    for name in ["llama", "resnet", "state", "while"] {
        let (program, inputs) = (Program::load(archive(name)).unwrap(), recorded(name).0);
        let (start, run) = (std::sync::Barrier::new(16), || program.run(inputs.clone()).unwrap());
        // The first runs are at once too, since they fill what is made when first needed.
        let results = std::thread::scope(|scope| {
            let threads = [(); 16].map(|()| scope.spawn(|| (start.wait(), [run(), run()]).1));
            threads.map(|it| it.join().unwrap())
        });
        let alone = run();
        for found in results.as_flattened() {
            assert!(found.iter().zip(&alone).all(|(a, b)| a.equal(b).unwrap()), "{name}");
        }
    }
}

#[test]
fn a_batch_of_one_runs_though_its_range_starts_at_two() {
    let (inputs, wanted) = recorded("bert-core");
    let first = |it: &Tensor| it.narrow(0, 0, 1).unwrap();
    let found = Program::load(archive("bert"))
        .unwrap()
        .run(inputs.iter().map(|(name, it)| (name, first(it))));
    assert_close(&found.unwrap(), &[first(&wanted[0])], "bert");
}

#[test]
fn written_buffers_belong_to_a_state_and_never_to_the_program() {
    let program = Program::load(archive("state")).unwrap();
    let ones = Tensor::from_vec(vec![1f32; 80], [2, 5, 8]).unwrap();
    let first = |results: Vec<Tensor>| results[0].to_vec::<f32>().unwrap()[0];
    let mut state = program.new_state().unwrap();
    let kept = program.run_with(&mut state, [("x", &ones)]).unwrap();
    assert_eq!(first(program.run_with(&mut state, [("x", &ones)]).unwrap()), 42.);
    assert_eq!((first(kept), first(program.run([("x", &ones)]).unwrap())), (22., 22.));
    let other = Program::load(archive("state")).unwrap().run_with(&mut state, [("x", &ones)]);
    assert!(other.unwrap_err().to_string().contains("another program's"));
}

#[test]
fn on_meta_a_program_gives_sizes_and_no_data() {
    let (inputs, wanted) = recorded("resnet");
    let found = LoadOptions::new()
        .device(Device::META)
        .load(archive("resnet"))
        .unwrap()
        .run(inputs)
        .unwrap();
    assert_eq!(
        (found[0].device(), found[0].sizes().unwrap()),
        (Device::META, wanted[0].sizes().unwrap())
    );
}
