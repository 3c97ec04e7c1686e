//! `gemm`, made safe by guards.

use anyhow::{Result, ensure};
use aten_native::{StridedReadGuard, StridedWriteGuard};
use gemm::Parallelism;

/// What becomes of the values that a product's destination had.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Replaces,
    Adds,
}

/// Writes `scale * left * right` to `out`, on this thread. The matrices may have any strides.
pub fn matmul(
    out: &mut StridedWriteGuard<f32>,
    product: Product,
    scale: f32,
    left: &StridedReadGuard<f32>,
    right: &StridedReadGuard<f32>,
) -> Result<()> {
    let (o, l, r) = (Matrix::of(out)?, Matrix::of(left)?, Matrix::of(right)?);
    ensure!(
        (o.rows, l.columns, o.columns) == (l.rows, r.rows, r.columns),
        "{:?} times {:?} does not give {:?}",
        left.sizes(),
        right.sizes(),
        out.sizes()
    );
    // SAFETY: the sizes agree, so gemm touches only the guards' elements. Those are aligned and
    // alive, nobody writes the operands', and `out` alone has its own, each at one index.
    unsafe {
        gemm::gemm(
            o.rows,
            o.columns,
            l.columns,
            out.as_mut_ptr(),
            o.column_stride,
            o.row_stride,
            product == Product::Adds,
            left.as_ptr(),
            l.column_stride,
            l.row_stride,
            right.as_ptr(),
            r.column_stride,
            r.row_stride,
            1.0,
            scale,
            false,
            false,
            false,
            Parallelism::None,
        );
    }
    Ok(())
}

struct Matrix {
    rows: usize,
    columns: usize,
    row_stride: isize,
    column_stride: isize,
}

impl Matrix {
    fn of(guard: &StridedReadGuard<f32>) -> Result<Self> {
        let (sizes, strides) = (guard.sizes(), guard.strides());
        ensure!(sizes.len() == 2, "{sizes:?} are not the sizes of a matrix");
        Ok(Self {
            rows: sizes[0].try_into()?,
            columns: sizes[1].try_into()?,
            row_stride: strides[0].try_into()?,
            column_stride: strides[1].try_into()?,
        })
    }
}
