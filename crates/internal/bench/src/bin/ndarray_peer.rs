//! The ndarray contestant, at dynamic rank. Views are reference-counted `ArcArray`s, or borrowed
//! `ArrayView`s when the first argument is `--borrowed`.

use std::hint::black_box;
use std::mem::MaybeUninit;

use bench::{
    CAT_INPUTS, CAT_SHAPE, Check, CopyCase, Element, HEADS, Kind, PADDING, Ragged, Reading, View,
    input, measure, serve_with_rayon, time,
};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use ndarray::parallel::prelude::*;
use ndarray::{
    ArrayBase, ArrayD, ArrayViewD, ArrayViewMutD, Axis, Data, IxDyn, RawDataClone, Slice, Zip,
};

type Dyn<S> = ArrayBase<S, IxDyn>;

/// Casts `src` into `dst`, one slab per thread. At dynamic rank `zip_mut_with` (the loop behind
/// `assign`) beats an element-wise `Zip`.
fn assign<A: Element, B: Send + Sync>(
    mut dst: ArrayViewMutD<B>,
    src: &ArrayViewD<A>,
    cast: impl Fn(A) -> B + Sync,
) {
    let threads = rayon::current_num_threads();
    let long_axis = src.shape().iter().position(|&len| len >= 4 * threads);
    let axis = Axis(long_axis.unwrap_or(0));
    let slab = src.len_of(axis).div_ceil(threads);
    dst.axis_chunks_iter_mut(axis, slab)
        .into_par_iter()
        .zip(src.axis_chunks_iter(axis, slab))
        .for_each(|(mut dst, src)| dst.zip_mut_with(&src, |dst, &src| *dst = cast(src)));
}

fn initialize(mut dst: ArrayViewMutD<MaybeUninit<f32>>, src: &ArrayViewD<f32>) {
    dst.zip_mut_with(src, |dst, &src| *dst = MaybeUninit::new(src));
}

fn array<T: Element>(shape: &[usize], start: usize) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, input(shape, start)).expect("the input fills its shape")
}

fn check_layouts<S: Data>(parts: &[Dyn<S>]) -> Check {
    let mut check = Check::default();
    for part in parts {
        check.layout(part.shape(), part.strides().iter().map(|&s| s as usize));
    }
    check
}

fn check_parts<S: Data<Elem: Element>>(parts: &[Dyn<S>]) -> u64 {
    let mut check = check_layouts(parts);
    for part in parts {
        part.iter().for_each(|value| check.word(value.bits()));
    }
    check.0
}

fn measure_dense<S: Data<Elem: Element>>(op: impl FnMut() -> Dyn<S>) -> Reading {
    measure(op, |result| check_parts(std::slice::from_ref(result)))
}

fn measure_into<T: Element>(shape: &[usize], op: impl Fn(&mut ArrayD<T>)) -> Reading {
    let mut dst = ArrayD::default(shape);
    op(&mut dst);
    let check = Some(check_parts(&[dst.view()]));
    let ns = time(|| op(black_box(&mut dst)));
    Reading { ns, check }
}

fn narrow<S: Data>(array: Dyn<S>, axis: usize, start: usize, len: usize) -> Dyn<S> {
    array.slice_axis_move(Axis(axis), Slice::from(start..start + len))
}

fn transpose<S: Data>(mut array: Dyn<S>, a: usize, b: usize) -> Dyn<S> {
    array.swap_axes(a, b);
    array
}

fn reshape<S: Data>(array: Dyn<S>, shape: &[usize]) -> Dyn<S> {
    array.into_shape_with_order(shape).expect("contiguous")
}

fn views<S: Data<Elem = f32> + RawDataClone>(op: &str, x: &Dyn<S>, x4: &Dyn<S>) -> Option<Reading> {
    let x = || black_box(x).clone();
    let x4 = || black_box(x4).clone();
    Some(match op {
        "transpose" => measure_dense(|| transpose(x(), 0, 2)),
        "narrow" => measure_dense(|| narrow(x(), 1, 1, 4)),
        "select" => measure_dense(|| x().index_axis_move(Axis(1), 2)),
        "permute" => measure_dense(|| x4().permuted_axes(IxDyn(&[0, 2, 3, 1]))),
        "view" => measure_dense(|| reshape(x(), &[24, 8])),
        "unsqueeze" => measure_dense(|| x().insert_axis(Axis(1))),
        "detach" => measure_dense(x),
        "chain" => measure_dense(|| {
            let view = narrow(transpose(reshape(x4(), &[8, 6, 8]), 0, 1), 1, 2, 4);
            view.index_axis_move(Axis(2), 3).insert_axis(Axis(0))
        }),
        _ => return None,
    })
}

