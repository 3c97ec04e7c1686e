//! The program, run as users run it, on the model that `python/record_tiny_decoder.py` made.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiny");
const PROMPTS: [&str; 2] = ["Why is the sky blue?", "日本"];

/// The standard output of a success, or the standard error of a failure.
fn run(model: &Path, options: &str, prompts: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_generate"));
    command.current_dir(model).arg("--model=.").args(options.split_whitespace()).args(prompts);
    let output = command.output().unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

fn tokens(options: &str) -> Vec<Vec<i64>> {
    let printed = run(TINY.as_ref(), &format!("--ids {options}"), &PROMPTS).unwrap();
    printed
        .lines()
        .map(|it| it.split_whitespace().map(|it| it.parse().unwrap()).collect())
        .collect()
}

#[test]
fn both_roads_give_the_tokens_of_transformers() {
    let recorded: Value = serde_json::from_str(include_str!("tiny/expected.json")).unwrap();
    let sampled = "--temperature 1.5 --top-k 20 --top-p 0.8 --seed 7";
    for road in ["", "--program decoder.pt2"] {
        for (name, options) in [("greedy", ""), ("raw", "--raw"), ("sampled", sampled)] {
            let found = tokens(&format!("--max-tokens 24 {road} {options}"));
            assert_eq!(json!(found), recorded[name], "{name} {road}");
        }
    }
    let first = |options| tokens(options).iter().map(|it| it[0]).collect::<Vec<_>>();
    assert_eq!(first("--max-tokens 3 --dtype bf16"), first("--max-tokens 3"));
    assert_eq!(first("--max-tokens 1 --temperature 1e-300 --top-k 0"), first("--max-tokens 1"));
}

#[test]
fn an_answer_ends_with_the_models_positions_and_is_plain_text() {
    let prompt = "a".repeat(70);
    for (road, room) in [("", 10), ("--program decoder.pt2", 2)] {
        let ids = run(TINY.as_ref(), &format!("--raw --ids {road}"), &[&prompt]).unwrap();
        assert_eq!(ids.split_whitespace().count(), room);
    }
    let text = run(TINY.as_ref(), "--raw --temperature 9 --top-k 0 --seed 1", &["a", "b"]).unwrap();
    assert!(
        text.contains("\\u{") && !text.contains(|it: char| it.is_control() && !"\n\t".contains(it))
    );
}

#[test]
fn what_cannot_be_run_is_refused_with_its_cause() {
    let long = "a".repeat(80);
    for (key, value, options, prompt, cause) in [
        ("model_type", json!("gemma"), "", "a", "\"gemma\""),
        ("rope_parameters", json!({"rope_type": "yarn"}), "", "a", "yarn"),
        ("num_attention_heads", json!(0), "", "a", "num_attention_heads"),
        ("num_hidden_layers", json!(3), "", "a", "model.layers.2"),
        ("other", json!(0), "--raw", "", "0 tokens"),
        ("other", json!(0), "--raw", &long, "80 tokens"),
        ("other", json!(0), "--top-p 0", "a", "--top-p"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for file in fs::read_dir(TINY).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let mut config: Value = serde_json::from_str(include_str!("tiny/config.json")).unwrap();
        config[key] = value;
        fs::write(folder.path().join("config.json"), format!("\u{feff}{config}")).unwrap();
        let message = run(folder.path(), options, &[prompt]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
