//! A tensor's layout, kept after the tensor is gone.

use c10_core::{TensorImpl, bail, wrap_dim};

use crate::{Error, Int, MemoryFormat, Result, Strided, SymInt, layout, view};

/// Sizes, strides and an offset, plain or symbolic, as autograd saves them for a backward pass.
///
/// The default has rank 0 and, unlike a scalar, no elements.
///
/// ```
/// use aten_geometry::{ShapeEnv, TensorGeometry};
/// let rows = ShapeEnv::new().symbol("rows", 2.., None)?;
/// let geometry = TensorGeometry::from_sizes(&[rows, 3.into()])?.transpose(0, 1)?;
/// assert_eq!(geometry.sym_numel().to_string(), "3*rows");
/// assert!(!geometry.is_contiguous()? && geometry.sizes().is_err());
/// # Ok::<(), aten_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorGeometry {
    symbolic: Strided<SymInt>,
    /// The same, if no part of it is symbolic.
    plain: Option<Strided>,
    numel: SymInt,
}

impl TensorGeometry {
    /// A geometry with the given parts, which are `i64` or [`SymInt`].
    ///
    /// # Errors
    /// The parts are not a valid [`Strided`].
    pub fn new<I: Int + Into<SymInt>>(sizes: &[I], strides: &[I], offset: I) -> Result<Self> {
        Self::of(&Strided::new(sizes, strides, offset)?)
    }

    /// The row-major geometry of `sizes`. Each stride is the plain product of the later sizes, so
    /// it can be 0 where a tensor's would not.
    ///
    /// # Errors
    /// A size is negative, there are too many, or a stride overflows.
    pub fn from_sizes<I: Int + Into<SymInt>>(sizes: &[I]) -> Result<Self> {
        Self::of(&Strided::from_fn(sizes.len(), I::from(0), |dim| {
            Ok((sizes[dim].clone(), layout::numel(&sizes[dim + 1..])?))
        })?)
    }

    fn of<I: Int + Into<SymInt>>(strided: &Strided<I>) -> Result<Self> {
        let symbolic: Strided<SymInt> = strided.try_map(|part| Ok(part.clone().into()))?;
        let is_plain = !symbolic.is_symbolic();
        let plain = is_plain.then(|| symbolic.try_map(Int::guard_int)).transpose()?;
        Ok(Self { numel: symbolic.numel(), symbolic, plain })
    }

    /// The number of dimensions.
    pub fn dim(&self) -> i64 {
        self.symbolic.rank() as i64
    }

    /// Whether a size, a stride or the offset is symbolic.
    pub fn is_symbolic(&self) -> bool {
        self.plain.is_none()
    }

