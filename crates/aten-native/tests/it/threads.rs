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

/// Runs `operator` many times while another thread fills `filled`. In any order of the two, the
/// tensor that it gives has one value throughout.
#[cfg(not(miri))]
fn assert_never_torn(filled: &Tensor, operator: impl Fn() -> Result<Tensor>) -> Result<()> {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    let is_done = AtomicBool::new(false);
    let torn = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..).take_while(|_| !is_done.load(Relaxed)).try_for_each(|n| filled.fill_(n))
        });
        let is_torn = |_| Ok(values(&operator()?).windows(2).any(|pair| pair[0] != pair[1]));
        let torn: Result<Vec<_>> = (0..200).map(is_torn).collect();
        is_done.store(true, Relaxed);
        torn
    })?;
    assert!(!torn.contains(&true));
    Ok(())
}

#[test]
#[cfg(not(miri))]
fn an_operator_that_copies_its_sources_aside_is_still_one_turn() -> Result<()> {
    let x = Tensor::zeros([32, 2, 32], ScalarType::Long, Device::CPU)?;
    let (src, dst) = (x.select(1, 0)?, x.select(1, 1)?);
    let rows = src.split(1, 0)?;
    assert_never_torn(&src, || dst.cat_(&rows, 0).map(|()| dst.clone()))?;

    let negated = rows.iter().map(Tensor::neg_view).collect::<Result<Vec<_>>>()?;
    assert_never_torn(&src, || Tensor::cat(&negated, 0))?;
    assert_never_torn(&src, || Tensor::nested(&negated))?;

    // With the destination filled too, a fill between the reading and the writing would be lost.
    x.fill_(0)?;
    let (early, late) = (src.narrow(0, 0, 31)?, src.narrow(0, 1, 31)?);
    let whole = |()| x.deep_clone();
    assert_never_torn(&x, || late.copy_(&early).and_then(whole))?;
    assert_never_torn(&x, || src.cat_(&rows, 0).and_then(whole))?;
    assert_never_torn(&x, || dst.index_copy_(0, &counting([32]), &src).and_then(whole))?;
    let batch = Tensor::nested_from_rows(&src, &counting([33]))?;
    assert_never_torn(&x, || batch.pack_(&rows).map(drop).and_then(whole))
}
