//! Finds each item its place in the output, or says why it has none.

use std::collections::BTreeMap;

use c10_core::{Result, bail};

use super::LeftOut;
use super::glob::Glob;
use super::items::{Body, Item, NAMES_SUFFIX, Shape, Subject};
use super::rules::Joined;
use crate::files::errors::{Locate, Quoted};
use crate::files::limits;
use crate::files::read::catalog::{Foreign, Raw, View};
use crate::files::read::loader::Loader;
use crate::files::tree::heap::Heap;
use crate::files::tree::places::{Entry, Places, Spot};
use crate::files::tree::spelling;
use crate::files::write::data::Data;
use crate::files::write::output::Format;
use crate::files::write::record::{Form, Part, Record, Stored};

/// How much of a safetensors header a checkpoint's values may take, even with every byte escaped.
const VALUE_BYTES: usize = limits::JSON_BYTES as usize / 8;

/// What the output is to hold, and what it is not.
#[derive(Default)]
pub struct Contents<'a> {
    pub records: Vec<Record<'a>>,
    /// Each text, and whether a rule gave it its name.
    pub metadata: BTreeMap<String, (String, bool)>,
    /// For a checkpoint with a tree.
    pub entries: Vec<(Spot, Entry)>,
    pub left_out: Vec<LeftOut>,
}

pub struct Placer<'a, 'r> {
    pub format: Format,
    /// Whether the output is one checkpoint, and so has containers and values.
    pub has_tree: bool,
    /// Whether the input is one checkpoint.
    pub had_tree: bool,
    pub dropped: &'r [Glob],
    pub heap: &'a Heap,
    pub loader: &'a Loader<'a>,
    pub places: &'r mut Places,
    pub value_bytes: usize,
    pub contents: Contents<'a>,
}

