//! No change to an archive makes us panic. `DAMAGES=20000` tries more.

use aten_export::Program;
use serde_json::{Value, json};

use crate::support::{Dice, archive, members, zipped};

fn try_everything(path: &std::path::Path) -> bool {
    _ = aten_export::describe(path).map(|it| it.map(|it| it.to_string()));
    Program::load(path).and_then(|it| it.run(it.sample_inputs()?)).is_ok()
}

/// The JSON pointer of each value.
fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, it)| pointers(it, format!("{path}/{index}"), found)),
        Value::Object(entries) => {
            entries.iter().for_each(|(key, it)| pointers(it, format!("{path}/{key}"), found))
        }
        _ => {}
    }
    found.push(path);
}

/// Most changes keep a value's type, since the parser would stop at any other.
fn damage(document: &mut Value, dice: &mut Dice) {
    let mut all = Vec::new();
    pointers(document, String::new(), &mut all);
    let (place, other) = (dice.pick(&all), dice.pick(&all));
    let key = place.rsplit('/').next().unwrap();
    let alike: Vec<_> = all.iter().filter(|it| it.ends_with(key)).collect();
    let [alike, other] =
        [dice.pick(&alike), &other].map(|it| document.pointer(it).cloned().unwrap_or_default());
    match (document.pointer_mut(&place), dice.below(8)) {
        (None, _) => {}
        (Some(value), 0) => *value = other,
        (Some(Value::Array(items)), 1..4) => _ = items.pop(),
        (Some(Value::Array(items)), 4..6) => items.reverse(),
        (Some(value @ Value::Number(_)), _) => {
            *value = json!(dice.pick(&[0, 1, -1, 2, 7, 64, 1 << 47, i64::MAX, i64::MIN]))
        }
        (Some(Value::Bool(truth)), _) => *truth ^= true,
        (Some(value), _) => *value = alike,
    }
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
        (0..=dice.below(3)).for_each(|_| damage(&mut document, &mut dice));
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
