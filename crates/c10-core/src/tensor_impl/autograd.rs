//! The place on a tensor where an autograd engine keeps its state.

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::fork::BriefLock;
use crate::{Result, TensorImpl, ensure, modes};

/// An autograd engine's state for one tensor. Aliases share it, so the methods take `&self`.
///
/// Without an engine, a plain default holds `requires_grad`, the gradient and forward gradients.
#[allow(clippy::missing_errors_doc, reason = "the engine decides what to refuse")]
#[doc(alias = "AutogradMetaInterface")]
pub trait AutogradMeta: Any + Send + Sync {
    /// Whether gradients are wanted.
    fn requires_grad(&self) -> bool;

    /// Says whether gradients are wanted for `tensor`.
    fn set_requires_grad(&self, tensor: &TensorImpl, requires_grad: bool) -> Result<()>;

    /// The accumulated gradient.
    fn grad(&self) -> Option<TensorImpl>;

    /// Replaces or clears the gradient of `tensor`.
    fn set_grad(&self, tensor: &TensorImpl, grad: Option<TensorImpl>) -> Result<()>;

    /// The forward gradient of `tensor` at `level`.
    fn fw_grad(&self, tensor: &TensorImpl, level: u64) -> Option<TensorImpl>;

    /// Sets the forward gradient of `tensor` at `level`. `in_place` says that an in-place operator
    /// is updating it.
    fn set_fw_grad(
        &self,
        tensor: &TensorImpl,
        level: u64,
        grad: TensorImpl,
        in_place: bool,
    ) -> Result<()>;
}

/// Makes the [`AutogradMeta`] of a tensor that first needs one.
pub trait AutogradMetaFactory: Send + Sync {
    /// State that wants no gradient and holds none.
    fn make(&self) -> Arc<dyn AutogradMeta>;
}

static FACTORY: BriefLock<Option<&'static dyn AutogradMetaFactory>> = BriefLock::new(None);

/// Installs an engine's factory for the whole process, or returns to the default, and gives the
/// one that was installed before. Tensors keep the state that they have.
#[doc(alias = "SetAutogradMetaFactory", alias = "GetAutogradMetaFactory")]
pub fn set_autograd_meta_factory(
    factory: Option<&'static dyn AutogradMetaFactory>,
) -> Option<&'static dyn AutogradMetaFactory> {
    std::mem::replace(&mut FACTORY.lock(), factory)
}

#[derive(Default)]
struct Gradients {
    required: bool,
    /// Whether the tensor has ever been another's gradient. If not, it can be in no cycle.
    is_gradient: bool,
    backward: Option<TensorImpl>,
    forward: BTreeMap<u64, TensorImpl>,
}

#[derive(Default)]
struct PlainMeta(BriefLock<Gradients>);

impl Gradients {
    fn move_into(&mut self, tensors: &mut Vec<TensorImpl>) {
        tensors.extend(self.backward.take());
        tensors.extend(std::mem::take(&mut self.forward).into_values());
    }
}

/// A gradient can have one of its own, and dropping a long chain by recursion would overflow the
/// stack.
impl Drop for PlainMeta {
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.0.get_mut().move_into(&mut pending);
        while let Some(mut grad) = pending.pop() {
            if let Some(next) = Self::held_only_by(&mut grad) {
                next.0.get_mut().move_into(&mut pending);
            }
        }
    }
}

impl PlainMeta {
    fn held_only_by(tensor: &mut TensorImpl) -> Option<&mut Self> {
        let extra = Arc::get_mut(tensor.extra.as_mut()?)?;
        let meta: &mut dyn Any = Arc::get_mut(extra.autograd.as_mut()?)?;
        meta.downcast_mut()
    }

    fn of(tensor: &TensorImpl) -> Option<Arc<Self>> {
        let meta: Arc<dyn Any + Send + Sync> = tensor.autograd_meta()?.clone();
        meta.downcast().ok()
    }

    /// Has `store` keep `grad`. One that leads back to this tensor is kept without its own autograd
    /// state, since tensors that hold each other would never be freed.
    fn link<R>(&self, mut grad: TensorImpl, store: impl FnOnce(TensorImpl) -> R) -> R {
        // Two threads could otherwise close one cycle between them.
        static LINKING: BriefLock<()> = BriefLock::new(());
        let Some(state) = Self::of(&grad) else { return store(grad) };
        let mut seen = Vec::new();
        let _alone = LINKING.lock();
        let is_gradient = self.0.lock().is_gradient;
        if is_gradient && self.is_reached_from(state.clone(), &mut seen) {
            grad.set_autograd_meta(None);
        } else {
            state.0.lock().is_gradient = true;
        }
        store(grad)
    }

    /// `seen` keeps what is visited alive, for the caller to drop under no lock.
    fn is_reached_from(&self, start: Arc<Self>, seen: &mut Vec<Arc<Self>>) -> bool {
        let mut addresses = HashSet::from([Arc::as_ptr(&start)]);
        seen.push(start);
        let mut next = 0;
        while let Some(state) = seen.get(next).cloned() {
            let held = state.0.lock();
            let further = held.backward.iter().chain(held.forward.values()).filter_map(Self::of);
            seen.extend(further.filter(|state| addresses.insert(Arc::as_ptr(state))));
            next += 1;
        }
        addresses.contains(&std::ptr::from_ref(self))
    }

