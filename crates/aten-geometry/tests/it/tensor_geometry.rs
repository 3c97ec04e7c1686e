use aten_geometry::{ErrorKind, Result, ShapeEnv, TensorGeometry};

#[test]
fn a_symbolic_stride_alone_makes_it_symbolic() -> Result<()> {
    let pitch = ShapeEnv::new().symbol("pitch", 4.., None)?;
    let mut geometry = TensorGeometry::from_sizes(&[2, 3])?;
    geometry.edit(|_, strides, _| strides[0] = pitch.clone())?;
    assert_eq!(geometry.stride(0).unwrap_err().kind(), ErrorKind::Symbolic);
    assert_eq!((geometry.sym_stride(-2)?, geometry.sym_numel()), (pitch, 6.into()));
    assert!(!geometry.is_contiguous()?);

    geometry.edit(|_, strides, offset| (strides[0], *offset) = (3.into(), 7.into()))?;
    assert_eq!(geometry, TensorGeometry::new(&[2, 3], &[3, 1], 7)?);
    Ok(())
}

#[test]
fn a_refused_edit_changes_nothing() -> Result<()> {
    let mut geometry = TensorGeometry::from_sizes(&[2, 0])?;
    assert!(geometry.edit(|sizes, _, _| sizes.push(4.into())).is_err());
    assert_eq!((geometry.sizes()?, geometry.strides()?), (&[2, 0][..], &[0, 1][..]));
    Ok(())
}

#[test]
fn transpose_counts_from_the_end_and_needs_a_dimension() -> Result<()> {
    assert_eq!(TensorGeometry::from_sizes(&[2, 3])?.transpose(-1, 0)?.strides()?, [1, 3]);
    assert_eq!(TensorGeometry::default().numel()?, 0);
    assert!(TensorGeometry::default().transpose(0, 0).is_err());
    Ok(())
}
