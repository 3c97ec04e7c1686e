//! The operators behind [`Tensor`](crate::Tensor)'s methods, with their built-in kernels.
//!
//! You need these only to [register](Operator::register) kernels of your own. Arguments are in the
//! order of the method's; sizes and indices of views are [`SymInt`]s. The methods count versions,
//! and the operators do not. A kernel may get a tensor with its conjugate, negative or zero bit
//! set: [`TensorImpl::region`] refuses those, and a kernel that goes another way must do so too.
//!
//! An operator's name and signature never change: a new argument comes as a new operator, with a
//! kernel that works on every back end. So a mode or a fallback must expect names that it does not
//! know, and which operators a method calls on its way is not promised.
//!
//! # A back end in another crate
//!
//! Give your device type an allocator with [`set_allocator`](crate::set_allocator), and register
//! one kernel: [`COPY_`], for your key, such as `PrivateUse1`. It gets tensors of any layout and
//! dtype, either of which may be on the CPU. Every other operator then works through those two, and
//! any can be given a faster kernel. The example `backend` shows how.

use aten_geometry::view;
pub use c10_core::DETACH;
use c10_core::dispatch::Operator;
use c10_core::{
    Device, DispatchKey, DispatchKeySet, Int, MemoryFormat, Scalar, ScalarType, Storage, SymInt,
    TensorImpl,
};

use crate::engine;
use crate::kernels::join::Join;
use crate::kernels::nested::{self, padding, views as ragged};
use crate::kernels::resize::become_view;
use crate::kernels::views::{squeezed, view_by, views_of};
use crate::kernels::{compare, copies, factories, index, resize, views};

/// Each row is an operator, the `Tensor` method that calls it, and its kernel for each
/// functionality.
macro_rules! operators {
    ($(
        $constant:ident $name:literal for $method:ident $signature:tt -> $output:ty {
            $($key:ident => $kernel:expr),+ $(,)?
        }
    )+) => {$(
        operators!(@one $constant $name $method $signature $output, $($key $signature $kernel;)+);
    )+};
    (@one $constant:ident $name:literal $method:ident ($($arg:ident: $type:ty),+) $output:ty,
        $($key:ident ($($kernel_arg:ident: $_type:ty),+) $kernel:expr;)+
    ) => {
        #[doc = concat!("`", $name, stringify!(($($arg),+)), "`, behind [`Tensor::", stringify!($method), "`](crate::Tensor::", stringify!($method), ").")]
        #[allow(clippy::type_complexity)]
        pub static $constant: Operator<($($type,)+), $output> = Operator::with_kernels($name, |table| {
            engine::copy_through(&COPY_);
            // The kernels pass these bits on, resolve them or refuse them.
            table.pass_over(DispatchKeySet::LAZY_VALUES);
            $(table.set_default(DispatchKey::$key, |_, ($($kernel_arg,)+)| $kernel);)+
        });
    };
}

// Factories.
operators! {
    EMPTY "empty" for empty_symint(sizes: &[SymInt], dtype: ScalarType, device: Device, format: MemoryFormat) -> TensorImpl {
        Dense => factories::empty(sizes, dtype, device, format),
    }
    EMPTY_STRIDED "empty_strided" for empty_strided(sizes: &[i64], strides: &[i64], dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => factories::empty_strided(sizes, strides, dtype, device),
    }
    EMPTY_LIKE "empty_like" for empty_like_in(tensor: &TensorImpl, format: MemoryFormat) -> TensorImpl {
        Dense => factories::empty_like(tensor, format),
        NestedTensor => nested::copies::empty_like(tensor, format),
    }
    ZEROS "zeros" for zeros(sizes: &[i64], dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => factories::zeros(sizes, dtype, device),
    }
    FULL "full" for full(sizes: &[i64], value: Scalar, dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => factories::full(sizes, value, dtype, device),
    }
    ARANGE "arange" for arange(start: Scalar, end: Scalar, step: Scalar, dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => factories::arange(start, end, step, dtype, device),
    }
}

