use std::cell::RefCell;
use std::sync::Arc;

use c10_core::dispatch::{Call, Operator, Returned, Value, register_fallback};
use c10_core::*;

use crate::{refusal, tensor};

type Unary = Operator<(&'static TensorImpl,), i64>;

thread_local! {
    static VISITS: RefCell<Vec<&'static str>> = RefCell::default();
}

fn visit(name: &'static str) {
    VISITS.with_borrow_mut(|visits| visits.push(name));
}

fn visiting(name: &'static str) -> impl Fn(Call<'_>) -> Result<Returned> {
    move |call| {
        visit(name);
        call.forward()
    }
}

fn with_keys(keys: &[DispatchKey]) -> TensorImpl {
    TensorImpl::without_storage(DispatchKeySet::of(keys), TypeMeta::UNDEFINED, None).unwrap()
}

#[test]
fn an_exact_key_beats_an_alias_which_beats_the_default() -> Result<()> {
    static OP: Unary = Operator::with_kernels("which", |table| {
        table.set_default(DispatchKey::Dense, |_, _| Ok(0))
    });
    let on = |key| OP.call((&with_keys(&[key]),)).unwrap();
    assert!(OP.goes_to_dense_default(with_keys(&[DispatchKey::CPU]).keys()));
    assert_eq!(on(DispatchKey::CPU), 0);

    OP.register(DispatchKey::CUDA, |_, _| Ok(1))?;
    assert!(OP.goes_to_dense_default(with_keys(&[DispatchKey::CPU]).keys()));
    assert!(!OP.goes_to_dense_default(with_keys(&[DispatchKey::CUDA]).keys()));

    // The decomposition runs at the autograd key, unless the back end has a kernel.
    OP.register(DispatchKey::CompositeImplicitAutograd, |_, _| Ok(2))?;
    assert_eq!(
        [DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::NestedTensorCPU].map(on),
        [2, 1, 2]
    );
    OP.register(DispatchKey::CompositeExplicitAutograd, |_, _| Ok(3))?;
    OP.register(DispatchKey::CUDA, |_, _| Ok(4))?;
    assert_eq!([DispatchKey::CPU, DispatchKey::CUDA].map(on), [3, 4]);
    assert_eq!(
        refusal(OP.register(DispatchKey::Undefined, |_, _| Ok(5))),
        ErrorKind::InvalidArgument
    );
    Ok(())
}

#[test]
fn a_call_passes_autograd_then_modes_then_the_subclass_then_the_back_end() -> Result<()> {
    struct Wrapper;
    impl Subclass for Wrapper {
        fn policy(&self) -> Policy {
            Policy::empty()
        }
        fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
            visiting("subclass")(call)
        }
    }
    static OP: Unary = Operator::new("ordered");
    OP.register(DispatchKey::CPU, |_, _| Ok(7))?;
    OP.register(DispatchKey::Autograd, |below, arguments| {
        visit("autograd");
        OP.redispatch(below, arguments)
    })?;
    let mut wrapped = with_keys(&[DispatchKey::CPU]);
    wrapped.set_subclass(Some(Arc::new(Wrapper)));
    wrapped.set_python_dispatch(true);

    let _outer = modes::push(Arc::new(visiting("outer mode")));
    let _inner = modes::push(Arc::new(visiting("inner mode")));
    assert_eq!(OP.call((&wrapped,))?, 7);
    assert_eq!(VISITS.take(), ["autograd", "inner mode", "outer mode", "subclass"]);

    let _quiet = (modes::inference(true), modes::exclude(DispatchKey::Python));
    assert_eq!((OP.call((&wrapped,))?, VISITS.take()), (7, vec![]));
    Ok(())
}

#[test]
fn a_fallback_serves_every_operator_that_does_not_opt_out() -> Result<()> {
    static SEEN: Unary =
        Operator::with_kernels("seen", |table| table.set_default(DispatchKey::Dense, |_, _| Ok(1)));
    static UNSEEN: Unary = Operator::with_kernels("unseen", |table| {
        table.set_default(DispatchKey::Dense, |_, _| Ok(2))
    });
    let (mode, backend) =
        (DispatchKey::TESTING_ONLY_GenericMode, DispatchKey::Dense.on(Backend::PrivateUse3));
    register_fallback(mode, visiting("mode key"))?;
    register_fallback(backend, visiting("back end"))?;
    UNSEEN.register_fallthrough(mode)?;

    let _scope = modes::include(mode);
    assert_eq!(
        (SEEN.call((&with_keys(&[backend]),))?, VISITS.take()),
        (1, vec!["mode key", "back end"])
    );
    assert_eq!((UNSEEN.call((&with_keys(&[DispatchKey::CPU]),))?, VISITS.take()), (2, vec![]));
    Ok(())
}

#[test]
fn boxed_arguments_can_be_changed_and_are_checked() -> Result<()> {
    static GROW: Operator<(&mut TensorImpl, Option<i64>), ()> = Operator::new("grow");
    GROW.register(DispatchKey::CPU, |_, (tensor, size)| tensor.set_size(0, size.unwrap_or(1)))?;
    let mut row = tensor(&[0u8; 4], &[4]);
    let mut under = |mode: fn(Call<'_>) -> Result<Returned>| {
        let _scope = modes::push(Arc::new(mode));
        GROW.call((&mut row, None)).and_then(|()| row.size(0))
    };
    let with_size_3 = |mut call: Call<'_>| {
        call.args[1] = Value::Int(3);
        call.restart()
    };
    let with_wrong_type = |mut call: Call<'_>| {
        call.args[1] = Value::Bool(true);
        call.forward()
    };
    assert_eq!(under(with_size_3)?, 3);
    assert_eq!(refusal(under(with_wrong_type)), ErrorKind::InvalidArgument);
    assert_eq!(refusal(under(|_| Ok(Returned::Int(0)))), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
fn a_missing_kernel_and_an_unhandled_bit_are_named() -> Result<()> {
    static OP: Unary = Operator::new("demo::sum");
    OP.register(DispatchKey::CPU, |_, _| Ok(0))?;
    let message = |keys: &[DispatchKey]| OP.call((&with_keys(keys),)).unwrap_err().to_string();
    let cases: [&[_]; 5] = [
        &[DispatchKey::CUDA],
        &[DispatchKey::NestedTensorCPU],
        &[DispatchKey::CPU, DispatchKey::Negative],
        &[DispatchKey::Dense],
        &[],
    ];
    insta::assert_snapshot!(cases.map(message).join("\n"));
    Ok(())
}
