//! Packs a convolution, with the padding before it and the normalisation after it.

use aten_native::prepared::{PackedConvolution, named_padding};
use aten_native::{Result, Scalar, ScalarType, Tensor};
use c10_core::ensure;

use super::{Layer, Packer, Run, formula, optional_weight, weight};
use crate::graph::{Aliases, Argument, Datum, Item, Node, Slot};

impl Packer<'_> {
    pub(super) fn convolution(&self, index: usize) -> Option<(Layer, Run)> {
        let node = self.nodes[index].as_ref()?;
        let is_forward =
            node.argument("transposed").is_none_or(|it| it.number() == Some(false.into()));
        (matches!(node.base_name(), "conv1d" | "conv2d" | "conv3d" | "convolution") && is_forward)
            .then_some(())?;
        let list = |name| {
            if let Argument::Ints(list) = node.argument(name)? { Some(&list[..]) } else { None }
        };
        let (stride, dilation) = (list("stride")?, list("dilation")?);
        let Scalar::Int(groups) = node.argument("groups")?.number()? else { return None };
        let (mut kernel, mut bias) = (
            weight(node.argument("weight")?)?.clone(),
            optional_weight(node.argument("bias")?)?.cloned(),
        );
        let (padding, amounts) = match node.argument("padding")? {
            Argument::Text(name) => {
                (&[0][..], named_padding(&kernel, name, stride, dilation).ok()?)
            }
            _ => (list("padding")?, Vec::new()),
        };
        let mut run = self.start(index, &node.arguments[0])?;
        let is_batched = self.metas[run.output].as_ref()?.sizes.len() as i64 == kernel.dim();
        // The plain operator has a product that needs no change of layout, and the caller's would
        // undo ours.
        if kernel.sizes().ok()?.iter().skip(2).all(|&it| it == 1)
            && self.aliases.is_returned(run.output)
        {
            return None;
        }
        if is_batched
            && let Some(folded) =
                self.absorb(&mut run, |node, slot| with_norm(node, slot, &kernel, bias.as_ref()))
        {
            (kernel, bias) = (folded.0, Some(folded.1));
        }
        // Each takes a pass over the weights, so a long chain is left to run.
        for _ in 0..if is_batched { 2 } else { 0 } {
            let fold = |node, slot| self.with_constant(node, slot, &kernel, bias.as_ref());
            let Some(folded) = self.absorb(&mut run, fold) else { break };
            (kernel, bias) = folded;
        }
        let settings = [stride, padding, dilation];
        let mut convolution = PackedConvolution::new(&kernel, bias.as_ref(), settings, groups)
            .ok()?
            .with_padding(&amounts)?;
        if let Some((plain, amounts)) = run.operands[0].slot().and_then(|it| self.paddings.get(&it))
            && let Some(padded) = convolution.clone().with_padding(amounts)
        {
            (convolution, run.operands[0]) = (padded, plain.clone());
        }
        // A size that varies is taken as large in a plane, and as 1 in a batch.
        let sizes = &self.metas[run.output].as_ref()?.sizes;
        let plane = sizes.iter().rev().take(2).map(|it| it.unwrap_or(64));
        let positions = plane
            .chain(sizes.first().copied().flatten().filter(|_| is_batched))
            .fold(1, i64::saturating_mul);
        let convolution = convolution.for_positions(positions).ok()?;
        Some((Layer::Convolution(convolution, self.finish(&mut run)), run))
    }

    /// The weight and the bias that also do what `node` does, if that multiplies each channel of
    /// `slot` by a constant or adds one, as a frozen batch norm does.
    fn with_constant(
        &self,
        node: &Node,
        slot: Slot,
        kernel: &Tensor,
        bias: Option<&Tensor>,
    ) -> Option<(Tensor, Option<Tensor>)> {
        let formula = formula(node, self.metas).filter(|it| it.is_sum() || it.is_product())?;
        let constant = weight(node.arguments[..2].iter().find(|it| it.slot() != Some(slot))?)?;
        let mut wanted = vec![1; kernel.dim() as usize];
        *wanted.get_mut(1)? = kernel.size(0).ok()?;
        let sizes = constant.sizes().ok()?;
        let is_float = |it: &Tensor| it.dtype() == ScalarType::Float;
        let fits = (sizes == wanted || sizes == &wanted[1..])
            && [kernel, constant].into_iter().chain(bias).all(is_float)
            && bias.is_none_or(|it| it.sizes().is_ok_and(|it| it == &wanted[1..2]));
        let constant = constant.ravel().ok().filter(|_| fits)?;
        if formula.is_sum() {
            let bias = bias.map_or(Ok(constant.clone()), |it| it.add(&constant)).ok()?;
            return Some((kernel.clone(), Some(bias)));
        }
        Some((scaled(kernel, &constant).ok()?, bias.map(|it| it.mul(&constant)).transpose().ok()?))
    }
}

