//! The keyset suite.

use c10_core::{Backend, DispatchKey, DispatchKeySet};
use serde_json::{Value, json};

use crate::scopes::Scopes;
use crate::step::{Outcome, Step, mask};

pub fn run(step: Step, scopes: &mut Scopes) -> Outcome {
    let (a, b) = (|| step.get::<DispatchKeySet>("a"), || step.get::<DispatchKeySet>("b"));
    let key = || step.get::<DispatchKey>("key");
    let set = |keys| json!({"mask": mask(keys)});
    let truth = |value: bool| json!({"value": value});
    Ok(match step.op() {
        "from_keys" => set(DispatchKeySet::of(&step.get::<Vec<_>>("keys")?)),
        "from_backends" => set(step.get::<Vec<Backend>>("backends")?.into_iter().collect()),
        "full_after" => set(DispatchKeySet::full_after(key()?)),
        "add" => set(a()?.add(key()?)),
        "remove" => set(a()?.remove(key()?)),
        "remove_backend" => set(a()?.remove_backend(step.get("backend")?)),
        "union" => set(a()? | b()?),
        "intersect" => set(a()? & b()?),
        "xor" => set(a()? ^ b()?),
        "difference" => set(a()? - b()?),
        "has" => truth(a()?.has(key()?)),
        "has_backend" => truth(a()?.has_backend(step.get("backend")?)),
        "has_all" => truth(a()?.has_all(b()?)),
        "has_any" => truth(a()?.has_any(b()?)),
        "in_alias" => truth(key()?.is_in_alias(step.get("alias")?)),
        "key_info" => key_info(key()?),
        "backend_info" => backend_info(step.get("backend")?),
        "describe" => describe(a()?),
        _ => scopes.run(step)?,
    })
}

fn key_info(key: DispatchKey) -> Value {
    json!({
        "mask": mask(key.to_set()),
        "functionality": key.functionality().to_string(),
        "backend": key.backend().map(Backend::name),
        "per_backend": key.is_per_backend(),
        "alias": key.is_alias(),
    })
}

fn backend_info(backend: Option<Backend>) -> Value {
    json!({
        "autograd_key": DispatchKey::autograd_for(backend).to_string(),
        "autograd_set": mask(DispatchKeySet::autograd_for(backend)),
        "autocast_set": mask(DispatchKeySet::autocast_for(backend)),
    })
}

fn describe(keys: DispatchKeySet) -> Value {
    let name = |key: DispatchKey| key.to_string();
    json!({
        "empty": keys.is_empty(),
        "highest_functionality": name(keys.highest_functionality()),
        "highest_backend": keys.highest_backend().map(Backend::name),
        "table_index": keys.table_index(),
        "highest_priority": keys.highest_priority().map(name),
        "highest_backend_key": keys.highest_backend_key().map(name),
        "legacy_key": keys.legacy_key().map(name),
        "keys": keys.iter().map(name).collect::<Vec<_>>(),
    })
}
