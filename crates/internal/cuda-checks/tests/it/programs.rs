//! The recorded archives, on the device.

use std::path::PathBuf;

use aten_export::{LoadOptions, Profile, Program};
use aten_native::cuda::{self, Stream};
use aten_native::dispatch::{Call, DispatchMode, Returned};
use aten_native::modes;
use aten_native::{Device, ErrorKind, Result, ScalarType, Tensor};

use crate::{GPU, with_driver};

type Inputs = Vec<(String, Tensor)>;

/// These read values to choose a branch or a size, and the last multiplies complex numbers.
const ON_HOST: [&str; 5] = ["cond", "cond-2.9", "data-sized", "while", "rotary"];

/// Cargo runs tests in the package's folder, and the GPU bundle in its own.
fn folder() -> PathBuf {
    ["archives", "../../aten-export/tests/archives"]
        .map(PathBuf::from)
        .into_iter()
        .find(|it| it.exists())
        .unwrap()
}

/// A program, its inputs on the device, and PyTorch's results.
fn load(name: &str) -> Result<(Program, Inputs, Vec<Tensor>)> {
    let program = LoadOptions::new().device(GPU).load(folder().join(format!("{name}.pt2")))?;
    let mut tensors =
        aten_interop::open(folder().join(format!("{name}.safetensors")))?.get_all()?;
    let wanted = (0..).map_while(|index| tensors.remove(&index.to_string())).collect();
    let inputs = tensors.into_iter().map(|(name, it)| Ok((name, it.to_device(GPU)?)));
    Ok((program, inputs.collect::<Result<_>>()?, wanted))
}

fn changed(inputs: &Inputs, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Inputs> {
    inputs.iter().map(|(name, it)| Ok((name.clone(), change(it)?))).collect()
}

#[track_caller]
fn assert_close(found: &[Tensor], wanted: &[Tensor], name: &str) -> Result<()> {
    assert_eq!(found.len(), wanted.len(), "{name}");
    for (found, wanted) in found.iter().zip(wanted) {
        let tolerance = if wanted.dtype() == ScalarType::BFloat16 { 5e-2 } else { 1e-4 };
        let found = found.to_device(Device::CPU)?;
        assert!(
            found.allclose_with(wanted, tolerance, tolerance, true)?,
            "{name}: {found} and not {wanted}"
        );
    }
    Ok(())
}

#[test]
fn each_archive_gives_pytorchs_results_and_few_need_the_host() -> Result<()> {
    with_driver(|_| {
        let paths =
            folder().read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
        let names: Vec<_> =
            paths.filter_map(|it| Some(it.strip_suffix(".pt2")?.to_owned())).collect();
        assert!(names.len() >= 24);
        for name in &names {
            let ((program, inputs, wanted), mut profile) = (load(name)?, Profile::default());
            assert_close(&program.profile(&mut profile, inputs)?, &wanted, name)?;
            let is_marked = profile.to_string().contains("on the host: ");
            assert!(!is_marked || ON_HOST.contains(&name.as_str()), "{name}:\n{profile}");
            assert!(is_marked || name != "data-sized");
        }
        Ok(())
    })
}

#[test]
fn a_run_never_waits_and_repeated_sizes_are_one_graph() -> Result<()> {
    with_driver(|standin| {
        cuda::set_memory_caching(true);
        for name in ["llama", "resnet"] {
            let (program, inputs, wanted) = load(name)?;
            let others = changed(&inputs, |it| it.flip([0]))?;
            let counters = || standin.map(|it| it.counters());
            let start = counters();
            let mut results = vec![program.run(others.clone())?, program.run(inputs.clone())?];
            let recorded = counters();
            results.push(program.run(others)?);
            results.push(Stream::new(GPU)?.enter().and_then(|_scope| program.run(inputs))?);
            if let (Some(start), Some(recorded), Some(end)) = (start, recorded, counters()) {
                assert_eq!(
                    (end.host_waits, end.replays),
                    (start.host_waits, start.replays + 2),
                    "{name}"
                );
                assert_eq!(end.products, recorded.products, "{name}");
            }
            let flipped = wanted.iter().map(|it| it.flip([0])).collect::<Result<Vec<_>>>()?;
            for (found, wanted) in results.iter().zip([&flipped, &wanted, &flipped, &wanted]) {
                assert_close(found, wanted, name)?;
            }
        }
        Ok(())
    })
}

#[test]
fn an_input_that_is_written_or_restrided_keeps_its_meaning_from_the_cpu() -> Result<()> {
    with_driver(|_| {
        let (program, inputs, _) = load("written-input")?;
        let on_host = Program::load(folder().join("written-input.pt2"))?;
        // A view with an offset, so that `as_strided` reaches before it.
        let views = || {
            changed(&inputs, |it| {
                Tensor::stack(&[it.neg()?, it.clone()], 0)?.to_device(Device::CPU)?.i(1)
            })
        };
        let (ours, theirs) = (views()?, views()?);
        assert_close(&program.run(ours.clone())?, &on_host.run(theirs.clone())?, "written-input")?;
        assert!(ours[0].1.equal(&theirs[0].1)? && !ours[0].1.equal(&views()?[0].1)?);
        Ok(())
    })
}

#[test]
fn each_state_has_its_own_graph() -> Result<()> {
    with_driver(|standin| {
        let (program, ones) =
            (load("state")?.0, Tensor::ones([2, 5, 8], ScalarType::Float, Device::CPU)?);
        let (mut states, before) =
            ([program.new_state()?, program.new_state()?], standin.map(|it| it.counters().replays));
        for step in 0..8 {
            let results = program.run_with(&mut states[step % 2], [("x", &ones)])?;
            assert_eq!(results[0].to_vec::<f32>()?[0], 22. + 20. * (step / 2) as f32);
        }
        assert_eq!(standin.map(|it| it.counters().replays), before.map(|it| it + 4));
        Ok(())
    })
}

#[test]
fn a_bad_token_fails_its_own_run_alone() -> Result<()> {
    with_driver(|_| {
        let (program, good, wanted) = load("bert")?;
        let bad = changed(&good, |it| it.add(1_000_000))?;
        // The first is interpreted, the second recorded, and the rest are replayed.
        let runs = [&bad, &bad, &good, &bad, &good].map(|it| program.run(it.clone()));
        for (index, results) in runs.into_iter().enumerate().rev() {
            match index {
                2 | 4 => assert_close(&results?, &wanted, "bert")?,
                _ => assert_eq!(
                    results?[0].to_device(Device::CPU).unwrap_err().kind(),
                    ErrorKind::OutOfRange
                ),
            }
        }
        Ok(())
    })
}

#[test]
fn a_state_reports_a_bad_index_of_a_step_whose_results_were_never_read() -> Result<()> {
    with_driver(|_| {
        let (program, rows) = (load("state")?.0, Tensor::ones([3, 5, 8], ScalarType::Float, GPU)?);
        for bad_step in 0..4 {
            let mut state = program.new_state()?;
            let mut step = |row: i64| {
                let picks = Tensor::from_vec(vec![0, row], [2])?.to_device(GPU)?;
                program.run_with(&mut state, [("x", rows.index_select(0, &picks)?)])
            };
            (0..4).try_for_each(|it| step(if it == bad_step { 3 } else { 1 }).map(drop))?;
            assert_eq!(step(1)?[0].to_vec::<f32>().unwrap_err().kind(), ErrorKind::OutOfRange);
            step(1)?[0].to_vec::<f32>()?;
        }
        Ok(())
    })
}

#[test]
fn a_run_that_a_mode_sees_is_never_replayed() -> Result<()> {
    struct Watcher;
    impl DispatchMode for Watcher {
        fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
            call.forward()
        }
    }
    with_driver(|standin| {
        let ((program, inputs, wanted), before) =
            (load("tied")?, standin.map(|it| it.counters().replays));
        let _watching = modes::push(std::sync::Arc::new(Watcher));
        (0..3).try_for_each(|_| assert_close(&program.run(inputs.clone())?, &wanted, "tied"))?;
        assert_eq!(standin.map(|it| it.counters().replays), before);
        Ok(())
    })
}

