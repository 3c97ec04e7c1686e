use aten_geometry::Strided;
use aten_geometry::plan::CopyPlan;
use c10_core::{Complex64, Scalar, ScalarType, bf16, f16};

use super::model::{Random, castable};
use crate::copy::FillValue;
use crate::number::Number;

#[test]
fn every_pair_casts_alike_on_every_kernel_set() {
    let random = &mut Random(0);
    let layout = Strided::contiguous(&[333]).unwrap();
    let plan = CopyPlan::new(&layout, &layout).unwrap();
    let edges = [0.0, -0.0, 0.5, -1.5, 255.9, 65520.0, 3e9, -3e9, 1e19, f64::INFINITY, f64::NAN];
    for (to, from) in
        castable().into_iter().flat_map(|to| castable().into_iter().map(move |from| (to, from)))
    {
        let (before, mut src) = (random.buffer(to, 333), random.buffer(from, 333));
        for (position, edge) in (0..).zip(edges) {
            let value = FillValue::new(Scalar::Float(edge), from).unwrap();
            src.element_mut(position).copy_from_slice(&value.bytes()[..from.item_size()]);
        }
        let mut expected = before.clone();
        expected.copy_naively(&layout, &src, &layout);
        for copier in random.engines() {
            let mut got = before.clone();
            // SAFETY: the buffers are separate, and hold the layout.
            unsafe { copier.copy(&plan, got.dst(), src.src()) };
            assert!(got == expected, "{from} to {to} on {} kernels", copier.kernels.name());
        }
    }
}

#[test]
fn sixteen_bit_floats_agree_with_the_half_crate() {
    for bits in 0..=u16::MAX {
        let half = f16::from_bits(bits);
        assert_eq!(half.cast::<f32>().to_bits(), half.to_f32().to_bits());
        // Each tie between two neighbours, and the numbers on either side of it.
        for low in [0, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001] {
            let value = f32::from_bits(u32::from(bits) << 16 | low);
            assert_eq!(value.cast::<f16>().to_bits(), f16::from_f32(value).to_bits());
            let brain = if value.is_nan() { 0xffff } else { bf16::from_f32(value).to_bits() };
            assert_eq!(value.cast::<bf16>().to_bits(), brain);
        }
    }
}

/// The answers were recorded from PyTorch on x86-64.
#[test]
fn floats_that_do_not_fit_give_what_pytorch_gives() {
    use ScalarType::*;
    for (value, dtype, expected) in [
        (300.5, Byte, 0x2c),
        (-1.5, UInt16, 0xffff),
        (3e9, Short, 0),
        (3e9, Int, 1 << 31),
        (f64::NAN, Int, 1 << 31),
        (-3e9, UInt32, 0x4d2f_a200),
        (f64::INFINITY, UInt32, 0),
        (1e19, Long, 1 << 63),
        (1e19, UInt64, 0x8ac7_2304_89e8_0000),
        (2e19, UInt64, 0),
        (-1.5, UInt64, u64::MAX),
        (f64::NAN, UInt64, 1 << 63),
    ] {
        let bytes = *FillValue::new(Scalar::Float(value), dtype).unwrap().bytes();
        assert_eq!(u128::from_le_bytes(bytes), expected.into(), "{value} to {dtype}");
    }
}

#[test]
fn a_scalar_becomes_one_element() {
    let imaginary = Scalar::Complex(Complex64::new(0.0, 1e-300));
    assert_eq!(FillValue::new(imaginary, ScalarType::Bool).unwrap(), FillValue::of_element(true));
    assert_eq!(FillValue::new(imaginary, ScalarType::Float).unwrap(), FillValue::ZERO);
    assert_eq!(
        FillValue::new(Scalar::Int(-1), ScalarType::Byte).unwrap(),
        FillValue::of_element(255u8)
    );
    assert!(FillValue::new(Scalar::Int(1), ScalarType::QInt8).is_err());
}
