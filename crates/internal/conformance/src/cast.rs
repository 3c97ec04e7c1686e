//! The cast suite.

use aten_native::{Device, ScalarType, Tensor};
use serde_json::json;

use crate::step::{Failure, Outcome, Step, observed};
use crate::words::{from_words, word_size, words};

pub fn run(step: Step, device: Device) -> Outcome {
    if step.op() != "cast" {
        return step.unknown();
    }
    let bits = step.get::<Vec<&str>>("bits")?.into_iter().map(|word| u64::from_str_radix(word, 16));
    let bits: Vec<_> =
        bits.collect::<Result<_, _>>().map_err(|why| Failure::Broken(why.to_string()))?;
    let source = observed(from_words(&bits, step.get("from")?))?.to_device(device)?;
    let result = source.to_dtype(step.get("to")?)?;
    Ok(json!({"bits": observed(spelled(&result))?}))
}

fn spelled(tensor: &Tensor) -> Outcome<Vec<String>> {
    let (words, digits) = (words(tensor)?, 2 * word_size(tensor.dtype()));
    let part = match tensor.dtype() {
        ScalarType::ComplexFloat => ScalarType::Float,
        ScalarType::ComplexDouble => ScalarType::Double,
        real => real,
    };
    let values = from_words(&words, part)?.to_dtype(ScalarType::Double)?.to_vec::<f64>()?;
    let spell = |(word, value): (u64, f64)| match value.is_nan() {
        true => "nan".into(),
        false => format!("{word:0digits$x}"),
    };
    Ok(words.into_iter().zip(values).map(spell).collect())
}
