//! Ragged views: a dense view of every component, or a run of the components.

use aten_geometry::view;
use c10_core::{MAX_RANK, bail, ensure, wrap_dim};
use smallvec::SmallVec;

use super::{NestedLayout, Parts};
use crate::matrix::{Matrix, room_for};
use crate::{Result, Strided};

impl NestedLayout {
    /// Swaps two dimensions of every component.
    ///
    /// # Errors
    /// A dimension is out of range, or just one of them is 0.
    pub fn transpose(&self, dim0: i64, dim1: i64) -> Result<Self> {
        if wrap_dim(dim0, self.rank())? == wrap_dim(dim1, self.rank())? {
            return Ok(self.clone());
        }
        let (dim0, dim1) = (inner_dim(dim0, self.rank())?, inner_dim(dim1, self.rank())?);
        self.map(|component| view::transpose(component, dim0, dim1))
    }

    /// Reorders the dimensions of every component. `dims` starts with 0.
    ///
    /// # Errors
    /// `dims` does not name every dimension once, or moves dimension 0.
    pub fn permute(&self, dims: &[i64]) -> Result<Self> {
        // The dense operator checks the list, so that its messages use the caller's numbering.
        view::permute(&Strided::contiguous(&[1; MAX_RANK][..self.rank()])?, dims)?;
        let inner = dims[1..].iter().map(|&dim| inner_dim(dim, self.rank()));
        let inner = inner.collect::<Result<Vec<_>>>()?;
        self.map(|component| view::permute(component, &inner))
    }

    /// Entry `index` of dimension `dim` of every component. For dimension 0, see
    /// [`component`](Self::component).
    ///
    /// # Errors
    /// `dim` is 0 or out of range, or a component has no such entry.
    pub fn select(&self, dim: i64, index: i64) -> Result<Self> {
        let dim = inner_dim(dim, self.rank())?;
        self.map_along(dim, |component, dim| view::select(component, dim, index))
    }

    /// `length` components, or `length` entries of a dimension of each, from `start` on.
    ///
    /// # Errors
    /// `dim` is out of range, or the entries do not all exist.
    pub fn narrow(&self, dim: i64, start: i64, length: i64) -> Result<Self> {
        self.along(dim, |base, dim| view::narrow(base, dim, start, length))
    }

