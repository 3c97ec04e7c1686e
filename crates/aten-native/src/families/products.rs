//! Products of matrices and vectors.

use aten_cpu::Lane;
use aten_cpu::matmul::{self, Left, Matrix, Product, Right};
use aten_geometry::view::broadcast_sizes;
use bytemuck::Pod;
use c10_core::{Element, Int, MemoryFormat, Result, Scalar, ScalarType, SymInt, bail, ensure};

use super::common::{
    as_tensor, check_rank, check_same_dtype, is_number, product, sizes_of, with_rank,
};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{Slices, compute, in_rows, on_gpu, strided, with_lane};

operators! {
    //! # Products
    //!
    //! Both factors have one dtype. In the `add…` forms the result is `beta · self + alpha ·
    //! product`, and a `beta` of 0 hides a NaN in `self`.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let a = Tensor::from_vec(vec![1f32, 2., 3., 4.], [2, 2])?;
    //! assert_eq!(a.matmul(&a)?.to_vec::<f32>()?, [7., 10., 15., 22.]);
    //! assert_eq!(Tensor::einsum("ij,ji", &[&a, &a])?.item::<f32>()?, 29.);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// The product of matrices, with their batches broadcast. A list counts as a row or a column.
    "matmul linalg_matmul" method matmul(a: Tensor, b: Tensor) -> Tensor { multiply(a, b, None) }
    /// The product of two matrices.
    "mm" method mm(a: Tensor, b: Tensor) -> Tensor { of_ranks([2, 2], a, b)?.matmul(b) }
    /// The products of two lists of matrices.
    "bmm" method bmm(a: Tensor, b: Tensor) -> Tensor { of_ranks([3, 3], a, b)?.matmul(b) }
    /// The product of a matrix and a vector.
    "mv" method mv(a: Tensor, b: Tensor) -> Tensor { of_ranks([2, 1], a, b)?.matmul(b) }
    /// The sum of the products of two lists.
    "dot" method dot(a: Tensor, b: Tensor) -> Tensor { of_ranks([1, 1], a, b)?.matmul(b) }
    /// `dot` of the conjugate.
    "vdot" method vdot(a: Tensor, b: Tensor) -> Tensor { a.conj()?.dot(b) }
    /// Adds `mm`.
    "addmm" updating addmm(x: Tensor, a: Tensor, b: Tensor; beta: Scalar, alpha: Scalar) -> Tensor {
        add_product(x, of_ranks([2, 2], a, b)?, b, [beta, alpha])
    }
    /// Adds `bmm`.
    "baddbmm"
    updating baddbmm(x: Tensor, a: Tensor, b: Tensor; beta: Scalar, alpha: Scalar) -> Tensor {
        add_product(x, of_ranks([3, 3], a, b)?, b, [beta, alpha])
    }
    /// Adds the sum of `bmm`'s matrices.
    "addbmm"
    updating addbmm(x: Tensor, a: Tensor, b: Tensor; beta: Scalar, alpha: Scalar) -> Tensor {
        add_product(
            x,
            &of_ranks([3, 3], a, b)?.transpose(0, 1)?.flatten(1, 2)?,
            &b.flatten(0, 1)?,
            [beta, alpha],
        )
    }
    /// Adds `mv`.
    "addmv" updating addmv(x: Tensor, a: Tensor, b: Tensor; beta: Scalar, alpha: Scalar) -> Tensor {
        add_product(x, of_ranks([2, 1], a, b)?, b, [beta, alpha])
    }
    /// Adds `outer`.
    "addr" updating addr(x: Tensor, a: Tensor, b: Tensor; beta: Scalar, alpha: Scalar) -> Tensor {
        let product = a.outer(b)?;
        let dtype = x.dtype().promote(product.dtype())?;
        let scaled = |it: &Tensor, by: Scalar| {
            it.to_dtype(dtype)?.mul(as_tensor(by.into(), dtype, x.device())?)
        };
        let (start, product) = (x.expand_as(&product)?, scaled(&product, alpha)?);
        if is_number(beta, 0.0) { Ok(product) } else { scaled(&start, beta)?.add(product) }
    }
    /// `x · weightᵀ + bias`.
    "linear" functional linear(x: Tensor, weight: Tensor, bias: Option<Tensor>) -> Tensor {
        check_rank(weight, 1, 2).and_then(|()| multiply(x, &weight.t()?, bias))
    }
    /// `aᵀ · weight[i] · b + bias[i]` for each `i`.
    "bilinear"
    functional bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Option<Tensor>) -> Tensor {
        let [outputs, _, width] = sizes_of(weight, "the weight")?;
        let halves =
            a.matmul(&weight.transpose(0, 1)?.flatten(1, 2)?)?.unflatten(-1, [outputs, width])?;
        let result = halves.matmul(&b.unsqueeze(-1)?)?.squeeze(-1)?;
        bias.map_or(Ok(result.clone()), |bias| result.add(bias))
    }
    /// The product of each element with each of `other`'s, as a matrix.
    "outer ger" method outer(a: Tensor, b: Tensor) -> Tensor {
        of_ranks([1, 1], a, b)?.unsqueeze(1)?.mul(b)
    }
    /// The sums of products along the last dimensions of both.
    "inner" method inner(a: Tensor, b: Tensor) -> Tensor {
        if a.dim() == 0 || b.dim() == 0 { a.mul(b) } else { a.tensordot(b, [-1], [-1]) }
    }
    /// `vdot` along a dimension, with the others broadcast.
    "linalg_vecdot" method vecdot(a: Tensor, b: Tensor; dim: i64) -> Tensor {
        a.conj()?.mul(b)?.sum(dim)
    }
    /// The sums of products along pairs of dimensions.
    "tensordot" method tensordot(a: Tensor, b: Tensor, own_dims: Ints, other_dims: Ints) -> Tensor {
        contract(a, b, own_dims, other_dims)
    }
    /// Einstein's summation, such as `"bij,bjk->bik"`. The operands are taken from left to right.
    "einsum" associated einsum(equation: Text, operands: Tensors) -> Tensor {
        super::einsum::evaluate(equation, operands)
    }
    /// The Kronecker product.
    "kron" method kron(a: Tensor, b: Tensor) -> Tensor {
        let rank = a.dim().max(b.dim()) as usize;
        let (a, b) = (with_rank(a, rank)?, with_rank(b, rank)?);
        let spaced = |it: &Tensor, at: usize| {
            it.reshape(
                it.sizes()?.iter().flat_map(|&size| [[size, 1], [1, size]][at]).collect::<Vec<_>>(),
            )
        };
        let sizes: Vec<_> =
            a.sizes()?.iter().zip(b.sizes()?).map(|(&a, &b)| product(&[a, b])).collect();
        spaced(&a, 0)?.mul(spaced(&b, 1)?)?.reshape(sizes)
    }
    /// The cross product along `dim`, or along the first dimension of size 3.
    "cross linalg_cross" method cross(a: Tensor, b: Tensor, dim: Option<i64>) -> Tensor {
        check_same_dtype(a, b).and(check_rank(b, a.dim() as usize, a.dim() as usize))?;
        let dim =
            dim.or(a.sizes()?.iter().position(|&it| it == 3).map(|it| it as i64)).unwrap_or(0);
        ensure!(
            a.size(dim)? == 3 && b.size(dim)? == 3,
            Shape,
            "dimension {dim} does not have size 3"
        );
        let turned = |it: &Tensor, by: i64| it.roll_with([by], [dim]);
        turned(a, -1)?.mul(turned(b, 1)?)?.sub(turned(a, 1)?.mul(turned(b, -1)?)?)
    }
    /// The sum of a matrix's diagonal.
    "trace" method trace(x: Tensor) -> Tensor {
        check_rank(x, 2, 2).and_then(|()| x.diagonal(0, 0, 1)?.sum(..))
    }
}

