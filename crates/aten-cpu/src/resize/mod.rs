//! Resizes bytes as PyTorch does: with weights of 15 bits, and a rounding after each dimension.

#[cfg(target_arch = "x86_64")]
mod x86;

use aten_geometry::resample::{Tap, Taps};
use c10_core::{Result, list};

use crate::Fresh;
use crate::matmul::Matrix;
#[cfg(target_arch = "x86_64")]
use crate::vector::{InstructionSet, instruction_set};

/// How many neighbours are summed in registers.
const GROUP: usize = 16;
/// How many rows of pixels share the weights.
const ROWS: usize = 8;
/// Pixels are moved as words, which may reach this far beyond a row.
const MARGIN: usize = 16;

/// A place in the input, with its weight and that of the next. One instruction applies both.
type Pair = (usize, [i16; 2]);

/// For each output, places in the input with their weights in fixed point.
#[derive(Debug)]
pub struct ByteTaps {
    pairs: Vec<Pair>,
    /// Where each output's are.
    edges: Vec<usize>,
    /// After the point.
    digits: u32,
    /// The largest of any pair.
    #[cfg(target_arch = "x86_64")]
    last_place: usize,
}

/// Where the two rows of a pair start, among `len` bytes in rows of `inner`. A pair that ends the
/// input has no weight for the row after it.
#[inline(always)]
fn rows_of_pair(place: usize, inner: usize, len: usize) -> [usize; 2] {
    [place * inner, ((place + 1) * inner).min(len - inner)]
}

/// Of the groups that cover a row. The last overlaps the one before it.
#[inline(always)]
fn starts(inner: usize, group: usize) -> impl Iterator<Item = usize> {
    (0..inner.div_ceil(group)).map(move |it| (inner - group).min(it * group))
}

