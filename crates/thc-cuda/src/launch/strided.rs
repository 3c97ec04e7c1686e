//! Launches of `kernels/strided.cu`.

use aten_geometry::plan::{CopyPlan, Dim, IndexWidth};
use c10_core::Result;

use super::Buffer;
use super::kernel::{Conversion, Family, ITEMS_PER_BLOCK, check_blocks, launch};
use super::parameters::{self, Index, Operands};
use super::units::{self, Dims};
use crate::Stream;
use crate::checks::Fault;

/// A loop whose steps on one side come from a list on the device.
#[derive(Clone, Copy, Default)]
pub(super) struct Indexed {
    pub position: usize,
    pub indices: u64,
    pub bound: u64,
    pub picks_dst: bool,
    pub fault: Fault,
}

/// Loops and what they run over, counted in the units of some kernel.
#[derive(Clone)]
pub(super) struct Walk {
    pub dims: Dims,
    pub operands: Operands,
    pub width: IndexWidth,
    pub indexed: Option<Indexed>,
}

impl Walk {
    /// The loops of a plan, in elements.
    pub fn of(plan: &CopyPlan, dst: Buffer, src: Buffer) -> Self {
        let operands = Operands {
            dst: dst.at(plan.dst_offset()),
            src: src.at(plan.src_offset()),
            dst_type: dst.dtype.into(),
            src_type: src.dtype.into(),
            ..Operands::default()
        };
        let width = plan.index_width(dst.dtype.item_size(), src.dtype.item_size());
        Self { dims: plan.dims().into(), operands, width, indexed: None }
    }

    /// Whether 32 bits hold `count` and all positions.
    pub fn is_narrow(&self, count: u64) -> bool {
        self.width == IndexWidth::Bits32 && count <= i32::MAX as u64
    }

    /// The same elements in units of another size: see [`units::recount`].
    pub fn recount(mut self, item: u64, unit: u64) -> Self {
        self.dims = units::recount(&self.dims, item, unit);
        self
    }

    /// # Safety
    /// The kernel exists, and may access all that the loops reach in its units, which are aligned.
    pub unsafe fn launch(&self, kernel: (Family, Conversion), stream: &Stream) -> Result<()> {
        let count = units::count(&self.dims);
        let blocks = check_blocks(count.div_ceil(ITEMS_PER_BLOCK))?;
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if self.is_narrow(count) {
                launch::<u32, _>(kernel, blocks, &self.parameters::<u32>(count), stream)
            } else {
                launch::<u64, _>(kernel, blocks, &self.parameters::<u64>(count), stream)
            }
        }
    }

    fn parameters<I: Index>(&self, count: u64) -> parameters::Strided<I> {
        let none = Indexed { position: usize::MAX, ..Indexed::default() };
        let Indexed { position, indices, bound, picks_dst, fault } = self.indexed.unwrap_or(none);
        parameters::Strided {
            operands: self.operands,
            indices,
            bound,
            count,
            fault,
            rank: self.dims.len() as u32,
            indexed_loop: position as u32,
            indices_pick_dst: picks_dst.into(),
            loops: parameters::loops::<I>(&self.dims),
        }
    }

    /// The walk of an `Rgb` kernel, if this one goes between interleaved pixels of three channels
    /// and planes, in whole aligned packs. Loop `src_inner` is contiguous in the source.
    pub fn as_rgb(
        &self,
        src_inner: usize,
        (dst_item, src_item): (u64, u64),
    ) -> Option<(Family, Self)> {
        let (dst_run, src_run) = (self.dims[0], self.dims[src_inner]);
        let (family, pixels, plane) = match (dst_run, src_run) {
            (Dim { src_stride: 3, .. }, Dim { size: 3, dst_stride, .. }) => {
                (Family::Planes, dst_run, dst_stride as u64)
            }
            (Dim { size: 3, src_stride, .. }, Dim { dst_stride: 3, .. }) => {
                (Family::Pixels, src_run, src_stride as u64)
            }
            _ => return None,
        };
        let mut dims = self.dims.clone();
        dims.remove(src_inner);
        dims[0] = pixels;
        let pack = units::WIDEST / dst_item;
        let counts = pixels.size as u64 | plane | units::stride_bits(&dims[1..]);
        let Operands { dst, src, .. } = self.operands;
        let aligned = counts.is_multiple_of(pack)
            && dst.is_multiple_of(pack * dst_item)
            && src.is_multiple_of(pack * src_item);
        let operands = Operands { plane: plane / pack, ..self.operands };
        aligned.then(|| (family, Self { dims, operands, ..*self }.recount(1, pack)))
    }
}