/// `a`, if the two have these ranks and the same batch.
fn of_ranks<'a>([own, other]: [usize; 2], a: &'a Tensor, b: &Tensor) -> Result<&'a Tensor> {
    check_rank(a, own, own).and(check_rank(b, other, other))?;
    let is_paired = own < 3 || a.sym_sizes()?[0].equals(&b.sym_sizes()?[0])?;
    ensure!(
        is_paired,
        Shape,
        "batches of {} and {} matrices do not pair",
        a.sym_sizes()?[0],
        b.sym_sizes()?[0]
    );
    Ok(a)
}

fn add_product(x: &Tensor, a: &Tensor, b: &Tensor, [beta, alpha]: [Scalar; 2]) -> Result<Tensor> {
    check_same_dtype(x, a)?;
    if is_number(beta, 1.0) && is_number(alpha, 1.0) {
        return multiply(a, b, Some(x));
    }
    let lane = crate::execute::lane_of(x.dtype())?;
    let scaled =
        |it: &Tensor, by: Scalar| it.to_dtype(lane)?.mul(as_tensor(by.into(), lane, x.device())?);
    check_same_dtype(a, b)?;
    let product = scaled(&a.to_dtype(lane)?.matmul(&b.to_dtype(lane)?)?, alpha)?;
    let start = x.expand_as(&product)?;
    if is_number(beta, 0.0) { product } else { product.add(scaled(&start, beta)?)? }
        .to_dtype(x.dtype())
}

