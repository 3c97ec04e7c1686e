//! The lines of a text file, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// How much of a line is kept. A model takes a few hundred words, and the rest is cut anyway.
pub const MAX_LINE_BYTES: usize = 256 << 10;

pub struct Line {
    /// From 1.
    pub number: usize,
    pub text: String,
    /// Whether the line went on beyond [`MAX_LINE_BYTES`].
    pub is_cut: bool,
}

/// Lines end at LF, CRLF or CR. The file is UTF-8, or else has a byte-order mark.
pub struct Lines {
    path: PathBuf,
    reader: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    number: usize,
    is_after_cr: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let reader = BufReader::new(text);
        Ok(Self { path: path.to_owned(), reader, number: 0, is_after_cr: false })
    }

    fn next_line(&mut self) -> Result<Option<Line>> {
        let Some(mut bytes) = self.next_bytes()? else { return Ok(None) };
        self.number += 1;
        let (number, is_cut) = (self.number, bytes.len() > MAX_LINE_BYTES);
        ensure!(
            !bytes.contains(&0),
            "line {number} has a zero byte, as binary files, UTF-16 and UTF-32 do; save it as UTF-8"
        );
        match str::from_utf8(&bytes) {
            Ok(_) => {}
            Err(error) if is_cut && error.error_len().is_none() => {
                bytes.truncate(error.valid_up_to());
            }
            Err(error) => bail!(
                "byte {} of line {number}, {:#04x}, is not UTF-8; save the file as UTF-8",
                error.valid_up_to() + 1,
                bytes[error.valid_up_to()]
            ),
        }
        Ok(Some(Line { number, text: String::from_utf8(bytes)?, is_cut }))
    }

    /// A line without its end. It has at most one byte more than the limit.
    fn next_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.is_after_cr && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length.min(MAX_LINE_BYTES + 1 - line.len())]);
            self.is_after_cr = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.next_line().with_context(|| format!("cannot read {}", self.path.display())).transpose()
    }
}

/// The number of lines, unless the file is a pipe and can be read only once. A bad line is found
/// here, before hours are spent on those above it.
pub fn count(path: &Path) -> Result<Option<usize>> {
    let count = || Lines::open(path)?.try_fold(0, |count, line| line.map(|_| count + 1));
    path.is_file().then(count).transpose()
}
