//! The verdict of the GPU bundle's script, with a script of a line for each of its programs.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const PROGRAMS: &str = "own-kernel thc-cuda-tests cuda-checks-tests interop-tests conformance-tests \
                        cuda-bench compute-sanitizer python3";

/// The status and the last line, when `changed` does `work` and the others succeed.
fn verdict(changed: &str, work: &str) -> (i32, String) {
    let bundle = tempfile::tempdir().unwrap();
    let (bin, script) = (bundle.path().join("bin"), bundle.path().join("run.sh"));
    fs::create_dir(&bin).unwrap();
    fs::write(&script, include_str!("../../run.sh")).unwrap();
    for name in PROGRAMS.split(' ') {
        let work = if name == changed { work } else { "" };
        fs::write(bin.join(name), format!("#!/bin/sh\n{work}\n")).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    let output = command.arg(script).env("PATH", path).env_remove("TORCH_PYTHON").output().unwrap();
    assert_eq!(fs::read_dir(bundle.path().join("logs")).unwrap().count(), 1);
    let last = String::from_utf8(output.stdout).unwrap().lines().last().unwrap().to_owned();
    (output.status.code().unwrap(), last)
}

#[test]
fn it_has_passed_only_if_nothing_was_skipped() {
    assert_eq!(verdict("cuda-bench", "echo 'device: X'"), (0, "PASSED on X".to_owned()));
    for (changed, work, status, first, last) in [
        ("interop-tests", "exit 1", 1, "FAILED", "interop-tests"),
        ("python3", "exit 1", 2, "INCOMPLETE", "pytorch"),
        ("thc-cuda-tests", "echo '..a::b is skipped: no room'", 2, "INCOMPLETE", " a::b"),
    ] {
        let (found, line) = verdict(changed, work);
        assert!(found == status && line.starts_with(first) && line.ends_with(last), "{line}");
    }
}
