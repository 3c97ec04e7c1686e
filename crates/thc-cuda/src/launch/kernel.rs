//! The embedded kernels: their names, loading and launching.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;

use c10_core::{Result, ScalarType, ensure};
use once_cell::sync::OnceCell;
use parking_lot::RwLock;

use super::parameters::Index;
use crate::Stream;
use crate::context::Context;
use crate::driver::{Handle, call};

/// As in `kernels/device.cuh`.
pub(crate) const THREADS: u32 = 256;
pub(super) const ITEMS_PER_BLOCK: u64 = THREADS as u64 * 4;
const MAX_BLOCKS: u64 = i32::MAX as u64;

macro_rules! modules {
    ($($variant:ident $file:literal,)+) => {
        /// The driver compiles one when a device first needs it, and keeps the result on disk.
        #[derive(Clone, Copy)]
        pub(crate) enum Module { $($variant,)+ }

        const MODULES: &[&str] = &[$(concat!(include_str!(concat!("../../kernels/", $file, ".ptx")), "\0")),+];
    };
}

modules! {
    Strided "strided", Transpose "transpose", Segments "segments", Pointwise "pointwise",
    Rows "rows", Indices "indices", Windows "windows", Attention "attention",
}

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
    functions: RwLock<HashMap<Name, Handle>>,
}

/// The parts of a kernel's name, which underscores join. The last may be empty.
type Name = [&'static str; 3];

impl Kernels {
    /// The kernel, which must take one parameter of `size` bytes.
    fn function(
        &self,
        module: Module,
        name: Name,
        size: usize,
        context: &Context,
    ) -> Result<Handle> {
        if let Some(&known) = self.functions.read().get(&name) {
            return Ok(known);
        }
        let (ptx, joined) = (MODULES[module as usize], name.join("_"));
        let joined = joined.trim_end_matches('_');
        let is_mirrored = ptx.contains(&format!(" {joined}_param_0[{size}]"));
        ensure!(is_mirrored, Unsupported, "there is no kernel `{joined}` that takes {size} bytes");
        let function = context.scope(|| {
            // SAFETY: the text ends with a zero, and the other pointer is to a local.
            let load = |out| unsafe { call!(cuModuleLoadData(out, ptx.as_ptr().cast())) };
            let compile = || Handle::create(load);
            let module = self.modules[module as usize].get_or_try_init(compile)?.raw();
            let joined = CString::new(joined).unwrap_or_default();
            // SAFETY: the module is never unloaded.
            Handle::create(|out| unsafe {
                call!(cuModuleGetFunction(out, module, joined.as_ptr()))
            })
        })?;
        self.functions.write().insert(name, function);
        Ok(function)
    }
}

/// Refuses more blocks than a grid has, which only a layout that repeats its elements can need.
pub(crate) fn check_blocks(blocks: u64) -> Result<u32> {
    ensure!(blocks <= MAX_BLOCKS, Overflow, "there are too many elements for one CUDA launch");
    Ok(blocks as u32)
}

/// Queues a kernel with indices of type `I`.
///
/// # Safety
/// `P` mirrors that kernel's parameter, and the kernel may access all that `parameters` describes.
pub(super) unsafe fn launch<I: Index, P: Copy + Send + Sync + 'static>(
    (family, conversion): (Family, Conversion),
    blocks: u32,
    parameters: &P,
    stream: &Stream,
) -> Result<()> {
    let module = match family {
        Family::Transpose => Module::Transpose,
        Family::Segments => Module::Segments,
        _ => Module::Strided,
    };
    let name = [Family::NAMES[family as usize], Conversion::NAMES[conversion as usize], I::NAME];
    // SAFETY: the caller vouches for the parameters, and these kernels have only static shared memory.
    unsafe { launch_named((module, name), (blocks, 0), *parameters, stream) }
}

/// Queues a kernel on `blocks`, each with `shared` bytes of dynamic shared memory.
///
/// # Safety
/// As [`launch`], and the kernel needs no more shared memory.
pub(crate) unsafe fn launch_named<P: Copy + Send + Sync + 'static>(
    (module, name): (Module, Name),
    (blocks, shared): (u32, u32),
    parameters: P,
    stream: &Stream,
) -> Result<()> {
    let context = stream.context();
    let kernel = context.kernels.function(module, name, size_of::<P>(), context)?;
    stream.queue(move |on| {
        let mut pointers = [ptr::from_ref(&parameters).cast_mut().cast()];
        let (kernel, on, list) = (kernel.raw(), on.raw(), pointers.as_mut_ptr());
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        unsafe {
            call!(cuLaunchKernel(
                kernel,
                blocks,
                1,
                1,
                THREADS,
                1,
                1,
                shared,
                on,
                list,
                ptr::null_mut()
            ))
        }
    })
}
