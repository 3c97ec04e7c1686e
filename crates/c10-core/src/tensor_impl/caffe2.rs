//! Caffe2's way to manage memory, in which sizes are set first and data is allocated on demand.

use super::Flags;
use crate::fork::BriefLock;
use crate::storage::OldData;
use crate::{
    DataPtr, Int, MemoryFormat, Region, Result, Storage, Strided, TensorImpl, TypeMeta, bail,
    ensure,
};

/// When [`TensorImpl::resize`] keeps a storage that has become too large.
///
/// ```
/// let mut policy = c10_core::ShrinkPolicy::current();
/// policy.max_keep_bytes = Some(1 << 20);
/// policy.install();
/// assert_eq!(c10_core::ShrinkPolicy::current(), policy);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShrinkPolicy {
    /// Whether to keep it at all.
    #[doc(alias = "caffe2_keep_on_shrink")]
    pub keep_on_shrink: bool,
    /// The most unused bytes to keep, or no limit.
    #[doc(alias = "caffe2_max_keep_on_shrink_memory")]
    pub max_keep_bytes: Option<usize>,
}

static SHRINK_POLICY: BriefLock<ShrinkPolicy> = BriefLock::new(ShrinkPolicy::KEEP_ALL);

impl ShrinkPolicy {
    /// Always keep the storage. A process starts with this.
    pub const KEEP_ALL: Self = Self { keep_on_shrink: true, max_keep_bytes: None };

    /// The policy of the process.
    pub fn current() -> Self {
        *SHRINK_POLICY.lock()
    }

    /// Makes this the policy of the process.
    pub fn install(self) {
        *SHRINK_POLICY.lock() = self;
    }

    fn keeps(self, unused: usize) -> bool {
        self.keep_on_shrink && self.max_keep_bytes.is_none_or(|most| unused <= most)
    }
}

impl TensorImpl {
    /// Sets the sizes, with row-major strides. If the number of elements changes and the storage is
    /// then too small, or larger than the [`ShrinkPolicy`] allows, the data is let go; call
    /// [`ensure_data`](Self::ensure_data) to get more.
    ///
    /// # Errors
    /// The sizes are invalid. Like every call in this block, it also fails if the metadata is
    /// frozen, the tensor is ragged or symbolic, or it needs a storage and has none.
    #[doc(alias = "Resize", alias = "HandleResize")]
    pub fn resize(&mut self, sizes: &[i64]) -> Result<()> {
        let old = self.changeable_layout()?;
        let new = Strided::contiguous(sizes)?.with_offset(old.offset())?;
        let storage = self.storage()?;
        let keep = match storage.nbytes().checked_sub(self.bytes_for(&new)?) {
            _ if new.numel() == old.numel() || !(storage.has_data() || new.numel() == 0) => true,
            Some(unused) => {
                self.flags.contains(Flags::RESERVED) || ShrinkPolicy::current().keeps(unused)
            }
            None => false,
        };
        self.store_strided(new);
        if keep { Ok(()) } else { self.free_memory() }
    }

    /// Gives a contiguous tensor other sizes with as many elements.
    ///
    /// # Errors
    /// It is not contiguous, or the count differs.
    #[doc(alias = "Reshape")]
    pub fn reshape(&mut self, sizes: &[i64]) -> Result<()> {
        let old = self.changeable_contiguous_layout("reshape")?;
        let (new, numel) = (Strided::contiguous(sizes)?.with_offset(old.offset())?, old.numel());
        ensure!(
            new.numel() == numel,
            Shape,
            "sizes {sizes:?} do not hold {numel} elements; use `resize`"
        );
        self.store_strided(new);
        Ok(())
    }

