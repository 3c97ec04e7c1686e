//! The bytes of a pickle, read once from start to end.

use std::io::{BufRead, BufReader, Read};

use c10_core::{Error, ErrorKind, Result};

use crate::files::errors::read_failure;
use crate::files::read::extent::{CheckedReader, Extent};
use crate::files::read::source::read_bytes;
use crate::files::tree::heap::{Heap, Node, Spelling, Unread};

/// Text and bytes beyond this length stay in the file until it is known what they are.
const SHORT: u64 = 1024;

pub struct Input<'a> {
    extent: &'a Extent,
    reader: BufReader<CheckedReader<'a>>,
    position: u64,
    /// How much of what was read has been counted by the heap, or was passed over.
    accounted: u64,
}

impl<'a> Input<'a> {
    pub fn new(extent: &'a Extent) -> Self {
        Self { extent, reader: BufReader::new(extent.checked_reader()), position: 0, accounted: 0 }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Counts what has been read toward the heap's limit.
    pub fn account(&mut self, heap: &mut Heap) -> Result<()> {
        heap.hold(self.position - std::mem::replace(&mut self.accounted, self.position))
    }

    fn advance(&mut self, len: u64) -> Result<()> {
        if len > self.extent.len() - self.position {
            return Err(self.damaged("it is cut short"));
        }
        self.position += len;
        Ok(())
    }

    /// A little-endian number of up to eight bytes.
    pub fn unsigned(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.advance(width as u64)?;
        self.reader.read_exact(&mut bytes[..width]).map_err(read_failure)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn bytes(&mut self, len: u64, heap: &mut Heap) -> Result<Vec<u8>> {
        self.advance(len)?;
        self.account(heap)?;
        read_bytes(&mut self.reader, len)
    }

    /// Text or bytes that follow their own count, which has `width` bytes.
    pub fn counted(&mut self, width: usize, spelling: Spelling, heap: &mut Heap) -> Result<Node> {
        let len = self.unsigned(width)?;
        if len <= SHORT || !self.extent.is_plain() {
            return Ok(spelling.node(self.bytes(len, heap)?));
        }
        self.advance(len)?;
        self.accounted += len;
        let extent = self.extent.part(self.position - len, len)?;
        let (mut run, mut characters, mut largest) = (self.reader.by_ref().take(len), 0, 0);
        while let piece @ [_, ..] = run.fill_buf().map_err(read_failure)? {
            // UTF-8 goes on with a character in bytes from 0x80 to 0xbf.
            characters += piece.iter().filter(|&&byte| byte as i8 >= -0x40).count() as u64;
            largest = piece.iter().fold(largest, |largest, &byte| byte.max(largest));
            let count = piece.len();
            run.consume(count);
        }
        let latin1_len = (largest <= 0xc3).then_some(characters);
        Ok(Node::Unread(Box::new(Unread { extent, spelling, latin1_len })))
    }

    pub fn line(&mut self, heap: &mut Heap) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            // In steps, so that the limit stops a line that has no end.
            let count = self.reader.by_ref().take(1 << 16).read_until(b'\n', &mut line);
            self.advance(count.map_err(read_failure)?.try_into().unwrap_or(u64::MAX))?;
            self.account(heap)?;
            if line.last() != Some(&b'\n')
                && self.reader.fill_buf().map_err(read_failure)?.is_empty()
            {
                return Err(self.damaged("it is cut short"));
            }
        }
        line.pop();
        Ok(line)
    }

    /// Reads on to the end, where the checksum is compared.
    pub fn finish(mut self) -> Result<()> {
        std::io::copy(&mut self.reader, &mut std::io::sink()).map(drop).map_err(read_failure)
    }

    pub fn damaged(&self, how: &str) -> Error {
        let message = format!("its pickle is damaged near byte {}: {how}", self.position);
        Error::new(ErrorKind::Format, message)
    }
}
