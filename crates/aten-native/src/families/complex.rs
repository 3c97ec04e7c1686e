//! The parts of complex numbers.

use c10_core::{ScalarType, bail, ensure};

use super::common::check_same_dtype;
use crate::declare::operators;
use crate::execute::real_dtype;
use crate::{Result, Tensor};

operators! {
    //! # Complex numbers
    //!
    //! ```
    //! # use aten_native::*;
    //! let z = Tensor::from_vec(vec![3f32, 4.], [2])?.view_as_complex()?;
    //! assert_eq!((z.abs()?.item::<f32>()?, z.mul(&z)?.imag()?.item::<f32>()?), (5., 24.));
    //! # Ok::<(), Error>(())
    //! ```

    /// A view of complex numbers as pairs, in a new last dimension.
    "view_as_real" method view_as_real(x: Tensor) -> Tensor {
        check_complex(x)?;
        ensure!(
            !x.as_impl().is_conj(),
            Unsupported,
            "it is a conjugate view; use its `deep_clone`"
        );
        x.unsqueeze(-1)?.view_dtype(real_dtype(x.dtype()))
    }
    /// A view of pairs, in the last dimension, as complex numbers.
    "view_as_complex" method view_as_complex(x: Tensor) -> Tensor {
        ensure!(x.sizes()?.last() == Some(&2), Shape, "sizes {:?} do not end in 2", x.sizes()?);
        x.view_dtype(complex_dtype(x.dtype())?)?.squeeze(-1)
    }
    /// A view of the real parts.
    "real" method real(x: Tensor) -> Tensor {
        if x.dtype().is_complex() { part(x, 0) } else { Ok(x.clone()) }
    }
    /// A view of the imaginary parts.
    "imag" method imag(x: Tensor) -> Tensor { part(x, 1) }
    "conj _conj" (x: Tensor) -> Tensor { x.conj() }
    "_neg_view" (x: Tensor) -> Tensor { x.neg_view() }
    /// The conjugates, in new memory.
    "conj_physical _conj_physical" updating conj_physical(x: Tensor) -> Elementwise {
        x.conj()?.deep_clone()
    }
    /// An alias, or a copy if this is a conjugate view.
    "resolve_conj" method resolve_conj(x: Tensor) -> Tensor {
        if x.as_impl().is_conj() { x.deep_clone() } else { Ok(x.clone()) }
    }
    /// An alias, or a copy if this is a negative view.
    "resolve_neg" method resolve_neg(x: Tensor) -> Tensor {
        if x.as_impl().is_neg() { x.deep_clone() } else { Ok(x.clone()) }
    }
    /// Complex numbers from their parts.
    "complex" associated complex(real: Tensor, imag: Tensor) -> Tensor {
        check_same_dtype(real, imag)?;
        let parts = Tensor::broadcast_tensors(&[real.clone(), imag.clone()])?;
        Tensor::stack(&parts, -1)?.contiguous()?.view_as_complex()
    }
    /// Complex numbers from their magnitudes and angles.
    "polar" associated polar(abs: Tensor, angle: Tensor) -> Tensor {
        check_same_dtype(abs, angle)?;
        Tensor::complex(&abs.mul(angle.cos()?)?, &abs.mul(angle.sin()?)?)
    }
}

fn check_complex(x: &Tensor) -> Result<()> {
    ensure!(x.dtype().is_complex(), Dtype, "it needs complex numbers, and got {}", x.dtype());
    Ok(())
}

fn complex_dtype(part: ScalarType) -> Result<ScalarType> {
    Ok(match part {
        ScalarType::Half => ScalarType::ComplexHalf,
        ScalarType::Float => ScalarType::ComplexFloat,
        ScalarType::Double => ScalarType::ComplexDouble,
        _ => bail!(Dtype, "no complex dtype has parts of {part}"),
    })
}

fn part(x: &Tensor, index: i64) -> Result<Tensor> {
    let (is_conj, is_neg) = (x.as_impl().is_conj(), x.as_impl().is_neg());
    let stored = if is_conj { x.conj()? } else { x.clone() };
    let stored = if is_neg { stored.neg_view()? } else { stored };
    let part = stored.view_as_real()?.select(-1, index)?;
    if is_neg != (is_conj && index == 1) { part.neg_view() } else { Ok(part) }
}