// Views.
operators! {
    VIEW "view" for view(tensor: &TensorImpl, sizes: &[SymInt]) -> TensorImpl {
        Dense => view_by(tensor, |base| view::view(base, sizes)),
        NestedTensor => ragged::with_layout(tensor, |base| base.view(&ragged::plain(sizes)?)),
    }
    VIEW_DTYPE "view_dtype" for view_dtype(tensor: &TensorImpl, dtype: ScalarType) -> TensorImpl {
        Dense => views::view_dtype(tensor, dtype),
    }
    RESHAPE "reshape" for reshape(tensor: &TensorImpl, sizes: &[SymInt]) -> TensorImpl {
        Dense => views::reshape(tensor, sizes),
        NestedTensor => ragged::reshape(tensor, &ragged::plain(sizes)?),
    }
    FLATTEN "flatten" for flatten(tensor: &TensorImpl, start_dim: i64, end_dim: i64) -> TensorImpl {
        Dense => views::flatten(tensor, start_dim, end_dim),
        NestedTensor => nested::components::flatten(tensor, start_dim, end_dim),
    }
    UNFLATTEN "unflatten" for unflatten(tensor: &TensorImpl, dim: i64, sizes: &[SymInt]) -> TensorImpl {
        Dense => views::unflatten(tensor, dim, sizes),
        NestedTensor => ragged::with_layout(tensor, |base| base.unflatten(dim, &ragged::plain(sizes)?)),
    }
    TRANSPOSE "transpose" for transpose(tensor: &TensorImpl, dim0: i64, dim1: i64) -> TensorImpl {
        Dense => view_by(tensor, |base| view::transpose(base, dim0, dim1)),
        NestedTensor => ragged::with_layout(tensor, |base| base.transpose(dim0, dim1)),
    }
    PERMUTE "permute" for permute(tensor: &TensorImpl, dims: &[i64]) -> TensorImpl {
        Dense => view_by(tensor, |base| view::permute(base, dims)),
        NestedTensor => ragged::with_layout(tensor, |base| base.permute(dims)),
    }
    MOVEDIM "movedim" for movedim(tensor: &TensorImpl, source: &[i64], destination: &[i64]) -> TensorImpl {
        Dense => view_by(tensor, |base| view::movedim(base, source, destination)),
    }
    SQUEEZE "squeeze" for squeeze(tensor: &TensorImpl, dim: Option<i64>) -> TensorImpl {
        Dense => view_by(tensor, |base| squeezed(base, dim)),
        NestedTensor => ragged::squeeze(tensor, dim),
    }
    UNSQUEEZE "unsqueeze" for unsqueeze(tensor: &TensorImpl, dim: i64) -> TensorImpl {
        Dense => view_by(tensor, |base| view::unsqueeze(base, dim)),
        NestedTensor => ragged::with_layout(tensor, |base| base.unsqueeze(dim)),
    }
    NARROW "narrow" for narrow(tensor: &TensorImpl, dim: i64, start: &SymInt, length: &SymInt) -> TensorImpl {
        Dense => view_by(tensor, |base| view::narrow(base, dim, start.clone(), length.clone())),
        NestedTensor => ragged::with_layout(tensor, |base| base.narrow(dim, start.guard_int()?, length.guard_int()?)),
    }
    SELECT "select" for select(tensor: &TensorImpl, dim: i64, index: &SymInt) -> TensorImpl {
        Dense => view_by(tensor, |base| view::select(base, dim, index.clone())),
        NestedTensor => ragged::select(tensor, dim, index.guard_int()?),
    }
    SLICE "slice" for slice(tensor: &TensorImpl, dim: i64, start: Option<&SymInt>, end: Option<&SymInt>, step: &SymInt) -> TensorImpl {
        Dense => view_by(tensor, |base| view::slice(base, dim, start.cloned(), end.cloned(), step.clone())),
        NestedTensor => ragged::slice(tensor, dim, [start, end], step),
    }
    EXPAND "expand" for expand(tensor: &TensorImpl, sizes: &[SymInt]) -> TensorImpl {
        Dense => view_by(tensor, |base| view::expand(base, sizes)),
    }
    UNFOLD "unfold" for unfold(tensor: &TensorImpl, dim: i64, size: i64, step: i64) -> TensorImpl {
        Dense => view_by(tensor, |base| view::unfold(base, dim, size.into(), step.into())),
    }
    DIAGONAL "diagonal" for diagonal(tensor: &TensorImpl, offset: i64, dim0: i64, dim1: i64) -> TensorImpl {
        Dense => view_by(tensor, |base| view::diagonal(base, offset.into(), dim0, dim1)),
    }
    AS_STRIDED "as_strided" for as_strided(tensor: &TensorImpl, sizes: &[SymInt], strides: &[SymInt], offset: Option<&SymInt>) -> TensorImpl {
        Dense => views::as_strided(tensor, sizes, strides, offset),
    }
    CONJ "conj" for conj(tensor: &TensorImpl) -> TensorImpl {
        Dense => views::conj(tensor),
    }
    NEG_VIEW "neg_view" for neg_view(tensor: &TensorImpl) -> TensorImpl {
        Dense => views::neg_view(tensor),
    }
    SPLIT "split" for split(tensor: &TensorImpl, size: &SymInt, dim: i64) -> Vec<TensorImpl> {
        Dense => views_of(tensor, view::split(&tensor.sym_strided()?, size.clone(), dim)?),
        NestedTensor => ragged::views_by(tensor, |base| base.split(size.guard_int()?, dim)),
    }
    SPLIT_WITH_SIZES "split_with_sizes" for split_with_sizes(tensor: &TensorImpl, sizes: &[SymInt], dim: i64) -> Vec<TensorImpl> {
        Dense => views_of(tensor, view::split_with_sizes(&tensor.sym_strided()?, sizes, dim)?),
        NestedTensor => ragged::views_by(tensor, |base| base.split_with_sizes(&ragged::plain(sizes)?, dim)),
    }
    CHUNK "chunk" for chunk(tensor: &TensorImpl, chunks: i64, dim: i64) -> Vec<TensorImpl> {
        Dense => views_of(tensor, view::chunk(&tensor.sym_strided()?, chunks, dim)?),
        NestedTensor => ragged::views_by(tensor, |base| base.chunk(chunks, dim)),
    }
    UNBIND "unbind" for unbind(tensor: &TensorImpl, dim: i64) -> Vec<TensorImpl> {
        Dense => views_of(tensor, view::unbind(&tensor.sym_strided()?, dim)?),
        NestedTensor => ragged::unbind(tensor, dim),
    }
}

