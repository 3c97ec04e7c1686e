//! The C structs of `dlpack.h`, version 1.3.
//!
//! Where the header has an enum, these have its integer: a newer producer may send any value.

#![allow(clippy::exhaustive_structs, reason = "the header fixes their fields")]

use std::ffi::c_void;

/// The version that exports declare.
pub const DLPACK_VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 3 };

/// The consumer must not write to the tensor.
pub const DLPACK_FLAG_BITMASK_READ_ONLY: u64 = 1;
/// The tensor is a copy, which the consumer alone holds.
pub const DLPACK_FLAG_BITMASK_IS_COPIED: u64 = 1 << 1;
/// Each element narrower than a byte has a byte to itself.
pub const DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED: u64 = 1 << 2;

/// A version of the protocol. Only a new major version changes the structs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLPackVersion {
    /// The major version.
    pub major: u32,
    /// The minor version.
    pub minor: u32,
}

/// Where a tensor's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLDevice {
    /// A `DLDeviceType`: 1 is the CPU, 2 is CUDA, 3 is pinned host memory, 13 is managed memory.
    pub device_type: i32,
    /// Which device of that type.
    pub device_id: i32,
}

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLDataType {
    /// A `DLDataTypeCode`.
    pub code: u8,
    /// The bits of one lane.
    pub bits: u8,
    /// The lanes of one element.
    pub lanes: u16,
}

/// A tensor, without ownership.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLTensor {
    /// An address on `device`. It may be null if there are no elements.
    pub data: *mut c_void,
    /// Where the memory is.
    pub device: DLDevice,
    /// The number of dimensions.
    pub ndim: i32,
    /// The element type.
    pub dtype: DLDataType,
    /// `ndim` sizes.
    pub shape: *mut i64,
    /// `ndim` strides in elements, or null for row-major.
    pub strides: *mut i64,
    /// The bytes from `data` to the first element.
    pub byte_offset: u64,
}

/// The legacy form of an owned tensor. In Python, its capsule is named `dltensor`.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    /// The tensor.
    pub dl_tensor: DLTensor,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls, once, when it is done.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// An owned tensor. In Python, its capsule is named `dltensor_versioned`.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    /// Under another major version, only the fields up to `deleter` may be read.
    pub version: DLPackVersion,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls, once, when it is done.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// Any of the `DLPACK_FLAG_BITMASK_*`.
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}
