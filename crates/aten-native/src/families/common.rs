//! Checks and small steps that several families share.

use aten_cpu::Function;
use c10_core::{Device, MAX_RANK, Result, Scalar, ScalarType, ensure, wrap_dim_or_scalar};

use crate::Tensor;
use crate::execute::{Input, Pointwise, lane_of, on_gpu};

pub(super) fn unary(function: Function, x: &Tensor) -> Result<Pointwise<'_>> {
    Pointwise::new(function, [x.into()])
}

pub(super) fn binary<'a>(
    function: Function,
    a: impl Into<Input<'a>>,
    b: impl Into<Input<'a>>,
) -> Result<Pointwise<'a>> {
    Pointwise::new(function, [a.into(), b.into()])
}

/// A dimension of `x`, from 0. A tensor without dimensions counts as having one.
pub(super) fn axis(x: &Tensor, dim: i64) -> Result<usize> {
    wrap_dim_or_scalar(dim, x.dim() as usize)
}

/// The size of a dimension, which for a tensor without any is 1.
pub(super) fn length(x: &Tensor, dim: i64) -> Result<i64> {
    Ok(x.sizes()?.get(axis(x, dim)?).copied().unwrap_or(1))
}

/// The sizes of `x`, with `size` at `dim`.
pub(super) fn sizes_with(x: &Tensor, dim: i64, size: i64) -> Result<Vec<i64>> {
    let mut sizes = x.sizes()?.to_vec();
    sizes.get_mut(axis(x, dim)?).into_iter().for_each(|it| *it = size);
    Ok(sizes)
}

/// It saturates, and so is refused as a size where it overflows.
pub(super) fn product(sizes: &[i64]) -> i64 {
    sizes.iter().fold(1, |product, &size| size.saturating_mul(product))
}

/// The sizes of `x`, which is called `name` and must have `N`.
pub(super) fn sizes_of<const N: usize>(x: &Tensor, name: &str) -> Result<[i64; N]> {
    let sizes = x.sizes()?;
    ensure!(sizes.len() == N, Shape, "{name} must have rank {N}, and has sizes {sizes:?}");
    Ok(std::array::from_fn(|dim| sizes[dim]))
}

pub(super) fn check_rank(x: &Tensor, least: usize, most: usize) -> Result<()> {
    let rank = x.dim() as usize;
    ensure!(rank >= least, Shape, "it needs a rank of at least {least}, and got {rank}");
    ensure!(rank <= most, Shape, "it needs a rank of at most {most}, and got {rank}");
    Ok(())
}

pub(super) fn check_least_rank(x: &Tensor, least: usize) -> Result<()> {
    check_rank(x, least, MAX_RANK)
}

pub(super) fn check_sizes(x: &Tensor, name: &str, wanted: &[i64]) -> Result<()> {
    ensure!(x.sizes()? == wanted, Shape, "{name} has sizes {:?}, and needs {wanted:?}", x.sizes()?);
    Ok(())
}

pub(super) fn check_float(x: &Tensor) -> Result<()> {
    ensure!(x.dtype().is_floating_point(), Dtype, "it needs floats, and got {}", x.dtype());
    Ok(())
}

/// For floats and complex numbers.
pub(super) fn check_inexact(dtype: ScalarType) -> Result<()> {
    ensure!(!is_exact(dtype), Dtype, "it needs floats or complex numbers, and got {dtype}");
    Ok(())
}

pub(super) fn check_same_dtype(a: &Tensor, b: &Tensor) -> Result<()> {
    let (a, b) = (a.dtype(), b.dtype());
    ensure!(a == b, Dtype, "the operands are {a} and {b}; cast one with `to_dtype` first");
    Ok(())
}

/// Whether it is an integer or `Bool`.
pub(super) fn is_exact(dtype: ScalarType) -> bool {
    dtype.can_cast(ScalarType::Long)
}

/// The dtype of a function that takes integers as floats.
pub(super) fn floating(dtype: ScalarType) -> ScalarType {
    if is_exact(dtype) { ScalarType::Float } else { dtype }
}

