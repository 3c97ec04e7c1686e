use std::sync::{Arc, Mutex};

use aten_native::dispatch::{Call, Returned};
use aten_native::*;

use crate::counting;

type Program = fn(&mut Tensor) -> Result<Tensor>;

/// Each operator, on a `[2, 1, 2]` of `i64`.
const PROGRAMS: &[(&str, Program)] = &[
    ("empty", |x| Tensor::empty([2], x.dtype(), x.device())),
    ("empty_strided", |x| Tensor::empty_strided([2], [3], x.dtype(), x.device())),
    ("empty_like", |x| x.empty_like()),
    ("zeros", |x| Tensor::zeros([2], x.dtype(), x.device())),
    ("full", |x| Tensor::ones([2], x.dtype(), x.device())),
    ("arange", |x| Tensor::arange(0, 2, 1, x.dtype(), x.device())),
    ("view", |x| x.view([-1])),
    ("view_dtype", |x| x.view_dtype(ScalarType::Int)),
    ("reshape", |x| x.reshape([1, 4])),
    ("flatten", |x| x.flatten(1, 2)),
    ("unflatten", |x| x.unflatten(0, [1, -1])),
    ("transpose", |x| x.transpose(0, 2)),
    ("permute", |x| x.permute([2, 0, 1])),
    ("movedim", |x| x.movedim([0], [2])),
    ("squeeze", |x| x.squeeze(None)),
    ("unsqueeze", |x| x.unsqueeze(-1)),
    ("narrow", |x| x.narrow(0, -1, 1)),
    ("select", |x| x.select(2, 1)),
    ("slice", |x| x.slice(2, 1, None, 1)),
    ("expand", |x| x.expand([2, 2, 3, 2])),
    ("unfold", |x| x.unfold(2, 1, 1)),
    ("diagonal", |x| x.diagonal(0, 0, 2)),
    ("as_strided", |x| x.as_strided([2], [2], 1)),
    ("detach", |x| x.detach()),
    ("conj", |x| x.conj()),
    ("neg_view", |x| x.neg_view()),
    ("split", |x| Ok(x.split(1, 0)?.remove(1))),
    ("split_with_sizes", |x| Ok(x.split_with_sizes([1, 1], 2)?.remove(1))),
    ("chunk", |x| Ok(x.chunk(2, 0)?.remove(1))),
    ("unbind", |x| Ok(x.unbind(2)?.remove(1))),
    ("contiguous", |x| x.contiguous()),
    ("clone", |x| x.deep_clone()),
    ("to", |x| x.to_dtype(ScalarType::Half)),
    ("cat", |x| Tensor::cat(&[x.clone(), x.clone()], 1)),
    ("stack", |x| Tensor::stack(&[x.clone(), x.clone()], 1)),
    ("cat_", |x| x.cat_(std::slice::from_ref(x), 0).map(|()| x.clone())),
    ("copy_", |x| x.copy_(x).map(|()| x.clone())),
    ("fill_", |x| x.fill_(3).map(|()| x.clone())),
    ("index_select", |x| x.index_select(0, &Tensor::from_vec(vec![1], [1])?)),
    ("index_copy_", |x| {
        x.index_copy_(0, &Tensor::from_vec(vec![1, 0], [2])?, x).map(|()| x.clone())
    }),
    ("equal", |x| Tensor::from_vec(vec![x.equal(x)?], [])),
    ("item", |_| Tensor::from_vec(vec![Tensor::from_vec(vec![4], [])?.item::<i64>()?], [])),
    ("resize_", |x| x.resize_([5]).map(|()| x.clone())),
    ("resize_as_", |x| x.resize_as_(&Tensor::from_vec(vec![0], [1])?, None).map(|()| x.clone())),
    ("set_", |x| x.set_(&Tensor::from_vec(vec![7i64], [1])?).map(|()| x.clone())),
    ("set_storage_", |x| {
        x.set_storage_(&Storage::from_vec(vec![7i64]), 0, [1], None).map(|()| x.clone())
    }),
    ("set_empty_", |x| x.set_empty_().map(|()| x.clone())),
    ("transpose_", |x| x.transpose_(0, 2).map(|()| x.clone())),
    ("squeeze_", |x| x.squeeze_(1).map(|()| x.clone())),
    ("unsqueeze_", |x| x.unsqueeze_(0).map(|()| x.clone())),
];

#[test]
fn a_mode_sees_each_operator_once_and_changes_no_result() {
    for &(name, program) in PROGRAMS {
        let observe = |x: &Tensor, result: Tensor| {
            (
                format!("{result:?}"),
                result.storage_offset().unwrap(),
                result.is_alias_of(x),
                result.keys(),
                result.version(),
            )
        };
        let (mut direct, mut watched) = (counting([2, 1, 2]), counting([2, 1, 2]));
        let result = program(&mut direct).unwrap();
        let expected = observe(&direct, result);

        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let _mode = modes::push(Arc::new(move |call: Call<'_>| {
            log.lock().unwrap().push(call.name());
            call.forward()
        }));
        let result = program(&mut watched).unwrap();
        assert_eq!(observe(&watched, result), expected, "{name}");
        assert_eq!(*seen.lock().unwrap(), [name]);
    }
}

#[test]
fn the_truth_of_a_scalar_is_asked_through_the_dispatcher() -> Result<()> {
    let falsehood = Tensor::from_vec(vec![false], [])?;
    assert!(!falsehood.is_scalar_tensor_true()?);
    assert!(Tensor::from_vec(vec![true], [1])?.is_scalar_tensor_true().is_err());
    let _mode = modes::push(Arc::new(|call: Call<'_>| match call.name() {
        "equal" => Ok(Returned::Bool(true)),
        _ => call.forward(),
    }));
    assert!(falsehood.is_scalar_tensor_true()?);
    Ok(())
}
