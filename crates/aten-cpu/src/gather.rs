//! Picks single elements by their indices.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

use crate::Fresh;
use crate::vector::vectorized;

/// Fills `out` with each element of `src`, twice.
pub fn doubled(src: &[f32], out: &mut Fresh<'_, f32>) {
    const CHUNK: usize = 1 << 11;
    out.for_each_chunk(
        (CHUNK, CHUNK),
        || (),
        |chunk, out, ()| {
            let pairs = out.as_chunks_mut().0.iter_mut().zip(&src[chunk * CHUNK / 2..]);
            vectorized!(pairs.for_each(|(pair, &it)| *pair = [it; 2]));
        },
    );
}

/// Fills `out` with `src[outer, indices[outer, number, inner], inner]`, where `src` has `size` in
/// the middle and `indices` has `count`. It returns whether they were all in range.
pub fn gather<T: Pod + Send + Sync>(
    src: &[T],
    indices: &[i64],
    [size, count, inner]: [usize; 3],
    out: &mut Fresh<'_, T>,
) -> bool {
    let (is_in_range, width) = (AtomicBool::new(true), if inner == 1 { count } else { inner });
    out.for_each_chunk(
        (width, 4 * width),
        || (),
        |row, out, ()| {
            let src =
                &src[if inner == 1 { row } else { row / count } * size * inner..][..size * inner];
            for (column, (out, &index)) in out.iter_mut().zip(&indices[row * width..]).enumerate() {
                match (index as u64) < size as u64 {
                    true => {
                        *out = src[if inner == 1 {
                            index as usize
                        } else {
                            index as usize * inner + column
                        }]
                    }
                    false => is_in_range.store(false, Ordering::Relaxed),
                }
            }
        },
    );
    is_in_range.into_inner()
}
