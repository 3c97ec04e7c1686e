//! The candle contestant. Its CPU copies and casts use one thread whatever `--threads` says.

use std::hint::black_box;

use bench::{
    CAT_INPUTS, CAT_SHAPE, Check, CopyCase, Element, HEADS, Kind, PADDING, Ragged, Reading, View,
    input, measure, serve_with_rayon, time,
};
use candle_core::{DType, Device, Result, Storage, Tensor, Var, WithDType};
use half::{bf16, f16};

const CPU: &Device = &Device::Cpu;

fn tensor<T: Element + WithDType>(shape: &[usize], start: usize) -> Result<Tensor> {
    Tensor::from_vec(input::<T>(shape, start), shape, CPU)
}

fn check_elements<T: Element + WithDType>(check: &mut Check, part: &Tensor) -> Result<()> {
    let part = part.contiguous()?;
    let (storage, layout) = part.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { unreachable!("every tensor is on the CPU") };
    let elements = &storage.as_slice::<T>()?[layout.start_offset()..][..part.elem_count()];
    elements.iter().for_each(|value| check.word(value.bits()));
    Ok(())
}

fn check_layouts(parts: &[Tensor]) -> Check {
    let mut check = Check::default();
    for part in parts {
        check.layout(part.dims(), part.stride().iter().copied());
    }
    check
}

fn check_parts(parts: &[Tensor]) -> Result<u64> {
    let mut check = check_layouts(parts);
    for part in parts {
        match part.dtype() {
            DType::U8 => check_elements::<u8>(&mut check, part),
            DType::F16 => check_elements::<f16>(&mut check, part),
            DType::BF16 => check_elements::<bf16>(&mut check, part),
            _ => check_elements::<f32>(&mut check, part),
        }?;
    }
    Ok(check.0)
}

/// Measures an operation whose result `split` turns into the parts to check.
fn measure_parts<R>(
    op: impl Fn() -> Result<R>,
    split: impl FnOnce(&R) -> Result<Vec<Tensor>>,
) -> Result<Reading> {
    let check = Some(check_parts(&split(&op()?)?)?);
    let ns = time(|| op().expect("the first call succeeded"));
    Ok(Reading { ns, check })
}

fn measure_dense(op: impl Fn() -> Result<Tensor>) -> Result<Reading> {
    measure_parts(op, |result| Ok(vec![result.clone()]))
}

/// `Var::set` is candle's one copy-into with a strided source; it cannot cast.
fn measure_copy_into(src: &Tensor) -> Result<Reading> {
    let dst = Var::zeros(src.shape(), src.dtype(), CPU)?;
    measure_parts(|| dst.set(black_box(src)), |()| Ok(vec![dst.detach()]))
}

fn meta(op: &str) -> Result<Option<Reading>> {
    let x = tensor::<f32>(&[4, 6, 8], 0)?;
    let x4 = tensor::<f32>(&[2, 4, 6, 8], 0)?;
    let thin = tensor::<f32>(&[4, 1, 8], 0)?;
    let tiny = tensor::<f32>(&[4, 4], 0)?.t()?;
    Ok(Some(match op {
        "empty" => measure(
            // SAFETY: the elements are never read.
            || unsafe { Tensor::empty(black_box((2, 3)), DType::F32, CPU) }.expect("tiny"),
            |result| check_layouts(std::slice::from_ref(result)).0,
        ),
        "transpose" => measure_dense(|| black_box(&x).transpose(0, 2))?,
        "narrow" => measure_dense(|| black_box(&x).narrow(1, 1, 4))?,
        "select" => measure_dense(|| black_box(&x).get_on_dim(1, 2))?,
        "permute" => measure_dense(|| black_box(&x4).permute((0, 2, 3, 1)))?,
        "view" => measure_dense(|| black_box(&x).reshape((24, 8)))?,
        "unsqueeze" => measure_dense(|| black_box(&x).unsqueeze(1))?,
        "expand" => measure_dense(|| black_box(&thin).expand((4, 6, 8)))?,
        "detach" => measure_dense(|| Ok(black_box(&x).detach()))?,
        "chain" => measure_dense(|| {
            let view = black_box(&x4).reshape((8, 6, 8))?.transpose(0, 1)?;
            view.narrow(1, 2, 4)?.get_on_dim(2, 3)?.unsqueeze(0)
        })?,
        "copy_4x4" => measure_copy_into(&tiny)?,
        "contiguous_4x4" => measure_dense(|| black_box(&tiny).contiguous())?,
        _ => return Ok(None),
    }))
}

