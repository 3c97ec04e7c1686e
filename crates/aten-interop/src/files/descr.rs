//! How NumPy describes an array: its type string, such as `<f4`, and its order.

use c10_core::{Result, ScalarType, Strided, bail};

use crate::files::errors::Quoted;

/// Each dtype's spellings, first the one that NumPy writes. C's `long` is as on 64-bit Unix.
const SHARED: [(&str, ScalarType); 14] = [
    ("b1 ? bool bool_ bool8", ScalarType::Bool),
    ("i1 b int8 byte", ScalarType::Char),
    ("i2 h int16 short", ScalarType::Short),
    ("i4 i int32 intc", ScalarType::Int),
    ("i8 l q n p int64 int int_ intp long longlong", ScalarType::Long),
    ("u1 B uint8 ubyte", ScalarType::Byte),
    ("u2 H uint16 ushort", ScalarType::UInt16),
    ("u4 I uint32 uintc", ScalarType::UInt32),
    ("u8 L Q N P uint64 uint uintp ulong ulonglong", ScalarType::UInt64),
    ("f2 e float16 half", ScalarType::Half),
    ("f4 f float32 single", ScalarType::Float),
    ("f8 d float64 double float float_", ScalarType::Double),
    ("c8 F complex64 csingle", ScalarType::ComplexFloat),
    ("c16 D complex128 cdouble complex complex_", ScalarType::ComplexDouble),
];

/// The dtype and whether it is big-endian, or else a name for what tensors lack.
pub fn parse(descr: &str) -> Result<(ScalarType, bool), String> {
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    if let Some(&(_, dtype)) =
        SHARED.iter().find(|(known, _)| known.split(' ').any(|it| it == code))
    {
        let native = !descr.starts_with(['<', '>']);
        return Ok((dtype, descr.starts_with('>') || native && cfg!(target_endian = "big")));
    }
    let family = match code.as_bytes() {
        [b'[', ..] => "structured",
        [b'O', ..] => "object",
        [b'U', ..] => "unicode string",
        [b'S', ..] => "byte string",
        [b'V', ..] => "void",
        [b'M', ..] => "datetime64",
        [b'm', ..] => "timedelta64",
        b"f16" => "float128, long double",
        b"c32" => "complex256",
        _ => "unknown",
    };
    Err(format!("{} ({family})", Quoted(descr)))
}

pub fn format(dtype: ScalarType, big_endian: bool) -> Result<String> {
    let Some((code, _)) = SHARED.iter().find(|(_, known)| *known == dtype) else {
        bail!(Dtype, "NumPy has no dtype {dtype}; cast it, or save it as .safetensors or .pt");
    };
    let order = match (dtype.item_size(), big_endian) {
        (1, _) => '|',
        (_, true) => '>',
        (_, false) => '<',
    };
    Ok(format!("{order}{}", code.split(' ').next().unwrap_or(code)))
}

pub fn layout(sizes: &[i64], fortran_order: bool) -> Result<Strided> {
    if !fortran_order {
        return Strided::contiguous(sizes);
    }
    let reversed = |dims: &[i64]| dims.iter().rev().copied().collect::<Vec<_>>();
    Strided::new(sizes, &reversed(Strided::contiguous(&reversed(sizes))?.strides()), 0)
}
