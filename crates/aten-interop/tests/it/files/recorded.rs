//! Every good fixture gives what PyTorch, NumPy or safetensors read from it.

use aten_interop::open;
use aten_native::Tensor;
use serde_json::{Value, json};

use super::support::{bytes_of, fixture, map};

fn check(found: &Tensor, expected: &Value, same_layout: bool, context: &str) {
    assert_eq!(found.dtype().name(), expected["dtype"], "{context}");
    if let Some(components) = expected["components"].as_array() {
        let parts = found.unbind(0).unwrap();
        assert!(found.is_nested() && parts.len() == components.len(), "{context}");
        return parts.iter().zip(components).for_each(|(a, b)| check(a, b, true, context));
    }
    let hex: String = bytes_of(found).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, expected["bytes"], "{context}");
    assert_eq!(json!(found.sizes().unwrap()), expected["sizes"], "{context}");
    if found.numel().unwrap() > 0 {
        assert_eq!(json!(found.strides().unwrap()), expected["strides"], "{context}");
        if same_layout {
            assert_eq!(found.storage_offset().unwrap(), expected["offset"], "{context}");
        }
    }
}

#[test]
fn files_read_as_their_makers_read_them() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap();
    let expected = expected.as_object().unwrap();
    assert_eq!(expected.len(), fixture("good").read_dir().unwrap().count());

    for (file_name, tensors) in expected {
        let (path, tensors) = (fixture("good").join(file_name), tensors.as_object().unwrap());
        for file in [open(&path).unwrap(), map(&path).unwrap()] {
            assert!(
                file.tensors().iter().map(|info| info.name()).eq(tensors.keys()),
                "{file_name}"
            );
            for info in file.tensors() {
                let (tensor, name) = (file.get(info.name()).unwrap(), info.name());
                assert_eq!(
                    (info.dtype(), info.sizes()),
                    (Some(tensor.dtype()), tensor.sizes().ok())
                );
                // The safetensors library views one storage that is the whole file.
                let same_offset = !file_name.contains("safetensors");
                check(&tensor, &tensors[name], same_offset, &format!("{name} of {file_name}"));
            }
        }
    }
}
