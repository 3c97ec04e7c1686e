//! The tables of keys, device types and dtypes, against `dispatch_keys.json`.

use c10_core::{
    Backend, DeviceType, DispatchKey as Key, DispatchKeySet as Set, ScalarType, TypeMeta,
};
use serde_json::{Value, json};

fn recorded(table: &str) -> Value {
    include_str!("../../dispatch_keys.json").parse::<Value>().unwrap()[table].take()
}

fn assert_table(table: &str, rows: impl IntoIterator<Item = Value>) {
    let (rows, expected) = (Vec::from_iter(rows), recorded(table));
    let expected = expected.as_array().unwrap();
    rows.iter().zip(expected).for_each(|(row, expected)| assert_eq!(row, expected));
    assert_eq!(rows.len(), expected.len(), "rows of {table}");
}

fn mask(keys: Set) -> String {
    format!("{:#018x}", keys.bits())
}

fn functionalities() -> impl Iterator<Item = Key> {
    Key::all().filter(|key| key.to_set().bits().count_ones() == 1)
}

fn runtime_keys() -> Vec<Key> {
    let mut keys: Vec<_> =
        Key::all().filter(|key| !key.is_alias() && !key.is_per_backend()).collect();
    keys.sort_by_key(|key| key.to_set().table_index());
    keys
}

#[test]
fn backends() {
    let autograd = |backend| {
        json!({
            "autograd_key": Key::autograd_for(backend).to_string(),
            "autograd_set": mask(Set::autograd_for(backend)),
            "autocast_set": mask(Set::autocast_for(backend)),
        })
    };
    assert_eq!(autograd(None), recorded("no_backend"));
    let rows = Backend::ALL.iter().map(|&backend| {
        let mut row = autograd(Some(backend));
        row["name"] = json!(backend.name());
        row["bit"] = json!(Set::from(backend).bits().ilog2());
        row
    });
    assert_table("backends", rows);
}

#[test]
fn functionality_keys() {
    let rows = functionalities().map(|key| {
        json!({
            "name": key.to_string(),
            "bit": key.to_set().bits().ilog2(),
            "priority": key.code(),
            "per_backend": key.is_per_backend(),
            "table_offset": key.to_set().table_index(),
        })
    });
    assert_table("functionalities", rows);
}

#[test]
fn dispatch_table_slots() {
    assert_eq!(json!(Set::TABLE_SIZE), recorded("table_size"));
    let rows = runtime_keys().into_iter().map(|key| {
        let mut row = json!({
            "name": key.to_string(),
            "code": key.code(),
            "functionality": key.functionality().to_string(),
            "backend": key.backend().map(Backend::name),
            "mask": mask(key.to_set()),
            "table_index": key.to_set().table_index(),
            "is_backend_key": key.is_backend_key(),
        });
        if key.is_in_alias(Key::Autograd) {
            row["autograd_covers"] = json!(mask(key.autograd_covers()));
        }
        row
    });
    assert_table("runtime_keys", rows);
}

#[test]
fn alias_keys() {
    let rows = Key::all().filter(|key| key.is_alias()).map(|alias| {
        let members = runtime_keys().into_iter().filter(|key| key.is_in_alias(alias));
        json!({
            "name": alias.to_string(),
            "code": alias.code(),
            "mask": mask(alias.expand()),
            "runtime_keys": members.map(|key| key.to_string()).collect::<Vec<_>>(),
        })
    });
    assert_table("alias_keys", rows);
}

#[test]
fn named_sets() {
    let sets = [
        ("full", Set::FULL),
        ("backend_bitset_mask", Set::BACKENDS),
        ("default_included_set", Set::DEFAULT_INCLUDED),
        ("default_excluded_set", Set::AUTOCAST),
        ("python_ks", Set::PYTHON),
        ("sparse_ks", Key::Sparse.into()),
        ("sparse_csr_ks", Key::SparseCsr.into()),
        ("mkldnn_ks", Key::MkldnnCPU.into()),
        ("inplace_or_view_ks", Key::ADInplaceOrView.into()),
        ("autograd_dispatch_keyset", Set::AUTOGRAD),
        ("autograd_dispatch_keyset_with_ADInplaceOrView", Set::AUTOGRAD_AND_VIEW),
        ("autograd_nested", Key::AutogradNestedTensor.into()),
        ("autogradother_backends", Set::AUTOGRAD_OTHER_BACKENDS),
        ("autocast_dispatch_keyset", Set::AUTOCAST),
        ("after_autograd_keyset", Set::full_after(Key::AutogradOther)),
        ("after_ADInplaceOrView_keyset", Set::full_after(Key::ADInplaceOrView)),
        ("after_func_keyset", Set::full_after(Key::Functionalize)),
        (
            "functorch_transforms_ks",
            Set::of(&[
                Key::FuncTorchBatched,
                Key::FuncTorchVmapMode,
                Key::Batched,
                Key::VmapMode,
                Key::FuncTorchGradWrapper,
            ]),
        ),
        ("functorch_batched_ks", Key::FuncTorchBatched.into()),
        ("backend_functionality_keys", Set::BACKEND_FUNCTIONALITIES),
        ("functorch_wrapped_tensors", Set::FUNCTORCH_WRAPPED),
        ("tensor_subclass_like", Set::SUBCLASS_LIKE),
    ];
    let rows = sets.map(|(name, keys)| {
        let own = functionalities().filter(|&key| keys.has(key)).map(|key| key.to_string());
        let backends = Backend::ALL.iter().filter(|&&backend| keys.has_backend(backend));
        json!({
            "name": name,
            "mask": mask(keys),
            "functionalities": own.collect::<Vec<_>>(),
            "backends": backends.map(|backend| backend.name()).collect::<Vec<_>>(),
        })
    });
    assert_table("named_sets", rows);
}

#[test]
fn device_types() {
    let rows = DeviceType::ALL.iter().map(|&device_type| {
        let backend = Backend::of(device_type).map(Backend::name);
        json!({"name": device_type.name(), "code": device_type as u8, "backend": backend})
    });
    assert_table("device_types", rows);
}

#[test]
fn scalar_types() {
    let all = ScalarType::ALL.iter().map(|&dtype| TypeMeta::from(dtype));
    let rows = all.chain([TypeMeta::UNDEFINED]).map(|meta| {
        let dtype = meta.scalar_type();
        json!({
            "name": dtype.map_or("Undefined".into(), |dtype| format!("{dtype:?}")),
            "code": dtype.map_or(ScalarType::ALL.len(), |dtype| dtype as usize),
            "item_size": meta.item_size(),
            "floating": dtype.is_some_and(ScalarType::is_floating_point),
            "complex": dtype.is_some_and(ScalarType::is_complex),
        })
    });
    assert_table("scalar_types", rows);
}
