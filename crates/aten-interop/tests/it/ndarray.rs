use aten_interop::ndarray::{from_array, view, view_mut};
use aten_native::{ErrorKind, Tensor};
use ndarray::{Array, Array3, arr0, array, s};

fn count() -> Array3<i32> {
    Array::from_iter(0..60).into_shape_with_order((3, 4, 5)).unwrap()
}

#[test]
fn an_owned_array_keeps_its_address_strides_and_offset() {
    let array = count().slice_move(s![1.., ..;2, 1..4]).reversed_axes();
    let (expected, address) = (array.to_owned().into_dyn(), array.as_ptr());
    let guard = from_array(array).unwrap().read_strided::<i32>().unwrap();
    let back = view(&guard).unwrap();
    assert_eq!((back.as_ptr(), back.strides()), (address, &[1, 10, 20][..]));
    assert_eq!(back, expected);
}

#[test]
fn inverted_axes_keep_their_values_and_their_allocation() {
    let whole = count();
    let allocation = whole.as_slice().unwrap().as_ptr_range();
    let array = whole.slice_move(s![..;-1, ..;-1, 1..;-2]);
    let expected = array.to_owned().into_dyn();
    let guard = from_array(array).unwrap().read_strided::<i32>().unwrap();
    assert!(allocation.contains(&guard.as_ptr()));
    assert_eq!(view(&guard).unwrap(), expected);
}

#[test]
fn a_mutable_view_writes_through_and_keeps_others_out() {
    let tensor = from_array(array![[1, 2], [3, 4]]).unwrap();
    let mut guard = tensor.transpose(0, 1).unwrap().write_strided::<i32>().unwrap();
    view_mut(&mut guard).unwrap()[[0, 1]] = 9;
    assert_eq!(tensor.fill_(0).unwrap_err().kind(), ErrorKind::Busy);
    drop(guard);
    assert_eq!(tensor.to_vec::<i32>().unwrap(), [1, 2, 9, 4]);
}

#[test]
fn scalars_empty_and_expanded_tensors_are_viewed() {
    let scalar = from_array(arr0(7)).unwrap();
    assert_eq!(view(&scalar.read_strided::<i32>().unwrap()).unwrap(), arr0(7).into_dyn());
    let expanded = scalar.expand([2, 3]).unwrap().read_strided::<i32>().unwrap();
    assert_eq!(view(&expanded).unwrap().sum(), 42);

    let empty = from_array(count().slice_move(s![.., 2..2, ..;-1])).unwrap();
    let mut guard = empty.write_strided::<i32>().unwrap();
    assert_eq!(view(&guard).unwrap().shape(), [3, 0, 5]);
    assert_eq!(view_mut(&mut guard).unwrap().shape(), [3, 0, 5]);
}

#[test]
fn interleaved_dimensions_are_refused_without_a_panic() {
    let tensor = Tensor::from_vec(vec![0; 8], [8]).unwrap().as_strided([3, 2], [2, 3], 0).unwrap();
    let mut guard = tensor.write_strided::<i32>().unwrap();
    assert!(view(&guard).is_ok());
    assert_eq!(view_mut(&mut guard).unwrap_err().kind(), ErrorKind::Shape);
}
