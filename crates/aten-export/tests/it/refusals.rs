use aten_export::{Device, ErrorKind, Program, Result, ScalarType, Tensor};

use crate::support::{archive, edited, members, zipped};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == kind && parts.iter().all(|it| error.to_string().contains(it)),
        "{:?}: {error}",
        error.kind()
    );
}

fn ids(value: i64, sizes: [i64; 2]) -> Tensor {
    Tensor::full(sizes, value, ScalarType::Long, Device::CPU).unwrap()
}

#[test]
fn all_missing_operators_are_named_at_once_also_in_subgraphs() {
    let loaded = edited(
        "cond",
        &[("aten.sin.default", "aten.fft_fft.default"), ("aten.sum.default", "mine.total.default")],
    );
    assert_refused(loaded, ErrorKind::Unsupported, &["aten::fft_fft", "mine::total"]);
}

#[test]
fn a_bad_input_is_named_with_what_was_wanted_and_what_came() {
    let program = Program::load(archive("bert")).unwrap();
    let run =
        |first: Tensor, second: Tensor| program.run([("inputs_0", first), ("inputs_1", second)]);
    let good = || ids(1, [2, 5]);
    run(good(), good()).unwrap();
    assert_refused(
        program.run([("inputs_0", good())]),
        ErrorKind::InvalidArgument,
        &["`inputs_1` is missing", "int64"],
    );
    assert_refused(
        program.run([("ids", good())]),
        ErrorKind::InvalidArgument,
        &["`ids`", "inputs_0, inputs_1"],
    );
    assert_refused(
        run(good().to_dtype(ScalarType::Float).unwrap(), good()),
        ErrorKind::Dtype,
        &["`inputs_0` is float32", "int64"],
    );
    assert_refused(
        run(good(), good().select(0, 0).unwrap()),
        ErrorKind::Shape,
        &["`inputs_1` has sizes [5]"],
    );
    assert_refused(
        run(ids(1, [2, 500]), ids(1, [2, 500])),
        ErrorKind::Shape,
        &["`inputs_0`", "500", "130"],
    );
    let fixed = Program::load(archive("tree"))
        .unwrap()
        .run([("x", Tensor::zeros([2, 5, 9], ScalarType::Float, Device::CPU).unwrap())]);
    assert_refused(fixed, ErrorKind::Shape, &["`x` has sizes [2, 5, 9]", ", 5, 8]"]);
}

#[test]
fn an_index_out_of_range_names_its_node() {
    let results = Program::load(archive("bert"))
        .unwrap()
        .run([("inputs_0", ids(211, [2, 5])), ("inputs_1", ids(1, [2, 5]))]);
    assert!(results.unwrap_err().to_string().contains("node `embedding`"));
}

#[test]
fn a_guard_is_checked_and_one_that_is_not_understood_is_not_taken_as_true() {
    let guarded = |guard: &str| {
        edited("tree", &[(r#""guards_code": ["#, &format!(r#""guards_code": ["{guard}""#))])
    };
    let x = |count| [("x", Tensor::zeros([count, 5, 8], ScalarType::Float, Device::CPU).unwrap())];
    let even = guarded("L['x'].size()[0] % 2 == 0").unwrap();
    even.run(x(4)).unwrap();
    assert_refused(even.run(x(3)), ErrorKind::Shape, &["x"]);
    assert!(guarded("__import__('os').getpid() > 0").and_then(|it| it.run(x(4))).is_err());
    assert!(guarded(&format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000))).is_err());
}

#[test]
fn other_archives_are_refused_by_name_with_the_way_to_export() {
    let load = |names: &[&str]| {
        Program::load(
            zipped(&names.iter().map(|it| (it.to_string(), b"pt2".to_vec())).collect()).path(),
        )
    };
    assert_refused(
        load(&["serialized_exported_program.json"]),
        ErrorKind::Unsupported,
        &["before PyTorch 2.8", "torch.export.save"],
    );
    assert_refused(
        load(&["archive_format", "models/model.json", "data/weights/model.pt"]),
        ErrorKind::Unsupported,
        &["PyTorch 2.8"],
    );
    assert_refused(
        load(&["archive_format", "data/aotinductor/model/x.so"]),
        ErrorKind::Unsupported,
        &["AOTInductor", "torch.export.save"],
    );
    assert_refused(
        Program::load(archive("tree").with_extension("safetensors")),
        ErrorKind::Format,
        &["no program"],
    );
    assert_refused(
        edited("tree", &[(r#""major": 8"#, r#""major": 9"#)]),
        ErrorKind::Unsupported,
        &["schema is 9."],
    );
}

#[test]
fn a_weight_that_is_cut_short_is_named() {
    let mut members = members("tied");
    members.get_mut("data/weights/weight_0").unwrap().truncate(10);
    assert!(
        Program::load(zipped(&members).path())
            .unwrap_err()
            .to_string()
            .contains("the weight `layers.0.")
    );
}
