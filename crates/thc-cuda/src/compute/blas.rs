//! Products of matrices, through cuBLASLt.
//!
//! Its matrices are column-major, so it is asked for the transposed product: `rightᵀ · leftᵀ`.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use c10_core::{Result, ScalarType, bail, ensure};
use parking_lot::Mutex;

use crate::Stream;
use crate::driver::Handle;
use crate::driver::lt::{self, Functions, Status};
use crate::launch::{Buffer, Scratch};

/// What NVIDIA recommends for Hopper. A product takes only as much as its algorithm needs.
const MOST_WORKSPACE: u64 = 32 << 20;
const MOST_PLANS: usize = 4096;

static ALLOWS_TF32: AtomicBool = AtomicBool::new(false);

/// Lets products and convolutions of `f32` round their factors to TF32's 11 bits, which is several
/// times as fast from Ampere on. It is off at first.
pub fn set_allow_tf32(is_allowed: bool) {
    ALLOWS_TF32.store(is_allowed, Ordering::Relaxed);
}

/// What [`set_allow_tf32`] has set.
pub fn allow_tf32() -> bool {
    ALLOWS_TF32.load(Ordering::Relaxed)
}

/// How a batch of matrices lies in memory, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    /// Whether the columns are dense, and not the rows.
    pub is_turned: bool,
    /// From one of those to the next. It is at least their length.
    pub leading: i64,
    /// From one matrix to the next.
    pub between: i64,
}

/// A batch of products, whose results are row-major. Each size is positive and below 2³¹.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The batch, the rows, the depth and the columns.
    pub sizes: [i64; 4],
    /// The left factor and the right.
    pub factors: [Factor; 2],
    /// Whether it is added to what the result holds.
    pub accumulates: bool,
}

/// All that the choice of an algorithm depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    product: Product,
    dtype: ScalarType,
    allows_tf32: bool,
    /// Of the result, the left factor, the right one and the bias, which has 0 if it is absent.
    alignments: [u32; 4],
}

/// One device's handle of the library, and the algorithms chosen so far.
pub(crate) struct Blas {
    functions: Functions,
    handle: Handle,
    plans: Mutex<HashMap<Key, Option<Arc<Plan>>>>,
}

/// A description that the library holds.
struct Object(Handle, lt::Destroy, lt::SetAttribute);

impl Object {
    fn new(
        create: impl FnOnce(*mut lt::Raw) -> Status,
        destroy: lt::Destroy,
        set: lt::SetAttribute,
    ) -> Result<Self> {
        Ok(Self(
            Handle::create(|out| create(out).check("making a description for cuBLASLt"))?,
            destroy,
            set,
        ))
    }

    fn set<T>(&self, attribute: c_int, value: T) -> Result<()> {
        // SAFETY: the object is alive, and the library refuses a size that is not the attribute's.
        unsafe { self.2(self.0.raw(), attribute, (&raw const value).cast(), size_of::<T>()) }
            .check("setting an attribute of cuBLASLt")
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: it is not used again, and the library has read it by the time a call returns.
        _ = unsafe { self.1(self.0.raw()) };
    }
}

struct Plan {
    /// It holds the address of the bias, which each call sets.
    operation: Mutex<Object>,
    /// Of the right factor, the left one and the result.
    layouts: [Object; 3],
    heuristic: lt::Heuristic,
}

