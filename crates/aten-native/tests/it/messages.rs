//! What users read: printed tensors and errors.

use aten_native::*;

use crate::counting;

#[test]
fn printed_tensors() -> Result<()> {
    let floats = |values: &[f32]| Tensor::from_slice(values, [values.len() as i64]);
    let symbolic = [ShapeEnv::new().symbol("n", 2.., None)?, 3.into()];
    let held = counting([2]);
    let _guard = held.write::<i64>()?;
    let tensors = [
        Tensor::from_vec(vec![3.5f32], [])?,
        floats(&[1., f32::NAN, 100.])?,
        floats(&[1.5, -200.25, f32::NEG_INFINITY])?,
        floats(&[1e-5, 1.])?,
        Tensor::arange(0., 5., 0.25, ScalarType::BFloat16, Device::CPU)?,
        counting([2, 3, 4]).to_dtype(ScalarType::Int)?,
        counting([50, 40]).t()?,
        Tensor::from_vec(vec![true, false], [2])?,
        Tensor::from_vec(vec![Complex32::new(1., 2.), Complex32::new(-30.5, -1.)], [2])?,
        counting([0]),
        Tensor::empty([0, 3], ScalarType::Float, Device::CPU)?,
        Tensor::empty([2], ScalarType::QInt8, Device::CPU)?,
        Tensor::empty_symint(symbolic, ScalarType::Float, Device::META, MemoryFormat::Contiguous)?,
        held.clone(),
    ];
    let mut printed = tensors.map(|tensor| tensor.to_string()).to_vec();
    printed
        .extend([format!("{:.1}", floats(&[0.25, 2.])?), format!("{:?}", counting([2, 2]).t()?)]);
    insta::assert_snapshot!(printed.join("\n"));
    Ok(())
}

#[test]
fn errors_name_the_operation_the_values_and_the_remedy() -> Result<()> {
    let x = counting([2, 3]);
    let held = counting([2]);
    let _guard = held.read::<i64>()?;
    let errors = [
        x.transpose(0, 2).unwrap_err(),
        x.narrow(1, 2, 2).unwrap_err(),
        x.view([4]).unwrap_err(),
        x.t()?.view([6]).unwrap_err(),
        x.as_strided([7], [1], 0).unwrap_err(),
        x.copy_(&counting([2])).unwrap_err(),
        x.expand([2, 2, 3])?.copy_(&x).unwrap_err(),
        x.to_dtype(ScalarType::Bits8).unwrap_err(),
        x.to_vec::<f32>().unwrap_err(),
        x.t()?.read::<i64>().unwrap_err(),
        x.fill_(f64::NAN).unwrap_err(),
        Tensor::cat(&[x.clone(), x.t()?], 0).unwrap_err(),
        Tensor::from_vec(vec![1u8], [2]).unwrap_err(),
        held.fill_(0).unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| format!("{error:?}")).join("\n"));
    Ok(())
}

/// Each call's error, on a line of its own. It must start with the name that the call is listed by.
macro_rules! refusals {
    ($($method:ident: $call:expr,)+) => {
        [$({
            let line = format!("{:?}", $call.err().expect(stringify!($call)));
            assert!(line.starts_with(concat!(stringify!($method), ": ")), "{line}");
            line
        }),+].join("\n")
    };
}

#[test]
fn errors_of_dense_tensors_name_the_method_that_was_called() -> Result<()> {
    use MemoryFormat::{ChannelsLast, Preserve};
    let (x, float, cpu) = (counting([2, 3]), ScalarType::Float, Device::CPU);
    let absent: Device = "xla".parse()?;
    let fixed = Storage::fixed(DataPtr::without_memory(cpu, 0));
    let lines = refusals! {
        size: x.size(2),
        stride: x.stride(-3),
        opt_size: x.opt_size(2),
        set_requires_grad: x.clone().set_requires_grad(true),
        set_grad: x.to_dtype(float)?.set_grad(Some(counting([2]))),
        empty: Tensor::empty([2, -1], float, cpu),
        empty: Tensor::empty([2], float, absent),
        empty_in: Tensor::empty_in([2], float, cpu, Preserve),
        empty_like_in: x.empty_like_in(ChannelsLast),
        ones: Tensor::ones([2], ScalarType::Bits8, cpu),
        from_slice: Tensor::from_slice(&[1u8], [2]),
        to_device: x.to_device(absent),
        contiguous_in: x.t()?.contiguous_in(Preserve),
        deep_clone_in: x.deep_clone_in(ChannelsLast),
        resize_in_: x.clone().resize_in_([2], ChannelsLast),
        resize_: Tensor::from_storage(fixed, float, 0, [0], None)?.resize_([2]),
        set_: x.clone().set_(&x.to_dtype(float)?),
        as_strided: x.as_strided([2], [-1], 1),
        expand: x.expand([3]),
        expand: x.expand([4, 3]),
        expand: x.expand([-1, 2, 3]),
        flatten: x.flatten(1, 0),
        view_dtype: x.t()?.view_dtype(float),
        view_dtype: x.view_dtype(ScalarType::ComplexDouble),
        copy_: x.copy_(&counting([2, 2, 3])),
        copy_: x.view([6])?.narrow(0, 1, 5)?.copy_(&x.view([6])?.narrow(0, 0, 5)?),
        cat: Tensor::cat(&[], 0),
        index_select: x.index_select(0, &x),
        index_select: x.index_select(0, &x.to_dtype(float)?),
        index_copy_: x.index_copy_(0, &counting([1]), &counting([1, 2])),
        item: x.item::<i64>(),
        is_scalar_tensor_true: x.is_scalar_tensor_true(),
    };
    insta::assert_snapshot!(lines);
    Ok(())
}

