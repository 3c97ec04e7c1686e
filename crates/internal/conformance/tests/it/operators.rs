//! Replays the calls of ATen's overloads. `FORMAT-operators.md` says what is compared.

use std::io::{BufRead, BufReader};

use aten_native::dispatch::{Returned, Value};
use aten_native::{
    Complex64, Device, Generator, Result, Scalar, ScalarType, Tensor, TensorImpl, registry,
};
use serde_json::Value as Json;

fn dtype(name: &Json) -> ScalarType {
    use ScalarType::*;
    let names =
        ["bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "c64", "c128"];
    let dtypes = [
        Bool,
        Byte,
        Char,
        Short,
        Int,
        Long,
        Half,
        BFloat16,
        Float,
        Double,
        ComplexFloat,
        ComplexDouble,
    ];
    dtypes[names.iter().position(|it| name == it).unwrap()]
}

fn real(number: &Json) -> f64 {
    number.as_f64().unwrap_or_else(|| number.as_str().unwrap().parse().unwrap())
}

fn integers(list: &Json) -> Vec<i64> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_i64().unwrap_or_else(|| it.as_bool().unwrap().into()))
        .collect()
}

/// Its values in row-major order.
fn values(recorded: &Json) -> Result<Tensor> {
    let (dtype, sizes) = (dtype(&recorded["dtype"]), integers(&recorded["sizes"]));
    let reals = || recorded["values"].as_array().unwrap().iter().map(real).collect::<Vec<_>>();
    match dtype {
        _ if dtype.is_complex() => Tensor::from_vec(
            reals().chunks(2).map(|it| Complex64::new(it[0], it[1])).collect(),
            sizes,
        ),
        // A cast would give a NaN the sign that PyTorch's vector cast gives it.
        ScalarType::BFloat16 => {
            Tensor::from_vec(reals().into_iter().map(aten_native::bf16::from_f64).collect(), sizes)
        }
        _ if dtype.is_floating_point() => Tensor::from_vec(reals(), sizes),
        _ => Tensor::from_vec(integers(&recorded["values"]), sizes),
    }?
    .to_dtype(dtype)
}

fn tensor(recorded: &Json, device: Device) -> Result<TensorImpl> {
    let (values, strides) = (values(recorded)?, integers(&recorded["strides"]));
    let tensor = Tensor::empty_strided(values.sizes()?, &strides, values.dtype(), device)?;
    let once = |x: &Tensor| {
        (0..)
            .zip(&strides)
            .filter(|it| *it.1 == 0)
            .try_fold(x.clone(), |x, (dim, _)| x.slice(dim, 0, 1, 1))
    };
    once(&tensor)?.copy_(&once(&values)?)?;
    Ok(tensor.into())
}

/// The results, and how far the version of each tensor that is written has moved.
fn call(case: &Json, device: Device) -> Result<(Vec<Tensor>, Vec<i64>)> {
    let overload = registry::find(&format!("aten::{}", case["name"].as_str().unwrap())).unwrap();
    let given = case["arguments"].as_array().unwrap();
    let listed = |it: &'_ Json| it.as_array().cloned().unwrap_or_else(|| vec![it.clone()]);
    let tensors = given.iter().map(|it| {
        listed(it).iter().filter(|it| it["sizes"].is_array()).map(|it| tensor(it, device)).collect()
    });
    let tensors: Vec<Vec<_>> = tensors.collect::<Result<_>>()?;
    let lists: Vec<Vec<_>> =
        given.iter().map(|it| listed(it).iter().filter_map(Json::as_i64).collect()).collect();
    let arguments =
        given.iter().zip(tensors.iter().zip(&lists)).map(|(it, (tensors, list))| match it {
            Json::Null => Value::None,
            Json::Bool(truth) => Value::Bool(*truth),
            Json::Number(_) => Value::Int(list[0]),
            Json::String(text) => Value::Text(text),
            Json::Array(_) if tensors.is_empty() => Value::Ints(list),
            Json::Array(_) => Value::Tensors(tensors),
            _ if !tensors.is_empty() => Value::Tensor(&tensors[0]),
            _ if !it["im"].is_null() => {
                Value::Scalar(Scalar::Complex(Complex64::new(real(&it["re"]), real(&it["im"]))))
            }
            _ if !it["re"].is_null() => Value::Float(real(&it["re"])),
            _ => Value::Dtype(dtype(&it["dtype"])),
        });
    let written =
        overload.schema().parameters().iter().zip(&tensors).filter(|it| it.0.is_written());
    let versions = || written.clone().map(|it| i64::from(it.1[0].version_counter().unwrap().get()));
    let (before, _seeded) =
        (versions().collect::<Vec<_>>(), Generator::new(case["seed"].as_u64().unwrap()).enter());
    let results = match overload.call(arguments.collect())? {
        Returned::Tensor(tensor) => vec![tensor],
        Returned::Tensors(tensors) => tensors,
        other => panic!("{other:?}"),
    };
    let results: Vec<Tensor> = results.into_iter().map(|it| it.try_into().unwrap()).collect();
    // A GPU reports a bad index when a result is read.
    for result in results.iter().filter(|it| it.device().is_cuda()) {
        result.to_device(Device::CPU)?;
    }
    Ok((results, versions().zip(before).map(|(now, then)| now - then).collect()))
}

