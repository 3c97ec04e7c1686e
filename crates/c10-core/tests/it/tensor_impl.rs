use c10_core::*;

use crate::{refusal, tensor};

#[test]
fn the_core_types_are_small_and_cross_threads() {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(
        TensorImpl,
        Storage,
        Error,
        Lease,
        ReadGuard<u8>,
        WriteGuard<String>,
        modes::ThreadState,
    )>();
    assert_eq!(size_of::<Error>(), size_of::<usize>());
    assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
}

#[test]
fn a_clone_shares_data_and_counter_but_not_geometry() -> Result<()> {
    let original = tensor(&[1u8, 2, 3, 4], &[4]);
    assert!(original.is_storage_unique());
    let mut alias = original.clone();
    assert!(!original.is_storage_unique());
    alias.set_sizes_contiguous(&[2, 2])?;
    alias.write::<u8>()?[0] = 9;
    assert_eq!((original.sizes()?, original.read::<u8>()?[0]), (&[4][..], 9));

    alias.set_storage(Storage::new(4, Device::CPU)?)?;
    alias.bump_version()?;
    assert!(original.is_storage_unique());
    assert_eq!(original.version_counter().unwrap().get(), 2);
    Ok(())
}

#[test]
fn frozen_metadata_is_honoured_by_every_setter() -> Result<()> {
    let source = tensor(&[1u8, 2], &[2]);
    let mut frozen =
        source.shallow_copy_and_detach(Some(VersionCounter::new(0)), Metadata::Frozen)?;
    let refusals = [
        frozen.set_sizes_contiguous(&[1]),
        frozen.set_sym_sizes_contiguous(&[1.into()]),
        frozen.set_sizes_and_strides(&[1], &[1], None),
        frozen.set_size(0, 1),
        frozen.set_stride(0, 0),
        frozen.set_storage_offset(1),
        frozen.restride(MemoryFormat::Contiguous),
        frozen.set_dtype(ScalarType::Char.into()),
        frozen.set_storage(Storage::new(2, Device::CPU)?),
        frozen.resize(&[1]),
        frozen.reshape(&[1, 2]),
        frozen.extend(1, 0.0),
        frozen.free_memory(),
        frozen.share_data(&source),
    ];
    assert_eq!(refusals.map(refusal), [ErrorKind::InvalidState; 14]);
    frozen.write::<u8>()?[0] = 5;
    frozen.set_metadata(Metadata::Mutable);
    frozen.set_size(0, 1)?;
    assert_eq!(*frozen.read::<u8>()?, [5]);
    Ok(())
}

#[test]
fn the_three_metadata_copies_take_more_and_more() -> Result<()> {
    let mut source = tensor(&[1f32, 2.], &[1, 2]);
    source.set_neg(true);
    let shares_storage =
        |t: &TensorImpl| t.storage().unwrap().is_alias_of(source.storage().unwrap());
    let mut target = tensor(&[0u8], &[1]);
    target.set_python_dispatch(true);

    target.copy_generic_metadata_from(&source);
    assert!(target.sizes()? == [1, 2] && target.dtype() == ScalarType::Float);
    assert!(!shares_storage(&target) && !target.is_neg());

    target.copy_metadata_except_version_from(&source, Metadata::Frozen);
    assert!(shares_storage(&target) && target.is_neg() && target.is_python_dispatch());
    assert_eq!((target.metadata(), target.version_counter().unwrap().get()), (Metadata::Frozen, 0));

    target.copy_metadata_from(&source, Some(VersionCounter::new(7)), Metadata::Mutable);
    assert_eq!(
        (target.metadata(), target.version_counter().unwrap().get()),
        (Metadata::Mutable, 7)
    );
    Ok(())
}

