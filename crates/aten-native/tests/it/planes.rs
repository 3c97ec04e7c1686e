//! Operators that work on a whole plane at a time, beside the same steps taken one by one.

use aten_native::{Generator, MemoryFormat, Result, ScalarType, Tensor, functional as F};

use crate::{counting, values};

const DTYPES: [ScalarType; 4] =
    [ScalarType::Byte, ScalarType::Half, ScalarType::Float, ScalarType::Double];

#[test]
fn padding_two_dimensions_is_padding_each() -> Result<()> {
    for (dtype, mode) in
        DTYPES.into_iter().flat_map(|it| ["reflect", "replicate", "circular"].map(|m| (it, m)))
    {
        let x = counting([2, 3, 37, 41]).remainder(251)?.to_dtype(dtype)?;
        for [a, b, c, d] in [[1, 1, 1, 1], [0, 30, 20, 0], [-3, 2, 5, -7], [0, 0, 0, 0]] {
            let pad = |x: &Tensor, amounts: &[i64]| F::pad_with(x, amounts, mode, None);
            let each = pad(&pad(&x, &[a, b])?.mt()?, &[c, d])?.mt()?;
            assert!(pad(&x, &[a, b, c, d])?.equal(&each)?, "{dtype} {mode} {a} {b} {c} {d}");
        }
    }
    Ok(())
}

#[test]
fn the_nearest_inputs_are_the_same_in_either_layout() -> Result<()> {
    for dtype in DTYPES {
        let x = counting([2, 3, 9, 21]).remainder(251)?.to_dtype(dtype)?;
        let last = x.contiguous_in(MemoryFormat::ChannelsLast)?;
        for sizes in [[18, 42], [27, 63], [9, 21], [4, 50], [1, 1]] {
            let resized = |x: &Tensor| F::interpolate(x, sizes, "nearest");
            assert_eq!(values(&resized(&x)?), values(&resized(&last)?), "{dtype} {sizes:?}");
        }
    }
    Ok(())
}

#[test]
fn single_channels_are_convolved_alike_in_either_layout() -> Result<()> {
    let _seeded = Generator::new(6).enter();
    for case @ (sizes, kernel, stride, padding, dilation) in [
        ([1, 9, 70], [1, 3, 3], [1, 2, 2], [0, 1, 1], [1, 1, 1]),
        ([1, 8, 67], [1, 5, 4], [1, 1, 2], [0, 2, 0], [1, 1, 3]),
        ([5, 4, 33], [2, 3, 2], [2, 2, 1], [1, 2, 3], [2, 1, 1]),
        ([9, 11, 1], [3, 2, 1], [1, 2, 2], [0, 1, 0], [1, 2, 1]),
        ([1, 13, 7], [1, 7, 7], [1, 1, 1], [0, 3, 3], [1, 1, 1]),
    ] {
        let x = Tensor::randn([2, 3, sizes[0], sizes[1], sizes[2]])?;
        let weight = Tensor::randn([3, 1, kernel[0], kernel[1], kernel[2]])?;
        let bias = Tensor::randn([3])?;
        let convolve =
            |x: &Tensor| F::conv3d_with(x, &weight, Some(&bias), stride, padding, dilation, 3);
        let wanted = convolve(&x.contiguous_in(MemoryFormat::ChannelsLast3d)?)?;
        assert!(convolve(&x)?.allclose_with(&wanted, 1e-5, 1e-5, false)?, "{case:?}");
    }
    Ok(())
}
