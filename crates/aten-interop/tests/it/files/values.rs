//! What a checkpoint holds beside its tensors.

use aten_interop::{Value, open};

use super::support::*;

#[test]
fn values_are_named_as_tensors_are() {
    let file = open(fixture("mixed/entries.pt")).unwrap();
    let value = |name| file.value(name).unwrap();
    assert_eq!(value("epoch").as_i64(), Some(3));
    assert_eq!(value("best").as_f64(), Some(0.5));
    assert_eq!(value("arguments.name").as_str(), Some("run"));
    assert_eq!(value("arguments.sizes.1").as_i64(), Some(4));
    assert!(matches!(value("w"), Value::Tensor(Some(info)) if info.name() == "w"));
    assert!(matches!(value(""), Value::Dict(root) if root.iter().len() == 9));
    assert!(file.value("arguments.absent").is_none());

    let training = open(fixture("good/training4.ckpt")).unwrap();
    assert_eq!(training.value("optimizer.param_groups.0.lr").unwrap().as_f64(), Some(0.001));
    assert!(matches!(
        training.value("numbers.4"),
        Some(Value::BigInt("1208925819614629174706176"))
    ));
}

#[test]
fn an_object_is_its_class_s_name_its_arguments_and_its_state() {
    let file = open(fixture("mixed/entries.pt")).unwrap();
    let object = |name| match file.value(name) {
        Some(Value::Object(object)) => object,
        other => panic!("{other:?}"),
    };
    assert_eq!(object("command").class(), "posix.system");
    assert_eq!(object("command").arguments().iter().next().unwrap().as_str(), Some("exit 1"));
    let Value::Dict(state) = object("arguments").state() else { panic!() };
    assert_eq!(state.get("rate").unwrap().as_f64(), Some(0.1));
}

#[test]
fn an_entry_that_is_no_tensor_here_is_listed_and_stops_no_other() {
    let file = open(fixture("mixed/entries.pt")).unwrap();
    for (name, reason) in
        [("sparse", "sparse"), ("meta", "meta"), ("quantized", "quantized"), ("labels", "U2")]
    {
        assert!(file.info(name).unwrap().refusal().unwrap().contains(reason), "{name}");
        assert_mentions(file.get(name), &["entries.pt", name, reason]);
    }
    assert!(file.get_all().unwrap().keys().eq(["w"]));
}
