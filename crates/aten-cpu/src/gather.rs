//! Picks single elements by their indices.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

use crate::Fresh;
use crate::vector::{copy_row, vectorized};

/// Fills `out` with `src[plane, rows[row], columns[column]]`, for planes of `[height, width]`.
///
/// # Panics
/// An index is out of range.
pub fn from_planes<T: Pod + Send + Sync>(
    src: &[T],
    [height, width]: [usize; 2],
    [rows, columns]: [&[i64]; 2],
    out: &mut Fresh<'_, T>,
) {
    let doubles = columns.len() == width.saturating_mul(2)
        && columns.iter().enumerate().all(|(index, &it)| it as usize == index / 2);
    // The longest run of neighbours is copied as a whole.
    let (mut run, mut start) = (0..0, 0);
    for neighbours in columns.chunk_by(|&a, &b| a.wrapping_add(1) == b) {
        run = if neighbours.len() > run.len() { start..start + neighbours.len() } else { run };
        start += neighbours.len();
    }
    let together = (1024 / columns.len().max(1)).max(1);
    out.for_each_chunk(
        (together * columns.len(), together * columns.len()),
        || (),
        |chunk, out, ()| {
            let (mut plane, mut row) =
                (chunk * together / rows.len(), chunk * together % rows.len());
            vectorized!(for out in out.chunks_exact_mut(columns.len()) {
                assert!((0..height as i64).contains(&rows[row]));
                let src = &src[(plane * height + rows[row] as usize) * width..][..width];
                if doubles {
                    out.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(src)
                        .for_each(|(pair, &it)| *pair = [it; 2]);
                } else {
                    copy_row(&mut out[run.clone()], &src[columns[run.start] as usize..]);
                    for part in [0..run.start, run.end..columns.len()] {
                        let pairs = out[part.clone()].iter_mut().zip(&columns[part]);
                        pairs.for_each(|(out, &column)| *out = src[column as usize]);
                    }
                }
                (plane, row) =
                    if row + 1 == rows.len() { (plane + 1, 0) } else { (plane, row + 1) };
            });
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

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use super::*;

    #[test]
    #[should_panic(expected = "assertion failed")]
    fn a_row_of_the_next_plane_is_refused() {
        from_planes(&[1u8, 2], [1, 1], [&[1], &[0]], &mut Fresh::new(&mut [MaybeUninit::uninit()]));
    }
}
