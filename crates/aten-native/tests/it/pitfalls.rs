//! Mistakes in geometry and storage that tensor libraries have shipped.

use aten_native::*;

use crate::{counting, refusal, values};

#[test]
fn an_overlapping_copy_reads_the_source_first() -> Result<()> {
    let b = counting([2, 4]);
    b.narrow(1, 1, 3)?.copy_(&b.narrow(1, 0, 3)?)?;
    assert_eq!(values(&b), [0, 0, 1, 2, 4, 4, 5, 6]);

    let interleaved = counting([6]);
    interleaved.slice(0, 0, None, 2)?.copy_(&interleaved.slice(0, 1, None, 2)?)?;
    assert_eq!(values(&interleaved), [1, 1, 3, 3, 5, 5]);

    let in_place = Tensor::from_vec(vec![1f32, 2.], [2])?;
    let as_integers = in_place.view_dtype(ScalarType::Int)?;
    as_integers.copy_(&in_place)?;
    assert_eq!(values(&as_integers), [1, 2]);
    Ok(())
}

#[test]
fn a_copy_onto_its_own_transpose_or_into_an_expansion_is_refused() -> Result<()> {
    let square = counting([2, 2]);
    assert_eq!(refusal(square.copy_(&square.t()?)), ErrorKind::Overlap);
    let expanded = square.select(0, 0)?.expand([3, 2])?;
    assert_eq!(refusal(expanded.copy_(&counting([3, 2]))), ErrorKind::Overlap);
    assert_eq!((values(&square), square.version()), (vec![0, 1, 2, 3], Some(0)));

    expanded.copy_(&expanded)?;
    expanded.fill_(7)?;
    assert_eq!((values(&square), square.version()), (vec![7, 7, 2, 3], Some(2)));
    Ok(())
}

#[test]
fn overlap_between_dimensions_that_are_not_neighbours_is_found() -> Result<()> {
    let tangled = counting([7]).as_strided([2, 2, 2], [1, 2, 3], 0)?;
    assert_eq!(refusal(tangled.copy_(&counting([2, 2, 2]))), ErrorKind::Overlap);
    assert_eq!(refusal(tangled.write_strided::<i64>()), ErrorKind::Overlap);
    Ok(())
}

#[test]
fn overflowing_geometry_is_refused() {
    assert_eq!(refusal(counting([4]).as_strided([1], [1], 1 << 61)), ErrorKind::Overflow);
    assert_eq!(refusal(counting([4]).as_strided([0], [1], 1 << 61)), ErrorKind::Overflow);
    assert_eq!(
        refusal(Tensor::empty([0, 1 << 21, 1 << 43], ScalarType::Byte, Device::CPU)),
        ErrorKind::Overflow
    );
    assert_eq!(refusal(Tensor::empty([1; 65], ScalarType::Byte, Device::CPU)), ErrorKind::Shape);
}

