//! A two-byte handle to an element type, which need not be plain data.

use std::any::{Any, TypeId, type_name};
use std::fmt;

use super::element::dtype_of;
use crate::fork::BriefLock;
use crate::{Error, ErrorKind, Result, ScalarType, bail, ensure};

/// Elements that need constructing, cloning and dropping: a `Vec<T>`, with `T` erased. The vector
/// drops each element exactly once, also when one of `T`'s methods panics.
pub(crate) trait Objects: Any + Send + Sync {
    /// The address and the size in bytes.
    fn raw_parts(&mut self) -> (*mut u8, usize);

    /// Overwrites the first `count` elements with clones of those at `source`.
    ///
    /// # Safety
    /// `source` points to `count` elements of this type, which nobody writes meanwhile.
    unsafe fn clone_from_raw(&mut self, source: *const u8, count: usize);
}

impl<T: Clone + Send + Sync + 'static> Objects for Vec<T> {
    fn raw_parts(&mut self) -> (*mut u8, usize) {
        let nbytes = size_of_val(self.as_slice());
        (self.as_mut_ptr().cast(), nbytes)
    }

    unsafe fn clone_from_raw(&mut self, source: *const u8, count: usize) {
        // SAFETY: the caller promises `count` readable elements of `T`.
        self[..count].clone_from_slice(unsafe { std::slice::from_raw_parts(source.cast(), count) });
    }
}

#[derive(Clone, Copy)]
struct ObjectType {
    id: TypeId,
    name: &'static str,
    item_size: usize,
    construct: fn(usize) -> Result<Box<dyn Objects>>,
}

static OBJECT_TYPES: BriefLock<Vec<ObjectType>> = BriefLock::new(Vec::new());

/// An element type: a [`ScalarType`], any other Rust type such as `String`, or none yet.
///
/// ```
/// use c10_core::{ScalarType, TypeMeta};
/// assert_eq!(TypeMeta::of::<f32>()?, ScalarType::Float);
/// assert_eq!(TypeMeta::of::<String>()?.scalar_type(), None);
/// # Ok::<(), c10_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeMeta(u16);

impl TypeMeta {
    /// No element type yet. Its item size is 0.
    pub const UNDEFINED: Self = Self(ScalarType::ALL.len() as u16);
    const FIRST_OBJECT: usize = Self::UNDEFINED.0 as usize + 1;

    /// The handle for `T`. Unless `T` is an [`Element`](crate::Element), new elements are made
    /// with `Default`, and their bytes can never be viewed as another type.
    ///
    /// # Errors
    /// `T` has no size, or some 65,000 types have a handle already.
    #[doc(alias = "Make")]
    pub fn of<T: Default + Clone + Send + Sync + 'static>() -> Result<Self> {
        let id = TypeId::of::<T>();
        if let Some(dtype) = dtype_of(id) {
            return Ok(dtype.into());
        }
        let name = type_name::<T>();
        ensure!(size_of::<T>() > 0, Dtype, "`{name}` has no size, so it cannot be an element");
        let mut types = OBJECT_TYPES.lock();
        let index = types.iter().position(|known| known.id == id).unwrap_or(types.len());
        let Ok(code) = u16::try_from(Self::FIRST_OBJECT + index) else {
            bail!(Overflow, "there are too many element types to add `{name}`");
        };
        if index == types.len() {
            types.push(ObjectType {
                id,
                name,
                item_size: size_of::<T>(),
                construct: defaults::<T>,
            });
        }
        Ok(Self(code))
    }

    /// Whether this is the handle for `T`.
    #[inline]
    #[doc(alias = "Match")]
    pub fn is<T: 'static>(self) -> bool {
        match dtype_of(TypeId::of::<T>()) {
            Some(dtype) => self == dtype,
            None => self.object_type().is_some_and(|object| object.id == TypeId::of::<T>()),
        }
    }

    /// The dtype, if this is one.
    #[inline]
    #[doc(alias = "toScalarType")]
    pub fn scalar_type(self) -> Option<ScalarType> {
        ScalarType::ALL.get(usize::from(self.0)).copied()
    }

    /// The size of one element in bytes.
    #[inline]
    #[doc(alias = "itemsize")]
    pub fn item_size(self) -> usize {
        match self.scalar_type() {
            Some(dtype) => dtype.item_size(),
            None => self.object_type().map_or(0, |object| object.item_size),
        }
    }

    /// Whether elements are just bytes, with nothing to construct or drop.
    #[inline]
    pub fn is_plain_data(self) -> bool {
        usize::from(self.0) < Self::FIRST_OBJECT
    }

    /// The dtype's name, or the Rust type's.
    pub fn name(self) -> &'static str {
        match self.scalar_type() {
            Some(dtype) => dtype.name(),
            None => self.object_type().map_or("undefined", |object| object.name),
        }
    }

    /// Makes `count` default elements, or `None` for plain data. This runs the type's own code.
    pub(crate) fn construct(self, count: usize) -> Result<Option<Box<dyn Objects>>> {
        self.object_type().map(|object| (object.construct)(count)).transpose()
    }

    #[cold]
    fn object_type(self) -> Option<ObjectType> {
        let index = usize::from(self.0).checked_sub(Self::FIRST_OBJECT)?;
        OBJECT_TYPES.lock().get(index).copied()
    }
}

fn defaults<T: Default + Clone + Send + Sync + 'static>(count: usize) -> Result<Box<dyn Objects>> {
    let mut objects = Vec::new();
    objects.try_reserve_exact(count).map_err(|source| {
        let message = format!("cannot allocate {count} elements of `{}`", type_name::<T>());
        Error::new(ErrorKind::OutOfMemory, message).with_source(source)
    })?;
    objects.resize_with(count, T::default);
    Ok(Box::new(objects))
}

impl From<ScalarType> for TypeMeta {
    #[inline]
    fn from(dtype: ScalarType) -> Self {
        Self(dtype as u16)
    }
}

impl PartialEq<ScalarType> for TypeMeta {
    #[inline]
    fn eq(&self, other: &ScalarType) -> bool {
        self.0 == *other as u16
    }
}

impl fmt::Display for TypeMeta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for TypeMeta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
