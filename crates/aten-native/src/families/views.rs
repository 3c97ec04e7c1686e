//! Views under ATen's names, and those that are made of other views.

use aten_geometry::pointwise::broadcast_sizes;
use c10_core::{Result, ScalarType, ensure, list};

use super::common::{check_least_rank, check_rank, with_rank};
use crate::Tensor;
use crate::declare::operators;

operators! {
    //! # More views
    //!
    //! ```
    //! # use aten_native::*;
    //! let x = Tensor::from_vec(vec![1, 2, 3, 4, 5], [5])?;
    //! let halves = x.tensor_split(2)?;
    //! assert!(halves[1].is_alias_of(&x) && halves[1].to_vec::<i32>()? == [4, 5]);
    //! # Ok::<(), Error>(())
    //! ```

    "alias positive lift_fresh" (x: Tensor) -> Tensor { Ok(x.clone()) }
    "detach" (x: Tensor) -> Tensor { x.detach() }
    "view" (x: Tensor, sizes: Sizes) -> Tensor { x.view_symint(sizes) }
    "view.dtype" (x: Tensor, dtype: ScalarType) -> Tensor { x.view_dtype(dtype) }
    "reshape _unsafe_view _reshape_alias" (x: Tensor, sizes: Sizes) -> Tensor {
        x.reshape_symint(sizes)
    }
    "flatten.using_ints" (x: Tensor, start: i64, end: i64) -> Tensor { x.flatten(start, end) }
    "unflatten.int" (x: Tensor, dim: i64, sizes: Sizes) -> Tensor { x.unflatten_symint(dim, sizes) }
    "transpose.int swapaxes swapdims" (x: Tensor, a: i64, b: i64) -> Tensor { x.transpose(a, b) }
    "t" (x: Tensor) -> Tensor { x.t() }
    "permute" (x: Tensor, dims: Ints) -> Tensor { x.permute(dims) }
    "movedim.intlist movedim.int moveaxis.intlist moveaxis.int"
    (x: Tensor, from: Ints, to: Ints) -> Tensor {
        x.movedim(from, to)
    }
    "squeeze squeeze.dim" (x: Tensor, dim: Option<i64>) -> Tensor { x.squeeze(dim) }
    "unsqueeze" (x: Tensor, dim: i64) -> Tensor { x.unsqueeze(dim) }
    "narrow" (x: Tensor, dim: i64, start: i64, length: i64) -> Tensor {
        x.narrow(dim, start, length)
    }
    "narrow.Tensor" (x: Tensor, dim: i64, start: Tensor, length: i64) -> Tensor {
        x.narrow(dim, start.item()?, length)
    }
    "select.int" (x: Tensor, dim: i64, index: i64) -> Tensor { x.select(dim, index) }
    "slice.Tensor"
    (x: Tensor, dim: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Tensor {
        x.slice(dim, start, end, step)
    }
    "expand broadcast_to" (x: Tensor, sizes: Sizes) -> Tensor { x.expand_symint(sizes) }
    "unfold" (x: Tensor, dim: i64, size: i64, step: i64) -> Tensor { x.unfold(dim, size, step) }
    "diagonal linalg_diagonal" (x: Tensor, offset: i64, a: i64, b: i64) -> Tensor {
        x.diagonal(offset, a, b)
    }
    "as_strided" (x: Tensor, sizes: Ints, strides: Ints, offset: Option<i64>) -> Tensor {
        x.as_strided(sizes, strides, offset)
    }
    "split.Tensor unsafe_split.Tensor" (x: Tensor, size: i64, dim: i64) -> Tensors {
        x.split(size, dim)
    }
    "split_with_sizes split.sizes unsafe_split_with_sizes"
    (x: Tensor, sizes: Ints, dim: i64) -> Tensors {
        x.split_with_sizes(sizes, dim)
    }
    "chunk unsafe_chunk" (x: Tensor, chunks: i64, dim: i64) -> Tensors { x.chunk(chunks, dim) }
    "unbind.int" (x: Tensor, dim: i64) -> Tensors { x.unbind(dim) }

    /// `view` with the sizes of `other`.
    "view_as" method view_as(x: Tensor, other: Tensor) -> Tensor {
        x.view_symint(other.sym_sizes()?)
    }
    /// `reshape` with the sizes of `other`.
    "reshape_as" method reshape_as(x: Tensor, other: Tensor) -> Tensor {
        x.reshape_symint(other.sym_sizes()?)
    }
    /// `expand` with the sizes of `other`.
    "expand_as" method expand_as(x: Tensor, other: Tensor) -> Tensor {
        x.expand_symint(other.sym_sizes()?)
    }
    /// A contiguous list of the elements, which is a view if it can be.
    "ravel" method ravel(x: Tensor) -> Tensor { x.contiguous()?.view([x.numel()?]) }
    /// Drops those of `dims` that have size 1.
    "squeeze.dims" method squeeze_dims(x: Tensor, dims: Ints) -> Tensor {
        let mask = aten_geometry::plan::ReductionPlan::mask(x.dim() as usize, Some(dims))?;
        (0..x.dim())
            .rev()
            .filter(|&dim| mask[dim as usize])
            .try_fold(x.clone(), |x, dim| x.squeeze(dim))
    }
    /// Python's `x.T`: the dimensions in reverse.
    "numpy_T" method numpy_t(x: Tensor) -> Tensor {
        x.permute((0..x.dim()).rev().collect::<Vec<_>>())
    }
    /// Python's `x.mT`: the last two dimensions swapped.
    "mT" method mt(x: Tensor) -> Tensor {
        if x.dim() == 0 { Ok(x.clone()) } else { x.transpose(-2, -1) }
    }
    /// Python's `x.mH`: the conjugate of `mt`.
    "mH adjoint" method adjoint(x: Tensor) -> Tensor { x.mt()?.conj() }
    "matrix_H" (x: Tensor) -> Tensor { check_rank(x, 0, 2).and_then(|()| x.adjoint()) }
    /// With at least one dimension.
    "atleast_1d" method atleast_1d(x: Tensor) -> Tensor { with_rank(x, 1) }
    /// With at least two. A list becomes a row.
    "atleast_2d" method atleast_2d(x: Tensor) -> Tensor { with_rank(x, 2) }
    /// With at least three. A matrix gets a last one.
    "atleast_3d" method atleast_3d(x: Tensor) -> Tensor {
        if x.dim() < 3 { with_rank(x, 2)?.unsqueeze(2) } else { Ok(x.clone()) }
    }
    "atleast_1d.Sequence" (list: Tensors) -> Tensors {
        list.iter().map(Tensor::atleast_1d).collect()
    }
    "atleast_2d.Sequence" (list: Tensors) -> Tensors {
        list.iter().map(Tensor::atleast_2d).collect()
    }
    "atleast_3d.Sequence" (list: Tensors) -> Tensors {
        list.iter().map(Tensor::atleast_3d).collect()
    }
    /// Each tensor, expanded to the sizes that all broadcast to.
    "broadcast_tensors" associated broadcast_tensors(list: Tensors) -> Tensors {
        let sizes = broadcast_sizes(list.iter().map(Tensor::sizes).collect::<Result<Vec<_>>>()?)?;
        list.iter().map(|it| it.expand(&sizes)).collect()
    }
    /// Each list, expanded along the dimensions of the others. `indexing` is `"ij"` or `"xy"`.
    "meshgrid.indexing meshgrid"
    associated meshgrid(lists: Tensors, indexing: Option<Text>) -> Tensors {
        let is_known = matches!(indexing, None | Some("ij" | "xy"));
        ensure!(
            is_known && !lists.is_empty(),
            InvalidArgument,
            "it needs tensors, and `ij` or `xy`"
        );
        let sizes = lists.iter().map(Tensor::numel).collect::<Result<Vec<_>>>()?;
        let grid = |(dim, list): (usize, &Tensor)| {
            check_rank(list, 0, 1)?;
            let grid = super::common::along(list, dim, sizes.len())?.expand(&sizes)?;
            if indexing == Some("xy") && sizes.len() > 1 { grid.transpose(0, 1) } else { Ok(grid) }
        };
        lists.iter().enumerate().map(grid).collect()
    }
    /// This many pieces along `dim`, of which the first may be longer by one.
    "tensor_split.sections" method tensor_split(x: Tensor, sections: i64; dim: i64) -> Tensors {
        ensure!(sections > 0, InvalidArgument, "there must be sections, not {sections}");
        let size = x.size(dim)?;
        x.split_with_sizes(
            list::collect(
                (0..sections).map(|it| Ok(size / sections + i64::from(it < size % sections))),
            )?,
            dim,
        )
    }
    /// The pieces before, between and after `indices` along `dim`.
    "tensor_split.indices" method tensor_split_at(x: Tensor, indices: Ints; dim: i64) -> Tensors {
        let edges = [&[0], indices, &[i64::MAX]].concat();
        edges.windows(2).map(|pair| x.slice(dim, pair[0], pair[1], 1)).collect()
    }
    "tensor_split.tensor_indices_or_sections" (x: Tensor, how: Tensor, dim: i64) -> Tensors {
        match how.dim() {
            0 => x.tensor_split_with(how.item()?, dim),
            _ => x.tensor_split_at_with(how.to_vec()?, dim),
        }
    }
    /// Equal pieces along dimension 1, or of a list.
    "hsplit.int" method hsplit(x: Tensor, sections: i64) -> Tensors {
        evenly(x, sections, (x.dim() > 1).into())
    }
    /// Equal pieces along dimension 0.
    "vsplit.int" method vsplit(x: Tensor, sections: i64) -> Tensors {
        check_least_rank(x, 2).and_then(|()| evenly(x, sections, 0))
    }
    /// Equal pieces along dimension 2.
    "dsplit.int" method dsplit(x: Tensor, sections: i64) -> Tensors { evenly(x, sections, 2) }
    "hsplit.array" (x: Tensor, indices: Ints) -> Tensors {
        x.tensor_split_at_with(indices, (x.dim() > 1).into())
    }
    "vsplit.array" (x: Tensor, indices: Ints) -> Tensors { x.tensor_split_at_with(indices, 0) }
    "dsplit.array" (x: Tensor, indices: Ints) -> Tensors { x.tensor_split_at_with(indices, 2) }
}

fn evenly(x: &Tensor, sections: i64, dim: i64) -> Result<Vec<Tensor>> {
    let size = x.size(dim)?;
    ensure!(sections > 0 && size % sections == 0, Shape, "{size} has no {sections} equal parts");
    x.tensor_split_with(sections, dim)
}
