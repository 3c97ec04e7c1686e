//! Operators on nested tensors, through their dense kernels and without padding.

use c10_core::dispatch::{Returned, Value};
use c10_core::{Result, TensorImpl, bail, ensure, list, wrap_dim};

use super::{Form, FromReturned, Overload};
use crate::{NestedLayout, Tensor, ops};

pub(super) type Rule = fn(&'static Overload, &[Value<'_>]) -> Result<Returned>;

/// The kernels of these only call methods that take nested tensors.
const OF_METHODS: &str = "alias detach view reshape flatten unflatten transpose permute squeeze unsqueeze narrow select \
    slice split split_with_sizes chunk unbind clone contiguous cat index_select type_as equal copy_ fill_ zero_";
/// These take the last dimensions, and treat all before them alike.
const OF_ROWS: &str = "linear layer_norm rms_norm embedding one_hot dropout";
/// These are applied to each component, with any `dim` one lower.
const OF_COMPONENTS: &str = "softmax log_softmax _softmax _log_softmax _safe_softmax sum nansum mean nanmean prod \
    amax amin argmax argmin max min any all count_nonzero logsumexp var std cumsum cumprod linalg_vector_norm \
    sort argsort topk flip glu matmul bmm";

pub(super) fn rule(name: &str, is_elementwise: bool) -> Option<Rule> {
    let name = name.trim_start_matches("aten::").split('.').next()?;
    let is_among = |names: &str| names.split_whitespace().any(|it| it == name);
    match name {
        _ if is_elementwise => Some(elementwise),
        _ if is_among(OF_METHODS) => {
            Some(|overload, values| overload.run_kernel(reborrowed(values)))
        }
        "scaled_dot_product_attention" => Some(attention),
        _ if is_among(OF_ROWS) => Some(by_rows),
        _ if is_among(OF_COMPONENTS) => Some(by_components),
        _ => None,
    }
}

fn tensor_in<'a>(value: &'a Value<'_>) -> Option<&'a Tensor> {
    matches!(value, Value::Tensor(_) | Value::TensorMut(_))
        .then(|| Tensor::from_impls(value.tensors()).ok()?.first())?
}

