//! Whether two elements of a nested layout have one position.

use aten_geometry::overlap::{self, Overlap};
use c10_core::{Footprint, Strided};

use super::NestedLayout;
use super::construct::measure;
use crate::Result;
use crate::matrix::room_for;

/// About how many elements can be visited in the time that comparing two components takes.
const ELEMENTS_PER_PAIR: u64 = 64;

impl NestedLayout {
    /// Whether two elements, of one component or of two, have the same position. The answer is
    /// exact within the bounds of [`aten_geometry::overlap`], and its cost grows no faster than the
    /// number of elements.
    ///
    /// # Errors
    /// Memory is short.
    pub fn overlaps_itself(&self) -> Result<Overlap> {
        if self.is_contiguous() {
            return Ok(Overlap::No);
        }
        if let Ok(rows) = self.rows() {
            return Ok(overlap::overlaps_itself(&rows));
        }
        let mut spans = room_for(self.count(), 1)?;
        for (index, component) in self.rows_of_matrices().enumerate() {
            match overlap::overlaps_itself(&component.to_strided()?) {
                Overlap::No => {}
                answer => return Ok(answer),
            }
            let (numel, span) = measure(component.sizes, component.strides, component.offset)?;
            spans.extend((numel > 0).then_some((span.start, span.end, index)));
        }
        spans.sort_unstable();
        let interleaved = |place: usize| {
            let later = &spans[place + 1..];
            let apart = later.first().is_none_or(|next| next.0 >= spans[place].1);
            &later[..if apart { 0 } else { later.partition_point(|it| it.0 < spans[place].1) }]
        };
        let mut pairs = 0;
        let are_many = (0..spans.len()).any(|place| {
            pairs += interleaved(place).len() as u64;
            pairs > self.numel() as u64 / ELEMENTS_PER_PAIR
        });
        if are_many {
            let is_distinct = self.distinct_positions()? == self.numel();
            return Ok(if is_distinct { Overlap::No } else { Overlap::Yes });
        }
        for (place, &(_, _, index)) in spans.iter().enumerate() {
            for &(_, _, other) in interleaved(place) {
                let (a, b) = (self.row(index).to_strided()?, self.row(other).to_strided()?);
                match overlap::share_memory(&a, 1, &b, 1) {
                    Overlap::No => {}
                    answer => return Ok(answer),
                }
            }
        }
        Ok(Overlap::No)
    }
}

impl Footprint for NestedLayout {
    fn any(&self, test: &mut dyn FnMut(&Strided) -> bool) -> bool {
        match self.rows() {
            Ok(rows) => test(&rows),
            // Each component was checked when the layout was made.
            Err(_) => self.components().flatten().any(|it| test(&it)),
        }
    }

    fn has_gaps(&self) -> bool {
        !self.is_contiguous()
    }
}
