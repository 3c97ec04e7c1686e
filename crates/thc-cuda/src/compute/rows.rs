//! Launches of `kernels/rows.cu`.

use c10_core::Result;

use super::{address, launch};
use crate::Stream;
use crate::launch::{Buffer, Module, Scratch, THREADS};

const WARP_BITS: u32 = 5;
const BLOCK_BITS: u32 = THREADS.ilog2();
/// With about this many blocks, the largest GPUs are busy.
const ENOUGH_BLOCKS: u64 = 1024;

/// How values become one. A NaN is the largest and the smallest.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Join {
    Sum,
    Product,
    Largest,
    Smallest,
}

/// What is done to each row.
#[derive(Clone, Copy, Debug)]
pub enum RowKind {
    /// A row of only minus infinity gives NaNs.
    Softmax,
    /// Such a row gives zeros.
    SafeSoftmax,
    /// The logarithm of the softmax.
    LogSoftmax,
    /// Layer norm, or else RMS norm. Then a weight and a bias for each column, if there are.
    Norm {
        /// Whether the mean is subtracted.
        is_centered: bool,
        /// What is added to the mean square.
        epsilon: f64,
    },
    /// Two lanes: the mean, and the sum of the squared distances from it.
    Moments,
    /// One `i64`: the index of the first NaN, or else of the first largest or smallest.
    Extreme(Join),
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Rows {
    addresses: [u64; 4],
    count: u64,
    width: u64,
    epsilon: f64,
    team_bits: u32,
    kind: u32,
}

/// A warp takes a short row, and a block a long one.
fn team_bits(width: u64) -> u32 {
    if width <= 512 { WARP_BITS } else { BLOCK_BITS }
}

/// `src` is dense, `[count, width]`, and not empty. `parameters` have its dtype.
pub unsafe fn each_row(
    kind: RowKind,
    [count, width]: [u64; 2],
    [dst, src]: [Buffer; 2],
    [weight, bias]: [Option<Buffer>; 2],
    stream: &Stream,
) -> Result<()> {
    let (name, kind, epsilon) = match kind {
        RowKind::Softmax => ("softmax", 0, 0.0),
        RowKind::SafeSoftmax => ("softmax", 1, 0.0),
        RowKind::LogSoftmax => ("softmax", 2, 0.0),
        RowKind::Norm { is_centered, epsilon } => {
            ("normalize", if is_centered { 3 } else { 4 }, epsilon)
        }
        RowKind::Moments => ("normalize", 5, 0.0),
        RowKind::Extreme(join) => ("extreme", join as u32, 0.0),
    };
    let (addresses, team_bits) =
        ([Some(dst), Some(src), weight, bias].map(address), team_bits(width));
    let rows = Rows { addresses, count, width, epsilon, team_bits, kind };
    // SAFETY: each row gets a team, which stays within the sizes that the caller vouches for.
    unsafe {
        launch(
            (Module::Rows, name, src.dtype()),
            count.saturating_mul(1 << team_bits),
            rows,
            stream,
        )
    }
}

/// Dense `[outer, size, inner]` data, none of which is zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs, reason = "the type says it")]
pub struct Lines {
    pub outer: u64,
    pub size: u64,
    pub inner: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Sections {
    addresses: [u64; 2],
    lines: Lines,
    count: u64,
    length: u64,
    team_bits: u32,
    join: u32,
}

impl Lines {
    /// Joins along `size`. The result is `[outer, inner]`, in the type that `src` computes in.
    pub unsafe fn reduce(self, join: Join, [dst, src]: [Buffer; 2], stream: &Stream) -> Result<()> {
        let Self { outer, size, inner } = self;
        let (name, team_bits) = match inner {
            1 => ("reduce_rows", team_bits(size)),
            _ => ("reduce_columns", inner.div_ceil(4).next_power_of_two().ilog2().min(WARP_BITS)),
        };
        // The threads for one section of all lines, and a length that keeps each busy for a while.
        let (threads, worthwhile) = match inner {
            1 => (outer << team_bits, 64 << BLOCK_BITS),
            _ => (
                (outer * inner.div_ceil(4 << team_bits)) << BLOCK_BITS,
                32 << (BLOCK_BITS - team_bits),
            ),
        };
        // A thread that sums very many values alone would lose digits.
        let wanted = ((ENOUGH_BLOCKS << BLOCK_BITS) / threads).max(size / (64 * worthwhile)).max(1);
        let length = size.div_ceil(wanted).max(worthwhile).next_multiple_of(4);
        let count = size.div_ceil(length);
        let bytes = (outer * count * inner) as usize * dst.dtype().item_size();
        let parts = (count > 1).then(|| Scratch::new(bytes, stream)).transpose()?;
        let to = parts.as_ref().map_or(dst, |it| Buffer::new(it.address(), dst.dtype()));
        let sections = Sections {
            addresses: [to, src].map(Buffer::address),
            lines: self,
            count,
            length,
            team_bits,
            join: join as u32,
        };
        // SAFETY: the sections cover the caller's lines, and their results fill `to`.
        unsafe {
            launch(
                (Module::Rows, name, src.dtype()),
                threads.saturating_mul(count),
                sections,
                stream,
            )?;
            if count > 1 {
                Self { size: count, ..self }.reduce(join, [dst, to], stream)
            } else {
                Ok(())
            }
        }
    }

    /// Joins each element with those before it. Both buffers are of `f64`, or of `i64`.
    pub unsafe fn scan(self, join: Join, [dst, src]: [Buffer; 2], stream: &Stream) -> Result<()> {
        let lines = self.outer * self.inner;
        let is_shared = self.size > 64 && (self.inner == 1 || lines < 4 * ENOUGH_BLOCKS);
        let team_bits = if is_shared { BLOCK_BITS } else { 0 };
        let (addresses, length) =
            ([dst, src].map(Buffer::address), self.size.div_ceil(1 << team_bits));
        let sections =
            Sections { addresses, lines: self, count: 1, length, team_bits, join: join as u32 };
        // SAFETY: each of the caller's lines gets a team, whose parts cover it.
        unsafe { launch((Module::Rows, "scan", src.dtype()), lines << team_bits, sections, stream) }
    }
}
