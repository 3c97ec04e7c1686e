//! Lets a method such as `add` skip the boxing and the dispatcher, when nothing there would see it.

use aten_cpu::Function;
use c10_core::dispatch::Value;
use c10_core::{Device, ScalarType, Storage, TensorImpl};

use super::{Declaration, Form, Overload};
use crate::Tensor;
use crate::execute::small;

/// What a declaration does to one or two tensors of floats, if that is just one function of them.
pub(super) struct Shortcut {
    overload: &'static Overload,
    function: Function,
}

impl Shortcut {
    /// Shows the kernel a call on `count` meta tensors.
    fn learn(declaration: &'static Declaration, count: usize) -> Option<Self> {
        let tensors = [(); 2].map(|()| Tensor::empty([1], ScalarType::Float, Device::META).ok());
        let given = tensors[..count].iter().map(|it| Some(Value::Tensor(it.as_ref()?.as_impl())));
        let mut values = given.collect::<Option<Vec<_>>>()?;
        let overload = declaration
            .overloads()
            .iter()
            .find(|it| it.form() == Form::Functional && it.takes(&values))?;
        overload.schema().complete(&mut values).ok()?;
        let (function, inputs, result) = overload.pointwise(&values)?.in_floats()?;
        let operands = inputs.iter().map(|it| it.tensor().map(std::ptr::from_ref));
        let is_plain =
            operands.eq(tensors[..count].iter().map(|it| it.as_ref().map(std::ptr::from_ref)));
        (is_plain && result == ScalarType::Float).then_some(Self { overload, function })
    }
}

impl Declaration {
    /// The functional form, if it can be had the short way: an operand that the result is like, and
    /// the result's storage. A whole tensor would be moved several times, and stall each time.
    #[inline(always)]
    pub(super) fn by_shortcut<'a, const N: usize>(
        &'static self,
        given: &[Value<'a>; N],
    ) -> Option<(&'a TensorImpl, Storage)> {
        if !(self.is_pointwise && matches!(N, 1 | 2)) {
            return None;
        }
        let (Value::Tensor(first), Value::Tensor(last)) = (given.first()?, given.last()?) else {
            return None;
        };
        let tensors: [_; N] = std::array::from_fn(|it| if it == 0 { *first } else { *last });
        let (len, keys) = (small::common_len(&tensors)?, first.keys() | last.keys());
        let known = self.shortcuts[N - 1].get_or_init(|| {
            // No mode may see, or change, the tensors that it learns from.
            let _unseen = c10_core::modes::exclude(c10_core::DispatchKeySet::PYTHON);
            Box::new(Shortcut::learn(self, N))
        });
        let Shortcut { overload, function } = known.as_ref()?;
        if !overload.operator().goes_to_dense_default(keys) {
            return None;
        }
        Some((first, small::run(*function, tensors, len)?))
    }
}
