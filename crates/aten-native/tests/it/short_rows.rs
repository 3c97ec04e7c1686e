//! The kernels' special ways for pixels and for few rows, against their plain ways.

use aten_native::ScalarType::{BFloat16, Byte, Float, Half};
use aten_native::{Generator, Result, Tensor, functional as F};

/// `[1, channels, height, width]`, with the channels last in memory.
fn image(channels: i64, height: i64, width: i64) -> Result<Tensor> {
    Tensor::randint(0, 256, [1, height, width, channels])?.to_dtype(Byte)?.permute([0, 3, 1, 2])
}

#[test]
fn bytes_are_resized_alike_as_pixels_and_as_planes() -> Result<()> {
    let _seeded = Generator::new(1).enter();
    for (channels, height, width) in [(2, 5, 1), (3, 7, 41), (4, 9, 18), (5, 3, 20)] {
        let pixels = image(channels, height, width)?;
        for (mode, antialias) in [("bilinear", false), ("bilinear", true), ("bicubic", true)] {
            for sizes in [[4, 7], [11, 50]] {
                let resize =
                    |x: &Tensor| F::interpolate_with(x, Some(&sizes), None, mode, false, antialias);
                let found = resize(&pixels)?;
                assert!(
                    found.equal(&resize(&pixels.contiguous()?)?)?,
                    "{channels} {mode} {sizes:?}"
                );
                if mode == "bilinear" {
                    let error = resize(&pixels.to_dtype(Float)?)?.sub(found)?.abs()?.amax(..)?;
                    assert!(error.item::<f32>()? <= 1.05, "{channels} {sizes:?}: {error}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_value_for_each_channel_meets_every_pixel() -> Result<()> {
    let _seeded = Generator::new(2).enter();
    for (channels, width) in [(2, 3), (3, 701), (7, 333)] {
        let (pixels, means) = (image(channels, 3, width)?, Tensor::rand([channels, 1, 1])?);
        for x in [pixels.to_dtype(Float)?, pixels.slice(3, 1, None, 2)?] {
            assert!(x.sub(&means)?.equal(&x.contiguous()?.sub(&means)?)?);
            assert!(x.flip(3)?.equal(&x.contiguous()?.flip(3)?)?);
        }
    }
    Ok(())
}

#[test]
fn narrow_weights_give_the_products_of_their_wide_copies() -> Result<()> {
    let _seeded = Generator::new(3).enter();
    // Small integers have exact sums in any order.
    let integers = |sizes: [i64; 2]| Tensor::randint(-3, 4, sizes)?.to_dtype(Float);
    for (rows, depth, columns) in [(1, 67, 9), (2, 8, 33), (5, 130, 4), (40, 19, 21)] {
        let x = integers([rows, depth])?;
        for weight in [integers([depth, columns])?, integers([columns, depth])?.t()?] {
            let wanted = x.unsqueeze(2)?.mul(&weight)?.sum(1)?;
            for dtype in [Float, Half, BFloat16] {
                let found = x.to_dtype(dtype)?.mm(&weight.to_dtype(dtype)?)?;
                assert!(found.equal(&wanted.to_dtype(dtype)?)?, "{rows} {depth} {columns} {dtype}");
            }
        }
    }
    Ok(())
}

#[test]
fn rows_are_normalised_alike_in_groups_and_alone() -> Result<()> {
    type Norm<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
    let _seeded = Generator::new(4).enter();
    for width in [1, 49, 300] {
        let x = Tensor::randn([37, width])?;
        let norms: [Norm; 3] = [&|x| x.softmax(-1), &|x| x.log_softmax(-1), &|x| {
            F::layer_norm(x, [width], None, None)
        }];
        for norm in norms {
            let alone = x.unbind(0)?.iter().map(norm).collect::<Result<Vec<_>>>()?;
            assert!(norm(&x)?.equal(&Tensor::stack(&alone, 0)?)?, "{width}");
        }
    }
    Ok(())
}