impl<'a> Placer<'a, '_> {
    pub fn run(mut self, items: Vec<Item<'a>>, joined: Vec<Joined<'a>>) -> Result<Contents<'a>> {
        for item in items {
            self.place(item)?;
        }
        for Joined { name, records, component_names } in joined {
            for record in records {
                self.add_record(&Spot::named(&record.name), record);
            }
            self.add_component_names(&Spot::named(&name), &name, component_names)?;
        }
        Ok(self.contents)
    }

    fn place(&mut self, Item { name, spot, body, is_renamed }: Item<'a>) -> Result<()> {
        match body {
            Body::Tensor(subject) => self.add_tensor(&spot, &name, *subject)?,
            Body::Foreign(foreign) => self.add_foreign(&spot, &name, foreign)?,
            Body::Member(bytes, _) if self.format == Format::Npz => {
                let record =
                    Record::new(&name, Stored::Member, Vec::new(), self.bytes(&name, bytes)?)?;
                self.add_record(&spot, record);
            }
            Body::Member(_, reason) => self.leave_out(&spot, &name, reason),
            Body::Plain(value) if self.has_tree => {
                self.add_entry(&spot, &name, Entry::Plain(value))
            }
            Body::Plain(value) => match spelling::metadata(self.heap, value) {
                Ok(text) if self.value_bytes + name.len() + text.len() > VALUE_BYTES => {
                    self.leave_out(&spot, &name, "the metadata has no more room");
                }
                Ok(text) => {
                    self.value_bytes += name.len() + text.len();
                    self.add_metadata(&name, text.into_owned(), is_renamed)?;
                }
                Err(reason) => self.leave_out(&spot, &name, reason),
            },
            Body::Metadata(text) => self.add_metadata(&name, text, false)?,
            Body::Lost(reason) => self.leave_out(&spot, &name, &reason),
            Body::Nothing => self.add_entry(&spot, &name, Entry::Nothing),
        }
        Ok(())
    }

    fn add_tensor(&mut self, spot: &Spot, name: &str, subject: Subject<'a>) -> Result<()> {
        let (dtype, sizes_spot) = (subject.dtype, subject.sizes_spot.as_ref().unwrap_or(spot));
        let records = || -> Result<Vec<Record<'a>>> {
            let dense_form = if subject.is_permuted { Form::RowMajor } else { Form::Strided };
            let dense = || Ok(Record::dense(name, dtype, subject.part(name)?)?.in_form(dense_form));
            match &subject.shape {
                Shape::Dense => Ok(vec![dense()?]),
                Shape::Padded(layout) => Ok(vec![dense()?, Record::sizes_of(name, layout)?]),
                Shape::Nested(layout) => {
                    let record =
                        Record::nested(name, dtype, layout.clone(), vec![subject.part(name)?])?;
                    // A checkpoint's own dict of values and sizes stays one.
                    let stays_a_pair = self.had_tree && subject.sizes_spot.is_some();
                    if stays_a_pair { record.into_dense() } else { Ok(vec![record]) }
                }
            }
        };
        for (record, spot) in records().in_tensor(name)?.into_iter().zip([spot, sizes_spot]) {
            self.add_record(spot, record);
        }
        subject.component_names.map_or(Ok(()), |names| self.add_component_names(spot, name, names))
    }

    fn add_foreign(&mut self, spot: &Spot, name: &str, foreign: &'a Foreign) -> Result<()> {
        let record = match &foreign.raw {
            // These are weights, so a format that lacks their dtype refuses them.
            Some(Raw::Safetensors { dtype, bytes }) => {
                let sizes = foreign.sizes.clone().unwrap_or_default();
                Record::new(name, Stored::Foreign(dtype.clone()), sizes, self.bytes(name, bytes)?)?
            }
            Some(Raw::Npy(bytes)) if matches!(self.format, Format::Npy | Format::Npz) => {
                Record::new(
                    &format!("{name}.npy"),
                    Stored::Member,
                    Vec::new(),
                    self.bytes(name, bytes)?,
                )?
            }
            _ => {
                self.leave_out(spot, name, &foreign.reason);
                return Ok(());
            }
        };
        self.add_record(spot, record);
        Ok(())
    }

    fn bytes(&self, name: &str, view: &View) -> Result<Vec<Part<'a>>> {
        Ok(vec![Part::dense(Data::InFile(self.loader, view.clone(), name.to_owned()))?])
    }

    fn add_component_names(&mut self, spot: &Spot, owner: &str, names: String) -> Result<()> {
        let name = format!("{owner}{NAMES_SUFFIX}");
        match self.has_tree {
            _ if self.dropped.iter().any(|glob| glob.matches(&name)) => {}
            true => self.add_entry(spot, &name, Entry::Text(names)),
            false => self.add_metadata(&name, names, true)?,
        }
        Ok(())
    }

    fn add_record(&mut self, spot: &Spot, record: Record<'a>) {
        self.add_entry(spot, &record.name, Entry::Tensor(self.contents.records.len()));
        self.contents.records.push(record);
    }

    fn add_entry(&mut self, spot: &Spot, name: &str, entry: Entry) {
        if self.has_tree {
            self.contents.entries.push((self.places.relocate(spot, name, self.heap), entry));
        }
    }

    /// `is_new_name` says that a rule gave it its name, so that a collision is the rule's fault.
    fn add_metadata(&mut self, name: &str, text: String, is_new_name: bool) -> Result<()> {
        let reason = match self.contents.metadata.get(name) {
            _ if self.format != Format::Safetensors => "the output has no place for metadata",
            None => {
                self.contents.metadata.insert(name.to_owned(), (text, is_new_name));
                return Ok(());
            }
            Some(&(_, is_other_new)) if is_new_name || is_other_new => {
                bail!(InvalidArgument, "the metadata would hold {} twice", Quoted(name))
            }
            Some(_) => "the metadata has another value of that name",
        };
        self.contents.left_out.push(LeftOut { name: name.to_owned(), reason: reason.to_owned() });
        Ok(())
    }

    fn leave_out(&mut self, spot: &Spot, name: &str, reason: &str) {
        self.add_entry(spot, name, Entry::Nothing);
        self.contents.left_out.push(LeftOut { name: name.to_owned(), reason: reason.to_owned() });
    }
}
