//! The crate's tests, in one binary. `fixtures/make.py` made the files that they read.

#[cfg(all(feature = "checkpoint", feature = "numpy", feature = "safetensors"))]
mod files {
    mod checkpoint;
    mod damaged;
    mod numpy;
    mod recorded;
    mod repack;
    mod safetensors;
    mod save;
    mod support;
}

mod dlpack;
mod hostile;
#[cfg(feature = "ndarray")]
mod ndarray;
