use std::sync::Arc;

use aten_native::*;

use crate::{counting, refusal, values};

#[test]
fn arange_counts_either_way_and_exactly() {
    let range =
        |start: i64, end, step| Tensor::arange(start, end, step, ScalarType::Long, Device::CPU);
    assert_eq!(values(&range(5, -2, -3).unwrap()), [5, 2, -1]);
    assert_eq!(values(&range(3, 3, -1).unwrap()), []);
    assert_eq!(values(&range(i64::MAX - 2, i64::MAX, 1).unwrap()), [i64::MAX - 2, i64::MAX - 1]);
    assert_eq!(values(&range(i64::MIN, i64::MAX, i64::MAX).unwrap()), [i64::MIN, -1, i64::MAX - 1]);
    let on_meta = Tensor::arange(-1, i64::MAX, i64::MAX, ScalarType::Float, Device::META).unwrap();
    assert_eq!((on_meta.sizes().unwrap(), on_meta.dtype()), (&[2][..], ScalarType::Float));
    assert_eq!([range(0, 1, 0), range(0, 1, -1)].map(refusal), [ErrorKind::InvalidArgument; 2]);
    assert_eq!(
        refusal(Tensor::arange(0., f64::NAN, 1., ScalarType::Float, Device::CPU)),
        ErrorKind::InvalidArgument
    );
}

#[test]
fn a_number_that_overflows_is_refused_as_in_pytorch() {
    use ScalarType::*;
    let full = |value: Scalar, dtype| Tensor::full([1], value, dtype, Device::CPU);
    let accepted: [(Scalar, _, _); 4] = [
        ((-1).into(), Byte, 255),
        (255.5.into(), Byte, 255),
        (65504.into(), Half, 65504),
        (Complex64::I.into(), Bool, 1),
    ];
    for (value, dtype, expected) in accepted {
        assert_eq!(values(&full(value, dtype).unwrap()), [expected]);
    }
    let refused: [(Scalar, _); 8] = [
        (300.into(), Byte),
        ((-256).into(), Byte),
        ((-1.0).into(), Byte),
        (65510.0.into(), Half),
        (f64::INFINITY.into(), Float8_e4m3fn),
        (f64::NAN.into(), Int),
        (Complex64::I.into(), Float),
        ((1u64 << 63).into(), Long),
    ];
    for (value, dtype) in refused {
        assert_eq!(refusal(full(value, dtype)), ErrorKind::Overflow, "{value} as {dtype}");
    }
}

#[test]
fn only_a_fill_wraps_a_negative_number() -> Result<()> {
    for dtype in [ScalarType::Byte, ScalarType::UInt16, ScalarType::UInt32, ScalarType::UInt64] {
        let batch = Tensor::nested_from_slices(&[vec![1u8, 1], vec![1]])?.to_dtype(dtype)?;
        let padded = batch.to_padded(0)?;
        assert_eq!(refusal(batch.to_padded(-100)), ErrorKind::Overflow);
        assert_eq!(refusal(padded.pad_(&batch, -1, PadSide::Left)), ErrorKind::Overflow);
        assert_eq!(refusal(padded.fill_(-0.5)), ErrorKind::Overflow);
        assert_eq!(values(&padded), [1, 1, 1, 0]);
    }
    let negative = Tensor::from_vec(vec![-100i64], [])?;
    assert_eq!(refusal(negative.item::<u8>()), ErrorKind::Overflow);
    assert_eq!(refusal(negative.item::<u64>()), ErrorKind::Overflow);
    assert_eq!(
        refusal(Tensor::full([1], -128.5, ScalarType::Char, Device::CPU)),
        ErrorKind::Overflow
    );
    assert_eq!(values(&Tensor::full([1], -100, ScalarType::Byte, Device::CPU)?), [156]);
    Ok(())
}

#[test]
fn arange_into_integers_drops_fractions_as_pytorch_does() {
    let range =
        |start: f64, end, step| Tensor::arange(start, end, step, ScalarType::Int, Device::CPU);
    assert_eq!(values(&range(0., 5., 1.5).unwrap()), [0, 1, 2, 3]);
    assert_eq!(values(&range(-2.5, 2., 1.).unwrap()), [-2, -1, 0, 1, 2]);
    assert_eq!(refusal(range(1e19, 2e19, 1e19)), ErrorKind::Overflow);
}

