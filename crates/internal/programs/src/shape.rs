//! Index arithmetic, in integers too wide to overflow.

use std::ops::Range;

use aten_native::Tensor;

/// The layout of a dense tensor, or of one component of a nested one.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub sizes: Vec<i64>,
    pub strides: Vec<i64>,
    pub offset: i64,
}

impl Piece {
    pub fn new(sizes: &[i64], strides: &[i64], offset: i64) -> Self {
        Self { sizes: sizes.to_vec(), strides: strides.to_vec(), offset }
    }

    pub fn all_of(tensor: &Tensor) -> Vec<Self> {
        let Ok(layout) = tensor.nested_layout() else { return vec![Self::of(tensor)] };
        let components = layout.components().map(Result::unwrap);
        components.map(|each| Self::new(each.sizes(), each.strides(), each.offset())).collect()
    }

    pub fn of(dense: &Tensor) -> Self {
        Self::new(dense.sizes().unwrap(), dense.strides().unwrap(), dense.storage_offset().unwrap())
    }

    /// Whether the rank is within the limit, and nothing is negative.
    pub fn is_valid(&self) -> bool {
        are_valid(&self.sizes) && self.strides.iter().chain([&self.offset]).all(|&each| each >= 0)
    }

    /// Like [`is_valid`](Self::is_valid), but a stride that is never taken may be negative.
    pub fn can_be_given(&self) -> bool {
        let mut axes = self.sizes.iter().zip(&self.strides);
        let goes_back = axes.any(|(&size, &stride)| size > 1 && stride < 0);
        are_valid(&self.sizes) && self.offset >= 0 && !(goes_back && numel(&self.sizes) > 0)
    }

    pub fn position(&self, index: &[i64]) -> i128 {
        let in_range = |(index, &size): (&i64, _)| (0..size).contains(index);
        assert!(index.len() == self.sizes.len() && index.iter().zip(&self.sizes).all(in_range));
        let steps = index.iter().zip(&self.strides).map(|(&i, &by)| i128::from(i) * i128::from(by));
        steps.fold(self.offset.into(), i128::saturating_add)
    }

    /// The bytes from the first element to the last, if there is one.
    pub fn span(&self, item_size: usize) -> Option<Range<i128>> {
        let last: Vec<_> = self.sizes.iter().map(|size| size - 1).collect();
        let bytes = |position: i128| position.saturating_mul(item_size as i128);
        (numel(&self.sizes) > 0)
            .then(|| bytes(self.offset.into())..bytes(self.position(&last).saturating_add(1)))
    }

    pub fn bytes_needed(&self, item_size: usize) -> i128 {
        self.span(item_size).map_or(0, |span| span.end)
    }
}

pub fn are_valid(sizes: &[i64]) -> bool {
    sizes.len() <= 64 && sizes.iter().all(|&size| size >= 0)
}

pub fn numel(sizes: &[i64]) -> i128 {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size.into()))
}

/// Whether so many things are few enough to go through one by one.
pub fn is_small(count: impl Into<i128>) -> bool {
    count.into() <= 1 << 14
}

/// Whether a list of so many things would be slow to make. A far longer one is refused at once.
pub fn is_costly(count: impl Into<i128>) -> bool {
    (1 << 12..1 << 44).contains(&count.into())
}

/// The position of `dim` among `rank` dimensions.
pub fn wrap(dim: i64, rank: usize) -> Option<usize> {
    from_start(dim, rank as i64).filter(|&dim| dim < rank as i64).map(|dim| dim as usize)
}

/// `index`, counted from the end if it is negative.
pub fn from_start(index: i64, size: i64) -> Option<i64> {
    Some(if index < 0 { index + size } else { index }).filter(|&index| index >= 0)
}

/// `list` with `removed` entries from `place` on replaced by `added`.
pub fn spliced(list: &[i64], place: usize, removed: usize, added: &[i64]) -> Vec<i64> {
    [&list[..place], added, &list[place + removed..]].concat()
}

/// The number of an index in row-major order.
pub fn ravel(sizes: &[i64], index: &[i64]) -> i128 {
    sizes.iter().zip(index).fold(0, |flat, (&size, &i)| flat * i128::from(size) + i128::from(i))
}

pub fn unravel(sizes: &[i64], mut flat: i128) -> Vec<i64> {
    let mut index = vec![0; sizes.len()];
    for (entry, &size) in index.iter_mut().zip(sizes).rev() {
        (*entry, flat) = ((flat % i128::from(size)) as i64, flat / i128::from(size));
    }
    index
}

/// `value` of each index, in row-major order.
pub fn tabulate<T>(sizes: &[i64], mut value: impl FnMut(&[i64]) -> T) -> Vec<T> {
    let mut index = vec![0; sizes.len()];
    let next = |_| {
        let result = value(&index);
        for (entry, &size) in index.iter_mut().zip(sizes).rev() {
            *entry = (*entry + 1) % size;
            if *entry > 0 {
                break;
            }
        }
        result
    };
    (0..numel(sizes)).map(next).collect()
}

/// Every index if there are few, and else some from the first to the last.
pub fn samples(sizes: &[i64]) -> impl Iterator<Item = Vec<i64>> {
    let (numel, count) = (numel(sizes), numel(sizes).min(24));
    (0..count).map(move |nth| unravel(sizes, nth * (numel - 1) / (count - 1).max(1)))
}
