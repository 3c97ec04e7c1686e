//! The table in docs/pytorch.md names each operator's Rust function. `UPDATE=1` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use aten_native::registry;

const HEADING: &str = "| ATen | Rust |\n|---|---|\n";

/// Operators that have no function of their own, each under the one that does their work.
const STAND_INS: [(&str, &str); 38] = [
    ("Tensor::clone", "alias lift_fresh positive"),
    ("Tensor::deep_clone", "clone lift_fresh_copy"),
    ("Tensor::to", "_to_copy"),
    ("Tensor::conj", "_conj"),
    ("Tensor::neg_view", "_neg_view"),
    ("Tensor::item", "_local_scalar_dense is_nonzero"),
    ("Tensor::size", "sym_size"),
    ("Tensor::stride", "sym_stride"),
    ("Tensor::copy_", "copy"),
    ("Tensor::fill_", "fill"),
    ("Tensor::cat", "concat concatenate"),
    ("Tensor::expand", "broadcast_to"),
    ("Tensor::reshape", "_reshape_alias _unsafe_view"),
    ("Tensor::transpose", "swapaxes swapdims"),
    ("Tensor::movedim", "moveaxis"),
    ("Tensor::diagonal", "linalg_diagonal"),
    ("Tensor::adjoint", "matrix_H"),
    ("Tensor::chunk", "unsafe_chunk"),
    ("Tensor::split", "unsafe_split"),
    ("Tensor::split_with_sizes", "unsafe_split_with_sizes"),
    ("Tensor::empty_strided", "empty_permuted new_empty_strided"),
    ("Tensor::nonzero", "nonzero_numpy"),
    ("Tensor::unique", "_unique"),
    ("Tensor::unique_consecutive", "unique_dim_consecutive"),
    ("Tensor::vector_norm", "linalg_norm norm _weight_norm _weight_norm_interface"),
    ("Tensor::normal_", "normal normal_functional"),
    ("Tensor::softmax", "_softmax _safe_softmax"),
    ("Tensor::log_softmax", "_log_softmax"),
    ("functional::conv2d", "_convolution convolution"),
    ("functional::embedding", "embedding_renorm_"),
    ("functional::embedding_bag", "_embedding_bag _embedding_bag_forward_only"),
    (
        "functional::batch_norm",
        "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training",
    ),
    ("functional::layer_norm", "native_layer_norm"),
    ("functional::group_norm", "native_group_norm"),
    ("functional::scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"),
    ("functional::dropout", "alpha_dropout feature_alpha_dropout feature_dropout native_dropout"),
    (
        "functional::pad",
        "_pad_circular constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d",
    ),
    // These check a program, or are a step of a recurrent layer.
    (
        "",
        "_assert_async _assert_scalar _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell",
    ),
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

/// The methods that are written by hand, and those that are declared with their operators.
fn functions() -> BTreeSet<String> {
    let files = root().join("crates/aten-native/src/tensor").read_dir().unwrap();
    let source: String =
        files.filter_map(|it| std::fs::read_to_string(it.unwrap().path()).ok()).collect();
    let names = source
        .split("pub fn ")
        .skip(1)
        .map(|it| it.split(['(', '<']).next().unwrap())
        .chain(["clone"]);
    names
        .map(|it| format!("Tensor::{it}"))
        .chain(registry::all().filter_map(|it| it.rust_name()))
        .collect()
}

fn table() -> String {
    let (functions, mut rows) = (functions(), BTreeMap::<_, BTreeSet<_>>::new());
    let names: BTreeSet<_> =
        registry::all().map(|it| it.name()[6..].split('.').next().unwrap()).collect();
    for overload in registry::all() {
        let name = overload.name()[6..].split('.').next().unwrap();
        let in_place = name.strip_prefix("__i").map(|it| format!("__{it}"));
        let bases = [
            name.strip_suffix('_'),
            in_place.as_deref(),
            name.strip_suffix("_copy").filter(|_| overload.rust_name().is_none()),
        ];
        let row = bases.into_iter().flatten().find_map(|it| names.get(it).copied()).unwrap_or(name);
        let by_hand = Some(format!("Tensor::{name}"))
            .filter(|it| functions.contains(it) && !["clone", "copy"].contains(&name));
        let public = |it: String| {
            if it.contains("::upsample_") { "functional::interpolate".into() } else { it }
        };
        rows.entry(row).or_default().extend(overload.rust_name().map(public).or(by_hand));
    }
    let row = |(name, own): (&str, BTreeSet<String>)| {
        let stand_in =
            STAND_INS.iter().find(|it| it.1.split(' ').any(|it| it == name)).map(|it| it.0);
        let own: Vec<_> = own.iter().map(|it| format!("`{it}`")).collect();
        match stand_in {
            _ if !own.is_empty() => {
                format!("| `{name}` | {} |\n", own.join(", ").replace(", `Tensor::", ", `"))
            }
            Some("") => format!("| `{name}` | `registry::find` |\n"),
            Some(other) if functions.contains(other) => format!("| `{name}` | See `{other}` |\n"),
            _ => panic!("{name} has no Rust function"),
        }
    };
    rows.into_iter().map(row).collect()
}

#[test]
fn each_operator_has_a_row_with_its_rust_function() {
    let path = root().join("docs/pytorch.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let wanted = format!("{}{HEADING}{}", page.split(HEADING).next().unwrap(), table());
    if std::env::var_os("UPDATE").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(page == wanted, "run `UPDATE=1 cargo test -p repo-tests`");
}
