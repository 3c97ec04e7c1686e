//! What the targets for `.pt2` archives share.

#[path = "../../../aten-export/tests/it/edits.rs"]
mod edits;

use std::path::Path;
use std::sync::LazyLock;

use aten_export::{LoadOptions, Program, Tensor};
pub use edits::{Members, damage, zip};

pub const GRAPH: &str = "models/model.json";

/// The small archives of aten-export's tests. A changed loop need not end, which is no fault.
const NAMES: &str = "arithmetic-on-sizes aliases autocast bfloat16 channels-last cond data-sized \
                     grad-mode gru infinite-constants rotary state tied tree";

pub static ARCHIVES: LazyLock<Vec<Members>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../aten-export/tests/archives");
    let read = |name| edits::unzip(&std::fs::read(folder.join(format!("{name}.pt2"))).unwrap());
    NAMES.split(' ').map(read).collect()
});

/// Describes and loads `archive`, and hands the program to `run`. A refusal must name the file.
pub fn try_out(archive: &[u8], options: &LoadOptions, run: impl FnOnce(&Program)) {
    let path = crate::FOLDER.path().join("input.pt2");
    std::fs::write(&path, archive).unwrap();
    _ = aten_export::describe(&path).map(|it| it.map(|it| it.to_string()));
    match options.load(&path) {
        Ok(program) => run(&program),
        Err(error) => assert!(error.to_string().contains("input.pt2"), "{error}"),
    }
}

/// Work follows sizes, and a zero stride can make a tensor of any size.
fn is_small(tensor: &Tensor) -> bool {
    tensor.numel().is_ok_and(|it| it < 1 << 12)
}

pub fn run_samples(program: &Program) {
    let Ok(inputs) = program.sample_inputs() else { return };
    if inputs.iter().all(|it| is_small(&it.1)) {
        let results = program.run(inputs).unwrap_or_default();
        results.iter().filter(|it| is_small(it)).for_each(|it| _ = it.deep_clone());
    }
}