    fn check_gradient(&self, tensor: &TensorImpl, grad: &TensorImpl) -> Result<()> {
        let is_own =
            grad.autograd_meta().is_some_and(|meta| std::ptr::addr_eq(Arc::as_ptr(meta), self));
        ensure!(!is_own, InvalidArgument, "a tensor cannot be its own gradient; `detach` it first");
        if let (Ok(sizes), Ok(grad_sizes)) = (tensor.sizes(), grad.sizes()) {
            ensure!(
                sizes == grad_sizes,
                Shape,
                "a tensor of sizes {sizes:?} cannot have a gradient of sizes {grad_sizes:?}"
            );
        }
        Ok(())
    }
}

// A gradient that is replaced is dropped after the lock is released: that may run user code.
impl AutogradMeta for PlainMeta {
    fn requires_grad(&self) -> bool {
        self.0.lock().required
    }

    fn set_requires_grad(&self, tensor: &TensorImpl, requires_grad: bool) -> Result<()> {
        let dtype = tensor.dtype();
        let has_gradients =
            dtype.scalar_type().is_some_and(|t| t.is_floating_point() || t.is_complex());
        ensure!(
            has_gradients || !requires_grad,
            Dtype,
            "only floating-point and complex tensors have gradients, not {dtype}"
        );
        self.0.lock().required = requires_grad;
        Ok(())
    }

    fn grad(&self) -> Option<TensorImpl> {
        self.0.lock().backward.clone()
    }

    fn set_grad(&self, tensor: &TensorImpl, grad: Option<TensorImpl>) -> Result<()> {
        grad.iter().try_for_each(|grad| self.check_gradient(tensor, grad))?;
        let _old = match grad {
            Some(grad) => self.link(grad, |grad| self.0.lock().backward.replace(grad)),
            None => self.0.lock().backward.take(),
        };
        Ok(())
    }

    fn fw_grad(&self, _: &TensorImpl, level: u64) -> Option<TensorImpl> {
        self.0.lock().forward.get(&level).cloned()
    }

    fn set_fw_grad(
        &self,
        tensor: &TensorImpl,
        level: u64,
        grad: TensorImpl,
        in_place: bool,
    ) -> Result<()> {
        self.check_gradient(tensor, &grad)?;
        let (is_stored, _dropped) = self.link(grad, |grad| {
            let forward = &mut self.0.lock().forward;
            match in_place || !forward.contains_key(&level) {
                true => (true, forward.insert(level, grad)),
                false => (false, Some(grad)),
            }
        });
        ensure!(
            is_stored,
            InvalidState,
            "the tensor has a forward gradient at level {level} already"
        );
        Ok(())
    }
}

impl TensorImpl {
    /// The autograd state, if any was needed yet.
    #[inline]
    pub fn autograd_meta(&self) -> Option<&Arc<dyn AutogradMeta>> {
        self.extra.as_ref()?.autograd.as_ref()
    }

    /// Replaces the autograd state of this tensor alone.
    pub fn set_autograd_meta(&mut self, meta: Option<Arc<dyn AutogradMeta>>) {
        if meta.is_some() || self.autograd_meta().is_some() {
            self.extra_mut().autograd = meta;
        }
    }

    /// Changes the autograd state, which is made if need be, and kept only if the change succeeds.
    fn change_autograd_meta(
        &mut self,
        change: impl FnOnce(&dyn AutogradMeta, &Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(meta) = self.autograd_meta() {
            return change(meta.as_ref(), self);
        }
        let factory = *FACTORY.lock();
        let meta =
            factory.map_or_else(|| Arc::new(PlainMeta::default()) as _, |factory| factory.make());
        change(meta.as_ref(), self)?;
        self.set_autograd_meta(Some(meta));
        Ok(())
    }

    /// Whether gradients are wanted.
    #[inline]
    pub fn requires_grad(&self) -> bool {
        self.autograd_meta().is_some_and(|meta| meta.requires_grad())
    }

    /// Says whether gradients are wanted.
    ///
    /// # Errors
    /// They are wanted for an inference tensor outside inference mode, or for a dtype that has
    /// none.
    pub fn set_requires_grad(&mut self, requires_grad: bool) -> Result<()> {
        ensure!(
            !(requires_grad && self.is_inference() && !modes::is_inference()),
            InvalidState,
            "an inference tensor cannot require gradients outside inference mode; use its `deep_clone`"
        );
        if !requires_grad && self.autograd_meta().is_none() {
            return Ok(());
        }
        self.change_autograd_meta(|meta, tensor| meta.set_requires_grad(tensor, requires_grad))
    }

    /// The accumulated gradient.
    pub fn grad(&self) -> Option<Self> {
        self.autograd_meta()?.grad()
    }

    /// Replaces or clears the gradient. By default, one whose own gradients lead back to this
    /// tensor is kept detached, so that both can be freed.
    ///
    /// # Errors
    /// By default: it has other sizes, or is this tensor.
    #[doc(alias = "mutable_grad")]
    pub fn set_grad(&mut self, grad: Option<Self>) -> Result<()> {
        self.change_autograd_meta(|meta, tensor| meta.set_grad(tensor, grad))
    }

    /// The forward gradient at `level`.
    #[doc(alias = "_fw_grad")]
    pub fn fw_grad(&self, level: u64) -> Option<Self> {
        self.autograd_meta()?.fw_grad(self, level)
    }

    /// Sets the forward gradient at `level`. `in_place` says that an in-place operator is
    /// updating it.
    ///
    /// # Errors
    /// By default: as [`set_grad`](Self::set_grad); or that level has one, and `in_place` is false.
    #[doc(alias = "_set_fw_grad")]
    pub fn set_fw_grad(&mut self, level: u64, grad: Self, in_place: bool) -> Result<()> {
        self.change_autograd_meta(|meta, tensor| meta.set_fw_grad(tensor, level, grad, in_place))
    }
}
