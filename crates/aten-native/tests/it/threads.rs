use std::sync::Barrier;

use aten_native::*;
use rayon::prelude::*;

use crate::{counting, values};

/// Large enough for a copy to be split among threads.
const LARGE: i64 = if cfg!(miri) { 64 } else { 1 << 19 };

#[test]
fn copies_in_opposite_directions_neither_deadlock_nor_tear() -> Result<()> {
    let filled = |value| Tensor::full([LARGE], value, ScalarType::Int, Device::CPU);
    let (a, b, start) = (filled(1)?, filled(2)?, Barrier::new(2));
    std::thread::scope(|scope| {
        for (dst, src, value) in [(&a, &b, 3), (&b, &a, 4)] {
            let start = &start;
            scope.spawn(move || {
                start.wait();
                for _ in 0..10 {
                    dst.copy_(src).unwrap();
                    dst.copy_(dst).unwrap();
                    let snapshot = dst.deep_clone().unwrap();
                    assert!(
                        snapshot
                            .equal(&snapshot.select(0, 0).unwrap().expand([LARGE]).unwrap())
                            .unwrap()
                    );
                    src.fill_(value).unwrap();
                }
            });
        }
    });
    assert_eq!(a.version(), Some(30));
    Ok(())
}

#[test]
#[cfg(not(miri))]
fn large_copies_on_one_storage_inside_a_parallel_iterator_finish() -> Result<()> {
    let (shared, source) =
        (Tensor::zeros([2, LARGE], ScalarType::Long, Device::CPU)?, counting([LARGE]));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| {
        (0..16).into_par_iter().try_for_each(|job| shared.select(0, job % 2)?.copy_(&source))
    })?;
    assert!(shared.equal(&source.expand([2, -1])?)?);
    Ok(())
}

#[test]
fn a_storage_can_grow_while_others_use_it() -> Result<()> {
    let base = counting([8]);
    std::thread::scope(|scope| {
        for first in [9, 10] {
            let mut alias = base.clone();
            scope.spawn(move || {
                (first..60).step_by(2).for_each(|size| alias.resize_([size]).unwrap())
            });
        }
        (0..50).for_each(|_| assert_eq!(values(&base), [0, 1, 2, 3, 4, 5, 6, 7]));
    });
    assert_eq!(base.storage()?.nbytes(), 59 * 8);
    Ok(())
}
