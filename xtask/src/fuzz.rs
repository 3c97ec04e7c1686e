//! Runs the fuzz targets under AddressSanitizer.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::python::target_dir;

const PACKAGE: &str = "crates/internal/fuzz";
/// Files from which the parsers' targets start.
const SAMPLES: &str = "crates/aten-interop/tests/fixtures";

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run, one after another. By default, all.
    targets: Vec<String>,
    /// How long each target runs.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// More options for libFuzzer.
    #[arg(last = true)]
    libfuzzer: Vec<String>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let listed = cmd!(shell, "cargo +nightly fuzz list --fuzz-dir {PACKAGE}").read().context(
        "fuzzing needs `rustup toolchain install nightly` and `cargo install --locked cargo-fuzz`",
    )?;
    let all: Vec<_> = listed.lines().map(str::to_owned).collect();
    for target in &options.targets {
        ensure!(all.contains(target), "there is no target `{target}`, only {}", all.join(", "));
    }
    let (build, seconds) = (target_dir(shell).join("fuzz"), options.seconds.to_string());
    for target in if options.targets.is_empty() { &all } else { &options.targets } {
        // What a run finds is kept here, and the next run goes on from it.
        let corpus = shell.create_dir(format!("{PACKAGE}/corpus/{target}"))?;
        let (samples, tuning) = match target.as_str() {
            // With so many features, the entropic schedule takes most of the time for itself.
            "operators" | "overloads" => (None, "-max_len=400 -len_control=0 -entropic=0"),
            "pt2_graph" | "pt2_reader" | "pt2_sizes" => {
                (None, "-max_len=200 -len_control=0 -entropic=0")
            }
            _ => (Some(SAMPLES), "-max_len=16384"),
        };
        cmd!(shell, "cargo +nightly fuzz run --fuzz-dir {PACKAGE} --target-dir {build}")
            .args(["--codegen-units", "16", target])
            .arg(corpus)
            .args(samples)
            .args(["--", &format!("-max_total_time={seconds}"), "-timeout=60"])
            .args(tuning.split(' '))
            .args(&options.libfuzzer)
            .env("ASAN_OPTIONS", crate::sanitize::SANITIZER_OPTIONS)
            .run()?;
    }
    Ok(())
}
