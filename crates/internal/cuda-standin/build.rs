//! Compiles the stand-in into `libcuda.so` and `libcublasLt.so`.
#![forbid(unsafe_code)]

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 6] = ["devices", "memory", "streams", "launch", "parse", "instructions"];

fn main() {
    println!("cargo::rerun-if-env-changed=CXX");
    println!("cargo::rerun-if-changed=driver");
    let variable = |name| env::var(name).unwrap_or_default();
    // `c++` builds for this machine, so a cross build goes without.
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("HOST") != variable("TARGET") {
        return;
    }
    let folder = variable("OUT_DIR");
    compile(&folder, "libcuda.so", &SOURCES, &["-O2"]);
    let beside_driver = ["-O3", "-L", &folder, "-lcuda", "-Wl,-rpath,$ORIGIN"];
    compile(&folder, "libcublasLt.so", &["cublaslt"], &beside_driver);
    println!("cargo::rustc-env=STANDIN_FOLDER={folder}");
}

fn compile(folder: &str, library: &str, sources: &[&str], options: &[&str]) {
    let compiler = env::var("CXX").unwrap_or_else(|_| "c++".into());
    let status = Command::new(&compiler)
        .args(["-std=c++17", "-Wall", "-shared", "-fPIC"])
        .args(["-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"])
        .args(sources.iter().map(|name| format!("driver/{name}.cpp")))
        .args(options)
        .args(["-pthread", &format!("-Wl,-soname,{library}"), "-Wl,-z,nodelete", "-o"])
        .arg(Path::new(folder).join(library))
        .status()
        .unwrap_or_else(|error| panic!("the stand-in needs a C++ compiler: `{compiler}`: {error}"));
    assert!(status.success(), "`{compiler}` could not compile {library}");
}