/// The strides of the dimensions that have more than one element.
fn outline(dtype: ScalarType, sizes: &[i64], strides: &[i64]) -> String {
    let moving = sizes.iter().zip(strides).filter(|it| *it.0 > 1 && !sizes.contains(&0));
    format!("{dtype} {sizes:?} {:?}", moving.map(|it| it.1).collect::<Vec<_>>())
}

fn are_same(found: &Tensor, wanted: &Tensor, name: &str, precision: ScalarType) -> Result<bool> {
    let found = &found.to_device(Device::CPU)?;
    let is_exact =
        ["rand", "bernoulli"].contains(&name) || found.dtype().can_cast(ScalarType::Long);
    let tolerance = match precision {
        _ if is_exact => return found.equal(wanted),
        ScalarType::BFloat16 => 2e-2,
        ScalarType::Half => 3e-3,
        ScalarType::Float | ScalarType::ComplexFloat => 1e-5,
        _ => 1e-12,
    };
    let wide = |it: &Tensor| it.to_dtype(ScalarType::ComplexDouble)?.to_vec::<Complex64>();
    // Which of two zeros is the larger, and the sign of a rest of zero, depend on PyTorch's
    // instruction set.
    let has_signs = !(found.dtype().is_complex()
        || ["max", "min", "fmax", "remainder", "relu", "msort"]
            .iter()
            .any(|it| name.starts_with(it)));
    Ok(wide(found)?.into_iter().zip(wide(wanted)?).all(|(a, b)| match a == b {
        true => !has_signs || a.re.is_sign_negative() == b.re.is_sign_negative(),
        false => {
            a.is_nan() && b.is_nan()
                || b.is_finite() && (a - b).norm() <= tolerance * b.norm().max(1.0)
        }
    }))
}

fn difference(case: &Json, device: Device) -> Option<String> {
    let name = case["name"].as_str().unwrap();
    let (results, versions) = match (call(case, device), case["error"] == true) {
        (Err(_), true) => return None,
        (Err(error), false) => return Some(error.to_string()),
        (Ok((results, _)), true) => return Some(format!("it is not refused: {results:?}")),
        (Ok(outcome), false) => outcome,
    };
    let recorded = case["results"].as_array().unwrap();
    let found: Vec<_> = results
        .iter()
        .map(|it| outline(it.dtype(), it.sizes().unwrap(), it.strides().unwrap()))
        .collect();
    let wanted: Vec<_> = recorded
        .iter()
        .map(|it| outline(dtype(&it["dtype"]), &integers(&it["sizes"]), &integers(&it["strides"])))
        .collect();
    if (&found, &versions) != (&wanted, &integers(&case["versions"])) {
        return Some(format!("{found:?} {versions:?}, and not {wanted:?} {}", case["versions"]));
    }
    let inputs = case["arguments"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["sizes"].is_array())
        .map(|it| dtype(&it["dtype"]));
    // An `out` tensor may be wider than what was computed, and integers are computed as `Float`.
    let computed = inputs
        .take(usize::from(name.ends_with(".out")))
        .map(|it| if it.can_cast(ScalarType::Long) { ScalarType::Float } else { it });
    let differs = |(found, recorded): &(&Tensor, &Json)| {
        let precision = computed
            .clone()
            .chain([found.dtype()])
            .min_by_key(|it| it.item_size() / (1 + usize::from(it.is_complex())))
            .unwrap();
        !device.is_meta() && !are_same(found, &values(recorded).unwrap(), name, precision).unwrap()
    };
    results.iter().zip(recorded).find(differs).map(|(found, _)| format!("it gives {found:?}"))
}

/// `OPERATOR_CASES=FILE` replays another recording, which is not compressed.
fn replay(device: Device, is_wanted: impl Fn(&Json) -> bool) {
    let stored =
        flate2::read::GzDecoder::new(&include_bytes!("../../cases/operators.jsonl.gz")[..]);
    let file: Box<dyn std::io::Read> = std::env::var("OPERATOR_CASES")
        .map_or(Box::new(stored), |it| Box::new(std::fs::File::open(it).unwrap()));
    let cases: Vec<Json> = BufReader::new(file)
        .lines()
        .map(|it| serde_json::from_str(&it.unwrap()).unwrap())
        .filter(is_wanted)
        .collect();
    let failures: Vec<_> = cases
        .iter()
        .filter_map(|case| {
            Some(format!("{case}\n  {}", difference(case, device)?.replace('\n', "")))
        })
        .collect();
    assert!(
        cases.len() > 5000 && failures.is_empty(),
        "{} of {} differ:\n{}",
        failures.len(),
        cases.len(),
        failures.join("\n")
    );
}

#[test]
fn the_overloads_do_as_pytorchs_did() {
    replay(Device::CPU, |_| true);
}

#[test]
fn meta_tensors_get_the_same_sizes_dtypes_and_strides() {
    replay(Device::META, |case| {
        case["error"] != true && !["nonzero", "masked_select"].iter().any(|it| case["name"] == *it)
    });
}

#[cfg(feature = "cuda")]
#[test]
fn on_cuda_they_do_so_too() {
    if let Some(driver) = cuda_standin::install() {
        aten_native::cuda::set_memory_caching(matches!(driver, cuda_standin::Driver::Real));
        replay(Device::CUDA, |_| true);
    }
}
