//! Every operator, on tensors that make no sense, and under modes and a back end that lie, panic
//! or call back in. They may be refused, and must not panic, hang or touch memory that they should
//! not.

mod backend;
mod calls;
mod oddities;
mod overloads;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aten_native::{
    Device, ErrorKind, PadSide, Result, Scalar, ScalarType, Tensor, TensorImpl, modes,
};
use c10_core::dispatch::{Call, DispatchMode, Returned, Value};
use calls::{OF_ONE, OF_TWO};
use oddities::{Lie, lying, oddities, plain, zero_tensor};

use crate::{counting, refusal, values};

/// What the hostile code here panics with, as against the library's own panics.
struct Deliberate;

fn panic_deliberately() -> ! {
    resume_unwind(Box::new(Deliberate))
}

/// Runs a call, and looks at its result. Afterwards no lease may be left on its tensors.
fn attempt(
    what: &dyn Fn() -> String,
    tensors: &[&Tensor],
    call: impl FnOnce() -> Result<Vec<Tensor>>,
) {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        call().iter().flatten().take(2).for_each(|result| _ = result.to_vec::<i64>());
    }));
    assert!(outcome.err().is_none_or(|cause| cause.is::<Deliberate>()), "{} panicked", what());
    for storage in tensors.iter().flat_map(|tensor| tensor.storage()) {
        let kind = storage.write_bytes().err().map(|error| error.kind());
        assert_ne!(kind, Some(ErrorKind::Busy), "{} left a lease", what());
    }
}

/// Makes every call, on new tensors from `make`.
fn attempt_all(what: &str, make: impl Fn() -> Tensor) {
    for (name, call) in OF_ONE {
        let tensor = make();
        attempt(&|| format!("{name} of {what}"), &[&tensor], || call(&tensor));
    }
    for (name, call) in OF_TWO {
        let (a, b) = (make(), make());
        attempt(&|| format!("{name} of {what}"), &[&a, &b], || call(&a, &b));
    }
}

#[test]
fn no_tensor_makes_an_operator_panic() {
    for (what, make) in oddities() {
        attempt_all(what, make);
    }
}

#[test]
fn no_tensor_makes_an_overload_panic() {
    for (what, make) in oddities() {
        for overload in aten_native::registry::all() {
            let tensor = make();
            attempt(&|| format!("{} of {what}", overload.name()), &[&tensor], || {
                overloads::call(overload, &tensor)
            });
        }
    }
}

#[test]
fn no_pair_of_tensors_makes_an_operator_panic() {
    for (first, make_first) in oddities() {
        for (second, make_second) in oddities() {
            let (a, b) = (make_first(), make_second());
            for (name, call) in OF_TWO {
                attempt(&|| format!("{name} of {first} and {second}"), &[&a, &b], || call(&a, &b));
            }
        }
    }
}

fn attempt_all_under(what: &str, mode: impl DispatchMode + 'static) {
    let _scope = modes::push(Arc::new(mode));
    for make in [plain, oddities::nested] {
        attempt_all(what, || {
            let _unseen = modes::exclude(c10_core::DispatchKeySet::PYTHON);
            make()
        });
    }
}

#[test]
fn a_mode_can_return_anything() {
    for (what, make) in oddities() {
        let odd = TensorImpl::from(make());
        attempt_all_under(&format!("a mode that returns {what}"), move |call: Call<'_>| {
            Ok(match call.forward() {
                Ok(Returned::Tensor(_)) | Err(_) => Returned::Tensor(odd.clone()),
                Ok(Returned::Tensors(_)) => Returned::Tensors(vec![odd.clone()]),
                Ok(Returned::Scalar(_)) => Returned::Scalar(Scalar::Int(2)),
                Ok(other) => other,
            })
        });
    }
}

#[test]
fn a_mode_can_swap_any_argument() {
    for (what, make) in oddities() {
        let (odd, turn) = (TensorImpl::from(make()), AtomicUsize::new(0));
        let odd: &'static [TensorImpl] = Vec::leak(vec![odd]);
        attempt_all_under(&format!("a mode that passes {what}"), move |mut call: Call<'_>| {
            let place = turn.fetch_add(1, Relaxed) % call.args.len();
            match &mut call.args[place] {
                Value::Tensor(tensor) => *tensor = &odd[0],
                Value::TensorMut(tensor) => **tensor = odd[0].clone(),
                Value::Tensors(tensors) => *tensors = &odd[..place % 2],
                Value::Ints(sizes) => *sizes = &[i64::MAX, -1, 0],
                Value::Int(dim) => *dim = i64::MIN,
                _ => {}
            }
            call.forward()
        });
    }
}

