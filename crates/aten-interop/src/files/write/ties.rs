//! Chooses the storages of a checkpoint, so that tensors keep their strides and what they share.

use std::collections::HashMap;
use std::ops::Range;

use aten_native::NestedLayout;
use c10_core::{Result, ScalarType, Strided, layout};

use super::record::{Bundle, Described, Form, Part, Record};
use crate::files::read::catalog::View;

/// Views of one storage with more unused bytes than this between them get a storage each.
const WIDEST_GAP: u64 = 64 << 10;

/// What tensors have in common if they can share a storage in the file.
#[derive(PartialEq, Eq, Hash)]
struct Tie {
    blob: usize,
    cast: Option<[ScalarType; 2]>,
    /// For those that are rewritten row-major, the view that each must be.
    whole_view: Option<(ScalarType, Vec<i64>, [bool; 2])>,
}

struct Member<'a> {
    number: usize,
    record: Record<'a>,
    view: View,
    bytes: Range<u64>,
}

impl Member<'_> {
    fn tie(&self) -> Tie {
        let Self { record, view, .. } = self;
        let cast = Some([view.dtype, record.moved_as()]).filter(|[from, to]| from != to);
        let bits = [view.conjugate, view.negative];
        let keeps_strides =
            matches!(record.form, Form::Strided) && (cast.is_none() || bits == [false; 2]);
        let layout =
            || [view.layout.sizes(), view.layout.strides(), &[view.layout.offset()]].concat();
        Tie {
            blob: view.blob,
            cast,
            whole_view: (!keeps_strides).then(|| (view.dtype, layout(), bits)),
        }
    }

    /// The tensor with another dtype and layout, over the bundle's one record.
    fn described(&self, layout: Strided) -> Described {
        let (number, name) = (self.number, self.record.name.clone());
        let view = View { blob: 0, dtype: self.record.moved_as(), layout, ..self.view.clone() };
        Described { number, name, views: vec![view] }
    }
}

/// The storages for `records`, in the order of their first tensors.
pub fn bundle(records: Vec<Record<'_>>) -> Result<Vec<Bundle<'_>>> {
    let (mut bundles, mut groups) = (Vec::new(), HashMap::<Tie, Vec<Member<'_>>>::new());
    for (number, record) in records.into_iter().enumerate() {
        let view = match (&record.form, &record.parts[..]) {
            (Form::Strided | Form::RowMajor, [part]) if part.sizes == record.sizes => {
                part.data.view()
            }
            _ => None,
        };
        match view {
            Some(view) => {
                let member = Member { number, record, bytes: view.byte_span()?, view };
                groups.entry(member.tie()).or_default().push(member);
            }
            None => bundles.push(alone(number, record)?),
        }
    }
    for (tie, mut members) in groups {
        if tie.whole_view.is_some() {
            bundles.push(rewritten(members)?);
            continue;
        }
        members.sort_by_key(|member| member.bytes.start);
        let (mut near, mut end) = (Vec::new(), 0);
        for member in members {
            if !near.is_empty() && member.bytes.start > end + WIDEST_GAP {
                bundles.push(shared(std::mem::take(&mut near), tie.cast)?);
            }
            end = end.max(member.bytes.end);
            near.push(member);
        }
        bundles.push(shared(near, tie.cast)?);
    }
    bundles.sort_by_cached_key(|bundle| bundle.tensors.iter().map(|tensor| tensor.number).min());
    Ok(bundles)
}

/// A record that is its own storage, with three more if it is nested.
fn alone(number: usize, record: Record<'_>) -> Result<Bundle<'_>> {
    let (name, form, mut records) = (record.name.clone(), record.form.clone(), vec![record]);
    if let Form::Nested(layout) = form {
        let packed = NestedLayout::to_packed(&layout)?;
        let matrix = [packed.count(), packed.rank() - 1];
        records.push(Record::integers(&name, packed.sizes(), &matrix)?);
        records.push(Record::integers(&name, packed.strides(), &matrix)?);
        records.push(Record::integers(&name, packed.offsets(), &matrix[..1])?);
    }
    let view = |(blob, record): (usize, &Record<'_>)| {
        Ok(View::plain(blob, record.moved_as(), Strided::contiguous(&record.sizes)?))
    };
    let views = records.iter().enumerate().map(view).collect::<Result<_>>()?;
    Ok(Bundle { records, tensors: vec![Described { number, name, views }], probes: Vec::new() })
}

/// One row-major copy, for tensors that are all the same view.
fn rewritten(mut members: Vec<Member<'_>>) -> Result<Bundle<'_>> {
    let layout = Strided::contiguous(&members[0].record.sizes)?;
    members.iter_mut().for_each(|it| (it.view.conjugate, it.view.negative) = (false, false));
    let tensors = members.iter().map(|member| member.described(layout.clone())).collect();
    let checked_as = checked_names(&members);
    let mut record = members.swap_remove(0).record;
    record.parts[0].checked_as = checked_as;
    Ok(Bundle { records: vec![record], tensors, probes: Vec::new() })
}

/// One run of a storage, from the first byte of its tensors to the last.
fn shared(members: Vec<Member<'_>>, cast: Option<[ScalarType; 2]>) -> Result<Bundle<'_>> {
    let width = |member: &Member<'_>| member.view.dtype.item_size() as u64;
    let (first, widest) = (&members[0], members.iter().map(width).max().unwrap_or(1));
    let start = first.bytes.start / widest * widest;
    let end = members.iter().map(|member| member.bytes.end).max().unwrap_or(0);
    let described = |member: &Member<'_>| {
        let offset = member.bytes.start.saturating_sub(start) / width(member);
        Ok(member.described(member.view.layout.clone().with_offset(offset as i64)?))
    };
    let tensors = members.iter().map(described).collect::<Result<_>>()?;

    let [from, to] = cast.unwrap_or([ScalarType::Byte; 2]);
    let mut run = Part::dense(first.record.parts[0].data.run(start..end, from)?)?;
    let is_whole_run = |Member { view, bytes, .. }: &Member<'_>| {
        let is_dense =
            layout::is_non_overlapping_and_dense(view.layout.sizes(), view.layout.strides());
        *bytes == (start..end) && is_dense.unwrap_or(false)
    };
    let name = first.record.name.clone();
    let (whole, partial): (Vec<_>, Vec<_>) = members.into_iter().partition(is_whole_run);
    run.checked_as = checked_names(&whole);
    let is_checked = |record: &Record<'_>| !record.parts[0].checked_as.is_empty();
    let probes = partial.into_iter().map(|member| member.record).filter(is_checked).collect();
    Ok(Bundle { records: vec![Record::dense(&name, to, run)?], tensors, probes })
}

fn checked_names(members: &[Member<'_>]) -> Vec<String> {
    members.iter().flat_map(|member| member.record.parts[0].checked_as.clone()).collect()
}