#[test]
fn item_converts_one_element() -> Result<()> {
    assert_eq!(counting([300]).narrow(0, 299, 1)?.item::<f32>()?, 299.0);
    assert_eq!(refusal(counting([300]).select(0, 299)?.item::<u8>()), ErrorKind::Overflow);
    assert_eq!(refusal(counting([2]).item::<i64>()), ErrorKind::Shape);
    Ok(())
}

#[test]
fn every_dtype_can_be_moved() -> Result<()> {
    for &dtype in ScalarType::ALL {
        let bytes: Vec<u8> = (0..4 * dtype.item_size() as u8).collect();
        let square = Tensor::from_slice(&bytes, [2, bytes.len() as i64 / 2])?.view_dtype(dtype)?;
        let moved = square.t()?.contiguous()?.view_dtype(ScalarType::Byte)?.to_vec::<u8>()?;
        let items: Vec<_> = bytes.chunks(dtype.item_size()).collect();
        assert_eq!(moved, [items[0], items[2], items[1], items[3]].concat());
        assert_eq!(square.to_dtype(ScalarType::Float).is_ok(), dtype.is_castable());
    }
    Ok(())
}

#[test]
fn foreign_memory_is_shared_and_released_once() -> Result<()> {
    let (mut memory, owner) = ([0u8; 9], Arc::new(()));
    // SAFETY: `memory` outlives the tensors, and is not touched while they live.
    let mut odd = unsafe {
        Tensor::from_blob(
            memory[1..].as_mut_ptr(),
            [2],
            None,
            ScalarType::Int,
            Device::CPU,
            owner.clone(),
        )
    }?;
    odd.copy_(&Tensor::from_vec(vec![1f32, 2.], [2])?)?;
    assert_eq!(refusal(odd.resize_([3])), ErrorKind::InvalidState);
    let view = odd.select(0, 1)?;
    drop(odd);
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(view);
    assert_eq!((Arc::strong_count(&owner), memory), (1, [0, 1, 0, 0, 0, 2, 0, 0, 0]));

    let constant =
        Tensor::from_storage(Storage::from_owner(b"abc"), ScalarType::Byte, 1, [2], None)?;
    assert_eq!(refusal(constant.fill_(0)), ErrorKind::ReadOnly);
    assert_eq!(
        refusal(Tensor::from_storage(constant.storage()?.clone(), ScalarType::Byte, 2, [2], None)),
        ErrorKind::OutOfRange
    );
    Ok(())
}

#[test]
fn meta_tensors_have_shapes_and_no_data() -> Result<()> {
    let huge = Tensor::ones([1 << 30, 1 << 20], ScalarType::Float, Device::META)?;
    let joined = Tensor::cat(&[huge.t()?.contiguous()?, huge.t()?], 1)?;
    joined.fill_(0)?;
    assert_eq!((joined.sizes()?, joined.device()), (&[1 << 20, 1 << 31][..], Device::META));
    assert_eq!(counting([2]).to_device(Device::META)?.sizes()?, [2]);
    assert_eq!(refusal(huge.select(0, 0)?.to_device(Device::CPU)), ErrorKind::Device);
    assert_eq!(
        refusal(Tensor::empty([1], ScalarType::Float, DeviceType::Xla.into())),
        ErrorKind::Device
    );
    Ok(())
}

#[test]
fn slices_of_any_lengths_make_a_nested_tensor() -> Result<()> {
    let batch = Tensor::nested_from_slices(&[&[][..], &[1u8, 2, 3], &[4]])?;
    assert_eq!(batch.nested_sizes()?.to_vec::<i64>()?, [0, 3, 1]);
    assert_eq!(batch.rows()?.to_vec::<u8>()?, [1, 2, 3, 4]);
    let none = Tensor::nested_from_slices(&Vec::<Vec<f32>>::new())?;
    assert_eq!((none.size(0)?, none.dtype()), (0, ScalarType::Float));
    Ok(())
}
