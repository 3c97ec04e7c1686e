//! The benchmarks. Their runners are in Python, beside the PyTorch that they compare with.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python;

const LIBRARY: &str = "crates/internal/bench/runner/run.py";
const EXAMPLES: [(&str, &str); 3] = [
    ("embed", "compare_encoders"),
    ("generate", "compare_decoders"),
    ("loader", "compare_loaders"),
];

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    let example = EXAMPLES.iter().find(|it| arguments.first().is_some_and(|first| first == it.0));
    let (python, runner, arguments) = match example {
        Some((name, script)) => (
            python::with_packages(shell, &["transformers"])?,
            format!("crates/examples/{name}/python/{script}.py"),
            &arguments[1..],
        ),
        None => (python::with_torch(shell)?, LIBRARY.to_owned(), arguments),
    };
    Ok(cmd!(shell, "{python} -B {runner} {arguments...}").quiet().run()?)
}
