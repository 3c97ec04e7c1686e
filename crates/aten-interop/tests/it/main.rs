//! The crate's tests, in one binary. `fixtures/make.py` made the files that they read.

#[cfg(all(feature = "checkpoint", feature = "numpy", feature = "safetensors"))]
mod files {
    mod checkpoint;
    mod damaged;
    mod editing;
    mod losses;
    mod numpy;
    mod recorded;
    mod repack;
    mod round_trip;
    mod safetensors;
    mod save;
    mod shards;
    mod support;
    mod values;
}

mod dlpack;
mod hostile;
#[cfg(feature = "ndarray")]
mod ndarray;
