use std::mem::offset_of;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use aten_interop::dlpack::ffi::*;
use aten_interop::dlpack::{self, Managed};
use aten_native::{Complex32, Device, ErrorKind, ScalarType, Tensor};

/// Another library's twelve `i32`, which count from 0.
#[repr(C)]
struct Producer {
    managed: DLManagedTensorVersioned,
    data: Vec<i32>,
    dims: Vec<i64>,
    deletions: Arc<AtomicUsize>,
}

unsafe extern "C" fn delete(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: `produce` made the box, which starts with this field.
    let producer = unsafe { Box::from_raw(managed.cast::<Producer>()) };
    producer.deletions.fetch_add(1, SeqCst);
}

fn produce(
    sizes: &[i64],
    strides: &[i64],
    change: impl FnOnce(&mut DLManagedTensorVersioned),
) -> (Managed, Arc<AtomicUsize>) {
    let (mut data, mut dims) = ((0..12).collect::<Vec<_>>(), [sizes, strides].concat());
    let shape = dims.as_mut_ptr();
    let dl_tensor = DLTensor {
        data: data.as_mut_ptr().cast(),
        device: DLDevice { device_type: 1, device_id: 0 },
        ndim: sizes.len() as i32,
        dtype: DLDataType { code: 0, bits: 32, lanes: 1 },
        shape,
        strides: if strides.is_empty() { null_mut() } else { shape.wrapping_add(sizes.len()) },
        byte_offset: 0,
    };
    let (version, manager_ctx) = (DLPACK_VERSION, null_mut());
    let mut managed = DLManagedTensorVersioned {
        version,
        manager_ctx,
        deleter: Some(delete),
        flags: 0,
        dl_tensor,
    };
    change(&mut managed);
    let deletions = Arc::new(AtomicUsize::new(0));
    let producer = Box::new(Producer { managed, data, dims, deletions: Arc::clone(&deletions) });
    // SAFETY: the struct is valid, or else wrong in a way that an import must notice.
    (unsafe { Managed::from_raw(NonNull::from(Box::leak(producer)).cast()) }, deletions)
}

fn count(sizes: [i64; 2]) -> Tensor {
    Tensor::from_vec((0..(sizes[0] * sizes[1]) as i32).collect::<Vec<_>>(), sizes).unwrap()
}

/// The numbers are a C compiler's, for `dlpack.h`. `cargo xtask interop` checks the header itself.
#[cfg(target_pointer_width = "64")]
#[test]
fn structs_have_the_layout_of_the_header() {
    assert_eq!((size_of::<DLTensor>(), offset_of!(DLTensor, dtype)), (48, 20));
    assert_eq!((size_of::<DLManagedTensor>(), offset_of!(DLManagedTensor, deleter)), (64, 56));
    type Versioned = DLManagedTensorVersioned;
    assert_eq!((size_of::<Versioned>(), offset_of!(Versioned, dl_tensor)), (80, 32));
}

#[test]
fn null_strides_are_row_major_and_the_byte_offset_counts() {
    let (managed, deletions) = produce(&[2, 3], &[], |it| it.dl_tensor.byte_offset = 8);
    let column = dlpack::import(managed).unwrap().select(1, 1).unwrap();
    assert_eq!((column.to_vec::<i32>().unwrap(), deletions.load(SeqCst)), (vec![3, 6], 0));
    drop(column);
    assert_eq!(deletions.load(SeqCst), 1);
}

#[test]
fn misaligned_memory_is_taken_as_it_is() {
    let tensor = dlpack::import(produce(&[1], &[], |it| it.dl_tensor.byte_offset = 1).0).unwrap();
    assert_eq!(tensor.to_vec::<i32>().unwrap(), [1 << 24]);
    assert_eq!(tensor.read::<i32>().unwrap_err().kind(), ErrorKind::Misaligned);
}

#[test]
fn read_only_memory_stays_so() {
    let (managed, _) = produce(&[2], &[], |it| it.flags = DLPACK_FLAG_BITMASK_READ_ONLY);
    let tensor = dlpack::import(managed).unwrap();
    assert_eq!(tensor.fill_(0).unwrap_err().kind(), ErrorKind::ReadOnly);
    assert_eq!(dlpack::export_legacy(&tensor).unwrap_err().kind(), ErrorKind::ReadOnly);

    let raw = dlpack::export(&tensor).unwrap().into_raw();
    // SAFETY: the export is valid, and is taken over once.
    let (flags, _owner) = unsafe { (raw.as_ref().flags, Managed::from_raw(raw)) };
    assert_eq!(flags, DLPACK_FLAG_BITMASK_READ_ONLY);
}

#[test]
fn a_negative_stride_needs_a_copy() {
    let backwards = || produce(&[2, 2, 2], &[-6, 2, -1], |it| it.dl_tensor.byte_offset = 7 * 4);
    let (managed, deletions) = backwards();
    assert!(dlpack::import(managed).unwrap_err().to_string().contains("negative stride"));
    assert_eq!(deletions.load(SeqCst), 1);

    let (managed, deletions) = backwards();
    let copy = dlpack::import_copy(managed).unwrap();
    assert_eq!(deletions.load(SeqCst), 1);
    assert_eq!(copy.to_vec::<i32>().unwrap(), [7, 6, 9, 8, 1, 0, 3, 2]);

    let harmless = dlpack::import(produce(&[1, 2], &[-5, 1], |_| {}).0).unwrap();
    assert_eq!(harmless.to_vec::<i32>().unwrap(), [0, 1]);
}