#[test]
#[cfg(not(miri))]
fn a_resize_that_cannot_be_allocated_changes_nothing() -> Result<()> {
    let mut x = counting([2, 2]);
    assert_eq!(refusal(x.resize_([1 << 57])), ErrorKind::OutOfMemory);
    assert_eq!((x.sizes()?, values(&x), x.version()), (&[2, 2][..], vec![0, 1, 2, 3], Some(0)));
    x.resize_([6])?;
    assert_eq!(values(&x), [0, 1, 2, 3, 0, 0]);
    assert_eq!(refusal(counting([1]).expand([1 << 57])?.unbind(0)), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn every_access_to_a_view_of_a_freed_storage_is_an_error() -> Result<()> {
    let (view, other) = (counting([4]).narrow(0, 2, 2)?, counting([2]));
    view.storage()?.resize(0)?;
    let refusals = [
        refusal(view.to_vec::<i64>()),
        refusal(view.fill_(0)),
        refusal(view.copy_(&other)),
        refusal(other.copy_(&view)),
        refusal(view.equal(&other)),
        refusal(view.read_strided::<i64>()),
        refusal(view.index_select(0, &other)),
        refusal(Tensor::cat(&[other, view.clone()], 0)),
    ];
    assert_eq!(refusals, [ErrorKind::OutOfRange; 8]);
    assert!(view.narrow(0, 0, 0)?.to_vec::<i64>()?.is_empty());
    Ok(())
}

#[test]
fn a_tensor_can_be_in_two_formats_at_once() -> Result<()> {
    let (mut x, format) = (counting([2, 1, 4, 4]), MemoryFormat::ChannelsLast);
    assert!(x.is_contiguous() && x.is_contiguous_in(format));
    assert_eq!(x.contiguous_in(format)?.strides()?, [16, 16, 4, 1]);
    assert_eq!(x.deep_clone_in(format)?.strides()?, [16, 1, 4, 1]);
    x.resize_in_([2, 1, 4, 4], format)?;
    assert_eq!(x.strides()?, [16, 1, 4, 1]);
    Ok(())
}

#[test]
fn the_finite_fp8_saturates() -> Result<()> {
    let narrow =
        Tensor::from_vec(vec![465f32, f32::INFINITY], [2])?.to_dtype(ScalarType::Float8_e4m3fn)?;
    assert_eq!(values(&narrow), [448, 448]);
    Ok(())
}

#[test]
fn the_conjugate_and_negative_bits_are_resolved_or_refused() -> Result<()> {
    let number = Complex32::new;
    let z = Tensor::from_vec(vec![number(1., 2.), number(3., -4.)], [2])?;
    let conjugate = z.conj()?;
    assert_eq!(conjugate.select(0, 1)?.item::<Complex32>()?, number(3., 4.));
    assert_eq!(conjugate.neg_view()?.to_vec::<Complex32>()?, [number(-1., 2.), number(-3., -4.)]);
    assert!(!conjugate.equal(&z)? && conjugate.conj()?.equal(&z)?);
    assert_eq!(refusal(conjugate.fill_(0)), ErrorKind::Unsupported);
    assert_eq!(refusal(conjugate.read::<Complex32>()), ErrorKind::Unsupported);
    assert_eq!(refusal(conjugate.view_dtype(ScalarType::Float)), ErrorKind::Unsupported);
    assert_eq!(refusal(z.clone().set_(&conjugate)), ErrorKind::Unsupported);
    z.copy_(&conjugate)?;
    assert_eq!(z.to_vec::<Complex32>()?, [number(1., -2.), number(3., 4.)]);

    let negative = Tensor::from_vec(vec![0i16, 256, -7], [3])?.neg_view()?;
    assert_eq!(
        values(&Tensor::cat(&[negative.clone(), negative.t()?], 0)?),
        [0, -256, 7, 0, -256, 7]
    );
    Ok(())
}

#[test]
fn a_zero_tensor_reads_as_zero_whatever_is_stored() -> Result<()> {
    let keys = dispatch::DispatchKeySet::of(&[
        dispatch::DispatchKey::CPU,
        dispatch::DispatchKey::ZeroTensor,
    ]);
    let mut zero = TensorImpl::new(Storage::from_vec(vec![5i64, 6]), keys, ScalarType::Long.into());
    zero.set_sizes_contiguous(&[2])?;
    let zero = Tensor::try_from(zero)?;
    assert_eq!((values(&zero), values(&zero.deep_clone()?)), (vec![0, 0], vec![0, 0]));
    assert_eq!(refusal(zero.fill_(1)), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn an_inference_tensor_is_written_only_in_inference_mode() -> Result<()> {
    let scope = modes::inference(true);
    let mut x = counting([2]);
    x.fill_(1)?;
    drop(scope);
    let refusals = [
        refusal(x.fill_(2)),
        refusal(x.write::<i64>()),
        refusal(x.resize_([3])),
        refusal(x.unsqueeze_(0)),
    ];
    assert_eq!(refusals, [ErrorKind::InvalidState; 4]);
    assert_eq!((values(&x), x.version()), (vec![1, 1], None));
    Ok(())
}

#[test]
fn a_negative_stride_that_is_never_taken_is_derived() -> Result<()> {
    let new = |sizes| Tensor::empty_strided(sizes, [-1, 2], ScalarType::Long, Device::CPU);
    assert_eq!(new([1, 3])?.strides()?, [6, 2]);
    assert_eq!(refusal(new([2, 3])), ErrorKind::Shape);
    Ok(())
}

#[test]
fn copying_each_element_onto_itself_is_allowed_despite_overlap() -> Result<()> {
    let buffer = counting([3]);
    let windows = |first_stride, stride| buffer.as_strided([1, 2, 2], [first_stride, stride, 1], 0);
    windows(7, 1)?.copy_(&windows(9, 1)?)?;
    assert_eq!((values(&buffer), buffer.version()), (vec![0, 1, 2], Some(1)));
    assert_eq!(refusal(windows(7, 0)?.copy_(&windows(9, 0)?)), ErrorKind::Overlap);
    Ok(())
}
