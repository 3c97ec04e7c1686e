//! The header of a `.npy` file: a magic string, a length, and one Python dict.

use std::io::Read;

use c10_core::{Error, ErrorKind, MAX_RANK, Result, bail, ensure};

use crate::files::errors::Quoted;
use crate::files::limits;
use crate::files::read::source::{read_array, read_bytes};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy pads the header so that the data starts at a multiple of this.
const ALIGNMENT: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Header {
    /// A type string such as `<f4`, or the text of a structured type's list of fields.
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Vec<i64>,
}

impl Header {
    /// Reads a header, and says how many bytes it took.
    pub fn read(mut reader: impl Read) -> Result<(Self, u64)> {
        let [magic @ .., major, minor] = read_array::<8>(&mut reader)?;
        ensure!(magic == *MAGIC, Format, "it is damaged or not a .npy file: its magic is wrong");
        let (prefix, len) = match (major, minor) {
            (1, 0) => (10, u16::from_le_bytes(read_array(&mut reader)?).into()),
            (2 | 3, 0) => (12, u32::from_le_bytes(read_array(&mut reader)?).into()),
            _ => bail!(Format, "its .npy version is {major}.{minor}; 1.0 to 3.0 can be read"),
        };
        let limit = limits::NPY_HEADER_BYTES;
        ensure!(len <= limit, Format, "its header of {len} bytes is above the limit of {limit}");
        let text = read_bytes(reader, len)?;
        let header = Parser { rest: &String::from_utf8_lossy(&text) }.header()?;
        Ok((header, prefix + len))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let sizes: Vec<_> = self.shape.iter().map(i64::to_string).collect();
        let text = format!(
            "{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}",
            self.descr,
            if self.fortran_order { "True" } else { "False" },
            sizes.join(", "),
            if sizes.len() == 1 { "," } else { "" },
        );
        // At rank 64 this is under 2,000, so version 1.0 always has room.
        let len = (10 + text.len() + 1).next_multiple_of(ALIGNMENT) - 10;
        let padded = format!("{text:width$}\n", width = len - 1);
        [MAGIC, &[1, 0][..], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
    }
}

/// One pass over the text, with no recursion and no backtracking.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn header(mut self) -> Result<Header> {
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        self.items("{", "}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            let repeated = match key {
                "descr" => descr.replace(parser.descr()?.to_owned()).is_some(),
                "fortran_order" => fortran_order.replace(parser.boolean()?).is_some(),
                "shape" => shape.replace(parser.shape()?).is_some(),
                _ => bail!(Format, "its header is damaged: it has the key {}", Quoted(key)),
            };
            ensure!(!repeated, Format, "its header is damaged: it has the key `{key}` twice");
            Ok(())
        })?;
        if !self.rest.trim().is_empty() {
            return Err(self.expected("the end"));
        }
        let (Some(descr), Some(fortran_order), Some(shape)) = (descr, fortran_order, shape) else {
            bail!(Format, "its header is damaged: it lacks `descr`, `fortran_order` or `shape`");
        };
        Ok(Header { descr, fortran_order, shape })
    }

    /// Items between brackets, separated by commas, with an optional one at the end.
    fn items(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn shape(&mut self) -> Result<Vec<i64>> {
        let mut shape = Vec::new();
        self.items("(", ")", |parser| {
            ensure!(shape.len() < MAX_RANK, Format, "its rank is above the limit of {MAX_RANK}");
            let after = parser.rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let digits = &parser.rest[..parser.rest.len() - after.len()];
            shape.push(digits.parse().map_err(|_| parser.expected("a size from 0 to 2^63 - 1"))?);
            // Python 2 marked long integers.
            parser.rest = after.strip_prefix('L').unwrap_or(after);
            Ok(())
        })?;
        Ok(shape)
    }

    /// A type string, or all the text of a structured type, which is only ever shown.
    fn descr(&mut self) -> Result<&'a str> {
        let start = self.rest.trim_start();
        if !self.accept("[") {
            return self.string();
        }
        let mut depth = 1usize;
        while depth > 0 {
            self.rest = self.rest.trim_start_matches(|other| !"[]'\"".contains(other));
            if self.accept("[") {
                depth += 1;
            } else if self.accept("]") {
                depth -= 1;
            } else {
                self.string().map_err(|_| self.expected("`]`"))?;
            }
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    fn string(&mut self) -> Result<&'a str> {
        for quote in ["'", "\""] {
            if self.accept(quote) {
                let (text, rest) =
                    self.rest.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
                self.rest = rest;
                return Ok(text);
            }
        }
        Err(self.expected("a string"))
    }

    fn boolean(&mut self) -> Result<bool> {
        let value = self.accept("True");
        if value || self.accept("False") { Ok(value) } else { Err(self.expected("a boolean")) }
    }

    fn accept(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let found = Quoted(self.rest.trim());
        Error::new(ErrorKind::Format, format!("its header is damaged: expected {what} at {found}"))
    }
}