fn copy(case: &CopyCase) -> Result<Reading> {
    let base = match case.from {
        Kind::U8 => tensor::<u8>(case.shape, 0),
        Kind::F16 => tensor::<f16>(case.shape, 0),
        Kind::BF16 => tensor::<bf16>(case.shape, 0),
        Kind::F32 => tensor::<f32>(case.shape, 0),
    }?;
    let src = match case.view {
        View::Whole => base,
        View::Permute(order) => base.permute(order)?,
        View::Step2 => base.unfold(1, 1, 2)?.squeeze(2)?,
        View::Broadcast => base.broadcast_left(case.shape)?,
    };
    if case.from == case.to {
        return measure_copy_into(&src);
    }
    let dtype = match case.to {
        Kind::U8 => DType::U8,
        Kind::F16 => DType::F16,
        Kind::BF16 => DType::BF16,
        Kind::F32 => DType::F32,
    };
    measure_dense(|| src.to_dtype(dtype))
}

fn alloc(op: &str) -> Result<Option<Reading>> {
    Ok(Some(match op {
        "contiguous" => {
            let src = tensor::<f32>(&[4096, 4096], 0)?.t()?;
            measure_dense(|| src.contiguous())?
        }
        "cat" => {
            let numel: usize = CAT_SHAPE.iter().product();
            let parts = collect(0..CAT_INPUTS, |i| tensor::<f32>(&CAT_SHAPE, i * numel))?;
            measure_dense(|| Tensor::cat(&parts, 2))?
        }
        _ => return Ok(None),
    }))
}

fn collect<T>(
    items: impl ExactSizeIterator<Item = T>,
    make: impl Fn(T) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::with_capacity(items.len());
    for item in items {
        tensors.push(make(item)?);
    }
    Ok(tensors)
}

fn nested(batch: &Ragged, op: &str) -> Result<Option<Reading>> {
    let spans = batch.spans();
    let [count, longest, width] = batch.padded_shape();
    let unbind = |packed: &Tensor| collect(spans.iter(), |&(at, len)| packed.narrow(0, at, len));
    Ok(Some(match op {
        "pack" => {
            let list =
                collect(spans.iter(), |&(at, len)| tensor::<f32>(&[len, width], at * width))?;
            measure_parts(|| Tensor::cat(&list, 0), unbind)?
        }
        "to_padded" => {
            let packed = tensor::<f32>(&batch.packed_shape(), 0)?;
            measure_dense(|| {
                let rows = Tensor::full(PADDING, (count * longest, width), CPU)?.contiguous()?;
                for (i, &(at, len)) in spans.iter().enumerate() {
                    rows.slice_set(&packed.narrow(0, at, len)?, 0, i * longest)?;
                }
                rows.reshape((count, longest, width))
            })?
        }
        "from_padded" => {
            let padded = tensor::<f32>(&batch.padded_shape(), 0)?;
            let component = |(i, &len)| padded.get(i)?.narrow(0, 0, len);
            let op = || Tensor::cat(&collect(batch.lengths.iter().enumerate(), component)?, 0);
            measure_parts(op, unbind)?
        }
        "heads" => {
            let packed = tensor::<f32>(&batch.packed_shape(), 0)?;
            let views = collect(unbind(&packed)?.iter(), |part| {
                part.reshape(((), HEADS, width / HEADS))?.transpose(0, 1)
            })?;
            measure_parts(
                || Tensor::cat(&collect(views.iter(), Tensor::flatten_all)?, 0),
                |flat| {
                    collect(spans.iter(), |&(at, len)| {
                        let part = flat.narrow(0, at * width, len * width)?;
                        part.reshape((HEADS, len, width / HEADS))
                    })
                },
            )?
        }
        "unbind" => {
            let packed = tensor::<f32>(&batch.packed_shape(), 0)?;
            measure_parts(|| unbind(&packed), |parts| Ok(parts.clone()))?
        }
        _ => return Ok(None),
    }))
}

fn run(name: &str) -> Result<Option<Reading>> {
    if let Some(case) = CopyCase::named(name) {
        return copy(&case).map(Some);
    }
    if let Some((batch, op)) = Ragged::named(name) {
        return nested(&batch, op);
    }
    match name.split_once('.') {
        Some(("meta", op)) => meta(op),
        Some(("alloc", op)) => alloc(op),
        _ => Ok(None),
    }
}

fn main() {
    serve_with_rayon(|name| run(name).unwrap_or_else(|error| panic!("{name}: {error}")));
}
