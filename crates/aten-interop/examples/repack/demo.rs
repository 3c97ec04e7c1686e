//! What `repack` does without files: every rule once, checked against plain loops.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::Instant;

use aten_interop::aten_native::bf16;
use aten_interop::{Device, Repack, SaveOptions, ScalarType, Tensor};

use crate::{Result, repack, speed};

const CONV: [usize; 4] = [1024, 512, 3, 3];
const ROWS: [usize; 3] = [1024, 0, 2048];
const WIDTH: usize = 768;
const BIASES: [usize; 3] = [5, 9, 2];

/// Element `index` of every tensor. Most of these need rounding in bf16.
fn value(index: usize) -> f32 {
    (index % 65_521) as f32 / 7.0 - 4000.0
}

fn tensor(sizes: &[usize]) -> Result<Tensor> {
    let values: Vec<_> = (0..sizes.iter().product()).map(value).collect();
    Ok(Tensor::from_vec(values, sizes.iter().map(|&size| size as i64).collect::<Vec<_>>())?)
}

pub fn run(device: Device) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let [input, output, copy] =
        ["in", "out", "copy"].map(|stem| folder.path().join(format!("{stem}.safetensors")));

    let mut tensors = BTreeMap::from([
        ("conv.weight".to_owned(), tensor(&CONV)?),
        ("steps".to_owned(), Tensor::from_vec(vec![1i64 << 40], [1])?),
    ]);
    for (layer, (rows, bias)) in ROWS.into_iter().zip(BIASES).enumerate() {
        tensors.insert(format!("layer.{layer}.weight"), tensor(&[rows, WIDTH])?);
        tensors.insert(format!("layer.{layer}.bias"), tensor(&[bias])?);
    }
    SaveOptions::new().metadata("format", "pt").save(&input, &tensors)?;

    let recipe = Repack::new()
        .permute("*.weight", [0, 2, 3, 1])
        .dtype(ScalarType::BFloat16)
        .pack("layer.*.weight", "weights")
        .pad("*.bias", "biases")
        .device(device);
    let summary = repack(&recipe, &input, &output, device)?;
    check(&aten_interop::open(&output)?)?;

    let start = Instant::now();
    let bytes = fs::copy(&input, &copy)?;
    File::options().write(true).open(&copy)?.sync_all()?;
    Ok(format!(
        "repack IN OUT --permute '*.weight=0,2,3,1' --dtype bf16 \
         --pack 'layer.*.weight=weights' --pad '*.bias=biases'\n\
         {summary}\n\
         beside {}, synced, for a plain copy of the file\n\
         check  every element is right",
        speed(bytes, start.elapsed().as_secs_f64()),
    ))
}

fn check(file: &aten_interop::TensorFile) -> Result<()> {
    let cast = |index| bf16::from_f32(value(index));
    let floats = |name| file.get(name)?.to_vec::<bf16>();
    let integers = |name| file.get(name)?.to_vec::<i64>();

    let [_, channels, height, width] = CONV;
    let pixels = height * width;
    let channels_last = (0..CONV.iter().product()).map(|index: usize| {
        let (filter, within) = (index / (channels * pixels), index % (channels * pixels));
        cast((filter * channels + within % channels) * pixels + within / channels)
    });
    let packed = ROWS.into_iter().flat_map(|rows| (0..rows * WIDTH).map(cast));
    let longest = BIASES.into_iter().max().unwrap_or(0);
    let padded = BIASES.into_iter().flat_map(|len| {
        (0..longest).map(move |index| if index < len { cast(index) } else { bf16::ZERO })
    });

    let right = channels_last.eq(floats("conv.weight")?)
        && packed.eq(floats("weights.values")?)
        && integers("weights.sizes")? == ROWS.map(|rows| [rows as i64, WIDTH as i64]).concat()
        && padded.eq(floats("biases")?)
        && integers("biases.sizes")? == BIASES.map(|len| len as i64)
        && integers("steps")? == [1 << 40]
        && file.metadata().is_some_and(|metadata| metadata.contains_key("format"));
    if right { Ok(()) } else { Err("the result differs from that of plain loops".into()) }
}
