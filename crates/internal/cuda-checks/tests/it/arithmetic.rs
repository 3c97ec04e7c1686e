//! The kernels that compute, against the CPU's, at sizes that take each of their paths.

use aten_native::ScalarType::{BFloat16, Double, Float, Half, Long};
use aten_native::functional as f;
use aten_native::prepared::host_trips;
use aten_native::{Device, Generator, MemoryFormat, Result, ScalarType, Tensor};

use crate::{GPU, with_driver};

type Operator<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;

/// Runs `operator` on both devices, with random operands of these sizes. The GPU needs no host.
#[track_caller]
fn compare(dtypes: &[ScalarType], sizes: &[&[i64]], operator: Operator<'_>) -> Result<()> {
    let _seeded = Generator::new(7).enter();
    for &dtype in dtypes {
        let scale = if dtype == Long { 9 } else { 1 };
        let given = sizes.iter().map(|it| Tensor::randn(*it)?.mul(scale)?.to_dtype(dtype));
        let given = given.collect::<Result<Vec<_>>>()?;
        let moved = given.iter().map(|it| it.to_device(GPU)).collect::<Result<Vec<_>>>()?;
        let (wanted, trips) = (operator(&given)?, host_trips());
        let found = operator(&moved)?;
        assert_eq!((host_trips(), found.device()), (trips, GPU), "{dtype} {sizes:?} used the host");
        let flat = |it: Tensor| if it.is_nested() { it.to_padded(0) } else { Ok(it) };
        let (found, wanted) = (flat(found)?.to_device(Device::CPU)?, flat(wanted)?);
        assert_eq!((found.dtype(), found.sizes()?), (wanted.dtype(), wanted.sizes()?));
        let tolerance = match dtype {
            BFloat16 => 2e-2,
            Half => 3e-3,
            Float => 1e-4,
            _ => 1e-11,
        };
        let is_close = found.allclose_with(&wanted, tolerance, tolerance, true)?;
        assert!(is_close, "{dtype} {sizes:?}: {found} and not {wanted}");
    }
    Ok(())
}

const FLOATS: &[ScalarType] = &[Float, Half, BFloat16, Double];
const NUMBERS: &[ScalarType] = &[Float, Half, BFloat16, Double, Long];

#[test]
fn pointwise_programs_take_any_layout() -> Result<()> {
    with_driver(|_| {
        compare(NUMBERS, &[&[1031], &[1031]], &|x| x[0].add_with(&x[1], 3))?;
        compare(NUMBERS, &[&[3, 1, 7], &[5, 1]], &|x| x[0].lt(&x[1]))?;
        compare(NUMBERS, &[&[9, 11], &[11, 9]], &|x| {
            x[0].t()?.narrow(0, 1, 10)?.mul(x[1].narrow(0, 0, 10)?)
        })?;
        compare(NUMBERS, &[&[4, 9], &[9]], &|x| {
            let copy = x[0].deep_clone()?;
            copy.slice(1, 1, None, 2)?.sub_(x[1].narrow(0, 1, 4)?).map(|()| copy)
        })?;
        compare(NUMBERS, &[&[33]], &|x| x[0].mul(Tensor::from_vec(vec![2i64], [])?))?;
        compare(&[Long], &[&[33]], &|x| x[0].to_dtype(ScalarType::Short)?.floor_divide(4))?;
        compare(FLOATS, &[&[33]], &|x| f::gelu(&x[0].sin()?))
    })
}

#[test]
fn rows_and_columns_of_any_length_are_reduced() -> Result<()> {
    with_driver(|_| {
        for sizes in [&[9, 3][..], &[2, 513], &[70, 5], &[3, 6, 131]] {
            for dim in [0, 1] {
                compare(NUMBERS, &[sizes], &|x| x[0].sum(dim))?;
                compare(&[Half, Long], &[sizes], &|x| x[0].amin(dim))?;
                compare(&[Float, Long], &[sizes], &|x| x[0].cumsum(dim))?;
            }
        }
        for sizes in [&[9, 3][..], &[2, 514]] {
            compare(NUMBERS, &[sizes], &|x| x[0].argmax(1))?;
            compare(FLOATS, &[sizes], &|x| x[0].softmax(-1))?;
            compare(&[Float], &[sizes], &|x| x[0].log_softmax(-1))?;
            let row = &sizes[1..];
            compare(FLOATS, &[sizes, row, row], &|x| {
                f::layer_norm(&x[0], row, Some(&x[1]), Some(&x[2]))
            })?;
            compare(FLOATS, &[sizes, row], &|x| f::rms_norm(&x[0], row, Some(&x[1])))?;
        }
        // These are split among blocks.
        compare(&[Double], &[&[40_001]], &|x| x[0].mean(..))?;
        compare(&[Long], &[&[9001, 3]], &|x| x[0].sum(0))?;
        compare(&[Float, Half], &[&[2, 6, 5]], &|x| f::group_norm(&x[0], 3, None, None))
    })
}