#[test]
fn custom_messages_replace_the_usual_ones_on_views_too() {
    let mut wrapper = tensor(&[0u8], &[1]);
    wrapper.deny_storage_access();
    assert_eq!(
        wrapper.storage().unwrap_err().to_string(),
        "the storage of this TensorImpl is not accessible"
    );
    wrapper.set_storage_error_message("it lives on the server");
    wrapper.set_data_error_message("fetch it first");
    for tensor in [wrapper.view_with(Strided::default()), wrapper] {
        assert_eq!(tensor.storage().unwrap_err().to_string(), "it lives on the server");
        assert_eq!(tensor.read::<u8>().unwrap_err().to_string(), "read: fetch it first");
    }
}

#[test]
fn a_refused_conjugate_bit_is_not_set() {
    let mut real = tensor(&[0f32], &[1]);
    assert_eq!(refusal(real.set_conj(true)), ErrorKind::Dtype);
    assert_eq!(refusal(real.change_backend(DeviceType::Maia.into())), ErrorKind::Device);
    assert_eq!(real.keys(), tensor(&[0f32], &[1]).keys());
    real.set_neg(true);
    assert_eq!(refusal(real.read::<f32>()), ErrorKind::Unsupported);
}

#[test]
fn symbolic_sizes_restride_to_each_format_without_guards() -> Result<()> {
    let env = ShapeEnv::new();
    let (n, c) = (env.symbol("n", 0.., None)?, env.symbol("c", 0.., None)?);
    let mut meta = TensorImpl::without_storage(
        DispatchKey::Meta.into(),
        ScalarType::Float.into(),
        Some(Device::META),
    )?;
    let formats = [
        (MemoryFormat::Contiguous, 3),
        (MemoryFormat::ChannelsLast, 4),
        (MemoryFormat::ChannelsLast3d, 5),
    ];
    for (format, rank) in formats {
        let sizes = [n.clone(), c.clone(), 2.into(), 3.into(), 4.into()];
        meta.set_sym_sizes_contiguous(&sizes[..rank])?;
        meta.restride(format)?;
        assert!(meta.is_contiguous(format)? && meta.is_non_overlapping_and_dense()?);

        let strides = meta
            .sym_strides()?
            .into_iter()
            .map(|stride| env.evaluate(&stride, &[(&n, 5), (&c, 7)]));
        let concrete = Strided::with_format(&[5, 7, 2, 3, 4][..rank], format)?;
        assert_eq!(strides.collect::<Result<Vec<_>>>()?, concrete.strides());
    }
    assert!(env.guards().is_empty());
    assert_eq!((meta.dim(), meta.sym_size(1)?), (5, c));
    assert_eq!(refusal(meta.sizes()), ErrorKind::Symbolic);
    assert_eq!(refusal(meta.resize(&[1])), ErrorKind::Symbolic);

    meta.set_sym_sizes_and_strides(&[2.into()], &[1.into()], Some(n))?;
    assert_eq!(refusal(meta.storage_offset()), ErrorKind::Symbolic);
    meta.set_sizes_and_strides(&[2], &[1], Some(0))?;
    assert!(!meta.is_symbolic());
    Ok(())
}

#[test]
fn dtypes_and_devices_parse_and_promote() {
    use ScalarType::*;
    for &dtype in ScalarType::ALL {
        assert_eq!(dtype.name().parse::<ScalarType>().unwrap(), dtype);
    }
    assert_eq!("bf16".parse::<ScalarType>().unwrap(), BFloat16);
    for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:256"] {
        assert_eq!(refusal(text.parse::<Device>()), ErrorKind::InvalidArgument);
    }
    let promotions = [
        (Byte, Char, Short),
        (Half, BFloat16, Float),
        (Long, Half, Half),
        (Double, ComplexFloat, ComplexDouble),
        (UInt64, Half, Half),
    ];
    for (a, b, common) in promotions {
        assert_eq!((a.promote(b).unwrap(), b.promote(a).unwrap()), (common, common));
    }
    for (a, b) in [(UInt16, Int), (Float8_e5m2, Float), (QInt8, Byte)] {
        assert_eq!(refusal(a.promote(b)), ErrorKind::Dtype);
    }
}
