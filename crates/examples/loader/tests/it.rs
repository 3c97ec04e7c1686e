//! The program, run as users run it, against what `compare_loaders.py --record` got from PyTorch.

use std::path::Path;
use std::process::{Command, Output};

use aten_native::{Device, Result, ScalarType, Tensor};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn run(dataset: &Path, out: &Path, threads: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loader"));
    command.args(["--batch=4", "--side=19", "--threads", threads, "--out"]).args([out, dataset]);
    command.output().unwrap()
}

#[test]
fn batches_have_the_bits_of_pytorch_for_any_number_of_workers() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (out, tests) = (folder.path().join("out.safetensors"), Path::new(TESTS));
    let wanted = aten_interop::open(tests.join("expected.safetensors"))?.get_all()?;
    for threads in ["1", "5"] {
        assert!(run(&tests.join("samples.safetensors"), &out, threads).status.success());
        let found = aten_interop::open(&out)?.get_all()?;
        assert_eq!((found.len(), wanted.len()), (6, 6));
        for (name, wanted) in &wanted {
            assert!(found[name].dtype() == wanted.dtype() && found[name].equal(wanted)?, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_bad_dataset_is_refused_with_its_cause() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [dataset, out] = ["in", "out"].map(|it| folder.path().join(format!("{it}.safetensors")));
    for (sizes, lists, out, cause) in [
        ([2, 2, 4], 1, &out, "`images` must be"),
        ([2, 2, 3], 2, &out, "1 images and 2 lists"),
        ([0, 2, 3], 1, &out, "in image 0: it has no pixels"),
        ([2, 2, 3], 1, &dataset, "would replace"),
    ] {
        let images = Tensor::nested(&[Tensor::zeros(sizes, ScalarType::Byte, Device::CPU)?])?;
        let tokens = Tensor::nested_from_slices(&vec![[1i32]; lists])?;
        aten_interop::save(&dataset, [("images", images), ("tokens", tokens)])?;
        let output = run(&dataset, out, "2");
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    }
    Ok(())
}
