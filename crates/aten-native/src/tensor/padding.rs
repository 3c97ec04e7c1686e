//! Padding nested tensors, and taking the padding off again.

use aten_nested::{NestedLayout, PadSide};
use c10_core::{Result, Scalar, ScalarType, ensure};

use super::Tensor;
use crate::kernels::views::collect;
use crate::ops;

/// # Padding
///
/// These follow the offsets and strides of any nested tensor, so it need not be contiguous.
///
/// ```
/// use aten_native::{PadSide, Tensor};
/// let prompts = [Tensor::from_slice(&[7i64], [1])?, Tensor::from_slice(&[4i64, 5, 6], [3])?];
/// let batch = Tensor::nested(&prompts)?;
/// let (ids, mask) = batch.to_padded_and_mask(0, PadSide::Left, None)?;
/// assert_eq!(ids.to_vec::<i64>()?, [0, 0, 7, 4, 5, 6]);
/// assert_eq!(mask.to_vec::<bool>()?, [false, false, true, true, true, true]);
/// assert!(Tensor::nested_from_mask(&ids, &mask, PadSide::Left)?.equal(&batch)?);
/// # Ok::<(), aten_native::Error>(())
/// ```
impl Tensor {
    /// The smallest dense tensor that holds every component, with `padding` after their elements.
    ///
    /// # Errors
    /// The tensor is not nested, or `padding` does not fit its dtype.
    #[doc(alias = "to_padded_tensor", alias = "pad_sequence")]
    pub fn to_padded(&self, padding: impl Into<Scalar>) -> Result<Self> {
        let tensor = self.as_nested(ops::TO_PADDED.name())?;
        Self::wrap(ops::TO_PADDED.call((tensor, padding.into(), false, None)))
    }

    /// Like [`to_padded`](Self::to_padded), with a side, and with `sizes` that may enlarge any
    /// dimension. A size of -1 is as long as the longest. Extra entries of dimension 0 always come
    /// last.
    ///
    /// # Errors
    /// As [`to_padded`](Self::to_padded); or `sizes` do not hold every component.
    pub fn to_padded_with(
        &self,
        padding: impl Into<Scalar>,
        side: PadSide,
        sizes: Option<&[i64]>,
    ) -> Result<Self> {
        let name = "to_padded_with";
        let (tensor, sizes) = (self.as_nested(name)?, self.with_longest(sizes)?);
        Self::wrap_as(
            name,
            ops::TO_PADDED.call((tensor, padding.into(), side == PadSide::Left, sizes.as_deref())),
        )
    }

    /// `sizes` without any -1, which the operators refuse as PyTorch's do.
    fn with_longest(&self, sizes: Option<&[i64]>) -> Result<Option<Vec<i64>>> {
        let mut sizes = sizes.map(<[i64]>::to_vec);
        if let Some(sizes) = sizes.as_mut().filter(|it| it.contains(&-1)) {
            let longest = self.nested_layout()?.padded_sizes();
            sizes
                .iter_mut()
                .zip(longest.iter())
                .filter(|it| *it.0 == -1)
                .for_each(|it| *it.0 = *it.1);
        }
        Ok(sizes)
    }

    /// [`to_padded_with`](Self::to_padded_with), and its [`padding_mask`](Self::padding_mask) over
    /// the first two dimensions.
    ///
    /// # Errors
    /// As those two.
    pub fn to_padded_and_mask(
        &self,
        padding: impl Into<Scalar>,
        side: PadSide,
        sizes: Option<&[i64]>,
    ) -> Result<(Self, Self)> {
        let both = self.to_padded_with(padding, side, sizes).and_then(|padded| {
            let sizes = padded.sizes()?;
            let mask = self.padding_mask(side, sizes.get(..2).or(Some(sizes)))?;
            Ok((padded, mask))
        });
        both.map_err(|error| error.in_operation("to_padded_and_mask"))
    }

