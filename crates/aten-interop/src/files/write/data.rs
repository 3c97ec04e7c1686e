//! Where the elements of a dense tensor that is to be written come from.

use std::ops::Range;

use aten_native::aten_geometry::view;
use aten_native::{Tensor, ops};
use c10_core::{DispatchKeySet, Region, Result, ScalarType, Strided, Turn};

use crate::files::errors::Locate;
use crate::files::read::catalog::View;
use crate::files::read::loader::Loader;
use crate::storage;

#[derive(Clone)]
pub enum Data<'a> {
    Tensor(Tensor),
    /// With the name that the file has for it.
    InFile(&'a Loader<'a>, View, String),
}

impl Data<'_> {
    pub fn sizes(&self) -> Result<&[i64]> {
        match self {
            Self::Tensor(tensor) => tensor.sizes(),
            Self::InFile(_, view, _) => Ok(view.layout.sizes()),
        }
    }

    pub fn dtype(&self) -> ScalarType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::InFile(_, view, _) => view.dtype,
        }
    }

    pub fn load(&self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::InFile(loader, view, name) => {
                loader.view(view).in_tensor(name).in_file(loader.path())
            }
        }
    }

    pub fn permuted(&self, order: &[i64]) -> Result<Self> {
        Ok(match self {
            Self::Tensor(tensor) => Self::Tensor(tensor.permute(order)?),
            Self::InFile(loader, base, name) => {
                let layout = view::permute(&base.layout, order)?;
                Self::InFile(loader, View { layout, ..base.clone() }, name.clone())
            }
        })
    }

    /// How it lies in a storage, if its values are simply there. Data with one `blob` share that.
    pub fn view(&self) -> Option<View> {
        let tensor = match self {
            Self::Tensor(tensor) => tensor.as_impl(),
            Self::InFile(_, view, _) => return Some(view.clone()),
        };
        let is_plain = tensor.dyn_subclass().is_none() && !tensor.is_zero_tensor();
        let (storage, layout) =
            (tensor.storage().ok().filter(|_| is_plain)?, tensor.strided().ok()?);
        Some(View {
            conjugate: tensor.is_conj(),
            negative: tensor.is_neg(),
            requires_grad: tensor.requires_grad(),
            ..View::plain(storage.id(), self.dtype(), layout.clone())
        })
    }

    /// These bytes of the storage of its [view](Self::view), as a list of `dtype`.
    pub fn run(&self, bytes: Range<u64>, dtype: ScalarType) -> Result<Self> {
        let [start, end] =
            [bytes.start, bytes.end].map(|at| (at / dtype.item_size() as u64) as i64);
        let layout = Strided::new(&[end - start], &[1], start)?;
        Ok(match self {
            Self::Tensor(tensor) => {
                Self::Tensor(storage::view(tensor.storage()?.clone(), dtype, layout)?)
            }
            Self::InFile(loader, view, name) => {
                Self::InFile(loader, View::plain(view.blob, dtype, layout), name.clone())
            }
        })
    }
}

/// Runs `read` on the values that `tensor` has at one moment. Operators that would change them
/// wait.
///
/// # Safety
/// `read` runs no code of the user's, and touches no other tensor that another thread has.
pub unsafe fn at_one_moment<R>(
    tensor: &Tensor,
    read: impl FnOnce(&Tensor) -> Result<R>,
) -> Result<R> {
    let (inner, device) = (tensor.as_impl(), tensor.device());
    let is_ours = ops::COPY_.goes_to_dense_default(inner.keys() - DispatchKeySet::LAZY_VALUES);
    if !is_ours || !(device.is_cpu() || device.is_cuda()) || inner.is_zero_tensor() {
        // Nobody may wait on a mode, a subclass or another back end, so that makes one whole copy.
        return read(&tensor.deep_clone()?);
    }
    let layout = inner.strided()?;
    let region = Region::spanning(inner.storage()?, inner.dtype(), layout)?.only(layout);
    // SAFETY: only our own kernels copy from the tensor, and the caller vouches for the rest.
    let _turn = unsafe { Turn::take(&[region.shared()]) }?;
    read(tensor)
}
