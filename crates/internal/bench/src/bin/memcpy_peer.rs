//! The yardstick: a plain `memcpy` that moves as many bytes as the workload does.
#![forbid(unsafe_code)]

use std::hint::black_box;

use bench::{CAT_INPUTS, CAT_SHAPE, CopyCase, Ragged, Reading, View, serve_with_rayon, time};
use rayon::prelude::*;

const F32: usize = size_of::<f32>();

fn numel(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// Bytes read plus bytes written by the workload.
fn traffic(name: &str) -> Option<usize> {
    if let Some(case) = CopyCase::named(name) {
        let read = numel(case.shape);
        let written = match case.view {
            View::Whole | View::Permute(_) => read,
            View::Step2 => read / 2,
            View::Broadcast => read * read,
        };
        return Some(read * case.from.bytes() + written * case.to.bytes());
    }
    if let Some((batch, op)) = Ragged::named(name) {
        let packed = numel(&batch.packed_shape()) * F32;
        return match op {
            "pack" | "from_padded" | "heads" => Some(2 * packed),
            "to_padded" => Some(packed + numel(&batch.padded_shape()) * F32),
            _ => None,
        };
    }
    match name {
        "alloc.contiguous" => Some(2 * 4096 * 4096 * F32),
        "alloc.cat" => Some(2 * CAT_INPUTS * numel(&CAT_SHAPE) * F32),
        _ => None,
    }
}

fn run(name: &str) -> Option<Reading> {
    let bytes = traffic(name)? / 2;
    let share = bytes.div_ceil(rayon::current_num_threads());
    let (src, mut dst) = (vec![1u8; bytes], vec![2u8; bytes]);
    let mut copy = || {
        black_box(&mut dst)
            .par_chunks_mut(share)
            .zip(black_box(&src).par_chunks(share))
            .for_each(|(dst, src)| dst.copy_from_slice(src));
    };
    copy();
    let ns = time(copy);
    Some(Reading { ns, check: None })
}

fn main() {
    serve_with_rayon(run);
}