    /// Adds `rows` to dimension 0 of a contiguous tensor, keeping its data. A storage that is too
    /// small grows by at least `growth_percent`, so that repeated calls take amortised linear time.
    /// Its other tensors follow it to the new block.
    ///
    /// # Errors
    /// The tensor is a scalar or not contiguous, `rows` is negative, or the storage cannot grow.
    #[doc(alias = "Extend")]
    pub fn extend(&mut self, rows: i64, growth_percent: f32) -> Result<()> {
        let old = self.changeable_contiguous_layout("extend")?;
        ensure!(rows >= 0, InvalidArgument, "cannot extend by {rows} rows");
        let old_rows = outer_size(old)?;
        let new_rows = old_rows.plus(&rows)?;
        let mut new = with_rows(old, new_rows)?;
        let storage = self.storage()?;
        if !storage.has_data() {
            return self.resize(new.sizes());
        }
        if self.bytes_for(&new)? <= storage.nbytes() {
            // PyTorch leaves the strides alone here, which shows in dimensions of size 1.
            if crate::layout::is_contiguous(new.sizes(), old.strides(), MemoryFormat::Contiguous)? {
                new = Strided::new(new.sizes(), old.strides(), old.offset())?;
            }
        } else {
            ensure!(
                storage.is_resizable() || self.is_storage_unique(),
                InvalidState,
                "the storage is too small for {new_rows} rows, is not resizable, and is shared"
            );
            // Caffe2 computes this in `f32`, and the capacity is observable.
            let grown = (old_rows as f32 * (1.0 + growth_percent / 100.0)).ceil() as i64;
            let capacity = self.bytes_for(&with_rows(old, new_rows.max(grown))?)?;
            storage.reallocate(capacity, self.dtype, OldData::KeepAndNeverShrink)?;
            if !storage.is_resizable() {
                // The block is now the allocator's, and nobody else has the storage.
                self.handles_mut().storage.iter_mut().for_each(Storage::make_resizable);
            }
            self.flags.insert(Flags::RESERVED);
        }
        self.store_strided(new);
        Ok(())
    }

    /// Makes room for `rows` in dimension 0 of a contiguous tensor, whose sizes stay. If the
    /// storage has to grow, its data is discarded and the offset becomes 0.
    ///
    /// # Errors
    /// The tensor is a scalar or not contiguous, its storage is shared, or memory runs out.
    #[doc(alias = "ReserveSpace")]
    pub fn reserve_space(&mut self, rows: i64) -> Result<()> {
        let old = self.changeable_contiguous_layout("reserve_space")?;
        let storage = self.storage()?;
        ensure!(
            self.is_storage_unique(),
            InvalidState,
            "cannot reserve space in a storage that is shared"
        );
        let old_rows = outer_size(old)?;
        if self.bytes_for(&with_rows(old, rows)?)? <= storage.nbytes() {
            return Ok(());
        }
        let new = Strided::contiguous(old.sizes())?;
        let capacity = self.bytes_for(&with_rows(&new, rows.max(old_rows))?)?;
        storage.reallocate(capacity, self.dtype, OldData::Discard)?;
        self.flags.insert(Flags::RESERVED);
        self.store_strided(new);
        Ok(())
    }

    /// Swaps the storage for an empty one, and sets the offset to 0. The sizes stay.
    ///
    /// # Errors
    /// As [`resize`](Self::resize).
    #[doc(alias = "FreeMemory")]
    pub fn free_memory(&mut self) -> Result<()> {
        let layout = self.changeable_layout()?.clone().with_offset(0)?;
        self.handles_mut().storage = Some(self.storage()?.emptied());
        self.strided = layout;
        Ok(())
    }

