//! Making and validating layouts.

use std::ops::Range;
use std::sync::Arc;

use aten_geometry::{Int, layout};
use c10_core::{MAX_RANK, ensure, list};
use once_cell::race::OnceBox;

use super::{NestedLayout, Parts};
use crate::matrix::{Matrix, repeated, room_for};
use crate::{Error, ErrorKind, Result, Strided};

impl NestedLayout {
    /// A layout with one component for each of `offsets`. `sizes` and `strides` are row-major
    /// matrices, with a row of `component_rank` entries for each.
    ///
    /// # Errors
    /// A matrix has another length, the rank is above 63, an entry is negative, or a position or
    /// the number of elements overflows.
    pub fn new(
        component_rank: usize,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        offsets: Vec<i64>,
    ) -> Result<Self> {
        let count = offsets.len();
        check_matrix("sizes", &sizes, count, component_rank)?;
        check_matrix("strides", &strides, count, component_rank)?;
        if count == 0 {
            return Self::without_components(&vec![0; component_rank]);
        }
        Self::validated(count, component_rank, sizes.into(), strides.into(), offsets.into())
    }

    /// `count` row-major components, back to back from position 0. `sizes` is a row-major matrix,
    /// with a row of `component_rank` entries for each.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    #[doc(alias = "construct_nested_strides", alias = "construct_offsets")]
    pub fn packed(count: usize, component_rank: usize, sizes: Vec<i64>) -> Result<Self> {
        check_matrix("sizes", &sizes, count, component_rank)?;
        if count == 0 {
            return Self::without_components(&vec![0; component_rank]);
        }
        Self::pack(count, component_rank, sizes.into())
    }

    /// A [packed](Self::packed) layout with a component of each of the given sizes.
    ///
    /// # Errors
    /// As [`new`](Self::new); or the ranks differ.
    pub fn from_sizes(sizes: impl IntoIterator<Item: AsRef<[i64]>>) -> Result<Self> {
        let (mut count, mut rank, mut matrix) = (0, None, Vec::new());
        for row in sizes {
            let row = row.as_ref();
            let rank = *rank.get_or_insert(row.len());
            ensure!(
                row.len() == rank,
                Shape,
                "component {count} has sizes {row:?}, but those before it have rank {rank}"
            );
            list::reserve(&mut matrix, rank)?;
            matrix.extend_from_slice(row);
            count += 1;
        }
        Self::packed(count, rank.unwrap_or(0), matrix)
    }

    /// A [packed](Self::packed) layout whose component `i` has sizes `[lengths[i], inner...]`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn from_lengths(lengths: &[i64], inner: &[i64]) -> Result<Self> {
        check_rank(inner.len() + 1)?;
        let rank = inner.len() + 1;
        let mut sizes = repeated(&[&[0], inner].concat(), lengths.len().max(1))?;
        sizes.chunks_exact_mut(rank).zip(lengths).for_each(|(row, &length)| row[0] = length);
        Self::pack(lengths.len(), rank, sizes.into())
    }

    /// A [packed](Self::packed) layout of the same sizes.
    ///
    /// # Errors
    /// A stride of an empty component overflows, or memory is short.
    pub fn to_packed(&self) -> Result<Self> {
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        Self::pack(self.0.count, self.0.rank, self.0.sizes.clone())
    }

    /// The same layout, `distance` elements further into the storage.
    ///
    /// # Errors
    /// A position becomes negative or overflows.
    pub fn shifted(&self, distance: i64) -> Result<Self> {
        if distance == 0 { Ok(self.clone()) } else { self.moved(|offset| offset.plus(&distance)) }
    }

    /// The same layout in the part of the storage from `start` on, which has all of its elements.
    /// An empty component that lay before that comes to lie at 0.
    ///
    /// # Errors
    /// Memory is short.
    #[doc(hidden)]
    pub fn rebased(&self, start: i64) -> Result<Self> {
        if start == 0 {
            Ok(self.clone())
        } else {
            self.moved(|offset| Ok(offset.minus(&start)?.max(0)))
        }
    }

    fn moved(&self, place: impl Fn(&i64) -> Result<i64>) -> Result<Self> {
        let Parts { count, rank, sizes, strides, offsets, .. } = &*self.0;
        let moved = list::collect(offsets.iter().map(place))?;
        Self::validated(*count, *rank, sizes.clone(), strides.clone(), moved.into())
    }

    pub(super) fn without_components(sizes: &[i64]) -> Result<Self> {
        Self::pack(0, sizes.len(), sizes.to_vec().into())
    }

    /// `sizes` has at least one row.
    fn pack(count: usize, rank: usize, sizes: Matrix) -> Result<Self> {
        let rows = count.max(1);
        // One allocation holds the strides and then the offsets.
        let mut derived = room_for(rows, rank + 1)?;
        let quick = match rank {
            1 => pack_small_rows::<1>(&sizes, &mut derived),
            2 => pack_small_rows::<2>(&sizes, &mut derived),
            _ => None,
        };
        let end = quick.map(Ok).unwrap_or_else(|| {
            derived.resize(rows * (rank + 1), 0);
            let (strides, offsets) = derived.split_at_mut(rows * rank);
            if rank == 0 {
                pack_scalars(offsets)
            } else {
                pack_rows(rank, &sizes, strides, offsets)
            }
        });
        let end = end.map_err(|index| bad_sizes(index, &sizes[index * rank..][..rank]))?;
        let derived = Matrix::from(derived);
        let numel = if count == 0 { 0 } else { end };
        Ok(Self(Arc::new(Parts {
            count,
            rank,
            sizes,
            strides: derived.part(0..rows * rank),
            offsets: derived.part(rows * rank..derived.len()),
            numel,
            span: 0..numel,
            is_contiguous: true,
            size_ranges: OnceBox::new(),
        })))
    }

    /// The matrices have `count` rows, or one if that is 0.
    pub(super) fn validated(
        count: usize,
        rank: usize,
        sizes: Matrix,
        strides: Matrix,
        offsets: Matrix,
    ) -> Result<Self> {
        check_rank(rank)?;
        let (mut numel, mut first, mut end, mut is_contiguous) = (0, i64::MAX, 0, true);
        let (all_sizes, all_strides) = (&*sizes, &*strides);
        for (index, &offset) in offsets[..count].iter().enumerate() {
            let row = index * rank..(index + 1) * rank;
            let (sizes, strides) = (&all_sizes[row.clone()], &all_strides[row]);
            let (own_numel, span) = measure(sizes, strides, offset)
                .map_err(|error| error.context(format_args!("component {index}")))?;
            is_contiguous = is_contiguous && offset == numel && is_packed(sizes, strides);
            numel = numel.plus(&own_numel)?;
            if own_numel > 0 {
                (first, end) = (first.min(span.start), end.max(span.end));
            }
        }
        let (span, size_ranges) = (first.min(end)..end, OnceBox::new());
        let parts =
            Parts { count, rank, sizes, strides, offsets, numel, span, is_contiguous, size_ranges };
        Ok(Self(Arc::new(parts)))
    }
}

