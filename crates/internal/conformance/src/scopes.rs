//! Steps on the thread's modes, which the keyset and impl suites share.

use c10_core::DispatchKeySet;
use c10_core::modes::{self, ModeGuard};
use serde_json::json;

use crate::step::{Failure, Outcome, Step, mask};

/// The open scopes, innermost last.
#[derive(Default)]
pub struct Scopes(Vec<ModeGuard>);

impl Scopes {
    pub fn run(&mut self, step: Step) -> Outcome {
        let keys = |name| step.get::<DispatchKeySet>(name);
        match step.op() {
            "enter_include" => self.0.push(modes::include(keys("keys")?)),
            "enter_exclude" => self.0.push(modes::exclude(keys("keys")?)),
            "enter_force" => self.0.push(modes::force(keys("included")?, keys("excluded")?)),
            "enter_inference" => self.0.push(modes::inference(step.get("enabled")?)),
            "enter_grad_mode" => self.0.push(modes::grad(step.get("enabled")?)),
            "exit" => drop(self.0.pop().ok_or(Failure::Broken("no scope is open".into()))?),
            "set_included" => modes::set_included(step.get("key")?, step.get("value")?),
            "set_excluded" => modes::set_excluded(step.get("key")?, step.get("value")?),
            "tls_has" => {
                let key = step.get("key")?;
                let (included, excluded) = (modes::included().has(key), modes::excluded().has(key));
                return Ok(json!({"included": included, "excluded": excluded}));
            }
            "tls_has_all" => {
                return Ok(json!({
                    "included": modes::included().has_all(keys("keys")?),
                    "excluded": modes::excluded().has_all(keys("keys")?),
                }));
            }
            _ => step.unknown()?,
        }
        Ok(json!({
            "included": mask(modes::included()),
            "excluded": mask(modes::excluded()),
            "inference_mode": modes::is_inference(),
            "grad_mode": modes::is_grad_enabled(),
        }))
    }
}

impl Drop for Scopes {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}