    /// Makes sure that the tensor has data of type `dtype`. If it has data of that type, nothing
    /// changes. Otherwise it takes the type and offset 0; plain data that is large enough is
    /// reused, and any other is replaced, for every tensor on the storage, by zeros or default
    /// values.
    ///
    /// # Errors
    /// `dtype` is undefined, a guard or an export holds the storage, or memory runs out.
    #[doc(alias = "raw_mutable_data")]
    pub fn ensure_data(&mut self, dtype: TypeMeta) -> Result<()> {
        check_defined(dtype)?;
        let storage = self.storage()?;
        let held = storage.object_type();
        let is_held = held.map_or(dtype.is_plain_data(), |held| held == dtype);
        if self.dtype == dtype && is_held && self.is_storage_initialized()? {
            return Ok(());
        }
        let layout = self.changeable_layout()?.clone().with_offset(0)?;
        let nbytes = Region::new(storage, dtype, 0..layout.numel())?.bytes().end;
        let is_reusable = is_held && dtype.is_plain_data() && nbytes <= storage.nbytes();
        if nbytes > 0 && !is_reusable {
            storage.reallocate(nbytes, dtype, OldData::Discard)?;
            self.device = Some(storage.device());
        }
        (self.strided, self.dtype) = (layout, dtype);
        Ok(())
    }

    /// Takes the storage, dtype, device and offset of `source`. The sizes and strides stay.
    ///
    /// # Errors
    /// The element counts differ, or `source` has elements and no data.
    #[doc(alias = "ShareData")]
    pub fn share_data(&mut self, source: &Self) -> Result<()> {
        let (own, theirs) = (self.changeable_layout()?, source.strided()?);
        let (numel, their_numel) = (own.numel(), theirs.numel());
        ensure!(
            numel == their_numel,
            Shape,
            "{numel} elements cannot share the data of {their_numel}; resize first"
        );
        ensure!(
            source.is_storage_initialized()?,
            InvalidState,
            "the source has no data to share yet"
        );
        self.strided = own.clone().with_offset(theirs.offset())?;
        self.handles_mut().storage.clone_from(&source.handles.storage);
        (self.dtype, self.device) = (source.dtype, source.device);
        Ok(())
    }

    /// Takes `data` as a storage that cannot be resized, of type `dtype` and at offset 0. The sizes
    /// and strides stay.
    ///
    /// # Errors
    /// `dtype` is undefined.
    #[doc(alias = "ShareExternalPointer")]
    pub fn share_external(&mut self, data: DataPtr, dtype: TypeMeta) -> Result<()> {
        check_defined(dtype)?;
        self.strided = self.changeable_layout()?.clone().with_offset(0)?;
        self.dtype = dtype;
        self.store_storage(Storage::fixed(data));
        Ok(())
    }

    fn changeable_layout(&self) -> Result<&Strided> {
        self.check_can_set_shape()?;
        self.strided()
    }

    fn changeable_contiguous_layout(&self, operation: &str) -> Result<&Strided> {
        let layout = self.changeable_layout()?;
        let is_contiguous = self.default_is_contiguous(MemoryFormat::Contiguous)?;
        ensure!(is_contiguous, Shape, "`{operation}` needs a contiguous tensor, not {layout:?}");
        Ok(layout)
    }

    /// The size of a storage that holds the elements of `layout` back to back, from its offset.
    fn bytes_for(&self, layout: &Strided) -> Result<usize> {
        let end = layout.offset().plus(&layout.numel())?;
        match usize::try_from(end).ok().and_then(|end| end.checked_mul(self.dtype.item_size())) {
            Some(nbytes) => Ok(nbytes),
            None => bail!(
                Overflow,
                "{end} elements of {} are more bytes than can be addressed",
                self.dtype
            ),
        }
    }
}

fn check_defined(dtype: TypeMeta) -> Result<()> {
    ensure!(dtype != TypeMeta::UNDEFINED, Dtype, "data needs a defined element type");
    Ok(())
}

fn outer_size(layout: &Strided) -> Result<i64> {
    match layout.sizes().first() {
        Some(&rows) => Ok(rows),
        None => bail!(Shape, "a scalar has no rows"),
    }
}

/// The row-major layout with `rows` in dimension 0, which `layout` has.
fn with_rows(layout: &Strided, rows: i64) -> Result<Strided> {
    let sizes = [&[rows], &layout.sizes()[1..]].concat();
    Strided::contiguous(&sizes)?.with_offset(layout.offset())
}