    /// Pads the nested `src` into this tensor, which may be larger than needed and have any
    /// strides, dtype and device.
    ///
    /// # Errors
    /// As [`to_padded_with`](Self::to_padded_with); or this tensor's elements overlap.
    pub fn pad_(&self, src: &Self, padding: impl Into<Scalar>, side: PadSide) -> Result<()> {
        let src = src.as_nested(ops::PAD_.name())?;
        self.write_with(ops::PAD_.name(), |dst| {
            ops::PAD_.call((dst, src, padding.into(), side == PadSide::Left))
        })
    }

    /// A `bool` tensor that is true where the padded tensor has an element, and false where it has
    /// padding. `sizes` are the padded tensor's leading ones: by default `[count, longest]`.
    ///
    /// # Errors
    /// The tensor is not nested, or `sizes` do not hold every component.
    #[doc(alias = "attention_mask")]
    pub fn padding_mask(&self, side: PadSide, sizes: Option<&[i64]>) -> Result<Self> {
        let (tensor, sizes) =
            (self.as_nested(ops::PADDING_MASK.name())?, self.with_longest(sizes)?);
        Self::wrap(ops::PADDING_MASK.call((tensor, side == PadSide::Left, sizes.as_deref())))
    }

    /// A packed copy of `padded` without its padding, which is on `side`. The components get the
    /// sizes of those of `layout`; see [`NestedLayout::from_lengths`].
    ///
    /// # Errors
    /// `padded` has another rank or number of components, or is too small for one.
    #[doc(alias = "_nested_from_padded", alias = "unpad")]
    pub fn nested_from_padded(padded: &Self, layout: &NestedLayout, side: PadSide) -> Result<Self> {
        let sizes =
            padded.sizes().map_err(|error| error.in_operation(ops::NESTED_FROM_PADDED.name()))?;
        ensure!(
            sizes.len() == layout.rank() && sizes[0] == layout.count() as i64,
            Shape,
            "nested_from_padded: the padded sizes {sizes:?} must have the rank and the first size \
             of the layout, {layout}"
        );
        Self::wrap(ops::NESTED_FROM_PADDED.call((&padded.0, layout.sizes(), side == PadSide::Left)))
    }

    /// A packed copy of the rows of `padded` that `mask` marks. The mask has its first two sizes,
    /// and is `bool`, or integers with 0 for padding.
    ///
    /// # Errors
    /// The mask has other sizes or another dtype, or has padding anywhere but on `side`.
    #[doc(alias = "_nested_tensor_from_mask")]
    pub fn nested_from_mask(padded: &Self, mask: &Self, side: PadSide) -> Result<Self> {
        let unpadded = masked_layout(padded, mask, side)
            .and_then(|layout| Self::nested_from_padded(padded, &layout, side));
        unpadded.map_err(|error| error.in_operation("nested_from_mask"))
    }
}

fn masked_layout(padded: &Tensor, mask: &Tensor, side: PadSide) -> Result<NestedLayout> {
    let (sizes, own, dtype) = (padded.sizes()?, mask.sizes()?, mask.dtype());
    ensure!(
        sizes.get(..2) == Some(own),
        Shape,
        "the mask has sizes {own:?}, which are not the first two of {sizes:?}"
    );
    // An additive mask of floats has 0 where this one does not.
    let is_exact = dtype == ScalarType::Bool || dtype.is_integral();
    ensure!(is_exact, Dtype, "the mask must be bool or integers, with 0 for padding, not {dtype}");
    let (marks, width) = (mask.to_dtype(ScalarType::Bool)?.to_vec::<bool>()?, own[1] as usize);
    let is_whole = (own[0] as usize).checked_mul(width) == Some(marks.len());
    ensure!(is_whole, Shape, "the mask claims sizes {own:?}, and has {} elements", marks.len());
    let lengths = collect((0..own[0] as usize).map(Ok), |index| {
        let row = &marks[index * width..][..width];
        let length = row.iter().filter(|&&mark| mark).count();
        let kept = if side == PadSide::Left { &row[row.len() - length..] } else { &row[..length] };
        ensure!(
            !kept.contains(&false),
            InvalidArgument,
            "row {index} of the mask has padding that is not on the {}; check `side`",
            if side == PadSide::Left { "left" } else { "right" }
        );
        Ok(length as i64)
    })?;
    NestedLayout::from_lengths(&lengths, &sizes[2..])
}
