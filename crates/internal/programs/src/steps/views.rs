//! Views of dense and nested tensors.

use aten_native::{ErrorKind, Result, Tensor};

use super::view_model::{Meaning, View, regrouped};
use crate::input::Input;
use crate::shape::{Piece, is_costly, samples, spliced, wrap};
use crate::world::{World, is_lazy};

/// Which views of a nested tensor are refused is left to the recorded cases.
const RAGGED: [ErrorKind; 4] =
    [ErrorKind::Shape, ErrorKind::InvalidArgument, ErrorKind::OutOfRange, ErrorKind::Unsupported];

/// The sizes, with -1 for a ragged dimension.
fn outline(tensor: &Tensor) -> Vec<i64> {
    (0..tensor.dim()).map(|dim| tensor.opt_size(dim).unwrap().unwrap_or(-1)).collect()
}

/// Two sizes that mostly multiply to `size`.
fn factors(input: &mut Input, size: i64) -> Vec<i64> {
    let first = input.pick(&[2, 3, 4, 1]);
    let first = if size % first == 0 { first } else { 1 };
    vec![input.or_extreme(first), input.pick(&[size / first, -1])]
}

/// Sizes that mostly hold as many elements as `old`.
fn regrouping(input: &mut Input, old: &[i64]) -> Vec<i64> {
    let dim = input.below(old.len().max(1));
    match (input.below(4), old.get(dim..).unwrap_or_default()) {
        (0, &[size, ..]) => spliced(old, dim, 1, &factors(input, size)),
        (1, &[a, b, ..]) => spliced(old, dim, 2, &[a.saturating_mul(b)]),
        (2, _) => spliced(old, dim, old.len() - dim, &[-1]),
        _ => input.order(old.len()).into_iter().map(|dim| input.or_extreme(old[dim])).collect(),
    }
}

fn draw(input: &mut Input, sizes: &[i64]) -> (&'static str, View) {
    let (rank, dim) = (sizes.len(), input.dim(sizes.len()));
    let size = wrap(dim, rank).map_or(1, |dim| if sizes[dim] < 0 { 2 } else { sizes[dim] });
    let bound = |input: &mut Input| (!input.one_in(3)).then(|| input.index(size));
    match input.below(15) {
        0 => ("transpose", View::Transpose(dim, input.dim(rank))),
        1 => {
            let dims = input.order(rank).into_iter().map(|dim| input.or_extreme(dim as i64));
            ("permute", View::Permute(dims.collect()))
        }
        2 => ("movedim", View::Movedim(dim, input.dim(rank))),
        3 => {
            let start = input.index(size);
            let length = input.up_to(size.saturating_sub(start.rem_euclid(size.max(1))));
            ("narrow", View::Narrow { dim, start, length })
        }
        4 => ("select", View::Select { dim, index: input.index(size) }),
        5 => (
            "slice",
            View::Slice { dim, start: bound(input), end: bound(input), step: input.step() },
        ),
        6 => {
            let added = [1, 1][..input.below(3)].iter().chain(sizes);
            let new =
                added.map(|&own| if own == 1 { input.size() } else { input.pick(&[own, -1]) });
            ("expand", View::Expand(new.collect()))
        }
        7 => ("unfold", View::Unfold { dim, size: input.up_to(size), step: input.step() }),
        8 => ("diagonal", View::Diagonal { offset: input.index(3), dims: [dim, input.dim(rank)] }),
        9 => ("squeeze", View::Squeeze(input.pick(&[Some(dim), None]))),
        10 => ("unsqueeze", View::Unsqueeze(input.dim(rank + 1))),
        11 => ("view", View::Sizes(regrouping(input, sizes))),
        12 => ("reshape", View::Reshape(regrouping(input, sizes))),
        13 => ("flatten", View::Flatten(dim, input.dim(rank))),
        _ => ("unflatten", View::Unflatten(dim, factors(input, size))),
    }
}

