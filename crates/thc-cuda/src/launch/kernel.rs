//! The embedded kernels: their names, loading and launching.

use std::ffi::CString;
use std::ptr;

use c10_core::{Result, ScalarType, ensure};
use once_cell::sync::OnceCell;

use super::parameters::Index;
use crate::Stream;
use crate::driver::{Handle, call};

/// As in `kernels/device.cuh`.
const THREADS: u32 = 256;
pub(super) const ITEMS_PER_BLOCK: u64 = THREADS as u64 * 4;
const MAX_BLOCKS: u64 = i32::MAX as u64;

/// The driver compiles a module when a device first needs it, and keeps the result on disk.
const MODULES: [&str; 3] = [
    concat!(include_str!("../../kernels/strided.ptx"), "\0"),
    concat!(include_str!("../../kernels/transpose.ptx"), "\0"),
    concat!(include_str!("../../kernels/segments.ptx"), "\0"),
];

macro_rules! name_parts {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum $name { $($variant,)+ }

        impl $name {
            const NAMES: &[&str] = &[$($text),+];
        }
    };
}

name_parts! {
    /// How a kernel walks over memory: the first part of its name.
    Family {
        Strided "strided", Fours "fours", Fill "fill", Planes "planes", Pixels "pixels",
        Equal "equal", Transpose "transpose", Segments "segments",
    }
}

name_parts! {
    /// What a kernel does to a value: the second part of its name.
    Conversion {
        Move1 "move1", Move2 "move2", Move4 "move4", Move8 "move8", Move16 "move16",
        F32ToBf16 "f32_bf16", F32ToF16 "f32_f16", Bf16ToF32 "bf16_f32", F16ToF32 "f16_f32",
        U8ToF32 "u8_f32", Any "cast",
    }
}

impl Conversion {
    /// Moving a power of two of bytes, up to 16.
    pub fn moving(bytes: u64) -> Self {
        [Self::Move1, Self::Move2, Self::Move4, Self::Move8, Self::Move16][bytes.ilog2() as usize]
    }

    /// The cast, if it is common enough to have kernels of its own.
    pub fn specialised(to: ScalarType, from: ScalarType) -> Option<Self> {
        use ScalarType::{BFloat16, Byte, Float, Half};
        match (from, to) {
            (Float, BFloat16) => Some(Self::F32ToBf16),
            (Float, Half) => Some(Self::F32ToF16),
            (BFloat16, Float) => Some(Self::Bf16ToF32),
            (Half, Float) => Some(Self::F16ToF32),
            (Byte, Float) => Some(Self::U8ToF32),
            _ => None,
        }
    }
}

/// One device's modules and functions, each loaded at its first use.
#[derive(Default)]
pub(crate) struct Kernels {
    modules: [OnceCell<Handle>; MODULES.len()],
    functions: [[[OnceCell<Handle>; 2]; Conversion::NAMES.len()]; Family::NAMES.len()],
}

impl Kernels {
    /// The device's context must be current.
    fn function(&self, family: Family, conversion: Conversion, bits: usize) -> Result<Handle> {
        let load = || {
            let at = match family {
                Family::Transpose => 1,
                Family::Segments => 2,
                _ => 0,
            };
            let ptx = MODULES[at].as_ptr().cast();
            // SAFETY: the text ends with a zero, and the other pointer is to a local.
            let compile = || Handle::create(|out| unsafe { call!(cuModuleLoadData(out, ptx)) });
            let module = self.modules[at].get_or_try_init(compile)?.raw();
            let parts = (Family::NAMES[family as usize], Conversion::NAMES[conversion as usize]);
            let name = CString::new(format!("{}_{}_{bits}", parts.0, parts.1)).unwrap_or_default();
            // SAFETY: the module is never unloaded.
            Handle::create(|out| unsafe { call!(cuModuleGetFunction(out, module, name.as_ptr())) })
        };
        let cell = &self.functions[family as usize][conversion as usize][bits / 64];
        cell.get_or_try_init(load).copied()
    }
}

/// Refuses more blocks than a grid has, which only a layout that repeats its elements can need.
pub(super) fn check_blocks(blocks: u64) -> Result<u32> {
    ensure!(blocks <= MAX_BLOCKS, Overflow, "there are too many elements for one CUDA launch");
    Ok(blocks as u32)
}

/// Queues a kernel with indices of type `I`.
///
/// # Safety
/// `P` mirrors that kernel's parameter, and the kernel may access all that `parameters` describes.
pub(super) unsafe fn launch<I: Index, P>(
    (family, conversion): (Family, Conversion),
    blocks: u32,
    parameters: &P,
    stream: &Stream,
) -> Result<()> {
    stream.submit(|handle| {
        let kernel = stream.context().kernels.function(family, conversion, size_of::<I>() * 8)?;
        let mut pointers = [ptr::from_ref(parameters).cast_mut().cast()];
        let (kernel, on, list) = (kernel.raw(), handle.raw(), pointers.as_mut_ptr());
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        unsafe {
            call!(cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, on, list, ptr::null_mut()))
        }
    })
}