fn meta(op: &str, borrowed: bool) -> Option<Reading> {
    let x = array::<f32>(&[4, 6, 8], 0).into_shared();
    let x4 = array::<f32>(&[2, 4, 6, 8], 0).into_shared();
    let thin = array::<f32>(&[4, 1, 8], 0);
    let tiny = array::<f32>(&[4, 4], 0).reversed_axes();
    match (op, borrowed) {
        ("expand", true) => Some(measure_dense(|| {
            let view = black_box(&thin).broadcast(IxDyn(&[4, 6, 8]));
            view.expect("broadcastable")
        })),
        (_, true) => views(op, &x.view(), &x4.view()),
        ("empty", false) => Some(measure(
            || ArrayD::<f32>::uninit(black_box(&[2, 3][..])).into_shared(),
            |result| check_layouts(std::slice::from_ref(result)).0,
        )),
        ("copy_4x4", false) => Some(measure_into(&[4, 4], |dst| {
            Zip::from(dst).and(black_box(&tiny)).for_each(|dst, &src| *dst = src);
        })),
        ("contiguous_4x4", false) => Some(measure_dense(|| {
            let owned = black_box(&tiny).as_standard_layout().into_owned();
            owned.into_shared()
        })),
        (_, false) => views(op, &x, &x4),
    }
}

fn copy_with<A: Element, B: Element>(case: &CopyCase, cast: impl Fn(A) -> B + Sync) -> Reading {
    let base = array::<A>(case.shape, 0);
    let src = match case.view {
        View::Whole => base.view(),
        View::Permute(order) => base.view().permuted_axes(order),
        View::Step2 => base.slice_axis(Axis(1), Slice::new(0, None, 2)),
        View::Broadcast => base.broadcast(case.shape.repeat(2)).expect("a row"),
    };
    measure_into(src.shape(), |dst| assign(dst.view_mut(), &src, &cast))
}

/// A contiguous copy row by row, for conversions that have a faster slice form.
fn copy_rows<A: Element, B: Element>(case: &CopyCase, cast: fn(&mut [B], &[A])) -> Reading {
    let src = array::<A>(case.shape, 0);
    measure_into(case.shape, |dst| {
        Zip::from(dst.rows_mut()).and(src.rows()).par_for_each(|dst, src| {
            let dst = dst.into_slice().expect("contiguous");
            cast(dst, src.to_slice().expect("contiguous"));
        });
    })
}

fn copy(case: &CopyCase) -> Option<Reading> {
    Some(match (case.from, case.to) {
        (Kind::U8, Kind::U8) => copy_with(case, |value: u8| value),
        (Kind::F16, Kind::F16) => copy_with(case, |value: f16| value),
        (Kind::F32, Kind::F32) => copy_with(case, |value: f32| value),
        (Kind::U8, Kind::F32) => copy_with::<u8, _>(case, f32::from),
        (Kind::BF16, Kind::F32) => copy_with(case, bf16::to_f32),
        (Kind::F32, Kind::BF16) => copy_with(case, bf16::from_f32),
        (Kind::F32, Kind::F16) => copy_rows(case, <[f16]>::convert_from_f32_slice),
        _ => return None,
    })
}

/// Joins `parts` along `axis` in row-major order, which `ndarray::concatenate` does not promise.
fn join(parts: &[ArrayViewD<f32>], axis: usize) -> ArrayD<f32> {
    let mut shape = parts[0].raw_dim();
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    let mut out = ArrayD::uninit(shape);
    let mut start = 0;
    for part in parts {
        let len = part.shape()[axis];
        let dst = narrow(out.view_mut(), axis, start, len);
        assign(dst, part, MaybeUninit::new);
        start += len;
    }
    // SAFETY: the parts cover the whole of `axis`.
    unsafe { out.assume_init() }
}

fn alloc(op: &str) -> Option<Reading> {
    Some(match op {
        "contiguous" => {
            let src = array::<f32>(&[4096, 4096], 0);
            measure_dense(|| join(&[src.t()], 0))
        }
        "cat" => {
            let numel: usize = CAT_SHAPE.iter().product();
            let inputs = Vec::from_iter((0..CAT_INPUTS).map(|i| array(&CAT_SHAPE, i * numel)));
            let parts = Vec::from_iter(inputs.iter().map(|input| input.view()));
            measure_dense(|| join(&parts, 2))
        }
        _ => return None,
    })
}