/// The sizes of a product.
fn product_sizes<I: Int>(a: &[I], b: &[I]) -> Result<Vec<I>> {
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (a.split_at(a.len().saturating_sub(2)), b.split_at(b.len().saturating_sub(2)));
    let (Some((depth, rows)), Some((other, columns))) =
        (a_matrix.split_last(), b_matrix.split_first())
    else {
        bail!(Shape, "a factor has no dimensions; use `mul`")
    };
    ensure!(
        depth.equals(other)?,
        Shape,
        "sizes {a:?} and {b:?} have no product, since {depth} is not {other}"
    );
    Ok([&broadcast_sizes(a_batch, b_batch)?, rows, columns].concat())
}

pub(super) fn multiply(a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    check_same_dtype(a, b).and(bias.map_or(Ok(()), |bias| check_same_dtype(a, bias)))?;
    ensure!(a.dtype() != ScalarType::Bool, Dtype, "it is not defined for bool");
    if a.as_impl().is_symbolic() || b.as_impl().is_symbolic() {
        let sizes: Vec<SymInt> = product_sizes(&a.sym_sizes()?, &b.sym_sizes()?)?;
        return Tensor::empty_symint(sizes, a.dtype(), a.device(), MemoryFormat::Contiguous);
    }
    let sizes = product_sizes(a.sizes()?, b.sizes()?)?;
    let bias = bias.map(|bias| bias.expand(&sizes).map(|_| bias)).transpose()?;
    // One row has a kernel of its own, and one column would fill a single lane.
    if a.dim() == 2 && b.dim() == 1 {
        return multiply(b, &a.t()?, bias);
    }
    if a.dim() == 1 || b.dim() == 1 {
        let (a, b) = (with_rank(a, 2)?, if b.dim() == 1 { b.unsqueeze(1)? } else { b.clone() });
        let full = product_sizes(a.sizes()?, b.sizes()?)?;
        let bias = bias.map(|bias| bias.expand(&sizes)?.reshape(full)).transpose()?;
        return multiply(&a, &b, bias.as_ref())?.view(sizes);
    }
    // With one matrix on the right, the batch on the left is just more rows.
    let is_tall = b.dim() == 2 && a.dim() > 2 && bias.is_none_or(|it| it.dim() < 2);
    let a = if is_tall { a.flatten(0, -2)? } else { a.clone() };
    let batch = if is_tall { &[] } else { &sizes[..sizes.len() - 2] };
    let [rows, depth, columns] = [a.size(-2)?, a.size(-1)?, b.size(-1)?].map(|it| it as usize);
    let (factors, shape) = ([&a, b], (&sizes[..], batch, [rows, depth, columns]));
    #[allow(clippy::redundant_closure, reason = "a variant is not generic over lifetimes")]
    let on_host = || match a.dtype() {
        // Widening all of a weight would take longer than a product with few rows.
        ScalarType::BFloat16 => products::<f32, _>(factors, bias, shape, |it| Right::BFloat16(it)),
        ScalarType::Half => products::<f32, _>(factors, bias, shape, |it| Right::Half(it)),
        dtype => with_lane!(any, dtype, |T| {
            products::<T, T>(factors, bias, shape, |it| Right::Plain(it))
        }),
    };
    on_gpu!(a => gpu::product(factors, bias, batch, &sizes), else on_host())
}

