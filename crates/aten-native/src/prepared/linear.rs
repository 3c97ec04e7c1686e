//! A right factor whose columns lie in the panels that the kernels read.

use aten_cpu::Lane;
use aten_cpu::matmul::{self, Elements, Left, Matrix, Product, Right};
use c10_core::{Device, Result, ScalarType, bf16, ensure, f16};

use super::Activation;
use crate::Tensor;
use crate::execute::{Slices, Source, compute, dense, with_lane};

/// A `[depth, columns]` matrix for this CPU. Narrow floats stay narrow.
#[derive(Clone, Debug)]
pub struct PackedMatrix {
    /// `[…, panel, depth, column]`.
    panels: Tensor,
    columns: i64,
}

impl PackedMatrix {
    /// Packs a matrix, or each of a batch.
    ///
    /// # Errors
    /// It has no arithmetic, or memory runs out.
    pub fn new(matrix: &Tensor) -> Result<Self> {
        let width = with_lane!(any, matrix.dtype(), |T| matmul::panel_width::<T>()) as i64;
        let (depth, columns) = (matrix.size(-2)?, matrix.size(-1)?);
        let (whole, rest) = (columns / width, columns % width);
        let in_panels = |first: i64, count: i64, width: i64| {
            matrix
                .narrow(-1, first, count * width)?
                .unflatten(-1, [count, width])?
                .transpose(-3, -2)
        };
        if rest == 0 {
            return Ok(Self {
                panels: in_panels(0, whole, width)?.contiguous()?.aligned()?,
                columns,
            });
        }
        let panels = matrix.new_zeros(
            [&matrix.sizes()?[..matrix.dim() as usize - 2], &[whole + 1, depth, width]].concat(),
        )?;
        panels.narrow(-3, 0, whole)?.copy_(&in_panels(0, whole, width)?)?;
        panels.narrow(-3, whole, 1)?.narrow(-1, 0, rest)?.copy_(&in_panels(
            whole * width,
            1,
            rest,
        )?)?;
        Ok(Self { panels, columns })
    }

    /// Undoes [`new`](Self::new).
    pub(super) fn unpacked(&self) -> Result<Tensor> {
        self.panels.transpose(-3, -2)?.flatten(-2, -1)?.narrow(-1, 0, self.columns)
    }

    pub(super) fn source<T: Lane>(&self) -> Source<'_> {
        match self.panels.dtype() {
            ScalarType::BFloat16 => dense::<bf16>(&self.panels),
            ScalarType::Half => dense::<f16>(&self.panels),
            _ => dense::<T>(&self.panels),
        }
    }

    pub(super) fn elements<'a, T: Lane>(
        &self,
        slices: &Slices<'a>,
        source: usize,
    ) -> Elements<'a, T> {
        match self.panels.dtype() {
            ScalarType::BFloat16 => Elements::BFloat16(slices.get(source)),
            ScalarType::Half => Elements::Half(slices.get(source)),
            _ => Elements::Wide(slices.get(source)),
        }
    }

    /// `activation(x · self + bias + addend)`, for one matrix of floats and a `bias` for each
    /// column.
    ///
    /// # Errors
    /// The sizes or the dtypes do not fit.
    pub fn apply(
        &self,
        x: &Tensor,
        bias: Option<&Tensor>,
        addend: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Tensor> {
        let (depth, dtype, mut sizes) =
            (self.panels.size(1)?, self.panels.dtype(), x.sizes()?.to_vec());
        ensure!(
            x.dtype() == dtype && x.device() == Device::CPU,
            Dtype,
            "the operands are {} and {dtype}",
            x.dtype()
        );
        ensure!(
            sizes.pop() == Some(depth),
            Shape,
            "sizes {:?} and {:?} have no product",
            x.sizes()?,
            [depth, self.columns]
        );
        ensure!(
            bias.is_none_or(|it| it.sizes().is_ok_and(|it| it == [self.columns])),
            Shape,
            "the bias is not for {} columns",
            self.columns
        );
        sizes.push(self.columns);
        if let Some(addend) =
            addend.filter(|it| it.dtype() != dtype || it.sizes().is_ok_and(|it| it != sizes))
        {
            return Activation::apply(activation, self.apply(x, bias, None, None)?.add(addend)?);
        }
        let [depth, columns] = [depth, self.columns].map(|it| it as usize);
        with_lane!(real, dtype, |T| {
            compute(
                &[dense::<T>(x), self.source::<T>(), dense::<T>(bias), dense::<T>(addend)],
                (&sizes, dtype),
                |src, out| {
                    let rows = out.len() / columns;
                    let product = Product {
                        left: Left::of(Matrix::new(src.get::<T>(0), [rows, depth], [depth, 1])),
                        right: Right::Packed(self.elements(src, 1), depth),
                        bias: bias.map(|_| Matrix::new(src.get(2), [rows, columns], [0, 1])),
                        addend: addend
                            .map(|_| Matrix::new(src.get(3), [rows, columns], [columns, 1])),
                        activation: activation.map(|it| it.0),
                    };
                    matmul::products(out, ([rows, columns], 1), |_| product);
                    Ok(())
                },
            )
        })
    }

    /// The columns with these numbers, as rows: the embedding whose table is this matrix's
    /// transpose.
    ///
    /// # Errors
    /// A number is out of range.
    pub fn columns(&self, ids: &Tensor) -> Result<Tensor> {
        let (width, ids) = (self.panels.size(2)?, ids.checked_indices(self.columns, false)?);
        self.panels.index(&[Some(&ids.floor_divide(width)?), None, Some(&ids.remainder(width)?)])
    }
}