    /// Python's `start:end:step` along `dim`. The bounds are clamped for each component, so
    /// `slice(1, None, Some(n), 1)` truncates every sequence to at most `n` entries.
    ///
    /// # Errors
    /// `dim` is out of range, or `step` is not positive.
    pub fn slice(&self, dim: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Result<Self> {
        self.along(dim, |base, dim| view::slice(base, dim, start, end, step))
    }

    /// Pieces of `size` entries along `dim`. The last may be shorter.
    ///
    /// # Errors
    /// As [`view::split`]; or `dim` is ragged.
    pub fn split(&self, size: i64, dim: i64) -> Result<Vec<Self>> {
        let (line, along) = self.line(dim)?;
        self.pieces(view::split(&line, size, along)?, along)
    }

    /// At most `chunks` pieces along `dim`, of one size except for the last.
    ///
    /// # Errors
    /// As [`view::chunk`]; or `dim` is ragged.
    pub fn chunk(&self, chunks: i64, dim: i64) -> Result<Vec<Self>> {
        let (line, along) = self.line(dim)?;
        self.pieces(view::chunk(&line, chunks, along)?, along)
    }

    /// One piece along `dim` for each of `sizes`.
    ///
    /// # Errors
    /// As [`view::split_with_sizes`]; or `dim` is ragged.
    pub fn split_with_sizes(&self, sizes: &[i64], dim: i64) -> Result<Vec<Self>> {
        let (line, along) = self.line(dim)?;
        self.pieces(view::split_with_sizes(&line, sizes, along)?, along)
    }

    /// Removes dimension `dim` if its size is 1 in every component.
    ///
    /// # Errors
    /// `dim` is 0 or out of range.
    pub fn squeeze(&self, dim: i64) -> Result<Self> {
        let inner = inner_dim(dim, self.rank())?;
        if self.opt_size(dim)? != Some(1) {
            return Ok(self.clone());
        }
        self.map(|component| view::squeeze(component, inner))
    }

    /// Inserts a dimension of size 1, which becomes number `dim`.
    ///
    /// # Errors
    /// `dim` is 0 or out of range for the result.
    pub fn unsqueeze(&self, dim: i64) -> Result<Self> {
        let dim = inner_dim(dim, self.rank() + 1)?;
        self.map(|component| view::unsqueeze(component, dim))
    }

    /// Divides dimension `dim` of every component into `sizes`, one of which may be -1.
    ///
    /// # Errors
    /// `dim` is 0 or out of range, or `sizes` do not multiply to some component's size there.
    pub fn unflatten(&self, dim: i64, sizes: &[i64]) -> Result<Self> {
        let dim = inner_dim(dim, self.rank())?;
        self.map_along(dim, |part, dim| {
            view::view(part, &view::unflatten_sizes(part.sizes(), dim, sizes)?)
        })
    }

    /// The same elements under `sizes`, which start with the number of components. A -1 keeps the
    /// size that each component has at that place; nothing is inferred.
    ///
    /// # Errors
    /// The sizes do not hold some component's elements, or its strides do not allow the view.
    pub fn view(&self, sizes: &[i64]) -> Result<Self> {
        match self.try_view(sizes)? {
            Some(view) => Ok(view),
            None => {
                bail!(
                    Shape,
                    "a nested tensor of sizes {self} has no view of sizes {sizes:?} with its strides; \
                     use `reshape`, which copies"
                )
            }
        }
    }

    /// Like [`view`](Self::view), but gives `None` where `reshape` has to copy.
    ///
    /// # Errors
    /// The sizes do not hold some component's elements.
    pub fn try_view(&self, sizes: &[i64]) -> Result<Option<Self>> {
        let Some((_, inner)) =
            sizes.split_first().filter(|&(&count, _)| count == -1 || count == self.count() as i64)
        else {
            bail!(
                Shape,
                "sizes {sizes:?} must start with -1 or the number of components, {}",
                self.count()
            );
        };
        ensure!(
            !inner.iter().skip(self.0.rank).any(|&size| size == -1),
            Shape,
            "in {sizes:?}, a -1 keeps the size at its place, and the sizes {self} have none there"
        );
        let (mut wanted, mut is_view) = (SmallVec::<[i64; 8]>::from_slice(inner), true);
        let view = self.map(|component| {
            for ((wanted, &given), &own) in wanted.iter_mut().zip(inner).zip(component.sizes()) {
                *wanted = if given == -1 { own } else { given };
            }
            // After one failure the rest are still checked, so that `None` means a copy will do.
            view::try_view(component, &wanted)?.map_or_else(
                || {
                    is_view = false;
                    Strided::contiguous(&wanted)
                },
                Ok,
            )
        })?;
        Ok(is_view.then_some(view))
    }

    /// Applies `change`, whose results must be of one rank, to every component.
    fn map(&self, mut change: impl FnMut(&Strided) -> Result<Strided>) -> Result<Self> {
        let rows = self.0.offsets.len();
        let (mut sizes, mut strides, mut offsets) = (Vec::new(), Vec::new(), room_for(rows, 1)?);
        let mut rank = 0;
        for index in 0..rows {
            let changed = change(&self.row(index).to_strided()?)
                .map_err(|error| error.context(format_args!("in component {index}")))?;
            if index == 0 {
                rank = changed.rank();
                (sizes, strides) = (room_for(rows, rank)?, room_for(rows, rank)?);
            }
            sizes.extend(changed.sizes().iter().copied());
            strides.extend(changed.strides().iter().copied());
            offsets.push(changed.offset());
        }
        Self::validated(
            self.0.count,
            rank,
            self.0.sizes.shared_or_new(sizes),
            self.0.strides.shared_or_new(strides),
            self.0.offsets.shared_or_new(offsets),
        )
    }

    /// Applies a view that keeps some entries of one dimension, which may be that of the
    /// components.
    fn along(&self, dim: i64, keep: impl Fn(&Strided, i64) -> Result<Strided>) -> Result<Self> {
        match wrap_dim(dim, self.rank())? {
            0 => self.take(&keep(&self.line(0)?.0, 0)?),
            dim => self.map_along(dim as i64 - 1, keep),
        }
    }

    /// Like [`map`](Self::map), for a change to dimension `dim` of each component.
    fn map_along(
        &self,
        dim: i64,
        change: impl Fn(&Strided, i64) -> Result<Strided>,
    ) -> Result<Self> {
        self.map(|component| change(component, dim)).map_err(|error| {
            // Behind one more dimension, the same refusal uses the caller's numbering.
            let again = self.map(|component| change(&view::unsqueeze(component, 0)?, dim + 1));
            again.err().filter(|again| again.kind() == error.kind()).unwrap_or(error)
        })
    }

    /// The components whose numbers are the positions of `picked`, which has rank 1.
    fn take(&self, picked: &Strided) -> Result<Self> {
        let Parts { rank, sizes, strides, offsets, .. } = &*self.0;
        let [first, count, step] =
            [picked.offset(), picked.numel(), picked.strides()[0]].map(|value| value as usize);
        if count == 0 {
            let regular = self.size_ranges().iter().map(|range| range.regular().unwrap_or(0));
            return Self::without_components(&regular.collect::<Vec<_>>());
        }
        let rows = |matrix: &Matrix, width: usize| -> Result<_> {
            if step == 1 {
                return Ok(matrix.part(first * width..(first + count) * width));
            }
            let mut entries = room_for(count, width)?;
            (0..count).for_each(|i| entries.extend(&matrix[(first + i * step) * width..][..width]));
            Ok(entries.into())
        };
        Self::validated(count, *rank, rows(sizes, *rank)?, rows(strides, *rank)?, rows(offsets, 1)?)
    }

    /// A dense layout whose positions number the entries of the regular dimension `dim`, and the
    /// place of that dimension, which is its last.
    fn line(&self, dim: i64) -> Result<(Strided, i64)> {
        let place = wrap_dim(dim, self.rank())?;
        let mut sizes = vec![1; place];
        sizes.push(self.size(dim)?);
        Ok((Strided::contiguous(&sizes)?, place as i64))
    }

    /// A view for each piece of a [`line`](Self::line).
    fn pieces(
        &self,
        pieces: impl ExactSizeIterator<Item = Result<Strided>>,
        dim: i64,
    ) -> Result<Vec<Self>> {
        let mut views: Vec<Self> = room_for(pieces.len(), 1)?;
        let mut previous = None;
        for piece in pieces {
            let range = piece.map(|piece| (piece.offset(), piece.numel()))?;
            // An empty dimension can be cut into any number of equal pieces.
            let repeat = views.last().filter(|_| previous.replace(range) == Some(range)).cloned();
            views.push(repeat.map_or_else(|| self.narrow(dim, range.0, range.1), Ok)?);
        }
        Ok(views)
    }
}

/// What the components call dimension `dim` of a nested tensor of `rank`.
fn inner_dim(dim: i64, rank: usize) -> Result<i64> {
    let dim = wrap_dim(dim, rank)?;
    ensure!(
        dim > 0,
        InvalidArgument,
        "dimension 0 of a nested tensor counts its components, and has to stay first"
    );
    Ok(dim as i64 - 1)
}