/// In `T`, with a right factor of `S`. The result has `sizes`.
fn products<T: Lane, S: Element + Pod>(
    [a, b]: [&Tensor; 2],
    bias: Option<&Tensor>,
    (sizes, batch, [rows, depth, columns]): (&[i64], &[i64], [usize; 3]),
    right: for<'a> fn(Matrix<'a, S>) -> Right<'a, T>,
) -> Result<Tensor> {
    let sources = [in_rows::<T>(a), strided::<S>(b), in_rows::<T>(bias)];
    compute(&sources, (sizes, a.dtype()), |src, out| {
        matmul::products(out, ([rows, columns], 1), |index| {
            let left = matrix_of(src, 0, (batch, index), [rows, depth]).unwrap_or_default();
            let other = matrix_of(src, 1, (batch, index), [depth, columns]).unwrap_or_default();
            let bias = matrix_of(src, 2, (batch, index), [rows, columns]);
            Product { bias, ..Product::of(Left::of(left), right(other)) }
        });
        Ok(())
    })
}

/// Matrix number `index` of a source that is present, if that is broadcast to `batch` and `sizes`.
pub(super) fn matrix_of<'a, T: Pod>(
    src: &Slices<'a>,
    source: usize,
    (batch, mut index): (&[i64], usize),
    sizes: [usize; 2],
) -> Option<Matrix<'a, T>> {
    let (data, layout) = (src.get::<T>(source), src.layout(source)?);
    let own = layout.sizes().iter().zip(layout.strides()).rev();
    let mut strides = own.map(|(&size, &stride)| if size == 1 { 0 } else { stride as usize });
    let (across, down, mut start) = (strides.next().unwrap_or(0), strides.next().unwrap_or(0), 0);
    for (&size, stride) in batch.iter().rev().zip(strides).filter(|_| !data.is_empty()) {
        (start, index) = (start + index % size as usize * stride, index / size as usize);
    }
    Some(Matrix::new(&data[start..], sizes, [down, across]))
}

fn contract(a: &Tensor, b: &Tensor, own_dims: &[i64], other_dims: &[i64]) -> Result<Tensor> {
    ensure!(
        own_dims.len() == other_dims.len(),
        InvalidArgument,
        "dimensions {own_dims:?} and {other_dims:?} do not pair"
    );
    let (mut a, mut b, count) = (a.clone(), b.clone(), own_dims.len());
    for (&own, &other) in own_dims.iter().zip(other_dims) {
        // A size of 1 is broadcast, which comes to summing the other.
        match (a.size(own)?, b.size(other)?) {
            (1, 1) => {}
            (1, _) => b = b.sum_with(other, true, b.dtype())?,
            (_, 1) => a = a.sum_with(own, true, a.dtype())?,
            (own, other) => {
                ensure!(own == other, Shape, "sizes {own} and {other} cannot be contracted")
            }
        }
    }
    let places = |first: i64| (first..first + count as i64).collect::<Vec<_>>();
    let (a, b) = (a.movedim(own_dims, places(-(count as i64)))?, b.movedim(other_dims, places(0))?);
    let ((rows, depth), columns) =
        (a.sizes()?.split_at((a.dim() as usize).saturating_sub(count)), &b.sizes()?[count..]);
    let [height, depth, width] = [rows, depth, columns].map(product);
    a.reshape([height, depth])?.mm(&b.reshape([depth, width])?)?.view([rows, columns].concat())
}