#[test]
fn products_take_any_layout_and_bias() -> Result<()> {
    with_driver(|standin| {
        compare(FLOATS, &[&[2, 5, 7], &[3, 7], &[3]], &|x| f::linear(&x[0], &x[1], Some(&x[2])))?;
        compare(FLOATS, &[&[7], &[3, 7], &[3]], &|x| f::linear(&x[0], &x[1], Some(&x[2])))?;
        compare(FLOATS, &[&[4, 1], &[7, 4], &[7, 5]], &|x| x[0].addmm(&x[1].t()?, &x[2]))?;
        compare(FLOATS, &[&[2, 1, 5, 7], &[3, 7, 2]], &|x| x[0].matmul(&x[1]))?;
        compare(FLOATS, &[&[3, 5, 9], &[9, 9]], &|x| {
            x[1].narrow(1, 1, 5)?.matmul(&x[0].slice(2, 1, None, 2)?)
        })?;
        compare(&[Half], &[&[2, 7], &[3, 7], &[4]], &|x| {
            f::linear(&x[0], &x[1], Some(&x[2].narrow(0, 1, 3)?))
        })?;
        compare(&[Float], &[&[2, 524_289], &[2, 1]], &|x| x[0].t()?.mm(&x[1]))?;
        compare(&[Float], &[&[65_537, 1, 2], &[65_537, 2, 1]], &|x| x[0].bmm(&x[1]))?;

        let (x, weight) = (Tensor::ones([2, 5, 8], Half, GPU)?, Tensor::ones([4, 8], Half, GPU)?);
        let bias = weight.select(1, 0)?.contiguous()?;
        let work = || standin.map(|it| (it.counters().launches, it.counters().products));
        let before = work();
        f::linear(&x, &weight, Some(&bias))?;
        assert_eq!(work(), before.map(|(launches, products)| (launches, products + 1)));
        Ok(())
    })
}

#[test]
fn windows_slide_in_either_format() -> Result<()> {
    with_driver(|_| {
        for format in [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast] {
            let (image, of) = (&[2, 4, 7, 6][..], |x: &[Tensor]| x[0].contiguous_in(format));
            for (outputs, groups) in [(5, 1), (4, 4), (6, 2), (18, 2)] {
                compare(
                    &[Float, BFloat16],
                    &[image, &[outputs, 4 / groups, 3, 2], &[outputs]],
                    &|x| {
                        f::conv2d_with(&of(x)?, &x[1], Some(&x[2]), [2, 1], [1, 2], [1, 2], groups)
                    },
                )?;
            }
            compare(&[Double], &[image, &[3, 4, 1, 1]], &|x| f::conv2d(&of(x)?, &x[1], None))?;
            compare(&[Float], &[image, &[4, 3, 2, 3], &[6]], &|x| {
                f::conv_transpose2d_with(
                    &of(x)?,
                    &x[1],
                    Some(&x[2]),
                    [2, 3],
                    [2, 1],
                    [1, 2],
                    2,
                    [1, 2],
                )
            })?;
            compare(NUMBERS, &[image], &|x| f::max_pool2d_with(&of(x)?, [3], [2], [1], [1], true))?;
            compare(FLOATS, &[image], &|x| f::avg_pool2d(&of(x)?, [2, 3]))?;
            compare(&[Float], &[image], &|x| f::interpolate(&of(x)?, [9, 4], "bicubic"))?;
            compare(&[Half], &[image], &|x| f::interpolate(&of(x)?, [9, 4], "nearest"))?;
        }
        Ok(())
    })
}

#[test]
fn attention_is_one_launch_for_dense_and_for_ragged_batches() -> Result<()> {
    let attend = |x: &[Tensor], mask: Option<&Tensor>, is_causal: bool| {
        f::scaled_dot_product_attention_with(&x[0], &x[1], &x[2], mask, 0.0, is_causal, None, true)
    };
    let ragged = |x: &Tensor| {
        Tensor::nested(&[x.narrow(0, 0, 3)?, x.narrow(0, 3, 0)?, x.narrow(0, 3, 66)?])?
            .transpose(1, 2)
    };
    with_driver(|standin| {
        let sizes: [&[i64]; 4] = [&[2, 4, 5, 6], &[2, 2, 7, 6], &[1, 1, 7, 3], &[2, 1, 1, 7]];
        compare(&FLOATS[..3], &sizes, &|x| attend(x, Some(&x[3].gt(0)?), false))?;
        compare(&[Float], &[&[1, 70, 33], &[1, 131, 33], &[1, 131, 5]], &|x| {
            attend(x, None, true)
        })?;
        compare(&[Float], &[&[1, 3, 2], &[1, 66, 2], &[1, 66, 130], &[3, 66]], &|x| {
            attend(x, Some(&x[3]), false)
        })?;
        compare(&[Float], &[&[2, 1, 2, 3, 4], &[2, 1, 5, 4], &[2, 5, 4]], &|x| {
            attend(x, None, false)
        })?;
        compare(&[Half], &[&[69, 2, 4], &[69, 1, 4], &[69, 1, 3]], &|x| {
            attend(&x.iter().map(ragged).collect::<Result<Vec<_>>>()?, None, true)
        })?;

        let batch = ragged(&Tensor::ones([69, 1, 2], Float, GPU)?)?;
        let launches = || standin.map(|it| it.counters().launches);
        let before = launches();
        f::scaled_dot_product_attention(&batch, &batch, &batch)?;
        assert_eq!(launches(), before.map(|it| it + 1));
        Ok(())
    })
}