impl ByteTaps {
    /// # Errors
    /// Memory runs out.
    pub fn new(taps: &Taps) -> Result<Self> {
        fn merged(taps: &[Tap]) -> impl Iterator<Item = Tap> {
            taps.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|it| it.1).sum()))
        }
        let largest = taps.iter().flat_map(merged).fold(0.0, |largest, it| it.1.max(largest));
        let overflows = |digits: &u32| 0.5 + largest * f64::from(2 << digits) >= 32768.0;
        let digits = (0..22).find(overflows).unwrap_or(22);
        let fixed =
            |weight: f64| (weight * f64::from(1 << digits) + 0.5f64.copysign(weight)) as i16;

        let mut pairs = list::with_capacity(taps.as_flattened().len())?;
        let mut edges = list::with_capacity(taps.outputs() + 1)?;
        edges.push(0);
        for taps in taps.iter() {
            let mut taps = merged(taps).peekable();
            while let Some((place, weight)) = taps.next() {
                let next = taps.next_if(|it| it.0 == place + 1).map_or(0, |it| fixed(it.1));
                pairs.push((place, [fixed(weight), next]));
            }
            edges.push(pairs.len());
        }
        Ok(Self {
            #[cfg(target_arch = "x86_64")]
            last_place: pairs.iter().map(|it| it.0).max().unwrap_or(0),
            pairs,
            edges,
            digits,
        })
    }

    fn outputs(&self) -> usize {
        self.edges.len() - 1
    }

    fn of(&self, output: usize) -> &[Pair] {
        &self.pairs[self.edges[output]..self.edges[output + 1]]
    }

    /// Resizes the middle of dense `[outer, size, inner]` data. It is quick if `inner` is long.
    pub fn apply(&self, src: &[u8], [size, inner]: [usize; 2], out: &mut Fresh<'_, u8>) {
        let (outputs, together) = (self.outputs(), (4096 / inner).max(1));
        let cost = together * inner * self.pairs.len().div_ceil(outputs);
        let work = |chunk: usize, out: &mut [u8], (): &mut ()| {
            for (row, out) in (chunk * together..).zip(out.chunks_exact_mut(inner)) {
                self.weigh_rows(
                    self.of(row % outputs),
                    &src[row / outputs * size * inner..][..size * inner],
                    out,
                );
            }
        };
        out.for_each_chunk((together * inner, cost), || (), work);
    }

    fn weigh_rows(&self, pairs: &[Pair], src: &[u8], out: &mut [u8]) {
        let inner = out.len();
        #[cfg(target_arch = "x86_64")]
        if inner >= x86::GROUP && !matches!(instruction_set(), InstructionSet::Default) {
            // SAFETY: the other sets are chosen only if the CPU has AVX2.
            return unsafe { x86::weigh_groups(pairs, self.digits, src, out) };
        }
        let rows =
            |place: usize, start: usize| rows_of_pair(place, inner, src.len()).map(|it| it + start);
        if inner < GROUP {
            return (0..inner)
                .for_each(|at| [out[at]] = self.sums(pairs, src, |place| rows(place, at)));
        }
        for start in starts(inner, GROUP) {
            out[start..][..GROUP]
                .copy_from_slice(&self.sums::<GROUP>(pairs, src, |place| rows(place, start)));
        }
    }

    /// Resizes `rows` of pixels with two to four `channels`.
    pub fn apply_to_pixels(&self, rows: Matrix<'_, u8>, channels: usize, out: &mut Fresh<'_, u8>) {
        let (width, pitch) = (rows.sizes()[1], self.outputs() * channels);
        let scratch = || [width, pitch].map(|it| vec![0u8; ROWS * (it + MARGIN)]);
        let work = |chunk: usize, out: &mut [u8], [given, made]: &mut [Vec<u8>; 2]| {
            for (row, to) in
                (chunk * ROWS..).zip(given.chunks_exact_mut(width + MARGIN)).take(out.len() / pitch)
            {
                to[..width].copy_from_slice(rows.row(row));
            }
            let next = std::array::from_fn(|it| rows.row((chunk + 1) * ROWS + it));
            self.weigh_pixels(given, channels, made, next);
            for (out, made) in out.chunks_exact_mut(pitch).zip(made.chunks_exact(pitch + MARGIN)) {
                out.copy_from_slice(&made[..pitch]);
            }
        };
        out.for_each_chunk((ROWS * pitch, 8 * self.pairs.len()), scratch, work);
    }

    /// Each side has [`ROWS`] rows, with their margins. The `next` rows are fetched meanwhile.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "it is only a hint"))]
    fn weigh_pixels(&self, given: &[u8], channels: usize, made: &mut [u8], next: [&[u8]; ROWS]) {
        #[cfg(target_arch = "x86_64")]
        if !matches!(instruction_set(), InstructionSet::Default) {
            // SAFETY: the other sets are chosen only if the CPU has AVX2.
            return unsafe { x86::weigh_pixels(self, given, channels, made, next) };
        }
        for (given, made) in
            given.chunks_exact(given.len() / ROWS).zip(made.chunks_exact_mut(made.len() / ROWS))
        {
            for output in 0..self.outputs() {
                let word = self.sums::<4>(self.of(output), given, |place| {
                    [place, place + 1].map(|it| it * channels)
                });
                made[output * channels..][..4].copy_from_slice(&word);
            }
        }
    }

    /// `N` results, from as many neighbours at each of the two `starts` of a pair.
    #[inline(always)]
    fn sums<const N: usize>(
        &self,
        pairs: &[Pair],
        src: &[u8],
        starts: impl Fn(usize) -> [usize; 2],
    ) -> [u8; N] {
        let mut sums = [1i32 << self.digits >> 1; N];
        for &(place, weights) in pairs {
            for (start, weight) in starts(place).into_iter().zip(weights) {
                for (sum, &value) in sums.iter_mut().zip(&src[start..][..N]) {
                    *sum = sum.wrapping_add(i32::from(value) * i32::from(weight));
                }
            }
        }
        sums.map(|it| (it >> self.digits).clamp(0, 255) as u8)
    }
}
