//! Selecting and renaming, and the tree of a checkpoint.

use aten_interop::{Repack, Value, open, save};

use super::support::*;

fn with_names(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    save(scratch.path("in.pt"), names.iter().map(|name| (name, count(&[1])))).unwrap();
    scratch
}

#[test]
fn entries_are_selected_and_then_renamed() {
    let scratch = with_names(&["module.a.0.w", "module.b.1.w", "module.c", "ema"]);
    let recipe =
        Repack::new().rename("module.*", "*").rename("*.?.*", "*_*").only("module.*").drop("*c");
    for output in ["out.safetensors", "out.pt"] {
        scratch.repack(recipe.clone(), "in.pt", output).unwrap();
        assert!(scratch.all(output).keys().eq(["a_w", "b_w"]));
    }
}

#[test]
fn a_rule_that_matches_nothing_and_names_that_collide_are_errors() {
    let (scratch, new) = (with_names(&["a.w", "b.w"]), Repack::new);
    for (recipe, words) in [
        (new().only("x"), ["only `x`", "selects nothing"]),
        (new().drop("x"), ["drop `x`", "selects nothing"]),
        (new().keep("x"), ["keep `x`", "selects nothing"]),
        (new().lossy("x"), ["lossy `x`", "selects nothing"]),
        (new().rename("x*", "*"), ["rename `x*=*`", "selects nothing"]),
        (new().rename("a.w", "*"), ["rename `a.w=*`", "only 0"]),
        (new().rename("?.*", "*"), ["`w`", "twice"]),
    ] {
        for output in ["out.safetensors", "out.pt"] {
            assert_mentions(scratch.repack(recipe.clone(), "in.pt", output), &words);
        }
        assert_eq!(scratch.names(), ["in.pt"]);
    }
}

#[test]
fn a_checkpoint_keeps_its_tree_when_a_part_is_renamed() {
    let scratch = Scratch::new();
    scratch.copy("good/training2.ckpt", "in.pt");
    scratch.repack(Repack::new().rename("optimizer.*", "adam.*"), "in.pt", "out.pt").unwrap();
    let file = open(scratch.path("out.pt")).unwrap();
    let Some(Value::Dict(state)) = file.value("adam.state") else { panic!() };
    assert!(state.iter().map(|(key, _)| key.as_i64()).eq([Some(0), Some(1)]));
    assert!(matches!(file.value("adam.param_groups.0.betas"), Some(Value::Sequence(_))));
    assert!(file.value("optimizer").is_none());
}

#[test]
fn a_state_dict_s_metadata_never_becomes_a_key() {
    let scratch = Scratch::new();
    scratch.copy("good/state_dict.pth", "in.pt");
    scratch.repack(Repack::new().rename("*", "net.*"), "in.pt", "out.pt").unwrap();
    let file = open(scratch.path("out.pt")).unwrap();
    let Some(Value::Dict(root)) = file.value("") else { panic!() };
    assert_eq!(root.iter().len(), file.tensors().len());
}