fn call(base: &Tensor, view: &View) -> Result<Tensor> {
    match *view {
        View::Transpose(a, b) => base.transpose(a, b),
        View::Permute(ref dims) => base.permute(dims),
        View::Movedim(from, to) => base.movedim([from], [to]),
        View::Narrow { dim, start, length } => base.narrow(dim, start, length),
        View::Select { dim, index } => base.select(dim, index),
        View::Slice { dim, start, end, step } => base.slice(dim, start, end, step),
        View::Expand(ref sizes) => base.expand(sizes),
        View::Unfold { dim, size, step } => base.unfold(dim, size, step),
        View::Diagonal { offset, dims } => base.diagonal(offset, dims[0], dims[1]),
        View::Squeeze(dim) => base.squeeze(dim),
        View::Unsqueeze(dim) => base.unsqueeze(dim),
        View::Sizes(ref sizes) => base.view(sizes),
        View::Reshape(ref sizes) => base.reshape(sizes),
        View::Flatten(first, last) => base.flatten(first, last),
        View::Unflatten(dim, ref sizes) => base.unflatten(dim, sizes),
    }
}

fn check_piece(base: &Piece, meaning: &Meaning, got: &Piece) {
    assert_eq!(got.sizes, meaning.sizes);
    for index in samples(&got.sizes) {
        assert_eq!(got.position(&index), base.position(&(meaning.source)(&index)), "{got:?}");
    }
}

/// Checks that each element of `got` lies where `view` of `base` says.
pub fn check(base: &Tensor, view: &View, got: &Tensor) {
    assert!(got.is_alias_of(base) && got.dtype() == base.dtype() && is_lazy(got) == is_lazy(base));
    let (old, new) = (Piece::all_of(base), Piece::all_of(got));
    if !base.is_nested() {
        return check_piece(&old[0], &view.meaning(&old[0].sizes).unwrap(), &new[0]);
    }
    if let View::Narrow { dim, .. } | View::Select { dim, .. } | View::Slice { dim, .. } = *view
        && wrap(dim, base.dim() as usize) == Some(0)
    {
        let ones = vec![1; base.dim() as usize];
        let meaning = view.meaning(&spliced(&ones, 0, 1, &[old.len() as i64])).unwrap();
        let picked = crate::shape::tabulate(&meaning.sizes, |index| (meaning.source)(index)[0]);
        return assert!(new.iter().eq(picked.into_iter().map(|nth| &old[nth as usize])));
    }
    assert_eq!(old.len(), new.len());
    // Each component is taken as a batch of one.
    let raised = |piece: &Piece| Piece {
        sizes: spliced(&piece.sizes, 0, 0, &[1]),
        strides: spliced(&piece.strides, 0, 0, &[0]),
        offset: piece.offset,
    };
    for (old, new) in old.iter().map(raised).zip(new.iter().map(raised)) {
        let meaning = match view {
            View::Squeeze(_) | View::Sizes(_) | View::Reshape(_) | View::Unflatten(..) => {
                regrouped(&old.sizes, new.sizes.clone())
            }
            _ => view.meaning(&old.sizes),
        };
        check_piece(&old, &meaning.unwrap(), &new);
    }
}

pub fn one(world: &mut World, input: &mut Input) {
    let base = world.any(input);
    let sizes = outline(&base);
    let (name, view) = draw(input, &sizes);
    let (meaning, mut excuses) = match base.is_nested() {
        true => (None, RAGGED.to_vec()),
        false => (view.meaning(&sizes), Vec::new()),
    };
    match view {
        View::Sizes(_) if !base.is_contiguous() => excuses.push(ErrorKind::Shape),
        View::Reshape(_) | View::Flatten(..) => excuses.extend(world.excuses(None, [&base])),
        _ => {}
    }
    let (result, is_valid) = (call(&base, &view), base.is_nested() || meaning.is_some());
    let Some(got) = world.judge((name, &(base.as_impl(), &view)), result, is_valid, &excuses)
    else {
        return;
    };
    if got.is_alias_of(&base) {
        check(&base, &view, &got);
        return world.keep(got);
    }
    assert!(matches!(view, View::Reshape(_) | View::Flatten(..)) && !base.is_contiguous());
    let own = || Piece::all_of(&got).into_iter().map(|piece| piece.sizes).collect();
    let sizes: Vec<_> = meaning.map_or_else(own, |meaning| vec![meaning.sizes]);
    world.keep_new(got, &sizes, &world.values(&base).all());
}