    /// Whether the elements are row-major and back to back.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    pub fn is_contiguous(&self) -> Result<bool> {
        layout::is_contiguous(self.sym_sizes(), self.sym_strides(), MemoryFormat::Contiguous)
    }

    /// The layout, for the functions of [`view`] and [`overlap`](crate::overlap).
    ///
    /// # Errors
    /// The geometry is symbolic. So it is for every accessor without `sym_` in its name.
    pub fn strided(&self) -> Result<&Strided> {
        match &self.plain {
            Some(plain) => Ok(plain),
            None => bail!(Symbolic, "{:?} is symbolic; use the `sym_` methods", self.symbolic),
        }
    }

    /// The size of each dimension.
    ///
    /// # Errors
    /// The geometry is symbolic.
    pub fn sizes(&self) -> Result<&[i64]> {
        Ok(self.strided()?.sizes())
    }

    /// The step, in elements, along each dimension.
    ///
    /// # Errors
    /// The geometry is symbolic.
    pub fn strides(&self) -> Result<&[i64]> {
        Ok(self.strided()?.strides())
    }

    /// The size of one dimension, which may count from the end.
    ///
    /// # Errors
    /// `dim` is out of range, or the geometry is symbolic.
    pub fn size(&self, dim: i64) -> Result<i64> {
        entry(self.sizes()?, dim)
    }

    /// The stride of one dimension, which may count from the end.
    ///
    /// # Errors
    /// `dim` is out of range, or the geometry is symbolic.
    pub fn stride(&self, dim: i64) -> Result<i64> {
        entry(self.strides()?, dim)
    }

    /// The position of the first element.
    ///
    /// # Errors
    /// The geometry is symbolic.
    pub fn storage_offset(&self) -> Result<i64> {
        Ok(self.strided()?.offset())
    }

    /// The number of elements.
    ///
    /// # Errors
    /// The geometry is symbolic.
    pub fn numel(&self) -> Result<i64> {
        self.strided().and_then(|_| self.numel.guard_int())
    }

    /// The layout, symbolic or not.
    pub fn sym_strided(&self) -> &Strided<SymInt> {
        &self.symbolic
    }

    /// The sizes, symbolic or not.
    pub fn sym_sizes(&self) -> &[SymInt] {
        self.symbolic.sizes()
    }

    /// The strides, symbolic or not.
    pub fn sym_strides(&self) -> &[SymInt] {
        self.symbolic.strides()
    }

    /// The size of one dimension, symbolic or not.
    ///
    /// # Errors
    /// `dim` is out of range.
    pub fn sym_size(&self, dim: i64) -> Result<SymInt> {
        entry(self.sym_sizes(), dim)
    }

    /// The stride of one dimension, symbolic or not.
    ///
    /// # Errors
    /// `dim` is out of range.
    pub fn sym_stride(&self, dim: i64) -> Result<SymInt> {
        entry(self.sym_strides(), dim)
    }

    /// The position of the first element, symbolic or not.
    pub fn sym_storage_offset(&self) -> SymInt {
        self.symbolic.offset()
    }

    /// The number of elements, symbolic or not.
    pub fn sym_numel(&self) -> SymInt {
        self.numel.clone()
    }

    /// The geometry with two dimensions swapped. They may count from the end.
    ///
    /// # Errors
    /// A dimension is out of range. At rank 0 all are.
    pub fn transpose(&self, dim0: i64, dim1: i64) -> Result<Self> {
        wrap_dim(dim0, self.symbolic.rank())?;
        Self::of(&view::transpose(&self.symbolic, dim0, dim1)?)
    }

    /// Lets `change` rewrite the sizes, the strides and the offset, and then works out the rest.
    ///
    /// # Errors
    /// What it leaves is not a valid [`Strided`]. Then the geometry stays as it was.
    #[doc(alias = "recompute", alias = "mutable_storage_offset")]
    #[doc(alias = "mutable_sizes", alias = "mutable_strides")]
    pub fn edit(
        &mut self,
        change: impl FnOnce(&mut Vec<SymInt>, &mut Vec<SymInt>, &mut SymInt),
    ) -> Result<()> {
        let (mut sizes, mut strides) = (self.sym_sizes().to_vec(), self.sym_strides().to_vec());
        let mut offset = self.sym_storage_offset();
        change(&mut sizes, &mut strides, &mut offset);
        *self = Self::new(&sizes, &strides, offset)?;
        Ok(())
    }
}

fn entry<I: Int>(values: &[I], dim: i64) -> Result<I> {
    Ok(values[wrap_dim(dim, values.len())?].clone())
}

impl Default for TensorGeometry {
    fn default() -> Self {
        let scalar = Self::from_sizes::<i64>(&[]).expect("a scalar's layout is valid");
        Self { numel: 0.into(), ..scalar }
    }
}

/// Takes what the tensor reports, so a subclass is asked. A nested tensor is refused.
impl TryFrom<&TensorImpl> for TensorGeometry {
    type Error = Error;

    fn try_from(tensor: &TensorImpl) -> Result<Self> {
        Self::new(&tensor.sym_sizes()?, &tensor.sym_strides()?, tensor.sym_storage_offset()?)
    }
}
