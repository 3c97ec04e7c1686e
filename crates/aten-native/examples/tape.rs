//! A toy tape autograd. It defines an operator, records its calls at the `Autograd` key, and uses
//! the version counter to notice that a saved tensor was overwritten.

use std::cell::RefCell;

use aten_native::dispatch::{DispatchKey, Operator};
use aten_native::{Error, ErrorKind, Result, Tensor, TensorImpl, modes};

static MUL: Operator<(&TensorImpl, &TensorImpl), TensorImpl> = Operator::new("tape::mul");

fn mul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    MUL.call((a.as_impl(), b.as_impl()))?.try_into()
}

fn zip_with(a: &TensorImpl, b: &TensorImpl, combine: fn(f32, f32) -> f32) -> Result<Tensor> {
    let (left, right) = (a.read::<f32>()?, b.read::<f32>()?);
    Tensor::from_vec(left.iter().zip(&*right).map(|(&x, &y)| combine(x, y)).collect(), a.sizes()?)
}

/// An input, as it was when it was used. An alias shares the original's autograd state.
struct Saved {
    tensor: Tensor,
    version: Option<u32>,
}

impl Saved {
    fn new(tensor: &TensorImpl) -> Result<Self> {
        let tensor = Tensor::try_from(tensor.clone())?;
        Ok(Self { version: tensor.version(), tensor })
    }

    fn unchanged(&self) -> Result<&Tensor> {
        if self.tensor.version() == self.version {
            return Ok(&self.tensor);
        }
        Err(Error::new(ErrorKind::InvalidState, "a tensor that the gradient needs was overwritten"))
    }
}

thread_local! {
    /// Each product, with its two factors.
    static TAPE: RefCell<Vec<(Tensor, [Saved; 2])>> = RefCell::default();
}

fn backward(mut result: Tensor) -> Result<()> {
    let _no_grad = modes::grad(false);
    result.set_grad(Some(Tensor::ones(result.sizes()?, result.dtype(), result.device())?))?;
    for (product, [a, b]) in TAPE.take().iter().rev() {
        let Some(upstream) = product.grad() else { continue };
        for (input, other) in
            [(a, b), (b, a)].into_iter().filter(|(input, _)| input.tensor.requires_grad())
        {
            let mut grad = mul(&upstream, other.unchanged()?)?;
            if let Some(earlier) = input.tensor.grad() {
                grad = zip_with(earlier.as_impl(), grad.as_impl(), |x, y| x + y)?;
            }
            input.tensor.clone().set_grad(Some(grad))?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    MUL.register(DispatchKey::CPU, |_, (a, b)| Ok(zip_with(a, b, |x, y| x * y)?.into()))?;
    MUL.register(DispatchKey::Autograd, |below, (a, b)| {
        let mut product = MUL.redispatch(below, (a, b))?;
        if modes::is_grad_enabled() && (a.requires_grad() || b.requires_grad()) {
            product.set_requires_grad(true)?;
            let step = (product.clone().try_into()?, [Saved::new(a)?, Saved::new(b)?]);
            TAPE.with_borrow_mut(|tape| tape.push(step));
        }
        Ok(product)
    })?;

    let mut x = Tensor::from_vec(vec![2f32, 3.], [2])?;
    x.set_requires_grad(true)?;
    let weights = Tensor::from_vec(vec![10f32, 100.], [2])?;

    backward(mul(&mul(&x, &x)?, &weights)?)?;
    let grad = x.grad().expect("x took part");
    println!("d(w x²)/dx = {grad}");
    assert_eq!(grad.to_vec::<f32>()?, [40., 600.]);

    // A write through any view bumps the counter that the saved tensor shares.
    let product = mul(&x, &weights)?;
    weights.select(0, 1)?.fill_(0)?;
    let refusal = backward(product).expect_err("the weights were overwritten");
    println!("{refusal}");
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
