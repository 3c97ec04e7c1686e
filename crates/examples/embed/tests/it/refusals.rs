use std::fs;

use aten_native::ScalarType;

use crate::{Folder, TEXTS};

const USUAL: &str = "--model . --out out.safetensors texts.txt";

#[track_caller]
fn assert_refused(folder: Folder, arguments: &str, reason: &str) {
    let output = folder.command(arguments).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && message.contains(reason), "{message}");
    assert!(!folder.path("out.safetensors").exists());
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    for name in ["config.json", "tokenizer.json", "model.safetensors", "texts.txt"] {
        let folder = Folder::new();
        fs::remove_file(folder.path(name)).unwrap();
        assert_refused(folder, USUAL, name);
        assert_refused(Folder::new().with_file(name, b"{\"\xff"), USUAL, name);
    }
    assert_refused(Folder::new(), "--model ./absent", "there is no folder ./absent");
    assert_refused(Folder::new(), "--model config.json", "config.json is a file");
    #[cfg(not(feature = "hub"))]
    assert_refused(Folder::new(), "", "--features hub");
}

#[test]
fn a_model_that_would_run_wrongly_is_refused() {
    let changed = |key, value: &str| Folder::new().with_config(key, value);
    assert_refused(changed("model_type", "roberta"), USUAL, "the architecture is `roberta`");
    assert_refused(changed("hidden_act", "mish"), USUAL, "`mish`");
    assert_refused(changed("position_embedding_type", "relative_key"), USUAL, "`relative_key`");
    assert_refused(Folder::new().with_config("is_decoder", true), USUAL, "is_decoder");
    assert_refused(Folder::new().with_file("config.json", "[]"), USUAL, "no model_type");
    let quantised = |name, it: aten_native::Tensor| (name, it.to_dtype(ScalarType::Char).unwrap());
    assert_refused(Folder::new().with_weights(quantised), USUAL, "quantised");
}

#[test]
fn files_that_do_not_belong_together_are_refused() {
    let changed = |key, value: u32| Folder::new().with_config(key, value);
    assert_refused(changed("num_attention_heads", 0), USUAL, "0 attention heads");
    assert_refused(changed("num_attention_heads", 4), USUAL, "4 attention heads");
    assert_refused(changed("intermediate_size", 200), USUAL, "config.json implies [200, 21]");
    assert_refused(changed("intermediate_size", 0), USUAL, "intermediate_size is 0");
    assert_refused(changed("num_hidden_layers", u32::MAX), USUAL, "encoder.layer.2.");
    let few_words = Folder::new().with_weights(|name, weight| match name.contains("word_") {
        true => (name, weight.narrow(0, 0, 10).unwrap()),
        false => (name, weight),
    });
    assert_refused(few_words, USUAL, "the model has only 10 tokens");
}

#[test]
fn other_encodings_are_refused_with_the_line() {
    let texts = |bytes: &[u8]| Folder::new().with_file("texts.txt", bytes);
    assert_refused(texts(b"tea\r\ncaf\xe9\r\n"), USUAL, "byte 4 of line 2, 0xe9, is not UTF-8");
    let unmarked: Vec<_> = TEXTS.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(texts(&unmarked), USUAL, "line 1 has a zero byte");
}

#[test]
fn options_out_of_range_are_refused() {
    for option in ["--batch 0", "--threads 0", "--max-tokens 0", "--max-tokens 1"] {
        let (name, _) = option.split_once(' ').unwrap();
        assert_refused(Folder::new(), &format!("{option} {USUAL}"), name);
    }
}

#[test]
fn a_bad_output_path_is_refused_before_the_model_is_read() {
    let refused = |out, reason| {
        assert_refused(Folder::new(), &format!("--model ./absent --out {out}"), reason);
    };
    refused("out.csv", "must end in .safetensors");
    refused("absent/out.safetensors", "cannot write absent/out.safetensors");
}
