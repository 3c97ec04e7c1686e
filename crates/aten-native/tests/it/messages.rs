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