fn pack_scalars(offsets: &mut [i64]) -> Result<i64, usize> {
    offsets.iter_mut().zip(0..).for_each(|(offset, index)| *offset = index);
    Ok(offsets.len() as i64)
}

/// Appends packed strides and then offsets, and gives the number of elements, if the sizes are so
/// small that nothing can overflow. With no checks in them, its loops run at the speed of a copy.
fn pack_small_rows<const RANK: usize>(sizes: &[i64], derived: &mut Vec<i64>) -> Option<i64> {
    let (rows, _) = sizes.as_chunks::<RANK>();
    let bound = sizes.iter().fold(1, |bits, size| bits | size);
    bound.checked_pow(RANK as u32).filter(|_| bound > 0)?.checked_mul(rows.len() as i64)?;
    let strides = |row: &[i64; RANK]| -> [i64; RANK] {
        std::array::from_fn(|dim| row[dim + 1..].iter().product())
    };
    derived.extend(rows.iter().flat_map(strides));
    let mut end = 0;
    derived.extend(rows.iter().map(|row| {
        let next = end + row.iter().product::<i64>();
        std::mem::replace(&mut end, next)
    }));
    Some(end)
}

/// Writes packed strides and offsets. Gives the number of elements, or else the faulty row.
fn pack_rows(
    rank: usize,
    sizes: &[i64],
    strides: &mut [i64],
    offsets: &mut [i64],
) -> Result<i64, usize> {
    let rows = sizes.chunks_exact(rank).zip(strides.chunks_exact_mut(rank)).zip(offsets);
    let mut end = 0i64;
    for (index, ((sizes, strides), offset)) in rows.enumerate() {
        let mut product = 1i64;
        for (&size, stride) in sizes.iter().zip(strides).rev() {
            *stride = product;
            product = product.checked_mul(size).filter(|_| size >= 0).ok_or(index)?;
        }
        *offset = end;
        end = end.checked_add(product).ok_or(index)?;
    }
    Ok(end)
}

#[cold]
fn bad_sizes(index: usize, sizes: &[i64]) -> Error {
    let (kind, fault) = match sizes.iter().any(|&size| size < 0) {
        true => (ErrorKind::Shape, "one of which is negative"),
        false => (ErrorKind::Overflow, "with which a position overflows 64 bits"),
    };
    Error::new(kind, format_args!("component {index} has sizes {sizes:?}, {fault}"))
}

/// The number of elements of a component, and the positions from its first to past its last.
#[inline]
pub(super) fn measure(sizes: &[i64], strides: &[i64], offset: i64) -> Result<(i64, Range<i64>)> {
    if sizes.iter().chain(strides).fold(offset, |signs, entry| signs | entry) < 0 {
        // For its error.
        Strided::new(sizes, strides, offset)?;
    }
    let numel = layout::numel(sizes)?;
    if numel == 0 {
        return Ok((0, 0..0));
    }
    let mut axes = sizes.iter().zip(strides);
    let last =
        axes.try_fold(offset, |last, (size, stride)| last.plus(&(size - 1).times(stride)?))?;
    Ok((numel, offset..last.plus(&1)?))
}

/// Whether each stride is the product of the later sizes.
#[inline]
fn is_packed(sizes: &[i64], strides: &[i64]) -> bool {
    let mut axes = sizes.iter().zip(strides).rev();
    let fit =
        |product: i64, (&size, &stride)| product.checked_mul(size).filter(|_| stride == product);
    axes.try_fold(1, fit).is_some()
}

fn check_rank(rank: usize) -> Result<()> {
    let limit = MAX_RANK - 1;
    ensure!(rank <= limit, Shape, "the components' rank, {rank}, is above the limit of {limit}");
    Ok(())
}

fn check_matrix(name: &str, entries: &[i64], count: usize, rank: usize) -> Result<()> {
    check_rank(rank)?;
    let length = entries.len();
    ensure!(
        count.checked_mul(rank) == Some(length),
        Shape,
        "{length} {name} do not describe {count} components of rank {rank}"
    );
    Ok(())
}
