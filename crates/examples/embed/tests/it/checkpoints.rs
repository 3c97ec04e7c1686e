//! The same model, as different programs save it.

use std::fs;

use aten_native::ScalarType;
use serde_json::{Value, json};

use crate::{Folder, WIDTH, assert_close, recorded, tiny};

#[test]
fn names_may_have_a_prefix_and_come_from_tensorflow() {
    let folder = Folder::new().with_weights(|name, weight| {
        let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        (format!("bert.{name}"), weight)
    });
    assert_close(&folder.embed(""), &recorded("gelu"));
}

#[test]
fn weights_may_have_any_float_dtype() {
    for dtype in [ScalarType::Half, ScalarType::BFloat16, ScalarType::Double] {
        let folder = Folder::new().with_weights(|name, it| (name, it.to_dtype(dtype).unwrap()));
        assert_close(&folder.embed(""), &recorded("gelu"));
    }
}

#[test]
fn weights_may_start_at_any_address() {
    let file = fs::read(tiny("model.safetensors")).unwrap();
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    for spaces in 1..4 {
        let length = (header.len() + spaces) as u64;
        let shifted = [&length.to_le_bytes(), header, &b"   "[..spaces], data].concat();
        let folder = Folder::new().with_file("model.safetensors", shifted);
        assert_close(&folder.embed(""), &recorded("gelu"));
    }
}

#[test]
fn a_config_may_be_older_than_model_type_and_have_a_byte_order_mark() {
    let config = json!({
        "hidden_size": 21, "intermediate_size": 203, "layer_norm_eps": 0.001,
        "num_attention_heads": 3, "num_hidden_layers": 2,
    });
    let folder = Folder::new().with_file("config.json", format!("\u{feff}{config}"));
    assert_close(&folder.embed(""), &recorded("gelu"));
}

#[test]
fn a_text_of_no_tokens_gives_zeros() {
    let folder = Folder::new()
        .with_json("tokenizer.json", "post_processor", Value::Null)
        .with_file("texts.txt", "\n\ncat\n\n");
    let is_zero = |row: &[f32]| row.iter().all(|&value| value == 0.0);
    let zeros: Vec<_> = folder.embed("--batch 2").chunks(WIDTH).map(is_zero).collect();
    assert_eq!(zeros, [true, true, false, true]);
}
