//! The same texts, as different editors save them.

use crate::{Folder, TEXTS, WIDTH, assert_close, recorded};

fn embed(file: impl AsRef<[u8]>, options: &str) -> Vec<f32> {
    Folder::new().with_file("texts.txt", file).embed(options)
}

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    let texts: Vec<_> = TEXTS.lines().collect();
    let windows = format!("\u{feff}{}\r\n", texts.join("\r\n"));
    for file in [
        texts.join("\n").into_bytes(),
        texts.join("\r").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_close(&embed(file, ""), &recorded("gelu"));
    }
}

#[test]
fn blank_lines_have_rows_and_an_empty_file_has_none() {
    let blank = &recorded("gelu")[2 * WIDTH..][..WIDTH];
    assert_close(&embed("\n \r\n\r\r\n", ""), &blank.repeat(4));
    assert_close(&embed("", ""), &[]);
    assert_close(&embed("\u{feff}", ""), &[]);
}

#[test]
fn a_line_of_megabytes_counts_once_and_keeps_its_first_tokens() {
    // The limit on a line falls inside a character for at least one of these.
    for shift in ["", " ", "  "] {
        let tail = format!("{shift} {}\n", "日".repeat(700_000));
        let file = TEXTS.replacen("says.\n", &format!("says.{tail}"), 1);
        assert_close(&embed(file, ""), &recorded("gelu"));
    }
}

#[test]
fn tokens_that_come_late_in_a_line_are_found() {
    // The first start that is tokenised ends inside a word, at or near the last token kept.
    for spaces in [990, 1000, 1010, 1020, 9000] {
        let file: String = TEXTS.lines().map(|text| format!("{:spaces$}{text}\n", "")).collect();
        assert_close(&embed(file, "--max-tokens 9"), &recorded("gelu, 9 tokens"));
    }
}

#[test]
fn tokens_beyond_the_limit_on_a_line_are_not_dropped_silently() {
    let folder = Folder::new().with_file("texts.txt", format!("a\n{}cat", " ".repeat(300_000)));
    let [_, log] = folder.run("--model . texts.txt");
    assert!(log.contains("only the first 256 KiB of line 2"), "{log}");
}

#[cfg(unix)]
#[test]
fn the_file_may_be_a_pipe() {
    use std::io::Write;
    use std::process::Stdio;

    let folder = Folder::new();
    let mut command = folder.command("--model . --out out.safetensors /dev/stdin");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(TEXTS.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_close(&folder.saved(), &recorded("gelu"));
}
