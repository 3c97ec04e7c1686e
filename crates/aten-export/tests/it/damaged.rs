//! No change to an archive makes us panic. `DAMAGES=20000` tries more.

use aten_export::Program;

use crate::edits::damage;
use crate::support::{Dice, archive, members, zipped};

fn try_everything(path: &std::path::Path) -> bool {
    _ = aten_export::describe(path).map(|it| it.map(|it| it.to_string()));
    Program::load(path).and_then(|it| it.run(it.sample_inputs()?)).is_ok()
}

#[test]
fn a_changed_graph_runs_or_is_refused() {
    let count = std::env::var("DAMAGES").map_or(400, |it| it.parse().unwrap());
    let names = [
        "aliases",
        "cond",
        "state",
        "tied",
        "autocast",
        "data-sized",
        "arithmetic-on-sizes",
        "channels-last",
        "rotary",
        "resnet",
        "tree",
    ];
    let (originals, mut worked) = (names.map(members), 0);
    for seed in 0..count {
        let mut dice = Dice(seed);
        let mut members = dice.pick(&originals);
        let member = members
            .get_mut(dice.pick(&[
                "models/model.json",
                "models/model.json",
                "data/weights/model_weights_config.json",
            ]))
            .unwrap();
        let mut document = serde_json::from_slice(member).unwrap();
        (0..=dice.below(3)).for_each(|_| damage(&mut document, &mut |bound| dice.below(bound)));
        *member = document.to_string().into_bytes();
        let file = zipped(&members);
        worked += u64::from(
            std::panic::catch_unwind(|| try_everything(file.path()))
                .unwrap_or_else(|_| panic!("seed {seed}")),
        );
    }
    assert!(worked > count / 10 && worked < count, "{worked}");
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (bytes, file) =
        (std::fs::read(archive("tied")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    for len in (0..bytes.len()).step_by(97) {
        std::fs::write(file.path(), &bytes[..len]).unwrap();
        assert!(!try_everything(file.path()), "{len}");
    }
}
