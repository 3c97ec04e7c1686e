//! The bytes of one storage in a file, and how they become a [`Storage`].

use c10_core::{Device, Result, Storage, ensure};
use once_cell::sync::OnceCell;

use super::extent::Extent;
use super::source::Source;
use crate::files::byte_order::swap;

#[derive(Debug)]
pub struct Blob {
    extent: Extent,
    /// Bytes at the start of the extent that are not data.
    header_len: u64,
    swap_width: Option<usize>,
    /// How many views of it the file has. With several, it is loaded once and kept.
    users: usize,
    shared: OnceCell<Storage>,
}

impl Blob {
    pub fn new(extent: Extent) -> Self {
        Self { extent, header_len: 0, swap_width: None, users: 0, shared: OnceCell::new() }
    }

    /// Leaves out a header that was read from the extent.
    pub fn after_header(self, header_len: u64) -> Self {
        Self { header_len, ..self }
    }

    /// Has words of `width` reversed on loading.
    pub fn require_swap(&mut self, width: usize) -> Result<()> {
        ensure!(
            *self.swap_width.get_or_insert(width) == width,
            Format,
            "a storage in the other byte order is viewed as dtypes of different widths"
        );
        Ok(())
    }

    pub fn add_user(&mut self) {
        self.users += 1;
    }

    pub fn source(&self) -> &Source {
        self.extent.source()
    }

    pub fn len(&self) -> u64 {
        self.extent.len() - self.header_len
    }

    pub fn storage(&self) -> Result<Storage> {
        if self.users > 1 {
            self.shared.get_or_try_init(|| self.load()).cloned()
        } else {
            self.load()
        }
    }

    fn load(&self) -> Result<Storage> {
        let swap_width = self.swap_width.unwrap_or(1);
        if let (Some(content), 1) = (self.extent.mapped(), swap_width) {
            self.extent.verify(&[content.as_ref()])?;
            return Ok(Storage::from_owner(content.after(self.header_len)));
        }
        let storage = Storage::new(usize::try_from(self.len()).unwrap_or(usize::MAX), Device::CPU)?;
        let mut data = storage.write_bytes()?;
        self.extent.read_into(self.header_len, &mut data)?;
        swap(&mut data, swap_width);
        drop(data);
        Ok(storage)
    }
}