#[test]
fn errors_of_nested_tensors_use_the_callers_words_and_dimensions() -> Result<()> {
    let batch_of = |a, b| Tensor::nested(&[counting([a, 2]), counting([b, 2])]);
    let (batch, x, side) = (batch_of(2, 3)?, counting([2, 3, 2]), PadSide::Right);
    let (layout, long) = (batch.nested_layout()?, ScalarType::Long);
    let lines = refusals! {
        flatten: batch.flatten(0, 1),
        nested: Tensor::nested(std::slice::from_ref(&batch)),
        pad_: batch.pad_(&batch, 0, side),
        read: batch.read::<i64>(),
        write_strided: batch.write_strided::<i64>(),
        sizes: batch.sizes(),
        suggest_memory_format: batch.suggest_memory_format(),
        size: batch.size(1),
        t: Tensor::nested(&[counting([2])])?.t(),
        select: batch.select(1, 2),
        narrow: batch.narrow(2, 1, 2),
        unflatten: batch.unflatten(2, []),
        view: batch.view([3, -1, 2]),
        view: batch.view([2, -1, 2, -1]),
        deep_clone_in: batch.deep_clone_in(MemoryFormat::ChannelsLast),
        to_device: batch.to_device(Device::META),
        copy_: batch.copy_(&batch_of(3, 2)?),
        copy_: batch.copy_(&batch.narrow(0, 0, 1)?),
        copy_: batch.copy_(&x),
        copy_: x.copy_(&batch),
        cat: Tensor::cat(&[batch.clone(), x.clone()], 0),
        cat: Tensor::cat(&[batch.clone(), batch_of(3, 2)?], 2),
        equal: batch.equal(&x),
        pack_: batch.pack_(&[counting([2, 2]), counting([2, 2])]),
        with_rows: batch.with_rows(&x),
        to_padded_with: batch.to_padded_with(0, side, Some(&[2, 2, 2])),
        padding_mask: batch.padding_mask(side, Some(&[2, 2])),
        to_padded: x.to_padded(0),
        nested_layout: x.nested_layout(),
        nested_sizes: x.nested_sizes(),
        packed_values: x.packed_values(),
        nested_with: Tensor::nested_with(&[counting([2]), x.clone()], long, Device::CPU),
        nested_zeros: Tensor::nested_zeros(layout, long, Device::META),
        nested_from_buffer: Tensor::nested_from_buffer(&x, layout),
        nested_from_padded: Tensor::nested_from_padded(&counting([3, 3, 2]), layout, side),
    };
    insta::assert_snapshot!(lines);
    Ok(())
}

#[test]
fn errors_of_guards_and_of_tensors_without_plain_data_give_a_way_out() -> Result<()> {
    let (x, float) = (counting([2, 3]), ScalarType::Float);
    let meta = x.to_device(Device::META)?;
    let conjugate = Tensor::from_vec(vec![Complex32::new(1., 2.)], [1])?.conj()?;
    let sizes = [ShapeEnv::new().symbol("n", 2.., None)?, 3.into()];
    let symbolic = Tensor::empty_symint(&sizes, float, Device::META, MemoryFormat::Contiguous)?;
    let lines = refusals! {
        fill_: conjugate.fill_(0),
        read: x.neg_view()?.read::<i64>(),
        set_: x.clone().set_(&x.neg_view()?),
        read: meta.read::<i64>(),
        to_vec: meta.to_vec::<i64>(),
        cat: Tensor::cat(&[x.clone(), meta.clone()], 0),
        sizes: symbolic.sizes(),
        numel: symbolic.numel(),
        stack: Tensor::stack(&[symbolic.clone(), meta.t()?], 0),
        copy_: symbolic.copy_(&meta.select(1, 0)?),
        view_symint: x.view_symint([4.into()]),
        split_symint: x.split_symint(0, 0),
        as_strided_symint: x.as_strided_symint(&sizes, [3.into(), 1.into()], None),
        read: x.read::<f32>(),
        read: Tensor::from_vec(vec![2u8], [1])?.view_dtype(ScalarType::Bool)?.read::<bool>(),
        rows: x.t()?.read_strided::<i64>()?.rows(),
        rows_mut: x.t()?.write_strided::<i64>()?.rows_mut(),
        unbind: x.read_strided::<i64>()?.unbind(2),
        chunk: x.write_strided::<i64>()?.chunk(0, 0),
    };
    insta::assert_snapshot!(lines);
    Ok(())
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_gpu_without_the_feature_names_the_feature() -> Result<()> {
    assert_eq!(
        counting([2]).to_device("cuda:0".parse()?).unwrap_err().to_string(),
        "to_device: `cuda:0` is not available; build aten-native with its `cuda` feature"
    );
    Ok(())
}
