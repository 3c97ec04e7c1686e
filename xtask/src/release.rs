//! Checks on the published crates, from the side of someone who depends on them.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const LIBRARIES: [&str; 8] = [
    "c10-core",
    "aten-geometry",
    "aten-nested",
    "thc-cuda",
    "aten-cpu",
    "aten-native",
    "aten-interop",
    "aten-export",
];
const COMMAND: &str = "aten-cli";

fn package_flags() -> Vec<&'static str> {
    LIBRARIES.into_iter().flat_map(|name| ["--package", name]).collect()
}

/// Checks that the samples in the pages of `revision` still run, and that the API is compatible.
pub fn semver(shell: &Shell, revision: &str) -> Result<()> {
    run_old_samples(shell, revision)?;
    let existed = |name: &&str| {
        cmd!(shell, "git cat-file -e {revision}:crates/{name}")
            .quiet()
            .ignore_stderr()
            .run()
            .is_ok()
    };
    let packages = LIBRARIES.into_iter().filter(existed).flat_map(|name| ["--package", name]);
    // Every promise holds whatever the version numbers say.
    Ok(cmd!(
        shell,
        "cargo semver-checks --baseline-rev {revision} --release-type minor {packages...}"
    )
    .run()?)
}

fn run_old_samples(shell: &Shell, revision: &str) -> Result<()> {
    let (root, scratch) = (std::path::absolute(shell.current_dir())?, shell.create_temp_dir()?);
    let pages = cmd!(shell, "git ls-tree --name-only {revision} README.md docs/").read()?;
    let mut source = String::new();
    for (number, page) in pages.lines().filter(|it| it.ends_with(".md")).enumerate() {
        shell.write_file(
            scratch.path().join(page),
            cmd!(shell, "git show {revision}:{page}").read()?,
        )?;
        source += &format!("#[doc = include_str!(\"../{page}\")]\nmod page_{number} {{}}\n");
    }
    let mut manifest =
        "[package]\nname = 'old-samples'\nedition = '2024'\n[dependencies]\n".to_owned();
    for name in LIBRARIES {
        let features = if name == "aten-interop" { "'cuda', 'ndarray'" } else { "" };
        manifest += &format!(
            "{name} = {{ path = '{}/crates/{name}', features = [{features}] }}\n",
            root.display()
        );
    }
    shell.write_file(scratch.path().join("Cargo.toml"), manifest)?;
    shell.write_file(scratch.path().join("src/lib.rs"), source)?;
    shell.copy_file("Cargo.lock", scratch.path())?;
    let (build, _inside) = (crate::python::target_dir(shell), shell.push_dir(scratch.path()));
    Ok(cmd!(shell, "cargo test --doc --target-dir {build}").run()?)
}

/// Tries every way in which the crates get installed.
pub fn package(shell: &Shell) -> Result<()> {
    let root = std::path::absolute(shell.current_dir())?;
    let scratch = shell.create_temp_dir()?;
    // In a target folder that has been used, cargo would verify against stale siblings.
    let _target = shell.push_env("CARGO_TARGET_DIR", scratch.path().join("target"));
    check_each_feature(shell)?;
    use_packages(shell, scratch.path())?;
    install_from_git(shell, &root, scratch.path())
}

fn check_each_feature(shell: &Shell) -> Result<()> {
    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    for package in metadata["packages"].as_array().context("the metadata has no packages")? {
        let Some(name) = package["name"].as_str().filter(|name| LIBRARIES.contains(name)) else {
            continue;
        };
        let features = package["features"].as_object().context("a package has no features")?;
        let for_users =
            features.keys().map(String::as_str).filter(|feature| !feature.starts_with('_'));
        for feature in for_users.chain([""]) {
            cmd!(shell, "cargo clippy --package {name} --no-default-features --features={feature} -- -D warnings").run()?;
        }
    }
    Ok(())
}

/// Runs the README's sample, and its main job, on nothing but what the packages hold.
fn use_packages(shell: &Shell, scratch: &Path) -> Result<()> {
    let packages = package_flags();
    cmd!(shell, "cargo package --allow-dirty {packages...} --package {COMMAND}").run()?;

    let version = env!("CARGO_PKG_VERSION");
    let unpacked = |name: &str| scratch.join(format!("target/package/{name}-{version}"));
    let patches =
        LIBRARIES.map(|name| format!("{name} = {{ path = '{}' }}\n", unpacked(name).display()));
    let patches = format!("[patch.crates-io]\n{}", patches.concat());
    let readme = shell.read_file("README.md")?;
    let sample = readme.split("```rust").nth(1).and_then(|rest| rest.split("```").next());
    let dependencies = format!("aten-native = '{version}'\n{patches}");
    run_program(
        shell,
        &scratch.join("sample"),
        &dependencies,
        sample.context("the README has no sample")?,
    )?;

    let _inside = shell.push_dir(unpacked(COMMAND));
    shell.write_file("patches.toml", patches)?;
    Ok(cmd!(shell, "cargo run --config patches.toml -- run sorter/sorter.pt2").run()?)
}

/// This sees what is committed, and not the working tree.
fn install_from_git(shell: &Shell, root: &Path, scratch: &Path) -> Result<()> {
    let url = format!("file://{}", root.display());
    for name in LIBRARIES {
        let source = format!("use {} as _;\nfn main() {{}}", name.replace('-', "_"));
        run_program(shell, &scratch.join(name), &format!("{name} = {{ git = '{url}' }}"), &source)?;
    }
    let _outside = shell.push_dir(scratch);
    cmd!(shell, "cargo install --git {url} aten-interop --example repack --root {scratch}")
        .run()?;
    cmd!(shell, "cargo install --git {url} {COMMAND} --root {scratch}").run()?;
    cmd!(shell, "{scratch}/bin/aten run {root}/crates/aten-cli/sorter/sorter.pt2").run()?;
    let repack = scratch.join("bin/repack");
    Ok(cmd!(shell, "{repack}").run()?)
}

fn run_program(shell: &Shell, folder: &Path, dependencies: &str, source: &str) -> Result<()> {
    let manifest =
        format!("[package]\nname = 'user'\nedition = '2021'\n[dependencies]\n{dependencies}");
    shell.write_file(folder.join("Cargo.toml"), manifest)?;
    shell.write_file(folder.join("src/main.rs"), source)?;
    let _inside = shell.push_dir(folder);
    Ok(cmd!(shell, "cargo run").run()?)
}
