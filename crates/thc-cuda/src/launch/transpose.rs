//! Launches of `kernels/transpose.cu`.

use aten_geometry::plan::Dim;
use c10_core::Result;

use super::kernel::{Conversion, Family, check_blocks, launch};
use super::parameters::{self, Divider, Index};
use super::strided::Walk;
use super::units::{self, Dims, WIDEST};
use crate::Stream;

/// With a shorter side, tiles are so empty that the strided kernel does as well.
const SHORTEST_SIDE: u64 = 16;

/// A walk as a batch of matrices, whose rows are contiguous in the source and whose columns are
/// contiguous in the destination.
pub(super) struct Matrices<'a> {
    walk: &'a Walk,
    /// The loops that number the columns, the rows and the matrices.
    across: Dims,
    down: Dims,
    batch: Dims,
    dst_item: u64,
    src_item: u64,
}

impl<'a> Matrices<'a> {
    /// Deals the loops out to the two sides, if that makes both long enough.
    pub fn of(walk: &'a Walk, (dst_item, src_item): (u64, u64)) -> Option<Self> {
        let (mut across, mut down, mut batch) = (Dims::new(), Dims::new(), walk.dims.clone());
        loop {
            let (columns, rows) = (units::count(&across), units::count(&down));
            let wider = batch.iter().position(|dim| dim.src_stride as u64 == columns);
            let taller = batch.iter().position(|dim| dim.dst_stride as u64 == rows);
            // A loop may continue either side, so the shorter one chooses first.
            match (wider, taller) {
                (Some(at), _) if columns <= rows || taller.is_none() => {
                    across.push(batch.remove(at))
                }
                (_, Some(at)) => down.push(batch.remove(at)),
                _ if columns.min(rows) < SHORTEST_SIDE => return None,
                _ => return Some(Self { walk, across, down, batch, dst_item, src_item }),
            }
        }
    }

    /// # Safety
    /// As [`Walk::launch`].
    pub unsafe fn launch(&self, conversion: Conversion, stream: &Stream) -> Result<()> {
        let side = if self.dst_item == 8 { 32 } else { 64 };
        let tiles = [&self.across, &self.down].map(|dims| units::count(dims).div_ceil(side));
        let blocks = check_blocks(tiles[0] * tiles[1] * units::count(&self.batch))?;
        let kernel = (Family::Transpose, conversion);
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if self.walk.is_narrow(units::count(&self.walk.dims)) {
                launch::<u32, _>(kernel, blocks, &self.parameters::<u32>(tiles), stream)
            } else {
                launch::<u64, _>(kernel, blocks, &self.parameters::<u64>(tiles), stream)
            }
        }
    }

    fn parameters<I: Index>(&self, tiles: [u64; 2]) -> parameters::Transpose<I> {
        let Self { walk, across, down, batch, dst_item, src_item } = self;
        let (dst, src) = (walk.operands.dst, walk.operands.src);
        let (columns, rows) = (units::count(across), units::count(down));
        let in_packs = |address: u64, item, run: u64, others: &Dims, stride: fn(&Dim) -> i64| {
            let counts =
                others.iter().chain(batch).fold(run, |bits, dim| bits | stride(dim) as u64);
            u32::from(address.is_multiple_of(WIDEST) && counts.is_multiple_of(WIDEST / item))
        };
        parameters::Transpose {
            dst,
            src,
            columns,
            rows,
            first_row_loop: across.len() as u32,
            first_batch_loop: (across.len() + down.len()) as u32,
            rank: walk.dims.len() as u32,
            packed: in_packs(src, *src_item, columns, down, |dim| dim.src_stride)
                | in_packs(dst, *dst_item, rows, across, |dim| dim.dst_stride) << 1,
            tiles_across: Divider::new(tiles[0]),
            tiles_down: Divider::new(tiles[1]),
            loops: parameters::loops::<I>(across.iter().chain(down).chain(batch)),
        }
    }
}
