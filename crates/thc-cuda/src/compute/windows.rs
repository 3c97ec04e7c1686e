//! Launches of `kernels/windows.cu`. Each operand has fewer than 2³¹ elements.

use aten_geometry::resample::Taps;
use aten_geometry::window::Window;
use c10_core::{Result, ScalarType, list};

use super::{address, launch};
use crate::Stream;
use crate::launch::{Buffer, Divider, Module, Scratch};

#[derive(Clone, Copy)]
#[repr(C)]
struct Slide {
    output: Divider<u32>,
    /// The input, kernel, stride, padding and dilation.
    settings: [u32; 5],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Windows {
    addresses: [u64; 4],
    count: u32,
    inputs: u32,
    outputs: Divider<u32>,
    channels: Divider<u32>,
    slides: [Slide; 3],
}

/// Dense `[outer, plane, channels]` data, with a window over its planes.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    /// How many planes there are for each channel.
    pub outer: usize,
    /// The window.
    pub window: Window,
    /// How many channels the result has.
    pub channels: usize,
}

impl Planes {
    unsafe fn launch(
        &self,
        (name, dtype): (&'static str, ScalarType),
        operands: [Option<Buffer>; 4],
        [inputs, outputs]: [usize; 2],
        stream: &Stream,
    ) -> Result<()> {
        let count = self.outer * self.window.outputs() * self.channels;
        let slides = self.window.slides().map(|it| Slide {
            output: Divider::new(it.output as u64),
            settings: [it.input, it.kernel, it.stride, it.padding, it.dilation].map(|it| it as u32),
        });
        let [outputs, channels] = [outputs, self.channels].map(|it| Divider::new(it as u64));
        let windows = Windows {
            addresses: operands.map(address),
            count: count as u32,
            inputs: inputs as u32,
            outputs,
            channels,
            slides,
        };
        // SAFETY: each result gets a thread, which reads only taps inside the caller's input.
        unsafe { launch((Module::Windows, name, dtype), count as u64, windows, stream) }
    }

    /// The largest in each window, or if it `gives_places` an `i64` for where in the plane that is.
    pub unsafe fn largest(
        &self,
        gives_places: bool,
        [dst, src]: [Buffer; 2],
        stream: &Stream,
    ) -> Result<()> {
        let operands =
            [(!gives_places).then_some(dst), Some(src), gives_places.then_some(dst), None];
        // SAFETY: the caller vouches for both buffers.
        unsafe { self.launch(("largest", src.dtype()), operands, [1, 1], stream) }
    }

    /// A convolution whose groups have these `inputs` and `outputs`. The weights are
    /// `[taps, inputs, channels]`, and all operands have one dtype.
    pub unsafe fn convolve(
        &self,
        group: [usize; 2],
        [dst, src, weights]: [Buffer; 3],
        bias: Option<Buffer>,
        stream: &Stream,
    ) -> Result<()> {
        // SAFETY: the caller vouches for all four buffers.
        unsafe {
            self.launch(
                ("convolve", src.dtype()),
                [Some(dst), Some(src), Some(weights), bias],
                group,
                stream,
            )
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Weighted {
    addresses: [u64; 4],
    count: u32,
    size: u32,
    inner: Divider<u32>,
    outputs: Divider<u32>,
}

/// Weighted sums along the middle of dense `[outer, size, inner]` data, as the lanes of `src`. Each
/// tap's place is below `size`.
pub unsafe fn weighted(
    taps: &Taps,
    [outer, size, inner]: [usize; 3],
    [dst, src]: [Buffer; 2],
    stream: &Stream,
) -> Result<()> {
    let bits = |weight: f64| match dst.dtype() {
        ScalarType::Double => weight.to_bits(),
        _ => (weight as f32).to_bits().into(),
    };
    let mut table = list::with_capacity(1 + taps.iter().map(|it| 1 + 2 * it.len()).sum::<usize>())?;
    table.push(0u64);
    taps.iter().for_each(|it| table.push(table[table.len() - 1] + it.len() as u64));
    table.extend(
        taps.as_flattened().iter().flat_map(|&(place, weight)| [place as u64, bits(weight)]),
    );
    let (table, count) = (Scratch::with(&table, stream)?, outer * taps.outputs() * inner);
    let addresses = [
        dst.address(),
        src.address(),
        table.address(),
        table.address() + 8 * (taps.outputs() as u64 + 1),
    ];
    let [inner, outputs] = [inner, taps.outputs()].map(|it| Divider::new(it as u64));
    let weighted = Weighted { addresses, count: count as u32, size: size as u32, inner, outputs };
    // SAFETY: each result gets a thread, and the table is ordered on this stream.
    unsafe { launch((Module::Windows, "weighted", src.dtype()), count as u64, weighted, stream) }
}
