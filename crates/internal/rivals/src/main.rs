//! `rivals candle|rten WORKLOAD FOLDER REPEAT` prints the median time in milliseconds, or nothing if
//! the rival lacks the workload.
//!
//! The folder has `model.onnx`, and `given.safetensors` with the inputs as `0`, `1`, … and a layer's
//! `weight` and `bias`. The result goes to `found.safetensors`.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use candle_core::{D, DType, Device, Module, Tensor};
use rten_tensor::prelude::*;

type Given = HashMap<String, Tensor>;

/// The first call's result, and the median time of `repeat` more.
fn time<R>(repeat: usize, call: impl Fn() -> Result<R>) -> Result<(R, f64)> {
    let (first, mut times) = (call()?, Vec::new());
    for _ in 0..repeat {
        let start = Instant::now();
        call()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok((first, times[repeat / 2]))
}

fn candle(workload: &str, given: &Given) -> Result<Tensor> {
    let (a, b) = (&given["0"], given.get("1").unwrap_or(&given["0"]));
    let layer = || (given["weight"].clone(), given.get("bias").cloned());
    let convolve = |padding, stride, groups| {
        let config = candle_nn::Conv2dConfig { padding, stride, groups, ..Default::default() };
        candle_nn::Conv2d::new(layer().0, layer().1, config).forward(a)
    };
    Ok(match workload.trim_start_matches("op.") {
        "add" | "add_row" => a.broadcast_add(b),
        "add_transposed" => a + b.t()?,
        "where" => a.gt(0.0)?.where_cond(a, b),
        "exp" => a.exp(),
        "gelu" => a.gelu_erf(),
        "swiglu_bf16" => a.silu()? * b,
        "sum_rows" => a.sum(1),
        "sum_columns" => a.sum(0),
        "argmax" => a.argmax(1)?.to_dtype(DType::I64),
        "softmax" => candle_nn::ops::softmax_last_dim(a),
        "layer_norm" => candle_nn::ops::layer_norm(a, &given["weight"], &given["bias"], 1e-5),
        "sort" => a.sort_last_dim(true).map(|it| it.0),
        "gather" => a.gather(b, 1),
        "embedding" => candle_nn::Embedding::new(a.clone(), a.dim(D::Minus1)?).forward(b),
        "mm" | "bmm" => a.matmul(b),
        "linear" | "linear_16" | "linear_1" => {
            candle_nn::Linear::new(layer().0, layer().1).forward(a)
        }
        "conv_3x3" => convolve(1, 1, 1),
        "conv_1x1" => convolve(0, 1, 1),
        "conv_stem" => convolve(3, 2, 1),
        "conv_depthwise" => convolve(1, 1, a.dim(1)?),
        _ => bail!("it has no one operator for this"),
    }?)
}

fn rten(model: &Path, given: &Given, repeat: usize) -> Result<(Tensor, f64)> {
    let model = rten::ModelOptions::with_all_ops().prepack_weights(true).load_file(model)?;
    let value = |index: usize| -> Result<rten::Value> {
        let (sizes, flat) =
            (given[&index.to_string()].dims(), given[&index.to_string()].flatten_all()?);
        Ok(match flat.dtype() {
            DType::I64 => rten::Value::from_shape(
                sizes,
                flat.to_vec1::<i64>()?.into_iter().map(|it| it as i32).collect::<Vec<_>>(),
            )?,
            _ => rten::Value::from_shape(sizes, flat.to_vec1::<f32>()?)?,
        })
    };
    let values = (0..model.input_ids().len()).map(value).collect::<Result<Vec<_>>>()?;
    let inputs = || {
        model.input_ids().iter().zip(&values).map(|(&id, it)| (id, it.as_view().into())).collect()
    };
    let (result, ms) =
        time(repeat, || Ok(model.run(inputs(), model.output_ids(), None)?.remove(0)))?;
    let result = match result {
        rten::Value::FloatTensor(it) => Tensor::from_vec(it.to_vec(), it.shape(), &Device::Cpu)?,
        rten::Value::Int32Tensor(it) => {
            Tensor::from_vec(it.map(|&it| i64::from(it)).to_vec(), it.shape(), &Device::Cpu)?
        }
        _ => bail!("the result has another type"),
    };
    Ok((result, ms))
}

fn main() -> Result<()> {
    let [_, rival, workload, folder, repeat] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: rivals candle|rten WORKLOAD FOLDER REPEAT")
    };
    let (folder, repeat) = (Path::new(folder), repeat.parse()?);
    let given = candle_core::safetensors::load(folder.join("given.safetensors"), &Device::Cpu)?;
    let outcome = match rival.as_str() {
        "candle" => time(repeat, || candle(workload, &given)),
        _ => rten(&folder.join("model.onnx"), &given, repeat),
    };
    match outcome {
        Ok((result, ms)) => {
            result.save_safetensors("0", folder.join("found.safetensors"))?;
            println!("{ms}");
        }
        Err(error) => eprintln!("{rival} lacks {workload}: {error}"),
    }
    Ok(())
}
