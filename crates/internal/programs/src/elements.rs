//! Which bytes of its storage a tensor has.

use std::collections::HashSet;

use aten_native::aten_geometry::overlap::{Overlap, share_memory};
use aten_native::{Strided, Tensor};

use crate::shape::{Piece, is_small, numel, tabulate};

#[derive(Default)]
pub struct Elements {
    /// None of them is empty.
    pieces: Vec<Piece>,
    item_size: usize,
}

impl Elements {
    pub fn of(tensor: &Tensor) -> Self {
        let pieces = Piece::all_of(tensor).into_iter().filter(|it| numel(&it.sizes) > 0);
        Self { pieces: pieces.collect(), item_size: tensor.dtype().item_size() }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Each byte, if they are few.
    fn bytes(&self) -> Option<HashSet<i128>> {
        let count = self.pieces.iter().map(|it| numel(&it.sizes)).fold(0, i128::saturating_add);
        let size = self.item_size as i128;
        is_small(count).then(|| {
            let positions =
                self.pieces.iter().flat_map(|it| tabulate(&it.sizes, |at| it.position(at)));
            positions.flat_map(|it| it * size..(it + 1) * size).collect()
        })
    }

    /// Large ones go to the geometry's test, which has a model of its own.
    pub fn meet(&self, other: &Self) -> bool {
        if let (Some(own), Some(others)) = (self.bytes(), other.bytes()) {
            return !own.is_disjoint(&others);
        }
        let layout = |it: &Piece| Strided::new(&it.sizes, &it.strides, it.offset).unwrap();
        self.pieces.iter().map(layout).any(|own| {
            let mut others = other.pieces.iter().map(layout);
            others.any(|it| share_memory(&own, self.item_size, &it, other.item_size) != Overlap::No)
        })
    }
}
