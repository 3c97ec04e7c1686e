//! Launches of `kernels/attention.cu`.

use c10_core::Result;

use super::{address, launch};
use crate::Stream;
use crate::launch::{Buffer, Module, Scratch, THREADS};

const TILE: u64 = 64;

/// The heads of one entry of a batch. Each list is for the queries, keys, values, results and
/// biases, in elements. Rows are dense, and lengths are below 2³¹.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "the type says it")]
pub struct Sequence {
    pub queries: u64,
    pub keys: u64,
    pub offsets: [u64; 5],
    pub head_strides: [u64; 5],
    pub row_strides: [u64; 5],
}

/// The entries of a batch.
#[derive(Clone, Copy, Debug)]
pub enum Batch<'a> {
    /// So many like the first, with these strides between them.
    Dense(u64, &'a Sequence, [u64; 5]),
    /// Each with lengths of its own.
    Ragged(&'a [Sequence]),
}

/// What all entries share. Each size is positive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// How many heads of queries there are.
    pub heads: u32,
    /// How many of those have one head of keys, and one of values.
    pub sharers: [u32; 2],
    /// The features of a query.
    pub depth: u32,
    /// The features of a value.
    pub width: u32,
    /// The factor of the scores.
    pub scale: f64,
    /// Whether a query sees no key with a higher number than its own.
    pub is_causal: bool,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Parameters {
    table: u64,
    firsts: [u64; 5],
    strides: [u64; 5],
    dense: Sequence,
    heads: u32,
    query_tiles: u32,
    width_tiles: u32,
    depth: u32,
    width: u32,
    sharers: [u32; 2],
    is_causal: u32,
    scale: f64,
}

impl Attention {
    /// The operands are of one float that computes in `f32`, and the bias is of `f32`.
    pub unsafe fn launch(
        &self,
        batch: Batch<'_>,
        [queries, keys, values, results]: [Buffer; 4],
        bias: Option<Buffer>,
        stream: &Stream,
    ) -> Result<()> {
        let (count, longest, dense, strides, table) = match batch {
            Batch::Dense(count, first, strides) => (count, first.queries, *first, strides, None),
            Batch::Ragged(all) => {
                let longest = all.iter().map(|it| it.queries).max().unwrap_or(0);
                (
                    all.len() as u64,
                    longest,
                    Sequence::default(),
                    [0; 5],
                    Some(Scratch::with(all, stream)?),
                )
            }
        };
        let Self { heads, sharers, depth, width, scale, is_causal } = *self;
        let (name, band) = if width <= 64 { ("attend_64", 64) } else { ("attend_128", 128) };
        let (query_tiles, width_tiles) = (longest.div_ceil(TILE) as u32, width.div_ceil(band));
        let parameters = Parameters {
            table: table.as_ref().map_or(0, Scratch::address),
            firsts: [Some(queries), Some(keys), Some(values), Some(results), bias].map(address),
            is_causal: is_causal.into(),
            strides,
            dense,
            heads,
            query_tiles,
            width_tiles,
            depth,
            width,
            sharers,
            scale,
        };
        let threads = [heads, query_tiles, width_tiles, THREADS]
            .iter()
            .fold(count, |all, &it| all.saturating_mul(it.into()));
        // SAFETY: each tile of results gets a block, which stays within the caller's sequences.
        unsafe { launch((Module::Attention, name, queries.dtype()), threads, parameters, stream) }
    }
}