fn first_nested<'a>(values: &'a [Value<'_>]) -> Result<&'a Tensor> {
    let first = values.iter().filter_map(tensor_in).find(|it| it.is_nested());
    first.map_or_else(|| bail!(Unsupported, "it takes no list of nested tensors"), Ok)
}

/// Calls the operator with each tensor replaced. It counts no version.
fn call_with(
    overload: &'static Overload,
    values: Vec<Value<'_>>,
    mut replace: impl FnMut(&str, &Tensor) -> Result<Tensor>,
) -> Result<Returned> {
    let named = overload.schema().parameters().iter().zip(&values);
    let replaced = named
        .map(|(it, value)| tensor_in(value).map(|tensor| replace(it.name(), tensor)).transpose());
    let replaced = replaced.collect::<Result<Vec<_>>>()?;
    let pairs = values.iter().zip(&replaced);
    overload.operator().call(
        pairs
            .map(|(value, it)| {
                it.as_ref().map_or(value.reborrow(), |it| Value::Tensor(it.as_impl()))
            })
            .collect(),
    )
}

fn reborrowed<'a>(values: &'a [Value<'_>]) -> Vec<Value<'a>> {
    values.iter().map(Value::reborrow).collect()
}

/// The elements, as a dense `[rows, …]` that keeps the last `kept` dimensions, if those are
/// regular.
fn as_rows(nested: &Tensor, kept: i64) -> Result<Option<Tensor>> {
    let last = (nested.dim() - kept..nested.dim())
        .map(|dim| if dim > 0 { nested.opt_size(dim) } else { Ok(None) });
    let Some(last) = last.collect::<Result<Option<Vec<_>>>>()?.filter(|it| !it.contains(&0)) else {
        return Ok(None);
    };
    nested.packed_values()?.view([&[-1], &last[..]].concat()).map(Some)
}

/// Undoes [`as_rows`], for `rows` whose kept dimensions may have changed.
fn from_rows(rows: &Tensor, like: &Tensor, kept: i64) -> Result<Returned> {
    let (layout, last) = (like.nested_layout()?, &rows.sizes()?[1..]);
    let (rank, count) = (layout.rank() - 1, layout.count());
    let (outer, mut sizes) =
        (rank - kept as usize, list::with_capacity(count.saturating_mul(rank + last.len()))?);
    (0..count)
        .for_each(|index| sizes.extend(layout.sizes()[index * rank..][..outer].iter().chain(last)));
    let layout = NestedLayout::packed(count, outer + last.len(), sizes)?;
    Ok(Returned::Tensor(Tensor::nested_from_buffer(&rows.ravel()?, &layout)?.into()))
}

fn elementwise(overload: &'static Overload, values: &[Value<'_>]) -> Result<Returned> {
    let first = first_nested(values)?;
    let (layout, tensors) = (first.nested_layout()?, || values.iter().filter_map(tensor_in));
    if overload.form() != Form::Functional {
        return in_place(overload, values);
    }
    let kept = tensors().filter(|it| !it.is_nested()).map(Tensor::dim).max().unwrap_or(0);
    let are_alike =
        tensors().all(|it| it.nested_layout().map_or(true, |own| own.has_same_sizes(layout)));
    let Some(rows) = as_rows(first, kept.min(first.dim()))?.filter(|_| are_alike) else {
        return by_components(overload, values);
    };
    let dense = |_: &str, it: &Tensor| match it.is_nested() {
        true if std::ptr::eq(it, first) => Ok(rows.clone()),
        true => it.packed_values()?.view_as(&rows),
        false => Ok(it.clone()),
    };
    from_rows(&Tensor::from_returned(call_with(overload, reborrowed(values), dense)?)?, first, kept)
}

/// The result is made apart, so that a refusal changes nothing.
fn in_place(overload: &'static Overload, values: &[Value<'_>]) -> Result<Returned> {
    let is_out = overload.form() == Form::Out;
    let (inputs, dst) = if is_out {
        (&values[..values.len() - 1], values.last())
    } else {
        (values, values.first())
    };
    let (Some(dst), Some(functional)) =
        (dst.and_then(tensor_in).filter(|it| it.is_nested()), overload.functional())
    else {
        bail!(Unsupported, "a nested result cannot be written to a dense tensor")
    };
    let result = Tensor::from_returned(functional.operator().call(reborrowed(inputs))?)?;
    let (made, wanted) = (result.dtype(), dst.dtype());
    ensure!(made.can_cast(wanted), Dtype, "a result of {made} cannot be written to {wanted}");
    ops::COPY_.call((dst.as_impl(), result.as_impl()))?;
    Ok(Returned::Tensor(dst.as_impl().clone()))
}

fn by_rows(overload: &'static Overload, values: &[Value<'_>]) -> Result<Returned> {
    let kept = match values.get(1) {
        Some(Value::Ints(sizes)) => sizes.len() as i64,
        _ => overload.name().starts_with("aten::linear").into(),
    };
    let (first, count) = (
        first_nested(values)?,
        values.iter().filter_map(tensor_in).filter(|it| it.is_nested()).count(),
    );
    let is_input = |name: &str| matches!(name, "input" | "indices" | "self");
    let is_plain = count == 1 && overload.form() == Form::Functional && kept < first.dim();
    let Some(rows) = is_plain.then(|| as_rows(first, kept)).transpose()?.flatten() else {
        return by_components(overload, values);
    };
    let dense = |name: &str, it: &Tensor| {
        ensure!(is_input(name) || !it.is_nested(), Unsupported, "`{name}` cannot be nested");
        Ok(if it.is_nested() { rows.clone() } else { it.clone() })
    };
    from_rows(&Tensor::from_returned(call_with(overload, reborrowed(values), dense)?)?, first, kept)
}

