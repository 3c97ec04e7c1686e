//! The functions of cuBLASLt that we call, as `cublasLt.h` declares them from version 11.8 on.
//!
//! cudarc's bindings look only for the library of the one toolkit that they were built for and of
//! older ones, and panic without it.
#![allow(non_snake_case, reason = "these are the library's own")]

use std::ffi::{c_int, c_void};

use c10_core::{Error, ErrorKind, Result};
use libloading::Library;

const LIBRARY_NAMES: &[&str] = if cfg!(windows) {
    &["cublasLt64_13.dll", "cublasLt64_12.dll", "cublasLt64_11.dll"]
} else {
    &["libcublasLt.so", "libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so.11"]
};

pub const R_32F: c_int = 0;
pub const R_64F: c_int = 1;
pub const R_16F: c_int = 2;
pub const R_16BF: c_int = 14;
pub const COMPUTE_32F: c_int = 68;
pub const COMPUTE_64F: c_int = 70;
pub const COMPUTE_32F_FAST_TF32: c_int = 77;
pub const DESC_TRANSA: c_int = 3;
pub const DESC_TRANSB: c_int = 4;
pub const DESC_EPILOGUE: c_int = 7;
pub const DESC_BIAS_POINTER: c_int = 8;
pub const EPILOGUE_BIAS: u32 = 4;
pub const LAYOUT_BATCH_COUNT: c_int = 5;
pub const LAYOUT_STRIDED_BATCH_OFFSET: c_int = 6;
pub const PREF_MAX_WORKSPACE_BYTES: c_int = 1;
pub const PREF_REDUCTION_SCHEME_MASK: c_int = 3;
/// Those of B, C and D follow it.
pub const PREF_MIN_ALIGNMENT_A_BYTES: c_int = 5;
pub const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;

/// A `cublasStatus_t`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(c_int);

impl Status {
    pub const NOT_SUPPORTED: Self = Self(15);

    pub fn check(self, function: &str) -> Result<()> {
        let (kind, meaning) = match self.0 {
            0 => return Ok(()),
            1 => (ErrorKind::Device, "it could not start; is the driver older than it?"),
            3 => (ErrorKind::OutOfMemory, "it found no memory"),
            7 => (ErrorKind::Device, "an argument is invalid"),
            8 | 15 => (ErrorKind::Device, "this GPU cannot do that"),
            _ => (ErrorKind::Device, "it could not run"),
        };
        Err(Error::new(kind, format!("{function} failed with status {}: {meaning}", self.0)))
    }
}

/// A `cublasLtMatmulHeuristicResult_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Heuristic {
    pub algorithm: [u64; 8],
    pub workspace: usize,
    pub state: Status,
    waves: f32,
    reserved: [c_int; 4],
}

/// The library's handle, or a description of an operation, a layout or a preference.
pub type Raw = *mut c_void;
pub type Destroy = unsafe extern "system" fn(Raw) -> Status;
pub type SetAttribute = unsafe extern "system" fn(Raw, c_int, *const c_void, usize) -> Status;

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)+) => {
        /// The library is never unloaded.
        pub struct Functions {
            $(pub $name: unsafe extern "system" fn($($argument: $type),*) -> Status,)+
        }

        impl Functions {
            fn find(name: &str) -> Option<Self> {
                // SAFETY: a library of this name is cuBLASLt, which is made to be loaded at any
                // time, and these are its types.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(Library::new(name).ok()?);
                    Some(Self { $($name: *library.get(stringify!($name)).ok()?,)+ })
                }
            }
        }
    };
}

functions! {
    cublasLtCreate(library: *mut Raw);
    cublasLtMatmulDescCreate(operation: *mut Raw, compute: c_int, scale: c_int);
    cublasLtMatmulDescSetAttribute(operation: Raw, which: c_int, value: *const c_void, size: usize);
    cublasLtMatmulDescDestroy(operation: Raw);
    cublasLtMatrixLayoutCreate(layout: *mut Raw, dtype: c_int, rows: u64, columns: u64, leading: i64);
    cublasLtMatrixLayoutSetAttribute(layout: Raw, which: c_int, value: *const c_void, size: usize);
    cublasLtMatrixLayoutDestroy(layout: Raw);
    cublasLtMatmulPreferenceCreate(preference: *mut Raw);
    cublasLtMatmulPreferenceSetAttribute(preference: Raw, which: c_int, value: *const c_void, size: usize);
    cublasLtMatmulPreferenceDestroy(preference: Raw);
    cublasLtMatmulAlgoGetHeuristic(
        library: Raw, operation: Raw, a: Raw, b: Raw, c: Raw, d: Raw, preference: Raw,
        wanted: c_int, results: *mut Heuristic, count: *mut c_int
    );
    cublasLtMatmul(
        library: Raw, operation: Raw, alpha: *const c_void, a: u64, a_layout: Raw, b: u64, b_layout: Raw,
        beta: *const c_void, c: u64, c_layout: Raw, d: u64, d_layout: Raw,
        algorithm: *const [u64; 8], workspace: u64, workspace_size: usize, stream: Raw
    );
}

/// Each version that is installed, the system's choice first and then the newest.
pub fn installed() -> impl Iterator<Item = Functions> {
    LIBRARY_NAMES.iter().filter_map(|name| Functions::find(name))
}

pub fn missing() -> Error {
    let message = format!(
        "products on a GPU need NVIDIA's cuBLASLt, and none of {} was found; install the CUDA \
         toolkit's libcublas, or run `pip install nvidia-cublas` and put its folder of libraries on \
         the library path",
        LIBRARY_NAMES.join(", ")
    );
    Error::new(ErrorKind::Device, message)
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
    use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
    use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
    use cudarc::cublaslt::sys::{self, cublasComputeType_t::*, cudaDataType_t::*};

    use super::*;

    #[test]
    fn constants_and_layouts_are_those_that_bindgen_finds_in_the_header() {
        macro_rules! same {
            ($($ours:expr => $theirs:expr),+) => { $(assert_eq!($ours as i64, $theirs as i64);)+ };
        }
        type Theirs = sys::cublasLtMatmulHeuristicResult_t;
        same!(
            R_32F => CUDA_R_32F, R_64F => CUDA_R_64F, R_16F => CUDA_R_16F, R_16BF => CUDA_R_16BF,
            COMPUTE_32F => CUBLAS_COMPUTE_32F, COMPUTE_64F => CUBLAS_COMPUTE_64F,
            COMPUTE_32F_FAST_TF32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            DESC_TRANSA => CUBLASLT_MATMUL_DESC_TRANSA, DESC_TRANSB => CUBLASLT_MATMUL_DESC_TRANSB,
            DESC_EPILOGUE => CUBLASLT_MATMUL_DESC_EPILOGUE,
            DESC_BIAS_POINTER => CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            EPILOGUE_BIAS => sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS,
            LAYOUT_BATCH_COUNT => CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            LAYOUT_STRIDED_BATCH_OFFSET => CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
            PREF_MAX_WORKSPACE_BYTES => CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            PREF_REDUCTION_SCHEME_MASK => CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            PREF_MIN_ALIGNMENT_A_BYTES => CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            PREF_MIN_ALIGNMENT_A_BYTES + 3 => CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
            REDUCTION_SCHEME_COMPUTE_TYPE
                => sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
            Status::NOT_SUPPORTED.0 => sys::cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED,
            size_of::<Heuristic>() => size_of::<Theirs>(),
            offset_of!(Heuristic, workspace) => offset_of!(Theirs, workspaceSize),
            offset_of!(Heuristic, state) => offset_of!(Theirs, state)
        );
    }
}