/// `x` as floats that are wide enough for a formula of several steps.
pub(super) fn wide(x: &Tensor) -> Result<Tensor> {
    x.to_dtype(lane_of(floating(x.dtype()))?)
}

/// `input` as a tensor of `dtype`. A number goes to `device`.
pub(super) fn as_tensor(input: Input<'_>, dtype: ScalarType, device: Device) -> Result<Tensor> {
    match input {
        Input::Tensor(tensor) => tensor.to_dtype(dtype),
        Input::Number(number) => Tensor::full([], number, dtype, device),
    }
}

pub(super) fn real_part(number: Scalar) -> f64 {
    crate::kernels::scalars::parts(number).0
}

pub(super) fn is_number(number: Scalar, wanted: f64) -> bool {
    crate::kernels::scalars::parts(number) == (wanted, 0.0)
}

/// `0..count`, where `beside` is.
pub(super) fn count_to(count: i64, beside: &Tensor) -> Result<Tensor> {
    Tensor::arange(0, count, 1, ScalarType::Long, beside.device())
}

/// The list `values` as dimension `dim` of a tensor of `rank`.
pub(super) fn along(values: &Tensor, dim: usize, rank: usize) -> Result<Tensor> {
    let count = values.numel()?;
    values.reshape((0..rank).map(|it| if it == dim { count } else { 1 }).collect::<Vec<_>>())
}

/// `x` with dimensions of size 1 in front, up to `rank`.
pub(super) fn with_rank(x: &Tensor, rank: usize) -> Result<Tensor> {
    (x.dim() as usize..rank).try_fold(x.clone(), |x, _| x.unsqueeze(0))
}

/// `x` with `dim` last, and with at least one dimension.
pub(super) fn dim_last(x: &Tensor, dim: i64) -> Result<Tensor> {
    with_rank(x, 1)?.movedim([dim], [-1])
}

/// Undoes [`dim_last`] on a `result` that came from `x`.
pub(super) fn dim_back(result: &Tensor, x: &Tensor, dim: i64) -> Result<Tensor> {
    if x.dim() == 0 { result.reshape([]) } else { result.movedim([-1], [dim])?.contiguous() }
}

/// One of `values` for each of `count` dimensions. A single one stands for all.
pub(super) fn each<T: Copy>(values: &[T], count: usize, name: &str) -> Result<Vec<T>> {
    let given = values.len();
    ensure!(
        given == 1 || given == count,
        InvalidArgument,
        "`{name}` needs 1 or {count} values, and has {given}"
    );
    Ok(values.iter().copied().cycle().take(count).collect())
}

/// Whether any of `mask` is true. A meta tensor has no values to object to.
pub(super) fn is_any(mask: &Tensor) -> Result<bool> {
    Ok(!mask.device().is_meta() && mask.any(..)?.item()?)
}

/// Fails with `message` if any of `mask` is true. In a program on a GPU, reading its results does.
pub(super) fn refuse_any(mask: &Tensor, message: &str) -> Result<()> {
    on_gpu!(mask => gpu::refuse_later(mask, message), else {
        ensure!(!is_any(mask)?, InvalidArgument, "{message}");
        Ok(())
    })
}

/// A list of `places`, on the CPU.
pub(super) fn index_of(places: Vec<i64>) -> Result<Tensor> {
    let count = places.len() as i64;
    Tensor::from_vec(places, [count])
}

/// The dimensions of `x`, from the outermost in memory.
pub(super) fn memory_order(x: &Tensor) -> Result<Vec<i64>> {
    let (mut order, strides): (Vec<_>, _) = ((0..x.dim()).collect(), x.strides()?);
    order.sort_by_key(|&dim| std::cmp::Reverse(strides[dim as usize]));
    Ok(order)
}

/// Undoes `permute(order)`.
pub(super) fn in_order_of_dims(x: &Tensor, order: &[i64]) -> Result<Tensor> {
    x.movedim((0..x.dim()).collect::<Vec<_>>(), order)
}
