//! The form that variable-length kernels take: all rows in one tensor, and cumulative offsets.

use aten_geometry::{Int, MemoryFormat, layout};
use c10_core::{bail, ensure};

use super::{Component, NestedLayout};
use crate::matrix::{repeated, room_for};
use crate::{Result, Strided};

impl NestedLayout {
    /// The size of each component's first dimension. A scalar counts as one row.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = i64> {
        self.rows_of_matrices().map(|component| component.length())
    }

    /// The number of rows before each component, and then the total: `count + 1` numbers from 0 up.
    ///
    /// # Errors
    /// The total does not fit `T`, or memory is short.
    #[doc(alias = "cu_seqlens")]
    pub fn cumulative_offsets<T: TryFrom<i64>>(&self) -> Result<Vec<T>> {
        let (mut offsets, mut total) = (room_for(self.count() + 1, 1)?, 0);
        for length in [0].into_iter().chain(self.lengths()) {
            total = total.plus(&length)?;
            match T::try_from(total) {
                Ok(offset) => offsets.push(offset),
                Err(_) => bail!(Overflow, "{total} rows do not fit {}", std::any::type_name::<T>()),
            }
        }
        Ok(offsets)
    }

    /// The rows of all components as one layout of sizes `[total, ...]`. It exists whenever the
    /// rows are evenly spaced: also for a run of the components, or a slice of the last dimension.
    ///
    /// ```
    /// use aten_nested::NestedLayout;
    /// let qkv = NestedLayout::from_lengths(&[2, 5, 3], &[24])?;
    /// let keys = qkv.narrow(0, 1, 2)?.narrow(2, 8, 8)?;
    /// assert_eq!(format!("{:?}", keys.rows()?), "sizes [8, 8], strides [24, 1], offset 56");
    /// assert_eq!(keys.cumulative_offsets::<i32>()?, [0, 5, 8]);
    /// # Ok::<(), aten_nested::Error>(())
    /// ```
    ///
    /// # Errors
    /// A dimension after 1 is ragged, or the rows are not evenly spaced.
    pub fn rows(&self) -> Result<Strided> {
        let mut sizes = vec![self.total_rows()?];
        for dim in 2..self.rank() as i64 {
            let context = "only dimension 1 may be ragged for the rows to form one tensor";
            sizes.push(self.size(dim).map_err(|error| error.context(context))?);
        }
        let mut filled = self.rows_of_matrices().filter(|component| component.length() > 0);
        let Some(first) = filled.next().filter(|_| self.numel() > 0 && !self.is_contiguous())
        else {
            return Strided::contiguous(&sizes);
        };
        let step = match filled.next() {
            Some(second) if first.length() == 1 => second.offset - first.offset,
            _ => first.strides.first().copied().unwrap_or(1),
        };
        let strides = [&[step], first.strides.get(1..).unwrap_or_default()].concat();
        let mut start = Some(first.offset);
        for (index, component) in self.rows_of_matrices().enumerate() {
            let mut axes = component.sizes.iter().zip(component.strides).zip(&strides);
            ensure!(
                component.length() == 0
                    || step >= 0
                        && start == Some(component.offset)
                        && axes.all(|((&size, own), shared)| size == 1 || own == shared),
                Shape,
                "the rows of {self} stop being evenly spaced at component {index}; call \
                 `contiguous` first"
            );
            start =
                start.and_then(|start| start.checked_add(step.checked_mul(component.length())?));
        }
        Strided::new(&sizes, &strides, first.offset)
    }

    /// The view of `rows` whose component `i` is rows `offsets[i]..offsets[i + 1]`.
    ///
    /// # Errors
    /// `rows` is a scalar, or `offsets` does not rise from 0 to the number of rows.
    pub fn from_rows(rows: &Strided, offsets: &[i64]) -> Result<Self> {
        let ends = offsets.first().zip(offsets.last());
        let total = rows.sizes().first();
        ensure!(
            ends.is_some_and(|(&first, last)| first == 0 && Some(last) == total),
            InvalidArgument,
            "cumulative offsets must start at 0 and end at the number of rows; these go from \
             {:?} to {:?}, for sizes {:?}",
            &offsets[..offsets.len().min(1)],
            &offsets[offsets.len().saturating_sub(1)..],
            rows.sizes()
        );
        if let Some(index) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            let (from, to) = (offsets[index], offsets[index + 1]);
            bail!(
                InvalidArgument,
                "cumulative offsets fall from {from} to {to} after entry {index}"
            );
        }
        Self::over_rows(rows, offsets.windows(2).map(|pair| pair[1] - pair[0]))
    }

    /// The view of `rows` that has this layout's [`lengths`](Self::lengths). The rows may be of any
    /// width, as after a linear layer.
    ///
    /// # Errors
    /// The number of rows differs.
    pub fn with_rows(&self, rows: &Strided) -> Result<Self> {
        let (total, sizes) = (self.total_rows()?, rows.sizes());
        ensure!(
            sizes.first() == Some(&total),
            Shape,
            "a nested tensor of sizes {self} has {total} rows, and the new rows have sizes {sizes:?}"
        );
        Self::over_rows(rows, self.lengths())
    }

    fn total_rows(&self) -> Result<i64> {
        self.lengths().try_fold(0, |total: i64, length| total.plus(&length))
    }

    /// `lengths` add up to the first size of `rows`.
    fn over_rows(rows: &Strided, lengths: impl ExactSizeIterator<Item = i64>) -> Result<Self> {
        let (count, rank) = (lengths.len(), rows.rank());
        if count == 0 {
            return Self::without_components(rows.sizes());
        }
        let (mut sizes, mut offsets) = (repeated(rows.sizes(), count)?, room_for(count, 1)?);
        let mut before = 0;
        for (row, length) in sizes.chunks_exact_mut(rank).zip(lengths) {
            row[0] = length;
            offsets.push(rows.offset().plus(&rows.strides()[0].times(&before)?)?);
            before += length;
        }
        // A dense tensor's contiguity ignores some strides that a nested tensor's does not.
        if layout::is_contiguous(rows.sizes(), rows.strides(), MemoryFormat::Contiguous)? {
            return Self::packed(count, rank, sizes)?.shifted(rows.offset());
        }
        Self::new(rank, sizes, repeated(rows.strides(), count)?, offsets)
    }
}

impl Component<'_> {
    #[inline]
    fn length(&self) -> i64 {
        self.sizes.first().copied().unwrap_or(1)
    }
}