#[test]
fn running_out_of_memory_is_an_error_after_which_the_program_works() -> Result<()> {
    with_driver(|_| {
        let (program, inputs, wanted) = load("encoder")?;
        let limited = |bytes: u64| {
            cuda::set_memory_limit(GPU, Some(bytes))?;
            let results = program.run(inputs.clone());
            cuda::set_memory_limit(GPU, None).and(results)
        };
        // In turn while it interprets, records and replays.
        for runs in [1, 3, 6] {
            assert_eq!(limited(0).unwrap_err().kind(), ErrorKind::OutOfMemory);
            for _ in 0..runs {
                assert_close(&program.run(inputs.clone())?, &wanted, "encoder")?;
            }
        }
        // The graph's memory is given up for a run that needs it.
        let allocated = || cuda::memory_stats(GPU).map(|it| it.allocated_bytes);
        let with_graph = allocated()?;
        limited(0).unwrap_err();
        assert!(allocated()? < with_graph);
        Ok(())
    })
}

#[test]
fn a_failing_driver_gives_an_error_or_the_right_answer() -> Result<()> {
    with_driver(|standin| {
        let Some(standin) = standin else { return Ok(()) };
        for nth in 1.. {
            let (program, inputs, wanted) = load("tied")?;
            standin.fail_call(nth);
            let outcomes = [(); 3].map(|()| program.run(inputs.clone()));
            let is_reached = standin.fail_call(0) == 0;
            for outcome in outcomes.into_iter().chain([Ok(program.run(inputs)?)]) {
                match outcome {
                    Ok(results) => {
                        assert_close(&results, &wanted, standin.failed_call().unwrap_or(""))?
                    }
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Device),
                }
            }
            if !is_reached {
                break;
            }
        }
        Ok(())
    })
}

#[test]
fn threads_share_a_program() -> Result<()> {
    with_driver(|_| {
        let (program, inputs, wanted) = load("encoder")?;
        let run = || {
            let _scope = Stream::new(GPU)?.enter()?;
            (0..6).try_for_each(|_| assert_close(&program.run(inputs.clone())?, &wanted, "encoder"))
        };
        std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(run)).into_iter().try_for_each(|it| it.join().unwrap())
        })
    })
}
