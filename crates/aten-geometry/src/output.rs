//! The layouts that PyTorch gives to newly allocated results.
//!
//! Besides the errors that it lists, each function fails if arithmetic overflows, or if a symbolic
//! comparison cannot be decided.
//!
//! ```
//! use aten_geometry::{MemoryFormat, Strided, output};
//! let sparse_columns = Strided::new(&[3, 4], &[2, 12], 5)?;
//! assert_eq!(output::like(&sparse_columns, MemoryFormat::Preserve)?.strides(), [1, 3]);
//! assert_eq!(output::cat(&[&sparse_columns, &sparse_columns], 1)?.sizes(), [3, 8]);
//! # Ok::<(), aten_geometry::Error>(())
//! ```

use c10_core::{bail, ensure, list, wrap_dim};

use crate::sizes::{PerDim, all_equal};
use crate::{Int, MemoryFormat, Result, Strided, layout, view};

/// The layout of a copy of `input` in `format`, at offset 0.
///
/// # Errors
/// `format` is for another rank.
#[inline]
#[doc(alias = "empty_like", alias = "infer_dense_strides")]
pub fn like<I: Int>(input: &Strided<I>, format: MemoryFormat) -> Result<Strided<I>> {
    match format {
        MemoryFormat::Preserve => in_same_order(input),
        _ => Strided::with_format(input.sizes(), format),
    }
}

fn in_same_order<I: Int>(input: &Strided<I>) -> Result<Strided<I>> {
    let (sizes, strides) = (input.sizes(), input.strides());
    if layout::is_non_overlapping_and_dense(sizes, strides)? {
        return input.clone().with_offset(0.into());
    }
    // From the innermost dimension out. The comparison is no total order, since a stride of 0 says
    // nothing about a dimension's place, so the result depends on this very insertion sort.
    let mut order: PerDim<usize> = (0..sizes.len()).rev().collect();
    for start in 1..order.len() {
        let mut moving = start;
        for place in (0..start).rev() {
            let (inner, outer) = (order[place], order[moving]);
            if strides[inner].is(0)? || strides[outer].is(0)? {
                continue;
            }
            if strides[inner].less_than(&strides[outer])? {
                break;
            }
            if strides[outer].less_than(&strides[inner])?
                || sizes[outer].less_than(&sizes[inner])?
            {
                order.swap(place, moving);
                moving = place;
            }
        }
    }
    let mut dense = PerDim::from(strides);
    let mut stride = I::from(1);
    for dim in order {
        dense[dim] = stride.clone();
        stride = stride.times(&sizes[dim])?;
    }
    Strided::new(sizes, &dense, 0.into())
}

/// The layout of `inputs` joined along `dim`. It is channels-last if all of them are. An input of
/// sizes `[0]` goes with any others, and adds nothing.
///
/// # Errors
/// There is no input, one is a scalar, `dim` is out of range, or sizes differ outside `dim`.
pub fn cat<I: Int>(inputs: &[&Strided<I>], dim: i64) -> Result<Strided<I>> {
    let sizes = cat_sizes(inputs, dim)?;
    let mut format = None;
    for input in inputs {
        let suggested = layout::suggest_memory_format(input.sizes(), input.strides())?;
        if suggested == MemoryFormat::Contiguous || *format.get_or_insert(suggested) != suggested {
            return Strided::contiguous(&sizes);
        }
    }
    Strided::with_format(&sizes, format.unwrap_or_default())
}

/// For each of `inputs`, the view of `output` that [`cat`] copies it to. `output` may have any
/// strides and offset. For [`stack`], these views are [`view::unbind`]'s.
///
/// # Errors
/// As [`cat`]; or `output` has other sizes than its result.
pub fn cat_pieces<I: Int>(
    output: &Strided<I>,
    inputs: &[&Strided<I>],
    dim: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let (sizes, given) = (cat_sizes(inputs, dim)?, output.sizes());
    ensure!(all_equal(&sizes, given)?, Shape, "the output has sizes {given:?}, not {sizes:?}");
    let mut end = I::from(0);
    Ok(inputs.iter().map(move |input| {
        if is_placeholder(input)? {
            return Strided::contiguous(input.sizes());
        }
        let (start, length) = (end.clone(), &input.sizes()[wrap_dim(dim, input.rank())?]);
        end = start.plus(length)?;
        view::narrow(output, dim, start, length.clone())
    }))
}

fn is_placeholder<I: Int>(input: &Strided<I>) -> Result<bool> {
    all_equal(input.sizes(), &[0.into()])
}

fn cat_sizes<I: Int>(inputs: &[&Strided<I>], dim: i64) -> Result<PerDim<I>> {
    ensure!(!inputs.is_empty(), InvalidArgument, "there is nothing to join");
    let mut joined: Option<PerDim<I>> = None;
    for (index, input) in inputs.iter().enumerate() {
        let own = input.sizes();
        ensure!(!own.is_empty(), Shape, "input {index} is a scalar; use `stack` to join scalars");
        if is_placeholder(input)? {
            continue;
        }
        let Some(sizes) = &mut joined else {
            wrap_dim(dim, own.len())?;
            joined = Some(own.into());
            continue;
        };
        let dim = wrap_dim(dim, sizes.len())?;
        ensure!(
            own.len() == sizes.len()
                && all_equal(&own[..dim], &sizes[..dim])?
                && all_equal(&own[dim + 1..], &sizes[dim + 1..])?,
            Shape,
            "input {index} has sizes {own:?}, and those before it make {sizes:?}; only dimension \
             {dim} may differ"
        );
        sizes[dim] = sizes[dim].plus(&own[dim])?;
    }
    Ok(joined.unwrap_or_else(|| [0.into()].into_iter().collect()))
}

/// The layout of `inputs` joined along a new dimension `dim`.
///
/// # Errors
/// There is no input, their sizes differ, or `dim` is out of range for the result.
pub fn stack<I: Int>(inputs: &[&Strided<I>], dim: i64) -> Result<Strided<I>> {
    let Some(first) = inputs.first().map(|first| first.sizes()) else {
        bail!(InvalidArgument, "there is nothing to join");
    };
    let place = wrap_dim(dim, first.len() + 1)?;
    for (index, own) in inputs.iter().map(|input| input.sizes()).enumerate() {
        let is_same = all_equal(own, first)?;
        ensure!(is_same, Shape, "input {index} has sizes {own:?}, but input 0 has {first:?}");
    }
    // PyTorch takes these two routes, and they can differ in the memory format.
    if place < first.len() {
        let mut sizes = PerDim::from(first);
        sizes.insert(place, (inputs.len() as i64).into());
        return view::view(&cat(inputs, place as i64)?, &sizes);
    }
    let raised = list::collect(inputs.iter().map(|input| view::unsqueeze(input, dim)))?;
    cat(&list::collect(raised.iter().map(Ok))?, dim)
}
