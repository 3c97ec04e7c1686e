//! Which attributes of a TorchScript module are its parameters and buffers. Its class says so, in
//! two lines of the archive's code. Those are read as text, and nothing is run.

use std::collections::HashSet;

use c10_core::Result;

use crate::files::read::archive::{Members, in_member};
use crate::files::tree::heap::Heap;

pub fn read_classes(members: &Members, root: &str, heap: &mut Heap) -> Result<()> {
    let folder = format!("{root}code/");
    for (name, extent) in members.range(folder.clone()..) {
        let Some(path) = name.strip_prefix(&folder) else { break };
        let Some(module) = path.strip_suffix(".py") else { continue };
        heap.hold(extent.len())?;
        let code = extent.clone().without_blank_checksum().read_all(u64::MAX);
        let code = code.map_err(|error| in_member(error, name))?;
        for class in format!("\n{}", String::from_utf8_lossy(&code)).split("\nclass ").skip(1) {
            let mut lines = class.lines();
            if let Some(class) = lines.next().and_then(|line| line.strip_suffix("(Module):")) {
                let class = format!("{}.{class}", module.replace('/', "."));
                heap.hold(class.len() as u64)?;
                heap.script_classes.insert(class, listed_names(lines));
            }
        }
    }
    Ok(())
}

/// The names in lines such as `__parameters__ = ["weight", "bias", ]`.
fn listed_names<'a>(lines: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let is_list = |line: &&str| {
        ["__parameters__ = [", "__buffers__ = ["].iter().any(|it| line.trim_start().starts_with(it))
    };
    let names = lines.filter(is_list).flat_map(|line| line.split('"').skip(1).step_by(2));
    names.map(str::to_owned).collect()
}
