//! What each view means: its sizes, and which index of the base each of its indices stands for.

use crate::shape::{are_valid, from_start, numel, ravel, spliced, unravel, wrap};

#[derive(Clone, Debug)]
pub enum View {
    Transpose(i64, i64),
    Permute(Vec<i64>),
    Movedim(i64, i64),
    Narrow { dim: i64, start: i64, length: i64 },
    Select { dim: i64, index: i64 },
    Slice { dim: i64, start: Option<i64>, end: Option<i64>, step: i64 },
    Expand(Vec<i64>),
    Unfold { dim: i64, size: i64, step: i64 },
    Diagonal { offset: i64, dims: [i64; 2] },
    Squeeze(Option<i64>),
    Unsqueeze(i64),
    Sizes(Vec<i64>),
    Reshape(Vec<i64>),
    Flatten(i64, i64),
    Unflatten(i64, Vec<i64>),
}

type IndexMap = Box<dyn Fn(&[i64]) -> Vec<i64>>;

pub struct Meaning {
    pub sizes: Vec<i64>,
    pub source: IndexMap,
}

fn meaning(sizes: Vec<i64>, source: impl Fn(&[i64]) -> Vec<i64> + 'static) -> Option<Meaning> {
    are_valid(&sizes).then(|| Meaning { sizes, source: Box::new(source) })
}

/// The same elements in the same order.
pub fn regrouped(old: &[i64], new: Vec<i64>) -> Option<Meaning> {
    let (old, sizes) = (old.to_vec(), new.clone());
    let fits = numel(&old) == numel(&new);
    meaning(new, move |index| unravel(&old, ravel(&sizes, index))).filter(|_| fits)
}

fn reordered(old: &[i64], order: Vec<usize>) -> Option<Meaning> {
    let places: Option<Vec<_>> =
        (0..old.len()).map(|dim| order.iter().position(|&each| each == dim)).collect();
    let places = places.filter(|_| order.len() == old.len())?;
    let sizes = order.iter().map(|&dim| old[dim]).collect();
    meaning(sizes, move |index| places.iter().map(|&place| index[place]).collect())
}

fn subset(old: &[i64], dim: usize, start: i64, length: i64, step: i64) -> Option<Meaning> {
    meaning(spliced(old, dim, 1, &[length]), move |index| {
        spliced(index, dim, 1, &[start + index[dim] * step])
    })
}

/// `sizes`, with a -1 replaced by what makes them hold `total` elements.
fn inferred(sizes: &[i64], total: i128) -> Option<Vec<i64>> {
    let Some(place) = sizes.iter().position(|&size| size == -1) else {
        return Some(sizes.to_vec()).filter(|sizes| numel(sizes) == total);
    };
    let size = total.checked_div(numel(&spliced(sizes, place, 1, &[])))?;
    Some(spliced(sizes, place, 1, &[size as i64])).filter(|sizes| numel(sizes) == total)
}

