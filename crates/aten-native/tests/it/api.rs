//! What the API promises beyond its signatures. Everything is named through `aten_native`.

use aten_native::aten_geometry::{TensorGeometry, view};
use aten_native::c10_core::{StoragePin, VersionCounter};
use aten_native::cpu::{CopyPlan, IndexPlan, SegmentPlan};
use aten_native::dispatch::{DispatchKey, DispatchKeySet};
use aten_native::modes::ThreadState;
use aten_native::*;

// A private field could take these away without a change to any signature.
const _: () = {
    const fn crosses_threads<T: Send + Sync + Unpin + 'static>() {}
    crosses_threads::<(Tensor, TensorImpl, Storage, StoragePin, DataPtr, VersionCounter, Error)>();
    crosses_threads::<(ReadGuard<f32>, StridedReadGuard<f32>, Lease, ThreadState)>();
    crosses_threads::<(WriteGuard<f32>, StridedWriteGuard<f32>)>();
    crosses_threads::<(Strided, NestedLayout, TensorGeometry, ShapeEnv, SymInt, SymBool)>();
    crosses_threads::<(CopyPlan, IndexPlan, SegmentPlan)>();
};

#[test]
fn guards_and_sizes_go_into_for_loops() -> Result<()> {
    let tensor = Tensor::from_vec(vec![0i64, 0], [2])?;
    let mut guard = tensor.write::<i64>()?;
    for (element, size) in std::iter::zip(&mut guard, &view::infer_sizes(&[2, -1], 6)?) {
        *element = *size;
    }
    assert_eq!(Vec::from_iter(&guard), [&2, &3]);
    drop(guard);
    assert_eq!(Vec::from_iter(&tensor.read::<i64>()?), [&2, &3]);
    Ok(())
}

#[test]
fn key_sets_change_in_place() {
    let mut keys = DispatchKeySet::EMPTY;
    keys.extend([DispatchKey::CPU, DispatchKey::Conjugate]);
    keys |= DispatchKey::Negative.into();
    keys -= DispatchKey::Conjugate.into();
    assert_eq!(keys.to_string(), "{CPU, Negative}");
    keys &= DispatchKeySet::LAZY_VALUES;
    keys ^= DispatchKeySet::LAZY_VALUES;
    assert_eq!(keys.to_string(), "{Conjugate, ZeroTensor}");
}

#[test]
fn a_layout_counts_its_bytes_or_refuses() -> Result<()> {
    assert_eq!(Strided::new(&[2, 3], &[10, 1], 5)?.storage_bytes(4)?, 72);
    assert_eq!(Strided::new(&[0], &[1], 5)?.storage_bytes(4)?, 0);
    for (size, offset, item_size) in [(1 << 61, 0, 4), (0, 1 << 61, 4), (1, 0, usize::MAX)] {
        let refusal = Strided::new(&[size], &[1], offset)?.storage_bytes(item_size).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Overflow);
    }
    Ok(())
}
