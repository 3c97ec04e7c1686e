//! Operators that memory limits, beside a copy of as many bytes, and `linear` beside cuBLASLt alone.

use std::fmt::Write;

use aten_native::cuda::Stream;
use aten_native::cuda::compute::{Factor, Product};
use aten_native::cuda::launch::Buffer;
use aten_native::{Result, ScalarType, Tensor, functional};

use crate::{GPU, Outcome, time, time_of_copy};

/// A name that `torch_peer.py` knows, how many times the first operand's bytes are read and
/// written, and the call.
type Workload = (&'static str, usize, fn(&[Tensor]) -> Result<Tensor>);

/// Each takes two matrices and a row.
const STREAMING: [Workload; 9] = [
    ("add", 3, |x| x[0].add(&x[1])),
    ("add_row", 2, |x| x[0].add(&x[2])),
    ("gelu", 2, |x| functional::gelu(&x[0])),
    ("sum", 1, |x| x[0].sum(..)),
    ("sum_rows", 1, |x| x[0].sum(1)),
    ("sum_columns", 1, |x| x[0].sum(0)),
    ("softmax", 2, |x| x[0].softmax(1)),
    ("layer_norm", 2, |x| functional::layer_norm(&x[0], x[2].sizes()?, Some(&x[2]), Some(&x[2]))),
    ("rms_norm", 2, |x| functional::rms_norm(&x[0], x[2].sizes()?, Some(&x[2]))),
];
/// The rows, inputs and outputs of a layer.
const LAYERS: [[i64; 3]; 3] = [[4096, 4096, 4096], [1024, 768, 3072], [8, 4096, 4096]];

/// Values that differ, made on the device.
fn values(sizes: &[i64], dtype: ScalarType) -> Result<Tensor> {
    Tensor::arange(0, sizes.iter().product::<i64>(), 1, ScalarType::Float, GPU)?
        .sin()?
        .to_dtype(dtype)?
        .view(sizes)
}

/// The time of `x · weightᵀ` with no tensors, allocation or bias around it.
fn time_of_bare_product(
    [x, weight]: [&Tensor; 2],
    [rows, depth, columns]: [i64; 3],
) -> Result<f64> {
    let (stream, result) = (Stream::current(GPU)?, x.new_zeros([rows, columns])?);
    let guards = [result.write_on(&stream)?, x.read_on(&stream)?, weight.read_on(&stream)?];
    let buffers = guards.each_ref().map(|it| Buffer::new(it.device_ptr(), x.dtype()));
    let factors = [false, true].map(|is_turned| Factor { is_turned, leading: depth, between: 0 });
    let product = Product { sizes: [1, rows, depth, columns], factors, accumulates: false };
    // SAFETY: the guards hold three dense matrices of those sizes, and have ordered the stream.
    let launch = || unsafe { product.launch(buffers, None, &stream) }.map(drop);
    launch().and_then(|()| time(launch))
}

/// It gives a line of JSON for each, with its operands and time.
pub fn run() -> Outcome<String> {
    println!("{:<36} {:>11} {:>11} {:>9}", "", "ours, us", "limit, us", "of limit");
    let mut record = String::new();
    let mut report = |name: &str, operands: &[Tensor], ours: f64, limit: f64| -> Outcome<()> {
        let (dtype, sizes) =
            (operands[0].dtype(), operands.iter().map(Tensor::sizes).collect::<Result<Vec<_>>>()?);
        let label = format!("{name} {dtype} {:?}", sizes[0]);
        println!("{label:<36} {ours:>11.1} {limit:>11.1} {:>8.0}%", 100.0 * limit / ours);
        let case = format!(r#""name": "{name}", "dtype": "{dtype}", "sizes": {sizes:?}"#);
        Ok(writeln!(record, r#"{{{case}, "microseconds": {ours}}}"#)?)
    };
    for dtype in [ScalarType::Float, ScalarType::BFloat16] {
        for sizes in [[16_384, 4096], [131_072, 384]] {
            let operands =
                [values(&sizes, dtype)?, values(&sizes, dtype)?, values(&sizes[1..], dtype)?];
            for (name, passes, call) in STREAMING {
                call(&operands)?;
                let ours = time(|| call(&operands).map(drop))?;
                report(
                    name,
                    &operands,
                    ours,
                    time_of_copy(passes * operands[0].storage()?.nbytes())?,
                )?;
            }
        }
        for sizes @ [rows, inputs, outputs] in LAYERS {
            let x = [
                values(&[rows, inputs], dtype)?,
                values(&[outputs, inputs], dtype)?,
                values(&[outputs], dtype)?,
            ];
            let call = || functional::linear(&x[0], &x[1], Some(&x[2])).map(drop);
            let ours = call().and_then(|()| time(call))?;
            report("linear", &x, ours, time_of_bare_product([&x[0], &x[1]], sizes)?)?;
        }
    }
    Ok(record)
}