#[test]
fn a_mode_can_panic_or_free_the_storages() {
    attempt_all_under("a mode that panics", |call: Call<'_>| {
        call.forward().map(|_| panic_deliberately())
    });
    attempt_all_under("a mode that frees its arguments", |call: Call<'_>| {
        call.tensors().try_for_each(|tensor| tensor.storage()?.resize(0))?;
        call.forward()
    });
    attempt_all_under("a mode that frees its result", |call: Call<'_>| match call.forward()? {
        Returned::Tensor(result) => result.storage()?.resize(1).map(|()| result.into()),
        other => Ok(other),
    });
}

#[test]
fn a_back_end_can_do_anything_with_its_arguments() {
    let on_device = || backend::honestly(|| plain().to_device(backend::device()).unwrap());
    let kernels: [backend::Kernel; 4] = [
        |_, _| Ok(()),
        |_, _| panic_deliberately(),
        |dst, src| [dst, src].into_iter().try_for_each(|tensor| tensor.storage()?.resize(3)),
        |dst, _| dst.storage()?.write_bytes().map(|mut bytes| bytes.fill(0xff)),
    ];
    for (nth, kernel) in kernels.into_iter().enumerate() {
        backend::with_kernel(kernel, || attempt_all(&format!("back end {nth}"), on_device));
    }
}

#[test]
fn a_back_end_that_writes_nothing_shows_zeros() -> Result<()> {
    let on_device = backend::honestly(|| counting([64]).to_device(backend::device()))?;
    // The allocator is likely to hand this block out again.
    drop(Tensor::full([64], -1, ScalarType::Long, Device::CPU)?);
    assert_eq!(backend::with_kernel(|_, _| Ok(()), || values(&on_device)), [0; 64]);
    Ok(())
}

#[test]
fn a_subclass_cannot_send_the_cpu_kernels_to_another_device() -> Result<()> {
    // Following a pointer of that device would crash.
    let zeros = lying(zero_tensor(), Lie::Device(backend::device()));
    assert_eq!(values(&Tensor::cat(&[zeros.clone(), plain()], 0)?)[..7], [0; 7]);
    let dst = plain();
    dst.index_copy_(0, &counting([2]), &zeros)?;
    assert_eq!(values(&dst), [0; 6]);
    assert_eq!(values(&Tensor::nested_with(&[zeros], ScalarType::Long, Device::CPU)?), [0; 6]);
    Ok(())
}

#[test]
fn a_mask_cannot_lie_its_way_to_a_panic() {
    for sizes in [&[3, -1][..], &[3, i64::MAX], &[-1, 0]] {
        let (padded, mask) = (lying(plain(), Lie::Sizes(sizes)), lying(plain(), Lie::Sizes(sizes)));
        assert!(Tensor::nested_from_mask(&padded, &mask, PadSide::Left).is_err());
    }
}

#[test]
fn an_argument_is_asked_for_its_numbers_once() -> Result<()> {
    struct Fickle(&'static [i64], Cell<bool>);
    impl AsRef<[i64]> for Fickle {
        fn as_ref(&self) -> &[i64] {
            if self.1.replace(true) { &[1 << 40, 1 << 20] } else { self.0 }
        }
    }
    let fickle = |first| Fickle(first, Cell::new(false));
    assert_eq!(plain().read_strided::<i64>()?.get(fickle(&[1, 2])), Some(&5));
    assert_eq!(plain().write_strided::<i64>()?.get_mut(fickle(&[1, 2])), Some(&mut 5));
    assert_eq!(plain().write_strided::<i64>()?.split_with_sizes(fickle(&[1, 1]), 0)?.len(), 2);
    assert_eq!(values(&plain().as_strided(fickle(&[2]), fickle(&[4]), 1)?), [1, 5]);
    assert_eq!(values(&Tensor::from_vec(vec![7], fickle(&[1]))?), [7]);
    Ok(())
}

#[test]
fn an_argument_that_takes_a_guard_gets_the_call_refused() {
    struct Grabbing<'a>(&'a Tensor);
    impl From<Grabbing<'_>> for Scalar {
        fn from(Grabbing(tensor): Grabbing<'_>) -> Self {
            std::mem::forget(tensor.read::<i64>());
            Self::Int(1)
        }
    }
    let tensor = plain();
    assert_eq!(refusal(tensor.fill_(Grabbing(&tensor))), ErrorKind::Busy);
}

#[test]
fn printing_is_bounded_whatever_the_rank_and_precision() -> Result<()> {
    let number = Tensor::from_vec(vec![1e-9], [])?;
    assert!(number.expand([2; 30])?.to_string().starts_with("tensor(..., size=[2, 2,"));
    assert!(format!("{number:.65535}").starts_with("tensor(1.0000"));
    Ok(())
}

#[test]
fn checking_bools_takes_no_longer_than_their_memory_is() -> Result<()> {
    let truths = Tensor::full([1 << 14], true, ScalarType::Bool, Device::CPU)?;
    let windows = truths.as_strided([1 << 12; 4], [1; 4], 0)?.read_strided::<bool>()?;
    assert_eq!(windows.get([9; 4]), Some(&true));
    Ok(())
}