/// A GPU takes all components in one launch.
fn attention(overload: &'static Overload, values: &[Value<'_>]) -> Result<Returned> {
    #[cfg(feature = "cuda")]
    if let [
        query,
        key,
        value,
        Value::None,
        Value::Float(0.0),
        Value::Bool(is_causal),
        scale @ (Value::None | Value::Float(_)),
        Value::Bool(is_grouped),
    ] = values
        && let [Some(query), Some(key), Some(value)] = [query, key, value].map(tensor_in)
        && query.device().is_cuda()
        && let scale = if let Value::Float(scale) = scale { Some(*scale) } else { None }
        && let Some(result) = crate::execute::gpu::ragged_attention(
            [query, key, value],
            scale,
            [*is_causal, *is_grouped],
        )?
    {
        return Ok(Returned::Tensor(result.into()));
    }
    by_components(overload, values)
}

/// A result is dense if the operator has reduced every ragged dimension away.
fn by_components(overload: &'static Overload, values: &[Value<'_>]) -> Result<Returned> {
    ensure!(
        overload.form() == Form::Functional,
        Unsupported,
        "this form is not defined for nested tensors"
    );
    let (first, parameters) = (first_nested(values)?, overload.schema().parameters());
    let (rank, count) = (first.dim(), first.size(0)?);
    let place = parameters.iter().position(|it| matches!(it.name(), "dim" | "dims"));
    let is_reduction = parameters.iter().any(|it| it.name() == "keepdim")
        && !overload.name().starts_with("aten::topk");
    let dims = match place.and_then(|it| values.get(it)) {
        Some(Value::Int(dim)) => std::slice::from_ref(dim),
        Some(Value::Ints(dims)) => dims,
        _ => &[],
    };
    let dims = dims
        .iter()
        .map(|&dim| Ok(wrap_dim(dim, rank as usize)? as i64 - 1))
        .collect::<Result<Vec<_>>>()?;
    let is_whole = dims.is_empty()
        && (place.is_some() || values.iter().filter_map(tensor_in).count() == 1)
        && !overload.is_elementwise();
    if is_whole && parameters[0].name() == "self" && !overload.name().starts_with("aten::flip") {
        return call_with(overload, reborrowed(values), |_, it| it.packed_values());
    }
    ensure!(
        !dims.contains(&-1),
        Unsupported,
        "dimension 0 runs across the components; use `to_padded`"
    );
    ensure!(count > 0, Unsupported, "the nested tensor has no components");

    let mut columns: Vec<Vec<Tensor>> = Vec::new();
    for index in 0..count {
        let mut values = reborrowed(values);
        place
            .filter(|_| !dims.is_empty())
            .into_iter()
            .for_each(|it| values[it] = Value::Ints(&dims));
        let component = |_: &str, it: &Tensor| match (it.is_nested(), it.dim() == rank) {
            (false, false) => {
                ensure!(
                    it.dim() < rank,
                    Shape,
                    "a dense operand has more dimensions than the nested one"
                );
                Ok(it.clone())
            }
            (false, true) if it.size(0)? == 1 => it.select(0, 0),
            _ => {
                let fits = it.size(0)? == count && (it.dim() == rank || !overload.is_elementwise());
                ensure!(
                    fits,
                    Shape,
                    "the operands differ in their rank or their number of components"
                );
                it.select(0, index)
            }
        };
        let results = match call_with(overload, values, component)? {
            Returned::Tensors(tensors) => Tensor::wrap_all(Ok(tensors))?,
            other => vec![Tensor::from_returned(other)?],
        };
        columns.resize_with(results.len(), Vec::new);
        columns.iter_mut().zip(results).try_for_each(|(column, it)| list::push(column, it))?;
    }
    // Dimension 1 counts as ragged even if the lengths agree, so that the kind of result does not
    // depend on data.
    let mut ragged =
        (1..rank).filter(|&dim| dim == 1 || first.opt_size(dim).is_ok_and(|it| it.is_none()));
    let is_dense = is_reduction && ragged.all(|dim| dims.contains(&(dim - 1)));
    let join = |column: &Vec<Tensor>| {
        if is_dense { Tensor::stack(column, 0) } else { Tensor::nested(column) }
            .map(TensorImpl::from)
    };
    let mut results = columns.iter().map(join).collect::<Result<Vec<_>>>()?;
    Ok(if results.len() == 1 {
        Returned::Tensor(results.remove(0))
    } else {
        Returned::Tensors(results)
    })
}
