//! A call of each method of `Tensor` that does more than report a field.

use aten_native::MemoryFormat::{ChannelsLast, Preserve};
use aten_native::PadSide::Left;
use aten_native::ScalarType::{Bool, Byte, Half, Int, Long};
use aten_native::{Device, NestedLayout, Result, Tensor};

use super::backend;

type Outcome = Result<Vec<Tensor>>;
type OfOne = fn(&Tensor) -> Outcome;
type OfTwo = fn(&Tensor, &Tensor) -> Outcome;

/// The tensors among what a call gave.
fn tensors<T: 'static>(result: T) -> Vec<Tensor> {
    let result: &dyn std::any::Any = &result;
    let one = result.downcast_ref::<Tensor>().map(|tensor| vec![tensor.clone()]);
    one.or_else(|| result.downcast_ref().cloned()).unwrap_or_default()
}

fn changed(tensor: &Tensor, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<Tensor> {
    let mut alias = tensor.clone();
    change(&mut alias).map(|()| alias)
}

fn lengths() -> NestedLayout {
    NestedLayout::from_lengths(&[1, 2], &[]).unwrap()
}

macro_rules! calls {
    ($arguments:tt $($call:expr;)+) => { &[$(calls!(@one $arguments $call)),+] };
    (@one ($($argument:ident),+) $call:expr) => {
        (stringify!($call), |$($argument),+| $call.map(tensors))
    };
}

pub const OF_ONE: &[(&str, OfOne)] = calls! { (x)
    x.view([-1]);
    x.view_dtype(Byte);
    x.reshape([2, -1, 1]);
    x.flatten(0, -1);
    x.unflatten(-1, [1, -1]);
    x.t();
    x.permute([1, 0]);
    x.movedim([0], [-1]);
    x.squeeze(None);
    x.unsqueeze(1);
    x.narrow(0, 1, 1);
    x.select(0, -1);
    x.slice(-1, 1, None, 2);
    x.expand([2, -1, -1]);
    x.unfold(-1, 2, 1);
    x.diagonal(1, 0, 1);
    x.as_strided([2], [1], None);
    x.detach();
    x.conj();
    x.neg_view();
    x.split(1, 0);
    x.split_with_sizes([1, 1], 0);
    x.chunk(2, -1);
    x.unbind(0);
    x.contiguous();
    x.contiguous_in(ChannelsLast);
    x.deep_clone();
    x.aligned();
    x.empty_like();
    x.to_dtype(Half);
    x.to_device(Device::CPU);
    x.to_device(Device::META);
    x.to_device(backend::device());
    x.fill_(1);
    Tensor::from_vec(vec![1, 0], [2]).and_then(|index| x.index_select(0, &index));
    x.to_vec::<i64>();
    x.to_dtype(Bool).and_then(|x| x.to_vec::<bool>());
    x.select(0, 0).and_then(|x| x.select(0, 0)?.item::<bool>());
    x.is_scalar_tensor_true();
    x.suggest_memory_format();
    x.read::<i64>().map(|guard| guard.len());
    x.write::<i64>().map(|mut guard| guard.fill(1));
    x.read_strided::<i64>().map(|guard| guard.iter().copied().max());
    x.write_strided::<i64>().map(|mut guard| guard.iter_mut().for_each(|it| *it = 1));
    x.read_components::<i64>().map(|all| all.iter().flat_map(|it| it.iter()).copied().max());
    x.write_components::<i64>().map(|all| all.len());
    changed(x, |x| x.resize_([3, 4]));
    changed(x, Tensor::set_empty_);
    changed(x, |x| x.transpose_(0, -1));
    changed(x, |x| x.squeeze_(None));
    changed(x, |x| x.unsqueeze_(0));
    x.opt_size(-1);
    x.nested_sizes();
    x.values();
    x.packed_values();
    x.rows();
    x.cumulative_offsets(Int);
    x.to_padded(0);
    x.padding_mask(Left, None);
    Tensor::nested_from_buffer(x, &lengths());
    Tensor::nested_from_padded(x, &lengths(), Left);
    Result::Ok(format!("{x} {x:?}"));
};

pub const OF_TWO: &[(&str, OfTwo)] = calls! { (x, y)
    x.copy_(y);
    x.equal(y);
    Tensor::cat(&[x.clone(), y.clone()], 0);
    Tensor::stack(&[x.clone(), y.clone()], -1);
    x.cat_(std::slice::from_ref(y), 0);
    x.stack_(&[y.clone(), y.clone()], 0);
    x.index_select(0, y);
    Tensor::from_vec(vec![1, 0], [2]).and_then(|index| x.index_copy_(0, &index, y));
    x.index_copy_(1, y, x);
    changed(x, |x| x.resize_as_(y, Preserve));
    changed(x, |x| x.set_(y));
    changed(x, |x| x.set_storage_(y.storage()?, 1, [2, 3], None));
    changed(x, |x| x.set_grad(Some(y.clone())));
    Tensor::nested(&[x.clone(), y.clone()]);
    Tensor::nested_with(&[x.clone(), y.clone()], Long, Device::CPU);
    x.pack_(&[y.clone(), y.clone()]);
    x.pad_(y, 0, Left);
    x.with_rows(y);
    Tensor::nested_from_rows(x, y);
    Tensor::nested_from_sizes(x, y);
    Tensor::nested_from_mask(x, y, Left);
};
