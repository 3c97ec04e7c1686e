//! Picks rows and columns of the last two dimensions in one pass, for padding and resizing.

use c10_core::Result;

use super::common::index_of;
use crate::execute::{compute, dense};
use crate::{Element, Tensor};

/// `x[..., rows, :][..., columns]`, as a new contiguous tensor. Each index is in range.
pub(super) fn picked(x: &Tensor, [rows, columns]: [Vec<i64>; 2]) -> Result<Tensor> {
    fn of_words<T: Element + bytemuck::Pod>(x: &Tensor, indices: [&[i64]; 2]) -> Result<Tensor> {
        let words = x.resolve_conj()?.resolve_neg()?.view_dtype(T::DTYPE)?;
        let (mut sizes, first) = (x.sizes()?.to_vec(), x.dim() as usize - 2);
        let plane = [sizes[first] as usize, sizes[first + 1] as usize];
        sizes[first..].copy_from_slice(&indices.map(|it| it.len() as i64));
        compute(&[dense::<T>(&words)], (&sizes, T::DTYPE), |src, out| {
            Ok(aten_cpu::gather::from_planes::<T>(src.get(0), plane, indices, out))
        })?
        .view_dtype(x.dtype())
    }
    let run = match (x.device().is_cpu(), x.dtype().item_size()) {
        (true, 1) => of_words::<u8>,
        (true, 2) => of_words::<i16>,
        (true, 4) => of_words::<i32>,
        (true, 8) => of_words::<i64>,
        _ => return x.index_select(-1, &index_of(columns)?)?.index_select(-2, &index_of(rows)?),
    };
    run(x, [&rows, &columns])
}