/// The lengths into which `split` cuts a dimension: how many, and how long all but the last are.
fn cut(size: i64, length: i64) -> Option<(i64, i64)> {
    let count = (size as u64).div_ceil(length.max(1) as u64).max(1);
    (length > 0 || (length, size) == (0, 0)).then_some((count as i64, length))
}

pub fn several(world: &mut World, input: &mut Input) {
    let base = world.any(input);
    let dim = input.dim(base.dim() as usize);
    let known = base.size(dim).ok();
    let (size, number, kind) = (known.unwrap_or(0), input.up_to(5), input.below(4));
    let parts = [number, size.saturating_sub(number)];
    let cuts = match kind {
        0 => Some((size, 1)),
        1 => cut(size, number),
        2 if number <= 0 => None,
        2 if size == 0 => Some((number, 0)),
        2 => cut(size, (size as u64).div_ceil(number as u64) as i64),
        _ => (0..=size).contains(&number).then_some((2, number)),
    };
    let (count, length) = cuts.unwrap_or_default();
    if is_costly(count) {
        return;
    }
    let (name, result) = match kind {
        0 => ("unbind", base.unbind(dim)),
        1 => ("split", base.split(number, dim)),
        2 => ("chunk", base.chunk(number, dim)),
        _ => ("split_with_sizes", base.split_with_sizes(parts, dim)),
    };
    let excuses = if base.is_nested() { &RAGGED[..] } else { &[] };
    let call = (name, &(base.as_impl(), dim, number) as _);
    let Some(got) = world.judge(call, result, known.and(cuts).is_some(), excuses) else { return };
    assert_eq!(got.len() as i64, count);
    for (nth, piece) in (0..).zip(&got).filter(|&(nth, _)| nth < 8 || nth == count - 1) {
        let start = nth * length;
        let length = if nth == count - 1 { size - start } else { length };
        let narrow = View::Narrow { dim, start, length };
        check(&base, &if kind == 0 { View::Select { dim, index: nth } } else { narrow }, piece);
    }
    got.into_iter().nth(input.below(3)).into_iter().for_each(|piece| world.keep(piece));
}

pub fn as_strided(world: &mut World, input: &mut Input) {
    let (base, sizes) = (world.dense(input), input.sizes());
    let piece = Piece::new(&sizes, &input.strides(&sizes), input.up_to(4));
    let nbytes = base.storage().unwrap().nbytes() as i128;
    let is_valid = piece.is_valid() && piece.bytes_needed(base.dtype().item_size()) <= nbytes;
    let result = base.as_strided(&sizes, &piece.strides, piece.offset);
    if let Some(view) =
        world.judge(("as_strided", &(base.as_impl(), &piece)), result, is_valid, &[])
    {
        assert_eq!(Piece::of(&view), piece);
        world.keep(view);
    }
}

pub fn reinterpret(world: &mut World, input: &mut Input) {
    let (base, dtype) = (world.dense(input), input.dtype());
    let (old_size, new_size) = (base.dtype().item_size(), dtype.item_size());
    let excuses = if old_size == new_size { &[][..] } else { &[ErrorKind::Shape] };
    let call = ("view_dtype", &(base.as_impl(), dtype) as _);
    if let Some(view) = world.judge(call, base.view_dtype(dtype), !is_lazy(&base), excuses) {
        assert_eq!(Piece::of(&view).span(new_size), Piece::of(&base).span(old_size));
        world.keep(view);
    }
}

pub fn lazy(world: &mut World, input: &mut Input) {
    let base = world.dense(input);
    let (name, result, excuses) = match input.below(3) {
        0 => ("conj", base.conj(), &[][..]),
        1 => ("neg_view", base.neg_view(), &[ErrorKind::Dtype][..]),
        _ => ("detach", base.detach(), &[][..]),
    };
    if let Some(view) = world.judge((name, base.as_impl()), result, true, excuses) {
        assert!(view.is_alias_of(&base) && Piece::of(&view) == Piece::of(&base));
        world.keep(view);
    }
}
