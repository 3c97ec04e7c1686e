//! The crates are layered as the architecture page says, and no page escapes the doc tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

fn metadata() -> serde_json::Value {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version", "1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

/// For each published crate, its dependencies inside the workspace. `?` marks an optional one.
fn published_crates() -> BTreeMap<String, String> {
    let metadata = metadata();
    let published = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|package| package["publish"].is_null());
    let describe = |package: &serde_json::Value| {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let siblings = dependencies.filter(|on| on["path"].is_string() && on["kind"] != "dev");
        let names = siblings.map(|on| {
            format!(
                "{}{}",
                on["name"].as_str().unwrap(),
                if on["optional"] == true { "?" } else { "" }
            )
        });
        (package["name"].as_str().unwrap().to_owned(), names.collect::<Vec<_>>().join(" "))
    };
    published.map(describe).collect()
}

#[test]
fn each_crate_depends_on_the_one_before_it_and_on_none_after() {
    let order = [
        ("c10-core", ""),
        ("aten-geometry", "c10-core"),
        ("aten-nested", "aten-geometry"),
        ("thc-cuda", "aten-nested"),
        ("aten-cpu", "aten-geometry"),
        ("aten-native", "aten-cpu"),
        ("aten-interop", "aten-native"),
        ("aten-export", "aten-interop"),
        ("aten-cli", "aten-export"),
    ];
    let crates = published_crates();
    assert_eq!(crates.len(), order.len());
    for (place, (name, below)) in order.into_iter().enumerate() {
        assert!(crates[name].contains(below), "{name} skips a layer");
        assert!(
            order[place..].iter().all(|later| !crates[name].contains(later.0)),
            "{name} looks up"
        );
        assert!(!crates[name].split(' ').any(|on| on == "thc-cuda"), "{name} always builds CUDA");
    }
}

#[test]
fn modules_import_one_way() {
    check_imports(
        "aten-native",
        "access engine kernels guards ops tensor generator execute declare prepared families registry",
    );
    check_imports(
        "aten-export",
        "text sizes archive graph lowering rewrites signature description program",
    );
}

fn check_imports(package: &str, order: &str) {
    let order: Vec<_> = order.split(' ').collect();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../{package}/src"));
    for (place, module) in order.iter().enumerate() {
        let mut pending = vec![source.join(module), source.join(module).with_extension("rs")];
        while let Some(path) = pending.pop() {
            pending.extend(path.read_dir().into_iter().flatten().map(|it| it.unwrap().path()));
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            let code = text
                .lines()
                .filter(|line| !["//", "#[doc"].iter().any(|it| line.trim_start().starts_with(it)));
            let code = code.collect::<Vec<_>>().join(" ");
            // A macro's `$crate::` is resolved where it is used.
            for (at, _) in code.match_indices("crate::").filter(|it| !code[..it.0].ends_with('$')) {
                let rest = &code[at + "crate::".len()..];
                let named = match rest.strip_prefix('{') {
                    Some(group) => group.split('}').next().unwrap().split(',').collect(),
                    None => vec![rest],
                };
                for name in named
                    .into_iter()
                    .map(|it| it.trim().split(|c: char| !c.is_alphanumeric()).next().unwrap())
                {
                    let name = name.to_lowercase();
                    assert!(
                        !order[place + 1..].contains(&&*name),
                        "{} imports {name}",
                        path.display()
                    );
                }
            }
        }
    }
}

/// cudarc asks `nvcc` unless it is given a version, and a version would clash with a user's own.
#[test]
fn no_build_depends_on_the_cuda_toolkit_that_is_installed() {
    for package in metadata()["packages"].as_array().unwrap() {
        let dependencies = package["dependencies"].as_array().unwrap();
        for cudarc in dependencies.iter().filter(|on| on["name"] == "cudarc") {
            assert!(
                cudarc["kind"] == "dev" || !package["publish"].is_null(),
                "{}",
                package["name"]
            );
            assert!(cudarc["features"].as_array().unwrap().contains(&"cuda-11080".into()));
        }
    }
}

#[test]
fn every_page_is_a_doc_test_and_is_linked_from_the_readme() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let readme = std::fs::read_to_string(root.join("README.md")).unwrap();
    for entry in root.join("docs").read_dir().unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        assert!(readme.contains(&page), "the README does not link {page}");
        assert!(
            !page.ends_with(".md") || include_str!("../src/lib.rs").contains(&page),
            "{page} is not tested"
        );
    }
}
