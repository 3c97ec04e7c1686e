//! The timing, and the protocol that `run.py` speaks.

use std::hint::black_box;
use std::time::{Duration, Instant};

const MIN_BATCH: Duration = Duration::from_millis(1);
const BUDGET: Duration = Duration::from_millis(100);
const MAX_SAMPLES: usize = 15;

/// One contestant's answer for one workload.
#[derive(Debug)]
pub struct Reading {
    /// The time of one operation.
    pub ns: f64,
    /// The check of its result, if it has one.
    pub check: Option<u64>,
}

/// Median nanoseconds per call of `op`, dropping its result included.
pub fn time<R>(mut op: impl FnMut() -> R) -> f64 {
    let mut samples = Vec::new();
    let mut spent = Duration::ZERO;
    let mut batch = 1u32;
    while spent < BUDGET && samples.len() < MAX_SAMPLES {
        let start = Instant::now();
        for _ in 0..batch {
            black_box(&op());
        }
        let elapsed = start.elapsed();
        if elapsed < MIN_BATCH {
            batch *= 2;
        } else {
            samples.push(elapsed.as_nanos() as f64 / f64::from(batch));
            spent += elapsed;
        }
    }
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

/// Checks the result of one untimed call of `op`, then times it.
pub fn measure<R>(mut op: impl FnMut() -> R, check: impl FnOnce(&R) -> u64) -> Reading {
    let check = Some(check(&op()));
    let ns = time(op);
    Reading { ns, check }
}

/// Answers `[FLAG...] --threads N WORKLOAD...`; `run` returns `None` for unsupported workloads.
pub fn serve(set_threads: fn(usize), run: impl Fn(&str) -> Option<Reading>) {
    let mut args = std::env::args().skip_while(|arg| arg != "--threads").skip(1);
    let Some(threads) = args.next().and_then(|arg| arg.parse().ok()) else {
        eprintln!("usage: --threads N WORKLOAD...");
        std::process::exit(2);
    };
    set_threads(threads);
    for name in args {
        if let Some(Reading { ns, check }) = run(&name) {
            let check = check.map_or("null".into(), |check| check.to_string());
            println!(r#"{{"workload": "{name}", "ns": {ns:.2}, "check": {check}}}"#);
        }
    }
}

/// As [`serve`], for a contestant whose threads are rayon's.
#[cfg(feature = "peers")]
pub fn serve_with_rayon(run: impl Fn(&str) -> Option<Reading>) {
    let set_threads = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .use_current_thread()
            .build_global()
            .expect("the thread pool is built once");
    };
    serve(set_threads, run);
}
