//! A cast gives the CPU's bits, for NaNs and numbers that do not fit too.

use aten_native::ScalarType::{self, *};
use aten_native::{Device, Result, Tensor};

use crate::{GPU, with_driver};

fn bytes(tensor: &Tensor) -> Result<Vec<u8>> {
    Ok(tensor.to_device(Device::CPU)?.contiguous()?.storage()?.read_bytes()?.to_vec())
}

/// 2,048 elements: numbers at the edges of every dtype, and then arbitrary bits.
fn samples(dtype: ScalarType) -> Result<Tensor> {
    let powers =
        [-150, -149, -127, -25, -24, -14, -10, -9, 0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128];
    let near = [1., 1. - 2e-16, 1. - 6e-8, 1. + 1. / 2048., 1. + 3. / 256., 1.0625, 1.8125, 1.875];
    let edges = powers.iter().flat_map(|&power| near.map(|factor| factor * 2f64.powi(power)));
    let edges = edges.chain([0., f64::INFINITY, f64::NAN, 2147483648.5]).flat_map(|x| [x, -x]);
    let edges: Vec<f64> = edges.collect();
    let edges = Tensor::from_slice(&edges, [edges.len() as i64])?;

    let scrambled = |index: u64| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 7).wrapping_pow(3);
    // Every third word has the exponent of a NaN, in each half and as a whole.
    let word = |index| scrambled(index) | if index % 3 == 0 { 0x7ff0_0000_7f80_0000 } else { 0 };
    let words = Tensor::from_vec((0..4096).map(word).collect(), [4096])?;
    let all = words.view_dtype(dtype)?.narrow(0, 0, 2048)?.deep_clone()?;
    all.narrow(0, 0, edges.numel()?)?.copy_(&edges)?;
    Ok(all)
}

fn check(values: &Tensor, to: ScalarType, view: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let cast = |device| {
        let src = view(&values.to_device(device)?)?;
        let dst = Tensor::zeros(src.sizes()?, to, device)?;
        dst.copy_(&src).and_then(|()| bytes(&dst))
    };
    let (expected, got) = (cast(Device::CPU)?, cast(GPU)?);
    let mut pairs = expected.chunks(to.item_size()).zip(got.chunks(to.item_size())).enumerate();
    assert_eq!(pairs.find(|(_, (a, b))| a != b), None, "{} to {to}", values.dtype());
    Ok(())
}

#[test]
fn every_pair_of_dtypes() -> Result<()> {
    with_driver(|_| {
        let dtypes = || ScalarType::ALL.iter().copied().filter(|dtype| dtype.is_castable());
        dtypes().try_for_each(|from| {
            let values = samples(from)?;
            // Every other element, which no specialised kernel takes.
            let spaced = Tensor::stack(&[values.clone(), values], 1)?;
            dtypes().try_for_each(|to| check(&spaced, to, |both| both.select(1, 0)))
        })
    })
}

#[test]
fn the_specialised_kernels() -> Result<()> {
    with_driver(|_| {
        let every_u16 = Tensor::arange(0, 1 << 16, 1, UInt16, Device::CPU)?;
        for (values, to) in [
            (samples(Float)?, Half),
            (samples(Float)?, BFloat16),
            (samples(Byte)?, Float),
            (every_u16.view_dtype(Half)?, Float),
            (every_u16.view_dtype(BFloat16)?, Float),
        ] {
            check(&values, to, |run| Ok(run.clone()))?;
            check(&values, to, |run| run.view([32, -1])?.t())?;
        }
        Ok(())
    })
}

#[test]
fn equality_is_by_value() -> Result<()> {
    with_driver(|_| {
        let numbers = [0., -0., 1., 1.5, f64::NAN, f64::INFINITY];
        for &dtype in ScalarType::ALL.iter().filter(|dtype| dtype.is_castable()) {
            for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
                let [a, b] =
                    [a, b].map(|last| Tensor::from_vec(vec![2., last], [2])?.to_dtype(dtype));
                let (a, b) = (a?, b?);
                assert_eq!(
                    a.to_device(GPU)?.equal(&b.to_device(GPU)?)?,
                    a.equal(&b)?,
                    "{a:?} {b:?}"
                );
            }
        }
        Ok(())
    })
}
