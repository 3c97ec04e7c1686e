//! Seeded random operands, and what a naive loop does with them.

use aten_geometry::Strided;
use c10_core::ScalarType;

use crate::copy::arch::LINE;
use crate::copy::copier::Copier;
use crate::copy::{Dst, Src, arch};
use crate::number::{Number, with_number};

/// The bytes before and after each buffer, which no copy may change.
const CANARY: usize = 2 * LINE;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A destination's dtype and a source's: mostly the same, of any width.
    pub fn dtypes(&mut self) -> (ScalarType, ScalarType) {
        use ScalarType::*;
        let same = self.pick(&[Byte, Bits16, Float, Float, Long, ComplexDouble]);
        match self.below(3) {
            0 => (self.pick(&castable()), self.pick(&castable())),
            _ => (same, same),
        }
    }

    /// Sizes of up to about `limit` elements, with short, long and awkward ones among them.
    pub fn sizes(&mut self, limit: usize) -> Vec<i64> {
        let mut left = limit;
        let mut sizes: Vec<_> = (0..self.pick(&[0, 1, 2, 2, 2, 3, 3, 4, 5, 7]))
            .map(|_| {
                let (short, long) = (1 + self.below(5), 1 + self.below(150));
                let size = self.pick(&[short, short, long, long, 16, 64]).min(left.max(1));
                left /= size;
                if self.below(100) == 0 { 0 } else { size as i64 }
            })
            .collect();
        self.shuffle(&mut sizes);
        sizes
    }

    fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }

    /// A permuted layout that may have steps and gaps, and if it `may_repeat`, strides of 0.
    pub fn layout(&mut self, sizes: &[i64], may_repeat: bool) -> Strided {
        let mut order: Vec<_> = (0..sizes.len()).rev().collect();
        if self.below(3) > 0 {
            self.shuffle(&mut order);
        }
        let mut strides = vec![0; sizes.len()];
        let mut stride = self.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 4, 5]);
        for dim in order {
            if !may_repeat || self.below(8) > 0 {
                strides[dim] = stride;
                stride = stride * sizes[dim].max(1) + self.pick(&[0, 0, 0, 0, 0, 1, 7]);
            }
        }
        Strided::new(sizes, &strides, self.below(4) as i64).unwrap()
    }

    /// An copier for each kernel set, with thresholds that small inputs reach.
    pub fn engines(&mut self) -> Vec<Copier> {
        let copier = |kernels| Copier {
            kernels,
            threads: 1 + self.below(4),
            thread_bytes: self.pick(&[64, 2048, 1 << 20]),
            stream_bytes: self.pick(&[0, usize::MAX]),
            tile_bytes: self.pick(&[256, 4096, Copier::current().tile_bytes]),
        };
        arch::testable().into_iter().map(copier).collect()
    }

    /// Random elements, on a line or at a random distance from one.
    pub fn buffer(&mut self, dtype: ScalarType, numel: i64) -> Buffer {
        let start = CANARY + self.below(2) * self.below(LINE);
        let len = start + numel as usize * dtype.item_size() + CANARY;
        let lines = (0..len.div_ceil(LINE)).map(|_| Line(std::array::from_fn(|_| self.bits())));
        Buffer { lines: lines.collect(), start, end: len - CANARY, dtype }
    }
}

pub fn castable() -> Vec<ScalarType> {
    ScalarType::ALL.iter().copied().filter(|dtype| dtype.is_castable()).collect()
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(64))]
struct Line([u64; 8]);

// SAFETY: it is integers with no padding.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: it is 64 bytes of integers, so any bits are valid.
unsafe impl bytemuck::Pod for Line {}

pub struct Buffer {
    lines: Vec<Line>,
    start: usize,
    #[cfg_attr(not(asan), expect(dead_code))]
    end: usize,
    pub dtype: ScalarType,
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self { lines: self.with_canaries().to_vec(), ..*self }
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.with_canaries() == other.with_canaries()
    }
}

#[cfg(asan)]
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: *const u8, len: usize);
    safe fn __asan_unpoison_memory_region(start: *const u8, len: usize);
}

impl Buffer {
    /// Has AddressSanitizer report a kernel that so much as reads a canary.
    fn forbid_canaries(&self) {
        #[cfg(asan)]
        for canary in [0..self.start, self.end..size_of_val(&self.lines[..])] {
            let start = self.lines.as_ptr().cast::<u8>().wrapping_add(canary.start);
            __asan_poison_memory_region(start, canary.len());
        }
    }

    fn with_canaries(&self) -> &[Line] {
        #[cfg(asan)]
        __asan_unpoison_memory_region(self.lines.as_ptr().cast(), size_of_val(&self.lines[..]));
        &self.lines
    }

    pub fn dst(&mut self) -> Dst {
        self.forbid_canaries();
        Dst::new(self.lines.as_mut_ptr().cast::<u8>().wrapping_add(self.start), self.dtype)
    }

    pub fn src(&self) -> Src {
        self.forbid_canaries();
        Src::new(self.lines.as_ptr().cast::<u8>().wrapping_add(self.start), self.dtype)
    }

    pub fn element(&self, position: i64) -> &[u8] {
        let width = self.dtype.item_size();
        &bytemuck::cast_slice(&self.lines)[self.start + position as usize * width..][..width]
    }

    pub fn element_mut(&mut self, position: i64) -> &mut [u8] {
        let width = self.dtype.item_size();
        &mut bytemuck::cast_slice_mut(&mut self.lines)[self.start + position as usize * width..]
            [..width]
    }

    /// Copies and casts one element at a time, each directly from its dtype to the other.
    pub fn copy_naively(&mut self, layout: &Strided, src: &Self, src_layout: &Strided) {
        fn cast<D: Number, S: Number>(dst: &mut [u8], src: &[u8]) {
            assert_eq!((dst.len(), src.len()), (size_of::<D>(), size_of::<S>()));
            // SAFETY: the lengths were just checked, and any bits are a `Number`.
            unsafe {
                let value = src.as_ptr().cast::<S>().read_unaligned();
                dst.as_mut_ptr().cast::<D>().write_unaligned(value.cast());
            }
        }
        let convert: fn(&mut [u8], &[u8]) = match self.dtype == src.dtype {
            true => <[u8]>::copy_from_slice,
            false => with_number!(self.dtype,
                D => with_number!(src.dtype, S => cast::<D, S>, _ => unreachable!()),
                _ => unreachable!()),
        };
        for (to, from) in positions(layout).into_iter().zip(positions(src_layout)) {
            convert(self.element_mut(to), src.element(from));
        }
    }
}

/// The position of each element, in row-major order.
pub fn positions(layout: &Strided) -> Vec<i64> {
    let dims = layout.sizes().iter().zip(layout.strides());
    dims.fold(vec![layout.offset()], |outer, (&size, &stride)| {
        outer.into_iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
    })
}