// Copies, and questions about values.
operators! {
    CONTIGUOUS "contiguous" for contiguous_in(tensor: &TensorImpl, format: MemoryFormat) -> TensorImpl {
        Dense => copies::contiguous(tensor, format),
        NestedTensor => nested::copies::contiguous(tensor, format),
    }
    CLONE "clone" for deep_clone_in(tensor: &TensorImpl, format: MemoryFormat) -> TensorImpl {
        Dense => copies::clone(tensor, format),
        NestedTensor => nested::copies::clone(tensor, format),
    }
    TO "to" for to(tensor: &TensorImpl, dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => copies::to(tensor, dtype, device),
        NestedTensor => nested::copies::to(tensor, dtype, device),
    }
    COPY_ "copy_" for copy_(dst: &TensorImpl, src: &TensorImpl) -> () {
        Dense => copies::copy_(dst, src),
        NestedTensor => nested::copies::copy_(dst, src),
    }
    FILL_ "fill_" for fill_(dst: &TensorImpl, value: Scalar) -> () {
        Dense => copies::fill_(dst, value),
        NestedTensor => nested::copies::fill_(dst, value),
    }
    CAT "cat" for cat(tensors: &[TensorImpl], dim: i64) -> TensorImpl {
        Dense => Join::Cat.into_new(tensors, dim),
        NestedTensor => nested::copies::cat(tensors, dim),
    }
    CAT_ "cat_" for cat_(dst: &TensorImpl, tensors: &[TensorImpl], dim: i64) -> () {
        Dense => Join::Cat.into_given(dst, tensors, dim),
    }
    STACK "stack" for stack(tensors: &[TensorImpl], dim: i64) -> TensorImpl {
        Dense => Join::Stack.into_new(tensors, dim),
    }
    STACK_ "stack_" for stack_(dst: &TensorImpl, tensors: &[TensorImpl], dim: i64) -> () {
        Dense => Join::Stack.into_given(dst, tensors, dim),
    }
    INDEX_SELECT "index_select" for index_select(tensor: &TensorImpl, dim: i64, index: &TensorImpl) -> TensorImpl {
        Dense => index::index_select(tensor, dim, index),
        NestedTensor => nested::components::index_select(tensor, dim, index),
    }
    INDEX_COPY_ "index_copy_" for index_copy_(dst: &TensorImpl, dim: i64, index: &TensorImpl, src: &TensorImpl) -> () {
        Dense => index::index_copy_(dst, dim, index, src),
    }
    EQUAL "equal" for equal(tensor: &TensorImpl, other: &TensorImpl) -> bool {
        Dense => compare::equal(tensor, other),
        NestedTensor => nested::copies::equal(tensor, other),
    }
    ITEM "item" for item(tensor: &TensorImpl) -> Scalar {
        Dense => compare::item(tensor),
    }
}

