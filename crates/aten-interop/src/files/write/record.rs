//! A tensor about to be written: all that a header needs, and how to get its data later.

use aten_native::Tensor;
use c10_core::{Result, ScalarType, Strided, bail, ensure};

use crate::files::{SIZES_SUFFIX, VALUES_SUFFIX};

/// The dtype in the file.
pub enum Stored {
    Known(ScalarType),
    /// One of safetensors that no tensor has. Its data passes as bytes.
    Foreign(String),
}

/// A tensor whose elements are written in row-major order, cast to the record's dtype.
pub struct Part<'a> {
    pub load: Box<dyn Fn() -> Result<Tensor> + 'a>,
    /// The sizes that it takes up. Where they exceed its own, zeros follow.
    pub sizes: Vec<i64>,
}

impl Part<'_> {
    pub fn of_tensor(tensor: Tensor) -> Result<Self> {
        Ok(Self { sizes: tensor.sizes()?.to_vec(), load: Box::new(move || Ok(tensor.clone())) })
    }
}

/// Its data is that of its parts, end to end.
pub struct Record<'a> {
    pub name: String,
    pub dtype: Stored,
    pub sizes: Vec<i64>,
    /// The one part is the transpose of what the header describes.
    pub column_major: bool,
    pub parts: Vec<Part<'a>>,
    numel: i64,
}

impl<'a> Record<'a> {
    pub fn new(name: String, dtype: Stored, sizes: Vec<i64>, parts: Vec<Part<'a>>) -> Result<Self> {
        let numel = total_numel(&parts)?;
        Ok(Self { name, dtype, sizes, column_major: false, parts, numel })
    }

    /// One record for a dense tensor, two for a nested one.
    pub fn of_tensor(name: &str, tensor: &Tensor, keep_column_major: bool) -> Result<Vec<Self>> {
        ensure!(!tensor.device().is_meta(), Device, "a meta tensor has no data to save");
        if tensor.is_nested() {
            return Self::of_nested(name, tensor, tensor.dtype());
        }
        let mut part = tensor.clone();
        let mut column_major = false;
        // As NumPy does, which spares both sides a transpose.
        if keep_column_major && !tensor.is_contiguous() {
            let reversed = tensor.permute((0..tensor.dim()).rev().collect::<Vec<_>>())?;
            if reversed.is_contiguous() {
                (part, column_major) = (reversed, true);
            }
        }
        let (dtype, sizes) = (Stored::Known(tensor.dtype()), tensor.sizes()?.to_vec());
        let record = Self::new(name.to_owned(), dtype, sizes, vec![Part::of_tensor(part)?])?;
        Ok(vec![Self { column_major, ..record }])
    }

    /// `name.values`, cast to `dtype`, and `name.sizes`.
    pub fn of_nested(name: &str, tensor: &Tensor, dtype: ScalarType) -> Result<Vec<Self>> {
        let pieces = match tensor.is_contiguous() {
            true => vec![tensor.packed_values()?],
            false => tensor.unbind(0)?,
        };
        let parts = pieces.into_iter().map(Part::of_tensor).collect::<Result<_>>()?;
        Ok(vec![Self::values(name, dtype, parts)?, Self::sizes(name, tensor.nested_sizes()?)?])
    }

    /// `name.values` and `name.sizes`, for components that all have `rank` dimensions.
    pub fn packed(
        name: &str,
        dtype: ScalarType,
        rank: usize,
        parts: Vec<Part<'a>>,
    ) -> Result<Vec<Self>> {
        let sizes = Self::sizes(name, sizes_matrix(rank, &parts)?)?;
        Ok(vec![Self::values(name, dtype, parts)?, sizes])
    }

    /// The zero-padded `name`, and `name.sizes`.
    pub fn padded(
        name: &str,
        dtype: ScalarType,
        rank: usize,
        mut parts: Vec<Part<'a>>,
    ) -> Result<Vec<Self>> {
        let sizes = Self::sizes(name, sizes_matrix(rank, &parts)?)?;
        let longest = |dim: usize| parts.iter().map(|part| part.sizes[dim]).max().unwrap_or(0);
        let padded: Vec<_> =
            [parts.len() as i64].into_iter().chain((0..rank).map(longest)).collect();
        Strided::contiguous(&padded)?;
        parts.iter_mut().for_each(|part| part.sizes.copy_from_slice(&padded[1..]));
        Ok(vec![Self::new(name.to_owned(), Stored::Known(dtype), padded, parts)?, sizes])
    }

    fn values(name: &str, dtype: ScalarType, parts: Vec<Part<'a>>) -> Result<Self> {
        let sizes = vec![total_numel(&parts)?];
        Self::new(format!("{name}{VALUES_SUFFIX}"), Stored::Known(dtype), sizes, parts)
    }

    fn sizes(name: &str, matrix: Tensor) -> Result<Self> {
        let (dtype, part) = (Stored::Known(ScalarType::Long), Part::of_tensor(matrix)?);
        Self::new(format!("{name}{SIZES_SUFFIX}"), dtype, part.sizes.clone(), vec![part])
    }

    /// The dtype in which its data is moved.
    pub fn moved_as(&self) -> ScalarType {
        match self.dtype {
            Stored::Known(dtype) => dtype,
            Stored::Foreign(_) => ScalarType::Byte,
        }
    }

    /// The size of its data, saturating.
    pub fn bytes(&self) -> u64 {
        (self.numel as u64).saturating_mul(self.moved_as().item_size() as u64)
    }
}

fn sizes_matrix(rank: usize, parts: &[Part<'_>]) -> Result<Tensor> {
    let rows: Vec<i64> = parts.iter().flat_map(|part| &part.sizes).copied().collect();
    Tensor::from_vec(rows, [parts.len() as i64, rank as i64])
}

fn total_numel(parts: &[Part<'_>]) -> Result<i64> {
    parts.iter().try_fold(0i64, |total, part| {
        match total.checked_add(Strided::contiguous(&part.sizes)?.numel()) {
            Some(total) => Ok(total),
            None => bail!(Overflow, "it has more than 2^63 elements"),
        }
    })
}
