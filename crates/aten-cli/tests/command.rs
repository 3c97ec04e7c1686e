//! The command, as a user runs it.

use std::process::Command;

use aten_native::Tensor;

const SORTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sorter/sorter.pt2");

/// The status, stdout and stderr of a run in `folder`.
fn aten(folder: &tempfile::TempDir, arguments: &[&str]) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_aten"))
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn folder_with(file: &str, name: &str, digits: &[i64]) -> tempfile::TempDir {
    let (folder, digits) = (
        tempfile::tempdir().unwrap(),
        Tensor::from_vec(digits.to_vec(), [1, digits.len() as i64]).unwrap(),
    );
    aten_interop::save(folder.path().join(file), [(name, digits)]).unwrap();
    folder
}

#[test]
fn the_main_command_prints_what_the_readme_shows() {
    let (status, printed, _) = aten(&tempfile::tempdir().unwrap(), &["run", SORTER]);
    let digits: String = printed.chars().filter(char::is_ascii_digit).collect();
    assert!(status == 0 && digits.starts_with("01123456911227888"), "{printed}");
    let readme =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../README.md")).unwrap();
    assert!(readme.contains(&printed), "{printed}");
}

#[test]
fn inputs_and_results_are_files_of_any_format() {
    for (inputs, out) in
        [("in.safetensors", "out.pt"), ("in.npy", "out.npz"), ("in.pt", "out.safetensors")]
    {
        let folder = folder_with(inputs, "digits", &[9, 0, 4, 4, 1]);
        assert_eq!(
            aten(&folder, &["run", SORTER, "--inputs", inputs, "--out", out]),
            (0, String::new(), String::new())
        );
        let sorted = aten_interop::open(folder.path().join(out)).unwrap().get("0").unwrap();
        assert_eq!(sorted.to_vec::<i64>().unwrap(), [0, 1, 4, 4, 9]);
    }
}

#[test]
fn repeated_runs_end_with_a_line_of_json() {
    let (_, printed, _) = aten(
        &tempfile::tempdir().unwrap(),
        &["run", SORTER, "--repeat", "2", "--profile", "--threads", "1"],
    );
    let times: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert!(
        times["load_ms"].is_f64()
            && times["median_ms"].is_f64()
            && printed.contains("aten::argmax"),
        "{printed}"
    );
}

#[test]
fn show_lists_a_program_or_any_other_file() {
    let folder = folder_with("in.pt", "digits", &[1, 2]);
    let (program, file) = (aten(&folder, &["show", SORTER]).1, aten(&folder, &["show", "in.pt"]).1);
    assert!(
        ["digits: int64 [", "<= 12", "aten::embedding", "Missing operators: none"]
            .iter()
            .all(|it| program.contains(it)),
        "{program}"
    );
    assert!(file.contains("digits: int64 [1, 2]"), "{file}");
}

#[test]
fn a_failure_has_status_1_and_bad_usage_status_2() {
    let folder = folder_with("in.pt", "digits", &[1; 13]);
    for (arguments, status, part) in [
        (&["run", SORTER, "--inputs", "in.pt"][..], 1, "`digits` has sizes [1, 13]"),
        (&["run", SORTER, "--inputs", "in.pt", "--out", "./in.pt"], 1, "would replace"),
        (&["run", "absent.pt2"], 1, "absent.pt2"),
        (&["run", "in.pt"], 1, "torch.export.save"),
        (&["run", SORTER, "--threads", "0"], 2, "--threads"),
        (&["run"], 2, "MODEL"),
    ] {
        let (found, printed, message) = aten(&folder, arguments);
        assert!(
            found == status && printed.is_empty() && message.contains(part),
            "{arguments:?}: {message}"
        );
    }
}