// Changes of geometry in place.
operators! {
    RESIZE_ "resize_" for resize_(tensor: &mut TensorImpl, sizes: &[i64], format: Option<MemoryFormat>) -> () {
        Dense => resize::resize_(tensor, sizes, format),
    }
    RESIZE_AS_ "resize_as_" for resize_as_(tensor: &mut TensorImpl, template: &TensorImpl, format: Option<MemoryFormat>) -> () {
        Dense => resize::resize_as_(tensor, template, format),
    }
    SET_ "set_" for set_(tensor: &mut TensorImpl, source: &TensorImpl) -> () {
        Dense => resize::set_(tensor, source),
    }
    SET_STORAGE_ "set_storage_" for set_storage_(tensor: &mut TensorImpl, storage: &Storage, offset: i64, sizes: &[i64], strides: Option<&[i64]>) -> () {
        Dense => resize::set_storage_(tensor, storage, offset, sizes, strides),
    }
    SET_EMPTY_ "set_empty_" for set_empty_(tensor: &mut TensorImpl) -> () {
        Dense => resize::set_empty_(tensor),
    }
    TRANSPOSE_ "transpose_" for transpose_(tensor: &mut TensorImpl, dim0: i64, dim1: i64) -> () {
        Dense => become_view(tensor, |base| view::transpose(base, dim0, dim1)),
    }
    SQUEEZE_ "squeeze_" for squeeze_(tensor: &mut TensorImpl, dim: Option<i64>) -> () {
        Dense => become_view(tensor, |base| squeezed(base, dim)),
    }
    UNSQUEEZE_ "unsqueeze_" for unsqueeze_(tensor: &mut TensorImpl, dim: i64) -> () {
        Dense => become_view(tensor, |base| view::unsqueeze(base, dim)),
    }
}

// Nested tensors. A matrix is a flat list, row after row.
operators! {
    PACK "pack" for nested_with(tensors: &[TensorImpl], dtype: ScalarType, device: Device) -> TensorImpl {
        Dense => nested::copies::pack(tensors, dtype, device),
    }
    PACK_ "pack_" for pack_(dst: &TensorImpl, tensors: &[TensorImpl]) -> () {
        NestedTensor => nested::copies::pack_(dst, tensors),
    }
    NESTED_VIEW "nested_view" for nested_from_buffer(base: &TensorImpl, component_rank: i64, sizes: &[i64], strides: &[i64], storage_offsets: &[i64]) -> TensorImpl {
        Dense => ragged::nested_view(base, component_rank, [sizes, strides, storage_offsets]),
    }
    VALUES "values" for values(tensor: &TensorImpl) -> TensorImpl {
        NestedTensor => nested::values(tensor),
    }
    ROWS "rows" for rows(tensor: &TensorImpl) -> TensorImpl {
        NestedTensor => ragged::rows(tensor),
    }
    TO_PADDED "to_padded" for to_padded_with(tensor: &TensorImpl, padding: Scalar, is_left: bool, sizes: Option<&[i64]>) -> TensorImpl {
        NestedTensor => padding::to_padded(tensor, padding, is_left, sizes),
    }
    PAD_ "pad_" for pad_(dst: &TensorImpl, src: &TensorImpl, padding: Scalar, is_left: bool) -> () {
        NestedTensor => padding::pad_(dst, src, padding, is_left),
    }
    PADDING_MASK "padding_mask" for padding_mask(tensor: &TensorImpl, is_left: bool, sizes: Option<&[i64]>) -> TensorImpl {
        NestedTensor => padding::mask(tensor, is_left, sizes),
    }
    NESTED_FROM_PADDED "nested_from_padded" for nested_from_padded(padded: &TensorImpl, sizes: &[i64], is_left: bool) -> TensorImpl {
        Dense => padding::from_padded(padded, sizes, is_left),
    }
}