/// Cuts a flat buffer into consecutive row-major views shaped like `parts`.
fn carve<S: Data, P: Data>(
    mut rest: Dyn<S>,
    parts: &[Dyn<P>],
    split: impl Fn(Dyn<S>, Axis, usize) -> (Dyn<S>, Dyn<S>),
) -> Vec<Dyn<S>> {
    let mut views = Vec::with_capacity(parts.len());
    for part in parts {
        let (head, tail) = split(rest, Axis(0), part.len());
        views.push(reshape(head, part.shape()));
        rest = tail;
    }
    views
}

/// Copies each part, in row-major order, into one flat buffer.
fn pack(parts: &[ArrayViewD<f32>]) -> ArrayD<f32> {
    let mut flat = ArrayD::uninit(IxDyn(&[parts.iter().map(|part| part.len()).sum()]));
    carve(flat.view_mut(), parts, ArrayViewMutD::split_at)
        .into_par_iter()
        .zip(parts)
        .for_each(|(dst, src)| initialize(dst, src));
    // SAFETY: the carved views cover the whole buffer.
    unsafe { flat.assume_init() }
}

fn check_packed(flat: &ArrayD<f32>, parts: &[ArrayViewD<f32>]) -> u64 {
    check_parts(&carve(flat.view(), parts, ArrayViewD::split_at))
}

fn to_padded(packed: &ArrayD<f32>, spans: &[(usize, usize)], shape: &[usize]) -> ArrayD<f32> {
    let mut padded = ArrayD::uninit(shape);
    let slots = padded.outer_iter_mut().into_par_iter();
    slots.zip(spans).for_each(|(slot, &(at, len))| {
        let (head, mut tail) = slot.split_at(Axis(0), len);
        initialize(head, &narrow(packed.view(), 0, at, len));
        tail.fill(MaybeUninit::new(PADDING));
    });
    // SAFETY: both halves of every slot were written.
    unsafe { padded.assume_init() }
}

fn unbind<S: Data + RawDataClone>(packed: &Dyn<S>, spans: &[(usize, usize)]) -> Vec<Dyn<S>> {
    let component = |&(at, len)| narrow(packed.clone(), 0, at, len);
    spans.iter().map(component).collect()
}

fn nested(batch: &Ragged, op: &str, borrowed: bool) -> Option<Reading> {
    let spans = batch.spans();
    let width = batch.width;
    let packed = || array::<f32>(&batch.packed_shape(), 0);
    Some(match (op, borrowed) {
        ("pack", false) => {
            let component = |&(at, len)| array(&[len, width], at * width);
            let list = Vec::from_iter(spans.iter().map(component));
            let parts = Vec::from_iter(list.iter().map(|part| part.view()));
            measure(|| pack(&parts), |flat| check_packed(flat, &parts))
        }
        ("to_padded", false) => {
            let (packed, shape) = (packed(), batch.padded_shape());
            measure_dense(|| to_padded(&packed, &spans, &shape))
        }
        ("from_padded", false) => {
            let padded = array(&batch.padded_shape(), 0);
            let parts = || {
                let slots = padded.outer_iter().zip(&batch.lengths);
                Vec::from_iter(slots.map(|(slot, &len)| narrow(slot, 0, 0, len)))
            };
            measure(|| pack(&parts()), |flat| check_packed(flat, &parts()))
        }
        ("heads", false) => {
            let packed = reshape(packed(), &[batch.packed_shape()[0], HEADS, width / HEADS]);
            let mut parts = unbind(&packed.view(), &spans);
            parts.iter_mut().for_each(|part| part.swap_axes(0, 1));
            measure(|| pack(&parts), |flat| check_packed(flat, &parts))
        }
        ("unbind", false) => {
            let packed = packed().into_shared();
            measure(|| unbind(&packed, &spans), |parts| check_parts(parts))
        }
        ("unbind", true) => {
            let packed = packed();
            measure(|| unbind(&packed.view(), &spans), |parts| check_parts(parts))
        }
        _ => return None,
    })
}

fn run(name: &str, borrowed: bool) -> Option<Reading> {
    if let Some((batch, op)) = Ragged::named(name) {
        return nested(&batch, op, borrowed);
    }
    match name.split_once('.')? {
        ("meta", op) => meta(op, borrowed),
        ("copy", _) if !borrowed => copy(&CopyCase::named(name)?),
        ("alloc", op) if !borrowed => alloc(op),
        _ => None,
    }
}

fn main() {
    let borrowed = std::env::args().nth(1).as_deref() == Some("--borrowed");
    serve_with_rayon(|name| run(name, borrowed));
}
