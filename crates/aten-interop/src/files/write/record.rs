//! A tensor about to be written: all that a header needs, and how to get its data later.

use aten_native::{NestedLayout, Tensor};
use c10_core::{Result, ScalarType, Strided, bail, ensure};

use super::data::Data;
use crate::files::read::catalog::View;
use crate::files::{SIZES_SUFFIX, VALUES_SUFFIX};

/// The dtype in the file.
pub enum Stored {
    Known(ScalarType),
    /// One of safetensors that no tensor has. Its data passes as bytes.
    Foreign(String),
    /// It is no tensor, but the bytes of the member of a `.npz` that has the record's name.
    Member,
}

/// Elements that are written in row-major order, cast to the record's dtype.
pub struct Part<'a> {
    pub data: Data<'a>,
    /// The components to take from `data`, which then is their buffer.
    pub components: Option<NestedLayout>,
    /// The sizes that it takes up. Where they exceed its own, zeros follow.
    pub sizes: Vec<i64>,
    /// The tensors to name if the cast loses values. With none, it is not checked.
    pub checked_as: Vec<String>,
}

impl<'a> Part<'a> {
    pub fn dense(data: Data<'a>) -> Result<Self> {
        Ok(Self { sizes: data.sizes()?.to_vec(), data, components: None, checked_as: Vec::new() })
    }

    pub fn nested(buffer: Data<'a>, layout: NestedLayout) -> Self {
        let sizes = vec![layout.numel()];
        Self { data: buffer, components: Some(layout), sizes, checked_as: Vec::new() }
    }
}

/// What a record's elements are to a reader.
#[derive(Clone)]
pub enum Form {
    /// One dense tensor, which may keep the strides of its data where the format has strides.
    Strided,
    RowMajor,
    /// The one part is the transpose of what the header describes.
    ColumnMajor,
    /// The components of a nested tensor with the sizes of this layout, end to end.
    Nested(NestedLayout),
    /// The values or the sizes of a nested tensor.
    PartOfNested,
}

/// Its data is that of its parts, end to end.
pub struct Record<'a> {
    pub name: String,
    pub dtype: Stored,
    pub sizes: Vec<i64>,
    pub form: Form,
    pub parts: Vec<Part<'a>>,
    numel: i64,
}

impl<'a> Record<'a> {
    pub fn new(name: &str, dtype: Stored, sizes: Vec<i64>, parts: Vec<Part<'a>>) -> Result<Self> {
        let numel = total_numel(&parts)?;
        Ok(Self { name: name.to_owned(), dtype, sizes, form: Form::RowMajor, parts, numel })
    }

    pub fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn dense(name: &str, dtype: ScalarType, part: Part<'a>) -> Result<Self> {
        Self::new(name, Stored::Known(dtype), part.sizes.clone(), vec![part])
    }

    pub fn nested(
        name: &str,
        dtype: ScalarType,
        layout: NestedLayout,
        parts: Vec<Part<'a>>,
    ) -> Result<Self> {
        let record = Self::new(name, Stored::Known(dtype), vec![layout.numel()], parts)?;
        Ok(record.in_form(Form::Nested(layout)))
    }

    /// A dense tensor of `i64`.
    pub fn integers(name: &str, values: &[i64], sizes: &[usize]) -> Result<Self> {
        let sizes: Vec<_> = sizes.iter().map(|&size| size as i64).collect();
        let data = Data::Tensor(Tensor::from_slice(values, sizes)?);
        Self::dense(name, ScalarType::Long, Part::dense(data)?)
    }

    /// `name.sizes`, which has a row for each component.
    pub fn sizes_of(name: &str, layout: &NestedLayout) -> Result<Self> {
        Self::integers(
            &format!("{name}{SIZES_SUFFIX}"),
            layout.sizes(),
            &[layout.count(), layout.rank() - 1],
        )
    }

    pub fn of_tensor(name: &str, tensor: &Tensor, keep_column_major: bool) -> Result<Self> {
        ensure!(!tensor.device().is_meta(), Device, "a meta tensor has no data to save");
        let dtype = tensor.dtype();
        if let Ok(layout) = tensor.nested_layout() {
            let span = layout.span();
            let buffer = tensor.values()?.narrow(0, span.start, span.end - span.start)?;
            let part = Part::nested(Data::Tensor(buffer), layout.rebased(span.start)?);
            return Self::nested(name, dtype, layout.clone(), vec![part]);
        }
        // As NumPy does, which spares both sides a transpose.
        if keep_column_major && !tensor.is_contiguous() {
            let reversed = tensor.permute((0..tensor.dim()).rev().collect::<Vec<_>>())?;
            if reversed.is_contiguous() {
                let parts = vec![Part::dense(Data::Tensor(reversed))?];
                let record =
                    Self::new(name, Stored::Known(dtype), tensor.sizes()?.to_vec(), parts)?;
                return Ok(record.in_form(Form::ColumnMajor));
            }
        }
        Ok(Self::dense(name, dtype, Part::dense(Data::Tensor(tensor.clone()))?)?
            .in_form(Form::Strided))
    }

    /// Itself, or if it is nested `NAME.values` and `NAME.sizes`.
    pub fn into_dense(self) -> Result<Vec<Self>> {
        let Form::Nested(layout) = &self.form else { return Ok(vec![self]) };
        let sizes = Self::sizes_of(&self.name, layout)?;
        let values = Self { name: format!("{}{VALUES_SUFFIX}", self.name), ..self };
        Ok([values, sizes].map(|record| record.in_form(Form::PartOfNested)).into())
    }

    /// The dtype in which its data is moved.
    pub fn moved_as(&self) -> ScalarType {
        match self.dtype {
            Stored::Known(dtype) => dtype,
            Stored::Foreign(_) | Stored::Member => ScalarType::Byte,
        }
    }

    /// The size of its data, saturating.
    pub fn bytes(&self) -> u64 {
        (self.numel as u64).saturating_mul(self.moved_as().item_size() as u64)
    }
}

fn total_numel(parts: &[Part<'_>]) -> Result<i64> {
    parts.iter().try_fold(0i64, |total, part| {
        match total.checked_add(Strided::contiguous(&part.sizes)?.numel()) {
            Some(total) => Ok(total),
            None => bail!(Overflow, "it has more than 2^63 elements"),
        }
    })
}

/// Records that go into one file.
#[derive(Default)]
pub struct Bundle<'a> {
    pub records: Vec<Record<'a>>,
    /// In a checkpoint, the records are storages and these are the tensors over them.
    pub tensors: Vec<Described>,
    /// Casts that are checked apart from the records, since those hold other elements too.
    pub probes: Vec<Record<'a>>,
}

/// A tensor of a checkpoint.
pub struct Described {
    /// Which of the records that were given it stands for.
    pub number: usize,
    pub name: String,
    /// Itself, or the four parts of a nested tensor. Each `blob` is a record of the bundle.
    pub views: Vec<View>,
}

impl Bundle<'_> {
    pub fn bytes(&self) -> u64 {
        self.records.iter().map(Record::bytes).fold(0, u64::saturating_add)
    }

    /// The names that a reader finds.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let records = self.records.iter().filter(|_| self.tensors.is_empty());
        records.map(|record| &*record.name).chain(self.tensors.iter().map(|tensor| &*tensor.name))
    }
}
