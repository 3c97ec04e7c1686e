//! The functions of `THCTensor.cpp`, on device storage.

use c10_core::{DispatchKeySet, ErrorKind, Result, ScalarType, Strided, TensorImpl};
use thc_cuda::legacy::{self, KeepDim};

use crate::support::*;

fn layout(tensor: &TensorImpl) -> (&[i64], &[i64], i64) {
    let strided = tensor.strided().unwrap();
    (strided.sizes(), strided.strides(), strided.offset())
}

#[test]
fn counts_sizes_and_strides() -> Result<()> {
    let _session = session!();
    let x = ints(24)?;
    let cases: [(&[i64], &[i64], [i64; 4]); 4] = [
        (&[], &[], [0, 1, 1, 1]),
        (&[0], &[1], [1, 1, 0, 0]),
        (&[2, 0, 3], &[3, 3, 1], [3, 3, 0, 0]),
        (&[4, 3], &[1, 8], [2, 2, 2, 12]),
    ];
    for (sizes, strides, counts) in cases {
        let t = view(&x, sizes, strides, 0);
        let asked = [
            legacy::n_dimension(&t)?,
            legacy::n_dimension_legacy_no_scalars(&t)?,
            legacy::n_dimension_legacy_all(&t)?,
            legacy::n_element(&t)?,
        ];
        assert_eq!(asked, counts);
        for dim in -1..4 {
            let of = |values: &[i64]| values.get(dim as usize).copied();
            let scalar = (sizes.is_empty() && dim == 0).then_some(1);
            assert_eq!(legacy::size(&t, dim).ok(), of(sizes));
            assert_eq!(legacy::stride(&t, dim).ok(), of(strides));
            assert_eq!(legacy::size_legacy_no_scalars(&t, dim).ok(), of(sizes).or(scalar));
            assert_eq!(legacy::stride_legacy_no_scalars(&t, dim).ok(), of(strides).or(scalar));
        }
    }
    Ok(())
}

#[test]
fn new_knows_ten_dtypes() -> Result<()> {
    let _session = session!();
    let made: Vec<_> = ScalarType::ALL.iter().flat_map(|&dtype| legacy::new(dtype)).collect();
    let names: Vec<_> = made.iter().map(|tensor| tensor.dtype().name()).collect();
    assert_eq!(
        names.join(" "),
        "uint8 int8 int16 int32 int64 float16 float32 float64 bool bfloat16"
    );
    for tensor in &made {
        assert_eq!(
            (layout(tensor), legacy::get_device(tensor)),
            ((&[0][..], &[1][..], 0), Some(0))
        );
    }
    Ok(())
}

#[test]
fn resizing_grows_the_shared_storage_and_keeps_the_data() -> Result<()> {
    let _session = session!();
    let alias = upload(&[1, 2, 3], GPU)?;
    let mut x = view(&alias, &[2], &[1], 1);
    legacy::resize(&mut x, &[2, 2], None)?;
    assert_eq!((download::<i32>(&x)?, alias.storage()?.nbytes()), (vec![2, 3, 0, 0], 20));
    legacy::resize(&mut x, &[2, 2], Some(&[1, 4]))?;
    assert_eq!(alias.storage()?.nbytes(), 28);
    legacy::resize_as(&mut x, &view(&alias, &[2, 2], &[0, 0], 0))?;
    assert_eq!(layout(&x), (&[2, 2][..], &[1, 4][..], 1));
    legacy::resize(&mut x, &[2, 3], Some(&[-1, 1]))?;
    assert_eq!(layout(&x).1, [3, 1]);
    legacy::resize_as(&mut x, &view(&alias, &[], &[], 0))?;
    assert_eq!(download::<i32>(&x)?, [2]);
    legacy::resize(&mut x, &[1 << 40, 0], None)?;
    assert_eq!((download::<i32>(&alias)?, alias.storage()?.nbytes()), (vec![1, 2, 3], 28));
    Ok(())
}

#[test]
fn setting_shares_a_storage() -> Result<()> {
    let _session = session!();
    let (source, mut x) = (upload(&[0, 1, 2, 3], GPU)?, legacy::new(ScalarType::Int)?);
    legacy::set(&mut x, &view(&source, &[2], &[2], 1))?;
    assert!(x.storage()?.is_alias_of(source.storage()?));
    assert_eq!(download::<i32>(&x)?, [1, 3]);
    legacy::set_storage(&mut x, Some(source.storage()?), 3, &[2], Some(&[1]))?;
    assert_eq!(download::<i32>(&x)?, [3, 0]);
    legacy::set_storage(&mut x, None, 1, &[], None)?;
    assert_eq!((download::<i32>(&x)?, x.storage()?.nbytes()), (vec![0], 8));
    legacy::set(&mut x, &ints(0)?)?;
    assert_eq!(legacy::n_element(&x)?, 0);
    Ok(())
}

