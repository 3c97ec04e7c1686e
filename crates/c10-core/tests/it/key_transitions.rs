use std::fmt::Write;
use std::sync::Arc;

use c10_core::*;

use crate::tensor;

struct Marker;

impl Subclass for Marker {
    fn policy(&self) -> Policy {
        Policy::empty()
    }
}

#[derive(Default)]
struct Table(String);

impl Table {
    fn row(&mut self, step: &str, before: DispatchKeySet, after: &TensorImpl) {
        let counter = if after.version_counter().is_some() { "counter" } else { "-" };
        writeln!(self.0, "{step:<30} | {before:<80} | {counter:<7} | {}", after.keys()).unwrap();
    }
}

fn table(fill: impl FnOnce(&mut Table)) -> String {
    let mut table = Table(format!("{:<30} | {:<80} | version | after\n", "step", "before"));
    fill(&mut table);
    table.0
}

fn construct_on_each_backend(table: &mut Table) {
    for &backend in Backend::ALL {
        let keys = DispatchKey::Dense.on(backend).into();
        let tensor = TensorImpl::without_storage(keys, TypeMeta::UNDEFINED, None).unwrap();
        table.row(&format!("new on {backend}"), keys, &tensor);
    }
}

#[test]
fn construction() {
    insta::assert_snapshot!(table(construct_on_each_backend));
}

#[test]
fn construction_in_inference_mode() {
    let _scope = modes::inference(true);
    insta::assert_snapshot!(table(construct_on_each_backend));
}

#[test]
fn views_copies_subclasses_and_backend_changes() {
    let normal = tensor(&[0f32], &[1]);
    let inference = {
        let _scope = modes::inference(true);
        tensor(&[0f32], &[1])
    };
    let changed = |base: &TensorImpl, change: &dyn Fn(&mut TensorImpl)| {
        let mut tensor = base.clone();
        change(&mut tensor);
        tensor
    };
    let detach = |t: &TensorImpl| {
        t.shallow_copy_and_detach(t.version_counter().cloned(), Metadata::Mutable).unwrap()
    };
    let subclass = changed(&normal, &|t| t.set_subclass(Some(Arc::new(Marker))));
    let python = changed(&subclass, &|t| t.set_python_dispatch(true));

    insta::assert_snapshot!(table(|table| {
        for (name, base) in [("normal", &normal), ("inference", &inference), ("python", &python)] {
            let mut row = |step: &str, after: TensorImpl| {
                table.row(&format!("{name}: {step}"), base.keys(), &after)
            };
            row("view", base.view_with(Strided::default()));
            row(
                "new_view",
                TensorImpl::new_view(base.storage().unwrap().clone(), base.keys(), base.dtype()),
            );
            row("detach", detach(base));
            row("copy from normal", changed(base, &|t| t.shallow_copy_from(&normal)));
            row("copy from inference", changed(base, &|t| t.shallow_copy_from(&inference)));
            row("change to cuda", changed(base, &|t| t.change_backend(Device::CUDA).unwrap()));
            row("change to meta", changed(base, &|t| t.change_backend(Device::META).unwrap()));
            let _scope = modes::inference(true);
            row("detach in inference", detach(base));
        }
        table.row("install a subclass", normal.keys(), &subclass);
        table.row("set_python_dispatch", subclass.keys(), &python);
        let _scope = modes::exclude(DispatchKey::Python);
        table.row("detach, Python excluded", python.keys(), &detach(&python));
    }));
}
