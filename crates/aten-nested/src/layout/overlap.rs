//! Whether two elements of a nested layout have one position.

use aten_geometry::overlap::{self, Overlap};

use super::NestedLayout;
use super::construct::measure;
use crate::Result;
use crate::matrix::room_for;

/// How many pairs of interleaved components are compared, beyond one for each component.
const MAX_EXTRA_PAIRS: usize = 1 << 20;

impl NestedLayout {
    /// Whether two elements, of one component or of two, have the same position. The answer is
    /// exact within the bounds of [`aten_geometry::overlap`], unless over a million pairs of
    /// components interleave.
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
        let mut pairs_left = MAX_EXTRA_PAIRS + spans.len();
        for (place, &(_, end, index)) in spans.iter().enumerate() {
            for &(_, _, other) in spans[place + 1..].iter().take_while(|later| later.0 < end) {
                let (a, b) = (self.row(index).to_strided()?, self.row(other).to_strided()?);
                match overlap::share_memory(&a, 1, &b, 1) {
                    Overlap::No if pairs_left > 0 => pairs_left -= 1,
                    Overlap::No => return Ok(Overlap::TooHard),
                    answer => return Ok(answer),
                }
            }
        }
        Ok(Overlap::No)
    }
}