#[test]
fn a_refusal_changes_nothing() -> Result<()> {
    let _session = session!();
    let (mut x, other, cpu) = (upload(&[1, 2], GPU)?, ints(4)?, host(vec![0])?);
    let refusals = [
        (legacy::resize(&mut x, &[2, 2], Some(&[1])), ErrorKind::Shape),
        (legacy::resize(&mut x, &[-1], None), ErrorKind::Shape),
        (legacy::resize(&mut x, &[1 << 50], None), ErrorKind::OutOfMemory),
        (legacy::resize(&mut x, &[1 << 62], None), ErrorKind::Overflow),
        (
            legacy::set_storage(&mut x, other.storage().ok(), -1, &[1], None),
            ErrorKind::InvalidArgument,
        ),
        (
            legacy::set_storage(&mut x, other.storage().ok(), 1 << 50, &[1], None),
            ErrorKind::OutOfMemory,
        ),
        (legacy::set(&mut x, &cpu), ErrorKind::Device),
        (legacy::set(&mut x, &legacy::new(ScalarType::Float)?), ErrorKind::Dtype),
        (legacy::squeeze1d(&mut x, Some(&other), 1), ErrorKind::OutOfRange),
        (legacy::squeeze1d(&mut x, Some(&view(&other, &[], &[], 0)), 0), ErrorKind::OutOfRange),
        (legacy::unsqueeze1d(&mut x, Some(&other), -1), ErrorKind::OutOfRange),
        (legacy::unsqueeze1d(&mut x, None, 2), ErrorKind::OutOfRange),
    ];
    for (row, (outcome, kind)) in refusals.into_iter().enumerate() {
        assert_eq!(outcome.unwrap_err().kind(), kind, "row {row}");
    }
    assert_eq!((layout(&x), download::<i32>(&x)?), ((&[2][..], &[1][..], 0), vec![1, 2]));
    Ok(())
}

#[test]
fn squeezing_and_unsqueezing() -> Result<()> {
    let _session = session!();
    let (source, mut x) = (ints(24)?, ints(0)?);
    legacy::unsqueeze1d(&mut x, None, 0)?;
    assert_eq!(layout(&x), (&[1, 0][..], &[0, 1][..], 0));
    legacy::unsqueeze1d(&mut x, Some(&view(&source, &[2, 3], &[1, 4], 2)), 1)?;
    assert_eq!(layout(&x), (&[2, 1, 3][..], &[1, 12, 4][..], 2));
    legacy::squeeze1d(&mut x, None, 0)?;
    assert_eq!(layout(&x).0, [2, 1, 3]);
    legacy::squeeze1d(&mut x, None, 1)?;
    assert_eq!(layout(&x), (&[2, 3][..], &[1, 4][..], 2));
    legacy::squeeze1d(&mut x, Some(&view(&source, &[1], &[5], 3)), 0)?;
    assert_eq!(layout(&x), (&[][..], &[][..], 3));
    legacy::unsqueeze1d(&mut x, None, 0)?;
    assert_eq!(layout(&x), (&[1][..], &[1][..], 3));
    Ok(())
}

#[test]
fn the_output_of_a_reduction_gets_its_dimension_back() -> Result<()> {
    let _session = session!();
    let source = ints(24)?;
    let cases: [(&[i64], i64, KeepDim, &[i64]); 6] = [
        (&[2, 3], 3, KeepDim::No, &[1, 2, 3]),
        (&[2, 3], 3, KeepDim::Yes, &[2, 3]),
        (&[2, 3], 2, KeepDim::No, &[2, 3]),
        (&[0, 3], 3, KeepDim::No, &[0, 3]),
        (&[], 1, KeepDim::No, &[]),
        (&[], 2, KeepDim::No, &[1]),
    ];
    for (sizes, in_dims, keep_dim, expected) in cases {
        let mut output = source.view_with(Strided::contiguous(sizes)?);
        legacy::preserve_reduce_dim_semantics(&mut output, in_dims, 0, keep_dim)?;
        assert_eq!(layout(&output).0, expected);
    }
    Ok(())
}

#[test]
fn layout_predicates() -> Result<()> {
    let _session = session!();
    let x = ints(1)?;
    // Contiguous, indexable with 32 bits, and maybe overlapping.
    let cases: [(&[i64], &[i64], [bool; 3]); 8] = [
        (&[], &[], [true, true, false]),
        (&[0, 3], &[1 << 40, 0], [true, true, false]),
        (&[2, 3], &[1, 2], [false, true, false]),
        (&[2, 3], &[0, 1], [false, true, true]),
        (&[2, 2, 2], &[1, 2, 3], [false, true, true]),
        (&[10], &[1 << 29], [false, false, false]),
        (&[(1 << 31) - 2], &[1], [true, true, false]),
        (&[(1 << 31) - 1], &[1], [true, false, false]),
    ];
    for (sizes, strides, expected) in cases {
        let t = view(&x, sizes, strides, 0);
        let asked = [
            legacy::all_contiguous(&[&x, &t])?,
            legacy::all_32bit_indexable(&[&t, &x])?,
            legacy::maybe_overlapping_indices(&t)?,
        ];
        assert_eq!(asked, expected, "{sizes:?} {strides:?}");
    }
    let spread = view(&x, &[3], &[5], 100);
    assert!(legacy::can_use_32bit_index_math(&spread, 11)?);
    assert!(!legacy::can_use_32bit_index_math(&spread, 10)?);
    assert!(legacy::all_contiguous(&[])? && legacy::all_same_device(&[]));
    Ok(())
}

#[test]
fn devices() -> Result<()> {
    let _session = session!(2);
    let (first, second) = (ints(0)?, upload(&[1], OTHER_GPU)?);
    let bare = TensorImpl::without_storage(DispatchKeySet::EMPTY, first.dtype(), Some(GPU))?;
    let devices = [&first, &second, &bare, &host(vec![0])?].map(legacy::get_device);
    assert_eq!(devices, [Some(0), Some(1), None, None]);
    assert!(legacy::all_same_device(&[&first, &ints(2)?]));
    assert!(!legacy::all_same_device(&[&first, &first, &second]));
    Ok(())
}

#[test]
fn clone_retains_and_drop_frees() -> Result<()> {
    let _session = session!();
    let x = upload(&[1], GPU)?;
    let retained = x.clone();
    drop(x);
    assert_eq!(thc_cuda::memory_stats(GPU)?.allocated_bytes, 512);
    drop(retained);
    assert_eq!(thc_cuda::memory_stats(GPU)?.allocated_bytes, 0);
    Ok(())
}
