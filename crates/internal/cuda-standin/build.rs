//! Compiles the stand-in, with the workspace's `.cu` files as host C++, into `libcuda.so`.
#![forbid(unsafe_code)]

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 5] = ["devices", "memory", "streams", "launch", "kernels"];
const KERNEL_FOLDERS: [&str; 2] = ["../../thc-cuda/kernels", "../../examples/own-kernel/kernels"];

fn main() {
    println!("cargo::rerun-if-env-changed=CXX");
    for folder in KERNEL_FOLDERS.iter().chain(&["driver"]) {
        println!("cargo::rerun-if-changed={folder}");
    }
    let variable = |name| env::var(name).unwrap_or_default();
    // `c++` builds for this machine, so a cross build goes without.
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("HOST") != variable("TARGET") {
        return;
    }
    let folder = variable("OUT_DIR");
    let compiler = env::var("CXX").unwrap_or_else(|_| "c++".into());
    let status = Command::new(&compiler)
        .args(["-std=c++17", "-O1", "-Wall", "-Wno-unknown-pragmas", "-shared", "-fPIC"])
        .args(["-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"])
        // The fortified `longjmp` refuses to move between stacks.
        .arg("-U_FORTIFY_SOURCE")
        .args(KERNEL_FOLDERS.map(|folder| format!("-I{folder}")))
        .args(SOURCES.map(|name| format!("driver/{name}.cpp")))
        .args(["-pthread", "-Wl,-soname,libcuda.so", "-Wl,-z,nodelete", "-o"])
        .arg(Path::new(&folder).join("libcuda.so"))
        .status()
        .unwrap_or_else(|error| panic!("the stand-in needs a C++ compiler: `{compiler}`: {error}"));
    assert!(status.success(), "`{compiler}` could not compile the stand-in");
    println!("cargo::rustc-env=STANDIN_FOLDER={folder}");
}
