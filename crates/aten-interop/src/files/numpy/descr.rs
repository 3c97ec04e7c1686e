//! NumPy's type strings, such as `<f4`.

use c10_core::{Result, ScalarType, bail};

use crate::files::errors::Quoted;

const SHARED: [(&str, ScalarType); 14] = [
    ("b1", ScalarType::Bool),
    ("i1", ScalarType::Char),
    ("i2", ScalarType::Short),
    ("i4", ScalarType::Int),
    ("i8", ScalarType::Long),
    ("u1", ScalarType::Byte),
    ("u2", ScalarType::UInt16),
    ("u4", ScalarType::UInt32),
    ("u8", ScalarType::UInt64),
    ("f2", ScalarType::Half),
    ("f4", ScalarType::Float),
    ("f8", ScalarType::Double),
    ("c8", ScalarType::ComplexFloat),
    ("c16", ScalarType::ComplexDouble),
];

/// The dtype and whether it is big-endian, or else a name for what tensors lack.
pub fn parse(descr: &str) -> Result<(ScalarType, bool), String> {
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    if let Some(&(_, dtype)) = SHARED.iter().find(|(known, _)| *known == code) {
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
        bail!(Dtype, "NumPy has no dtype {dtype}; cast it, or save it as .safetensors");
    };
    let order = match (dtype.item_size(), big_endian) {
        (1, _) => '|',
        (_, true) => '>',
        (_, false) => '<',
    };
    Ok(format!("{order}{code}"))
}
