//! Refuses what would not read back as it was given.

use std::collections::HashMap;

use c10_core::{Result, bail, ensure};

use super::record::{Form, Record, Stored};
use crate::files::errors::{Locate, Quoted};
use crate::files::read::nested::{has_packed_form, packed_layout};
use crate::files::{SIZES_SUFFIX, VALUES_SUFFIX, limits};

/// `records` are the tensors as a reader will list them.
pub fn check(records: &[&Record<'_>]) -> Result<()> {
    check_count(records.len())?;
    let mut by_name = HashMap::new();
    for &record in records.iter().filter(|record| !matches!(record.dtype, Stored::Member)) {
        let name = Quoted(&record.name);
        ensure!(
            by_name.insert(name.0, record).is_none(),
            InvalidArgument,
            "it would hold {name} twice"
        );
        check_sizes(record).in_tensor(name.0)?;
    }
    for values in records {
        let Some(name) = values.name.strip_suffix(VALUES_SUFFIX) else { continue };
        let Some(sizes) = by_name.get(&*format!("{name}{SIZES_SUFFIX}")) else { continue };
        let (name, parts) =
            (Quoted(name), format!("{} and {}", Quoted(&values.name), Quoted(&sizes.name)));
        match (&values.form, by_name.contains_key(name.0)) {
            (Form::PartOfNested, true) => bail!(
                InvalidArgument,
                "it would hold {name} twice: as a tensor, and as the nested one in {parts}; rename one"
            ),
            (Form::PartOfNested, false) | (_, true) => {}
            _ => ensure!(
                !read_as_nested(values, sizes)?,
                InvalidArgument,
                "{parts} would be read back as one nested tensor, {name}; save that, or rename one"
            ),
        }
    }
    Ok(())
}

pub fn check_count(count: usize) -> Result<()> {
    let limit = limits::TENSORS;
    ensure!(
        count <= limit,
        InvalidArgument,
        "it would hold more than the limit of {limit} tensors; pack them into a nested one, or save \
         several files"
    );
    Ok(())
}

/// Other readers multiply the sizes of an empty tensor too.
fn check_sizes(record: &Record<'_>) -> Result<()> {
    let mut sizes = record.sizes.iter().filter(|&&size| size > 0);
    let bytes =
        sizes.try_fold(record.moved_as().item_size() as i64, |all, &size| all.checked_mul(size));
    ensure!(bytes.is_some(), Overflow, "its sizes {:?} are too large for a file", record.sizes);
    Ok(())
}

fn read_as_nested(values: &Record<'_>, sizes: &Record<'_>) -> Result<bool> {
    let is_dense = |it: &Record<'_>| {
        matches!(it.dtype, Stored::Known(_)) && !matches!(it.form, Form::Nested(_))
    };
    let ([part], true) = (&sizes.parts[..], is_dense(values) && is_dense(sizes)) else {
        return Ok(false);
    };
    if !has_packed_form(&values.sizes, (&sizes.sizes, sizes.moved_as())) {
        return Ok(false);
    }
    let matrix = part.data.load()?;
    let matrix = if matches!(sizes.form, Form::ColumnMajor) { matrix.t()? } else { matrix };
    Ok(packed_layout(values.sizes[0], &matrix.contiguous()?).is_ok())
}
