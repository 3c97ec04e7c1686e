//! Which bytes of a region's span are its elements, so that a guard leaves the gaps to others.

use std::ops::Range;

use iset::IntervalMap;

use super::Region;
use crate::shape::solver::{Solver, Terms, axes, extended_gcd};
use crate::{Strided, layout};

/// The elements of a tensor, as layouts that count from the start of its storage.
/// It is asked under a storage's lock, and so must use no storage.
pub trait Footprint: std::fmt::Debug + Sync {
    /// Whether `test` holds for any of the layouts.
    fn any(&self, test: &mut dyn FnMut(&Strided) -> bool) -> bool;

    /// `false` if the elements are known to fill their span.
    fn has_gaps(&self) -> bool;
}

impl Footprint for Strided {
    fn any(&self, test: &mut dyn FnMut(&Strided) -> bool) -> bool {
        test(self)
    }

    fn has_gaps(&self) -> bool {
        !layout::is_non_overlapping_and_dense(self.sizes(), self.strides()).unwrap_or(false)
    }
}

/// A layout with at least one element.
struct Piece<L> {
    layout: L,
    item_size: usize,
    bytes: Range<usize>,
}

impl<'a> Piece<&'a Strided> {
    /// A region has been made for it, so its bytes have addresses.
    fn of(layout: &'a Strided, item_size: usize) -> Option<Self> {
        let end = layout.storage_length().ok().filter(|_| layout.numel() > 0)?;
        let bytes = layout.offset() as usize * item_size..end as usize * item_size;
        Some(Self { layout, item_size, bytes })
    }

    fn may_meet(&self, other: &Self, solver: &mut Solver) -> bool {
        let views = [self, other].map(|it| (it.layout, it.item_size));
        intersect(&self.bytes, &other.bytes)
            && i64::try_from(other.bytes.end - 1 - self.bytes.start)
                .map_or(true, |distance| solver.can_meet(views, distance) != Some(false))
    }
}

pub(super) fn intersect(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Whether `test` holds for any piece of `region`.
fn any_piece(region: &Region<'_>, mut test: impl FnMut(Piece<&Strided>) -> bool) -> bool {
    match region.elements {
        Some(elements) => elements.any(&mut |layout| {
            Piece::of(layout, region.element.item_size()).is_some_and(&mut test)
        }),
        None => with_run(&region.bytes, test),
    }
}

/// `true` for a range that is too long to be a layout.
fn with_run(bytes: &Range<usize>, test: impl FnOnce(Piece<&Strided>) -> bool) -> bool {
    let run = Strided::new(&[bytes.len() as i64], &[1], bytes.start as i64);
    run.map_or(true, |run| Piece::of(&run, 1).is_some_and(test))
}

/// Whether `region` may have an element among `bytes`. Beyond the solver's bound, it may.
pub(super) fn may_meet_run(region: &Region<'_>, bytes: &Range<usize>) -> bool {
    let mut solver = Solver::default();
    region.elements.is_none()
        || with_run(bytes, |run| any_piece(region, |piece| piece.may_meet(&run, &mut solver)))
}

/// The elements of a guard that has gaps.
pub(super) struct Gapped {
    first: Piece<Strided>,
    /// The other components of a nested tensor, by their bytes.
    others: IntervalMap<usize, Strided>,
}

impl Gapped {
    #[inline]
    pub fn of(region: &Region<'_>) -> Option<Box<Self>> {
        region.elements.filter(|it| it.has_gaps())?;
        let mut gapped: Option<Box<Self>> = None;
        any_piece(region, |Piece { layout, item_size, bytes }| {
            match &mut gapped {
                Some(gapped) => gapped.others.force_insert(bytes, layout.clone()),
                None => {
                    let first = Piece { layout: layout.clone(), item_size, bytes };
                    gapped = Some(Box::new(Self { first, others: IntervalMap::new() }));
                }
            }
            false
        });
        gapped
    }

    /// Whether `region` may have one of these bytes. Beyond the solver's bound, it may.
    pub fn may_meet(&self, region: &Region<'_>) -> bool {
        let (Piece { layout, item_size, bytes }, mut solver) = (&self.first, Solver::default());
        any_piece(region, |piece| {
            let mut own = self.others.iter(piece.bytes.clone()).chain([(bytes.clone(), layout)]);
            own.any(|(bytes, layout)| {
                Piece { layout, item_size: *item_size, bytes }.may_meet(&piece, &mut solver)
            })
        })
    }

    pub fn band(&self) -> Option<Band> {
        let Piece { layout, item_size, .. } = &self.first;
        Band::of_layout(layout, *item_size).filter(|_| self.others.is_empty())
    }
}

/// The part of each `period` bytes that has all of a layout's elements, as a column has of the
/// rows. Two of one period meet only if these parts do, so bands can be looked up as ranges are.
pub(super) struct Band {
    pub period: usize,
    pub bytes: Range<usize>,
}

impl Band {
    pub fn of(region: &Region<'_>) -> Option<Self> {
        let mut band = None;
        let is_many = region.elements?.any(&mut |layout| {
            band.replace(Self::of_layout(layout, region.element.item_size())).is_some()
        });
        band.flatten().filter(|_| !is_many)
    }

    /// The narrowest, for its period.
    fn of_layout(layout: &Strided, item_size: usize) -> Option<Self> {
        let mut axes: Terms = axes(layout).filter(|it| it.step > 0).collect();
        axes.sort_unstable_by_key(|it| it.step);
        let bands = (0..axes.len()).map(|split| {
            let (inner, outer) = axes.split_at(split);
            let period = outer.iter().fold(0, |period, it| extended_gcd(it.step, period).0);
            let start = i128::from(layout.offset()) % period;
            (period, start, start + 1 + inner.iter().map(|it| it.step * it.most).sum::<i128>())
        });
        let fitting = bands.filter(|&(period, _, end)| end <= period);
        let (period, start, end) =
            fitting.max_by_key(|&(period, start, end)| period / (end - start))?;
        let [period, start, end] = [period, start, end].map(|it| it as usize * item_size);
        Some(Self { period, bytes: start..end })
    }
}