#[test]
fn a_refused_import_runs_the_deleter_once() {
    type Change = fn(&mut DLManagedTensorVersioned);
    let cases: [(&[i64], &[i64], Change); 13] = [
        (&[2], &[], |it| it.version.major = 2),
        (&[2], &[], |it| it.dl_tensor.dtype.lanes = 4),
        (&[2], &[], |it| it.dl_tensor.dtype.code = 3),
        (&[2], &[], |it| it.dl_tensor.device.device_type = 8),
        (&[2], &[], |it| it.dl_tensor.device = DLDevice { device_type: 2, device_id: 200 }),
        (&[2], &[], |it| it.dl_tensor.ndim = -1),
        (&[2], &[], |it| it.dl_tensor.ndim = 65),
        (&[2], &[], |it| it.dl_tensor.shape = null_mut()),
        (&[2], &[], |it| it.dl_tensor.data = null_mut()),
        (&[2], &[], |it| it.dl_tensor.byte_offset = u64::MAX),
        (&[-2], &[], |_| {}),
        (&[2], &[1 << 62], |_| {}),
        (&[2], &[i64::MIN], |_| {}),
    ];
    for (index, (sizes, strides, change)) in cases.into_iter().enumerate() {
        let (managed, deletions) = produce(sizes, strides, change);
        assert!(dlpack::import_copy(managed).is_err(), "case {index}");
        assert_eq!(deletions.load(SeqCst), 1, "case {index}");
    }
}

#[test]
fn four_bit_floats_that_are_counted_singly_come_as_pairs() {
    let import = |sizes, strides| {
        let single = DLDataType { code: 17, bits: 4, lanes: 1 };
        dlpack::import(produce(sizes, strides, |it| it.dl_tensor.dtype = single).0)
    };
    let pairs = import(&[3, 2], &[8, 1]).unwrap();
    assert_eq!(pairs.dtype(), ScalarType::Float4_e2m1fn_x2);
    assert_eq!(pairs.view_dtype(ScalarType::Byte).unwrap().to_vec::<u8>().unwrap(), [0, 1, 2]);
    assert_eq!(import(&[2, 6], &[]).unwrap().strides().unwrap(), [3, 1]);
    for (sizes, strides) in [(&[][..], &[][..]), (&[3], &[]), (&[2], &[2]), (&[2, 2], &[3, 1])] {
        assert!(import(sizes, strides).unwrap_err().to_string().contains("pairs"));
    }
}

#[test]
fn an_export_keeps_the_memory_until_it_is_dropped_unconsumed() {
    let (managed, deletions) = produce(&[2], &[], |_| {});
    let export = dlpack::export_legacy(&dlpack::import(managed).unwrap()).unwrap();
    assert_eq!(deletions.load(SeqCst), 0);
    std::thread::spawn(|| drop(export)).join().unwrap();
    assert_eq!(deletions.load(SeqCst), 1);
}

#[test]
fn an_export_forbids_resizing_and_holds_no_lease() {
    let mut tensor = count([2, 3]);
    let export = dlpack::export(&tensor).unwrap();
    assert_eq!(tensor.resize_([100]).unwrap_err().kind(), ErrorKind::Busy);
    tensor.write::<i32>().unwrap()[0] = 1;
    drop(export);
    tensor.resize_([100]).unwrap();
}

#[test]
fn our_own_export_gives_back_its_storage() {
    let mut tensor = count([2, 3]);
    let view = tensor.narrow(1, 1, 2).unwrap().transpose(0, 1).unwrap();
    let versioned = dlpack::import(dlpack::export(&view).unwrap()).unwrap();
    let legacy = dlpack::import(dlpack::export_legacy(&view).unwrap()).unwrap();
    let guard = tensor.write::<i32>().unwrap();
    for back in [&versioned, &legacy] {
        assert_eq!(back.fill_(0).unwrap_err().kind(), ErrorKind::Busy);
    }
    drop(guard);
    tensor.resize_([100]).unwrap();
    assert_eq!(versioned.to_vec::<i32>().unwrap(), [1, 4, 2, 5]);
}

#[test]
fn our_own_export_is_read_anew_if_it_was_changed() {
    let mut raw = dlpack::export(&count([2, 3])).unwrap().into_raw();
    // SAFETY: the export is valid, describes a part of its memory, and is taken over once.
    let changed = unsafe {
        raw.as_mut().dl_tensor.shape.write(1);
        raw.as_mut().dl_tensor.byte_offset += 12;
        Managed::from_raw(raw)
    };
    assert_eq!(dlpack::import(changed).unwrap().to_vec::<i32>().unwrap(), [3, 4, 5]);
}

#[test]
fn what_dlpack_cannot_describe_is_not_exported() {
    let complex = Tensor::from_vec(vec![Complex32::new(1., 2.)], [1]).unwrap();
    for (tensor, cause) in [
        (complex.conj().unwrap(), "conjugate"),
        (Tensor::nested(&[count([1, 2])]).unwrap(), "nested"),
        (Tensor::empty([1], ScalarType::Float, Device::META).unwrap(), "meta"),
        (Tensor::empty([1], ScalarType::Bits16, Device::CPU).unwrap(), "bits16"),
    ] {
        assert!(dlpack::export(&tensor).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