/// With a factor for each channel of the result. The terms of a sum would make NaNs of an infinity.
fn scaled(kernel: &Tensor, factors: &Tensor) -> Result<Tensor> {
    let scaled = kernel.transpose(0, -1)?.mul(factors)?.transpose(0, -1)?;
    ensure!(
        scaled.sum(..)?.item::<f32>()?.is_finite(),
        Overflow,
        "the scaled weights are not finite"
    );
    Ok(scaled)
}

/// The result, the input and the amounts of a node that pads with zeros, if neither is ever written.
pub(super) fn zero_padding(node: &Node, aliases: &Aliases) -> Option<(Slot, (Item, Vec<i64>))> {
    let is_zero =
        |value: &Argument| value.real() == Some(0.0) || matches!(value.known(), Some(Datum::None));
    let (input, amounts) = match (node.operator(), &node.arguments[..]) {
        ("aten::pad", [input, Argument::Ints(amounts), Argument::Text(mode), value])
            if &**mode == "constant" && is_zero(value) =>
        {
            (input, amounts)
        }
        ("aten::constant_pad_nd", [input, Argument::Ints(amounts), value]) if is_zero(value) => {
            (input, amounts)
        }
        _ => return None,
    };
    let (input, &[output]) = (input.slot()?, &node.outputs[..]) else { return None };
    (!aliases.is_written(input) && !aliases.is_written(output))
        .then(|| (output, (Item::Slot(input), amounts.clone())))
}

/// The weight and the bias that also do what `node` does, if that is a batch norm of `slot` in
/// evaluation.
fn with_norm(
    node: &Node,
    slot: Slot,
    kernel: &Tensor,
    bias: Option<&Tensor>,
) -> Option<(Tensor, Tensor)> {
    let ("aten::batch_norm", [input, scale, shift, mean, variance, training, _, eps, _]) =
        (node.operator(), &node.arguments[..])
    else {
        return None;
    };
    let parts = [
        optional_weight(scale)?,
        optional_weight(shift)?,
        Some(weight(mean)?),
        Some(weight(variance)?),
        bias,
    ];
    let fits = |it: &&Tensor| {
        it.dtype() == ScalarType::Float
            && it.sizes().ok() == kernel.sizes().ok().and_then(|it| it.get(..1))
    };
    let is_plain = input.slot() == Some(slot)
        && training.number() == Some(false.into())
        && kernel.dtype() == ScalarType::Float;
    let (eps, [scale, shift, Some(mean), Some(variance), _]) =
        (eps.number().filter(|_| is_plain && parts.iter().flatten().all(fits))?, parts)
    else {
        return None;
    };
    let fold = || -> Result<_> {
        let factor = variance.add(eps)?.rsqrt()?;
        let factor = scale.map_or(Ok(factor.clone()), |it| factor.mul(it))?;
        let bias = bias.map_or_else(|| mean.neg(), |it| it.sub(mean))?.mul(&factor)?;
        Ok((scaled(kernel, &factor)?, shift.map_or(Ok(bias.clone()), |it| bias.add(it))?))
    };
    fold().ok()
}