impl Blas {
    /// The device's context is current. A version may be too new for the driver.
    fn start() -> Result<Self> {
        let mut failure = lt::missing();
        for functions in lt::installed() {
            // SAFETY: the pointer is to a local.
            let create = |out| unsafe { (functions.cublasLtCreate)(out) }.check("cublasLtCreate");
            match Handle::create(create) {
                Ok(handle) => return Ok(Self { functions, handle, plans: Mutex::default() }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn layout(
        &self,
        dtype: c_int,
        count: i64,
        [rows, columns]: [i64; 2],
        factor: Factor,
    ) -> Result<Object> {
        let (lt, [dense, other]) =
            (&self.functions, if factor.is_turned { [rows, columns] } else { [columns, rows] });
        // SAFETY: the pointer is to a local.
        let create = |out| unsafe {
            (lt.cublasLtMatrixLayoutCreate)(out, dtype, dense as u64, other as u64, factor.leading)
        };
        let layout = Object::new(
            create,
            lt.cublasLtMatrixLayoutDestroy,
            lt.cublasLtMatrixLayoutSetAttribute,
        )?;
        if count > 1 {
            layout.set(lt::LAYOUT_BATCH_COUNT, count as i32)?;
            layout.set(lt::LAYOUT_STRIDED_BATCH_OFFSET, factor.between)?;
        }
        Ok(layout)
    }

    /// `None` if the library has no algorithm.
    fn plan(&self, key: &Key, bias: u64) -> Result<Option<Plan>> {
        let (lt, Product { sizes: [count, rows, depth, columns], factors: [left, right], .. }) =
            (&self.functions, key.product);
        let (dtype, compute, scale) = match key.dtype {
            ScalarType::Float if key.allows_tf32 => {
                (lt::R_32F, lt::COMPUTE_32F_FAST_TF32, lt::R_32F)
            }
            ScalarType::Float => (lt::R_32F, lt::COMPUTE_32F, lt::R_32F),
            ScalarType::Half => (lt::R_16F, lt::COMPUTE_32F, lt::R_32F),
            ScalarType::BFloat16 => (lt::R_16BF, lt::COMPUTE_32F, lt::R_32F),
            ScalarType::Double => (lt::R_64F, lt::COMPUTE_64F, lt::R_64F),
            other => bail!(Dtype, "cuBLASLt has no product of {other}"),
        };
        // SAFETY: the pointer is to a local.
        let create = |out| unsafe { (lt.cublasLtMatmulDescCreate)(out, compute, scale) };
        let operation =
            Object::new(create, lt.cublasLtMatmulDescDestroy, lt.cublasLtMatmulDescSetAttribute)?;
        operation.set(lt::DESC_TRANSA, i32::from(right.is_turned))?;
        operation.set(lt::DESC_TRANSB, i32::from(left.is_turned))?;
        if bias != 0 {
            operation.set(lt::DESC_EPILOGUE, lt::EPILOGUE_BIAS)?;
            operation.set(lt::DESC_BIAS_POINTER, bias)?;
        }
        let layouts = [
            self.layout(dtype, count, [depth, columns], right)?,
            self.layout(dtype, count, [rows, depth], left)?,
            self.layout(dtype, count, [rows, columns], key.product.result())?,
        ];

        // SAFETY: the pointer is to a local.
        let create = |out| unsafe { (lt.cublasLtMatmulPreferenceCreate)(out) };
        let preference = Object::new(
            create,
            lt.cublasLtMatmulPreferenceDestroy,
            lt.cublasLtMatmulPreferenceSetAttribute,
        )?;
        preference.set(lt::PREF_MAX_WORKSPACE_BYTES, MOST_WORKSPACE)?;
        // Partial sums keep their digits, and are added in one order.
        preference.set(lt::PREF_REDUCTION_SCHEME_MASK, lt::REDUCTION_SCHEME_COMPUTE_TYPE)?;
        for (attribute, operand) in (lt::PREF_MIN_ALIGNMENT_A_BYTES..).zip([2, 1, 0, 0]) {
            preference.set(attribute, key.alignments[operand])?;
        }
        let ([a, b, d], mut heuristic, mut found) =
            (layouts.each_ref().map(|it| it.0.raw()), lt::Heuristic::default(), 0);
        // SAFETY: the descriptions are alive, and there is room for the one result.
        let status = unsafe {
            (lt.cublasLtMatmulAlgoGetHeuristic)(
                self.handle.raw(),
                operation.0.raw(),
                a,
                b,
                d,
                d,
                preference.0.raw(),
                1,
                &raw mut heuristic,
                &raw mut found,
            )
        };
        if status != Status::NOT_SUPPORTED {
            status.check("cublasLtMatmulAlgoGetHeuristic")?;
        }
        let is_found =
            status != Status::NOT_SUPPORTED && found > 0 && heuristic.state == Status::default();
        Ok(is_found.then(|| Plan { operation: Mutex::new(operation), layouts, heuristic }))
    }
}

impl Product {
    fn result(&self) -> Factor {
        let [_, rows, _, columns] = self.sizes;
        Factor { is_turned: false, leading: columns, between: rows * columns }
    }

    /// All have one float dtype, and `bias` has a value for each column. It returns `false`, and has
    /// then written nothing, if the library has no algorithm for this on this GPU.
    pub unsafe fn launch(
        &self,
        [dst, left, right]: [Buffer; 3],
        bias: Option<Buffer>,
        stream: &Stream,
    ) -> Result<bool> {
        let (context, dtype, bias) = (stream.context(), dst.dtype(), super::address(bias));
        // The choice of an algorithm has been seen to overlook a bias that is aligned to less.
        if !bias.is_multiple_of(16) {
            return Ok(false);
        }
        let blas = context.blas.get_or_try_init(|| context.scope(Blas::start))?;
        let alignment = |bits: u64| 1 << (bits | 256).trailing_zeros();
        let of_each = |buffer: Buffer, factor: Factor| {
            let between = if self.sizes[0] > 1 { factor.between as u64 } else { 0 };
            alignment(buffer.address() | (between * dtype.item_size() as u64))
        };
        let alignments = [
            of_each(dst, self.result()),
            of_each(left, self.factors[0]),
            of_each(right, self.factors[1]),
            if bias == 0 { 0 } else { alignment(bias) },
        ];
        let key = Key { product: *self, dtype, allows_tf32: allow_tf32(), alignments };
        let known = blas.plans.lock().get(&key).cloned();
        let plan = known.map_or_else(
            || {
                let plan = context.scope(|| blas.plan(&key, bias))?.map(Arc::new);
                let mut plans = blas.plans.lock();
                if plans.len() == MOST_PLANS {
                    plans.clear();
                }
                plans.insert(key, plan.clone());
                Result::<_>::Ok(plan)
            },
            Ok,
        )?;
        let Some(plan) = plan else { return Ok(false) };

        let bytes = plan.heuristic.workspace;
        let scratch = (bytes > 0).then(|| Scratch::new(bytes, stream)).transpose()?;
        let (workspace, beta) =
            (scratch.as_ref().map_or(0, Scratch::address), u8::from(self.accumulates));
        let [dst, left, right] = [dst, left, right].map(Buffer::address);
        stream.queue(move |on| {
            let (narrow, wide) = ([1f32, beta.into()], [1f64, beta.into()]);
            let [alpha, beta] = [0, 1].map(|it| match dtype {
                ScalarType::Double => (&raw const wide[it]).cast::<c_void>(),
                _ => (&raw const narrow[it]).cast(),
            });
            let (operation, [a, b, d]) =
                (plan.operation.lock(), plan.layouts.each_ref().map(|it| it.0.raw()));
            if bias != 0 {
                operation.set(lt::DESC_BIAS_POINTER, bias)?;
            }
            // SAFETY: the caller vouches for the matrices, which have the alignments that the
            // algorithm was chosen for. Scratch memory is aligned to 256 bytes.
            let status = unsafe {
                (blas.functions.cublasLtMatmul)(
                    blas.handle.raw(),
                    operation.0.raw(),
                    alpha,
                    right,
                    a,
                    left,
                    b,
                    beta,
                    dst,
                    d,
                    dst,
                    d,
                    &raw const plan.heuristic.algorithm,
                    workspace,
                    bytes,
                    on.raw(),
                )
            };
            ensure!(
                status != Status::NOT_SUPPORTED,
                Unsupported,
                "cuBLASLt has refused its own algorithm"
            );
            status.check("cublasLtMatmul")
        })?;
        Ok(true)
    }
}
