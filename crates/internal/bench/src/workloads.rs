//! The shapes of the workloads.

/// The value written into the unused part of a padded tensor.
pub const PADDING: f32 = -1.0;
/// Number of heads in `nested.seq_heads`.
pub const HEADS: usize = 6;
/// Number of inputs of `alloc.cat`.
pub const CAT_INPUTS: usize = 8;
/// Shape of each input of `alloc.cat`.
pub const CAT_SHAPE: [usize; 3] = [64, 128, 64];

/// The dtype of an input or a result.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    U8,
    F16,
    BF16,
    F32,
}

impl Kind {
    /// The size of an element.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
        }
    }
}

/// How the source of a `copy.*` workload looks at its input.
#[derive(Clone, Copy, Debug)]
pub enum View {
    /// As it is.
    Whole,
    /// With its dimensions in this order.
    Permute(&'static [usize]),
    /// Every second column of a matrix.
    Step2,
    /// A row repeated to make a square.
    Broadcast,
}

/// A `copy.*` or `random.*` workload.
#[derive(Debug)]
pub struct CopyCase {
    /// The input's dtype.
    pub from: Kind,
    /// The destination's dtype.
    pub to: Kind,
    /// The input's sizes.
    pub shape: &'static [usize],
    /// The view of the input that is copied.
    pub view: View,
}

impl CopyCase {
    /// The workload of this name, if it is a copy.
    #[rustfmt::skip]
    pub fn named(name: &str) -> Option<Self> {
        use Kind::{BF16, F16, F32, U8};
        use View::{Broadcast, Permute, Step2, Whole};
        const SQUARE: &[usize] = &[4096, 4096];
        const IMAGE: &[usize] = &[1080, 1920, 3];
        const TRANSPOSE: View = Permute(&[1, 0]);
        if let Some(layout) = name.strip_prefix("random.") {
            return Self::spelled_out(layout);
        }
        let (from, to, shape, view): (_, _, &[usize], _) = match name.strip_prefix("copy.")? {
            "contiguous" => (F32, F32, SQUARE, Whole),
            "transpose_4096" => (F32, F32, SQUARE, TRANSPOSE),
            "transpose_4000x3001" => (F32, F32, &[4000, 3001], TRANSPOSE),
            "transpose_512" => (F32, F32, &[512, 512], TRANSPOSE),
            "transpose_f16" => (F16, F16, SQUARE, TRANSPOSE),
            "nchw_to_nhwc" => (F32, F32, &[32, 64, 56, 56], Permute(&[0, 2, 3, 1])),
            "nhwc_to_nchw" => (F32, F32, &[32, 56, 56, 64], Permute(&[0, 3, 1, 2])),
            "hwc_to_chw_u8" => (U8, U8, IMAGE, Permute(&[2, 0, 1])),
            "heads" => (F32, F32, &[32, 512, 12, 64], Permute(&[0, 2, 1, 3])),
            "rank6" => (F32, F32, &[8, 12, 16, 10, 14, 18], Permute(&[4, 1, 5, 0, 3, 2])),
            "step2" => (F32, F32, SQUARE, Step2),
            "broadcast_row" => (F32, F32, &[4096], Broadcast),
            "cast_f32_bf16" => (F32, BF16, SQUARE, Whole),
            "cast_f32_f16" => (F32, F16, SQUARE, Whole),
            "cast_bf16_f32" => (BF16, F32, SQUARE, Whole),
            "fused_chw_u8_f32" => (U8, F32, IMAGE, Permute(&[2, 0, 1])),
            "fused_transpose_bf16" => (F32, BF16, SQUARE, TRANSPOSE),
            _ => return None,
        };
        Some(Self { from, to, shape, view })
    }

    /// Reads a permutation such as `5x7x9:2,0,1`.
    fn spelled_out(layout: &str) -> Option<Self> {
        let numbers = |text: &str, separator| {
            let numbers = text.split(separator).map(|number| number.parse().ok());
            Some(&*numbers.collect::<Option<Vec<usize>>>()?.leak())
        };
        let (shape, order) = layout.split_once(':')?;
        let (shape, view) = (numbers(shape, 'x')?, View::Permute(numbers(order, ',')?));
        Some(Self { from: Kind::F32, to: Kind::F32, shape, view })
    }
}

/// The shape of a ragged batch whose component `i` is `[lengths[i], width]`.
#[derive(Debug)]
pub struct Ragged {
    /// The rows in each component.
    pub lengths: Vec<usize>,
    /// The elements in each row.
    pub width: usize,
}

impl Ragged {
    /// The batch of a `nested.*` workload, and the name of the operation on it.
    pub fn named(name: &str) -> Option<(Self, &str)> {
        let (batch, op) = name.strip_prefix("nested.")?.split_once('_')?;
        let skewed = |i: usize| 8 + 504 * (167 * i % 256).pow(3) / 255usize.pow(3);
        let (lengths, width) = match batch {
            "seq" => ((0..256).map(skewed).collect(), 384),
            "many" => ((0..100_000).map(|i| 1 + 7 * i % 16).collect(), 4),
            _ => return None,
        };
        Some((Self { lengths, width }, op))
    }

    /// The sizes of all components, one after another.
    pub fn packed_shape(&self) -> [usize; 2] {
        [self.lengths.iter().sum(), self.width]
    }

    /// The sizes of the padded batch.
    pub fn padded_shape(&self) -> [usize; 3] {
        let longest = self.lengths.iter().copied().max().unwrap_or(0);
        [self.lengths.len(), longest, self.width]
    }

    /// First packed row and row count of each component.
    pub fn spans(&self) -> Vec<(usize, usize)> {
        let mut end = 0;
        let span = |&length: &usize| {
            end += length;
            (end - length, length)
        };
        self.lengths.iter().map(span).collect()
    }
}