impl View {
    /// Nothing, if the view of a tensor of sizes `old` must be refused.
    pub fn meaning(&self, old: &[i64]) -> Option<Meaning> {
        let rank = old.len();
        // Most operators let a scalar answer to dimensions 0 and -1.
        let lenient = |dim| wrap(dim, rank.max(1));
        let mut order: Vec<_> = (0..rank).collect();
        match *self {
            Self::Transpose(a, b) | Self::Movedim(a, b) | Self::Flatten(a, b) if rank == 0 => {
                lenient(a).and(lenient(b))?;
                regrouped(old, if matches!(self, Self::Flatten(..)) { vec![1] } else { vec![] })
            }
            Self::Transpose(a, b) => {
                order.swap(lenient(a)?, lenient(b)?);
                reordered(old, order)
            }
            Self::Permute(ref dims) => {
                reordered(old, dims.iter().map(|&dim| wrap(dim, rank)).collect::<Option<_>>()?)
            }
            Self::Movedim(from, to) => {
                let moved = order.remove(lenient(from)?);
                order.insert(lenient(to)?, moved);
                reordered(old, order)
            }
            Self::Narrow { dim, start, length } => {
                let dim = wrap(dim, rank)?;
                let start =
                    from_start(start, old[dim]).filter(|start| length <= old[dim] - start)?;
                subset(old, dim, start, length, 1)
            }
            Self::Select { dim, index } => {
                let dim = wrap(dim, rank)?;
                let at = from_start(index, old[dim]).filter(|&at| at < old[dim])?;
                meaning(spliced(old, dim, 1, &[]), move |index| spliced(index, dim, 0, &[at]))
            }
            Self::Slice { dim, start, end, step } => {
                let dim = wrap(dim, rank).filter(|_| step > 0)?;
                let clamp = |bound| from_start(bound, old[dim]).unwrap_or(0).min(old[dim]);
                let (start, end) = (start.map_or(0, clamp), end.map_or(old[dim], clamp));
                let length = ((end - start).max(0) as u64).div_ceil(step as u64);
                subset(old, dim, start, length as i64, step)
            }
            Self::Expand(ref new) => {
                let (added, mut sizes, old) =
                    (new.len().checked_sub(rank)?, new.clone(), old.to_vec());
                for (size, &own) in sizes[added..].iter_mut().zip(&old) {
                    *size = Some(if *size == -1 { own } else { *size })
                        .filter(|&it| it == own || own == 1)?;
                }
                meaning(sizes, move |index| {
                    index[added..].iter().zip(&old).map(|(&at, &own)| at.min(own - 1)).collect()
                })
            }
            Self::Unfold { dim, size, step } => {
                let dim = lenient(dim)?;
                let spare = old.get(dim).unwrap_or(&1).checked_sub(size)?;
                let windows = Some(spare).filter(|&it| it >= 0 && step > 0 && size >= 0)? / step;
                if rank == 0 {
                    return meaning(vec![size], |_| vec![]);
                }
                let sizes =
                    [spliced(old, dim, 1, &[windows.saturating_add(1)]), vec![size]].concat();
                meaning(sizes, move |index| {
                    spliced(&index[..rank], dim, 1, &[index[dim] * step + index[rank]])
                })
            }
            Self::Diagonal { offset, dims } => {
                let (row, column) = (wrap(dims[0], rank)?, wrap(dims[1], rank)?);
                let (down, right) = (offset.min(0).saturating_neg(), offset.max(0));
                let length = (old[row] - down).min(old[column] - right).max(0);
                order.retain(|&dim| dim != row && dim != column);
                let sizes = order.iter().map(|&dim| old[dim]).chain([length]).collect();
                let source = move |index: &[i64]| {
                    let mut source = vec![0; rank];
                    order.iter().zip(index).for_each(|(&dim, &at)| source[dim] = at);
                    (source[row], source[column]) =
                        (index[rank - 2] + down, index[rank - 2] + right);
                    source
                };
                meaning(sizes, source).filter(|_| row != column)
            }
            Self::Squeeze(dim) => {
                let only = dim.map_or(Some(None), |dim| lenient(dim).map(Some))?;
                order.retain(|&dim| old[dim] != 1 || only.is_some_and(|only| only != dim));
                regrouped(old, order.iter().map(|&dim| old[dim]).collect())
            }
            Self::Unsqueeze(dim) => regrouped(old, spliced(old, wrap(dim, rank + 1)?, 0, &[1])),
            Self::Sizes(ref new) | Self::Reshape(ref new) => {
                regrouped(old, inferred(new, numel(old))?)
            }
            Self::Flatten(first, last) => {
                let (first, last) = (lenient(first)?, lenient(last)?);
                let count = last.checked_sub(first)? + 1;
                let merged = numel(&old[first..=last]).try_into().ok()?;
                regrouped(old, spliced(old, first, count, &[merged]))
            }
            Self::Unflatten(dim, ref parts) => {
                let dim = wrap(dim, rank).filter(|_| !parts.is_empty())?;
                regrouped(old, spliced(old, dim, 1, &inferred(parts, old[dim].into())?))
            }
        }
    }
}
