//! Everything in an input, as the things that a recipe's rules see.

use std::collections::HashMap;

use aten_native::NestedLayout;
use c10_core::{ErrorKind, Result, ScalarType};

use crate::files::errors::Locate;
use crate::files::read::catalog::{Content, Foreign, View};
use crate::files::read::loader::Loader;
use crate::files::read::nested::{has_packed_form, has_room, layout_of_sizes, packed_layout};
use crate::files::tree::heap::{Heap, Ref};
use crate::files::tree::outline::{Leaf, Named, Scope, name_leaves};
use crate::files::tree::places::{Places, Spot};
use crate::files::write::data::Data;
use crate::files::{SIZES_SUFFIX, TensorFile, VALUES_SUFFIX};

/// How the name ends under which the names of a packed or padded tensor's components are kept.
pub const NAMES_SUFFIX: &str = ".names";

pub struct Item<'a> {
    pub name: String,
    /// Where the input has it.
    pub spot: Spot,
    pub body: Body<'a>,
    pub is_renamed: bool,
}

pub enum Body<'a> {
    Tensor(Box<Subject<'a>>),
    Foreign(&'a Foreign),
    /// A member of a `.npz` that is no array, and why other formats lack it.
    Member(&'a View, &'a str),
    /// A value of a checkpoint.
    Plain(Ref),
    Metadata(String),
    /// What no output can hold, and why.
    Lost(String),
    /// It only keeps its container in a checkpoint.
    Nothing,
}

/// An input tensor, and what is to become of it.
pub struct Subject<'a> {
    pub data: Data<'a>,
    pub shape: Shape,
    pub dtype: ScalarType,
    pub is_permuted: bool,
    pub is_cast_checked: bool,
    /// Where its sizes were, if those were a tensor of their own.
    pub sizes_spot: Option<Spot>,
    /// The names of its components, as JSON.
    pub component_names: Option<String>,
}

pub enum Shape {
    Dense,
    /// The data is the buffer of this layout.
    Nested(NestedLayout),
    /// The data is components of this layout's sizes, each padded to the same.
    Padded(NestedLayout),
}

impl Item<'_> {
    pub fn new(name: String, body: Body<'_>) -> Item<'_> {
        Item { spot: Spot::named(&name), name, body, is_renamed: false }
    }
}

/// The items in the file's order, and its containers. `heap` is the file's, or an empty one.
pub fn items<'a>(
    file: &'a TensorFile,
    heap: &'a Heap,
    loader: &'a Loader<'a>,
) -> Result<(Vec<Item<'a>>, Places)> {
    let catalog = file.catalog();
    let (mut items, mut places) = (Vec::new(), Places::flat());
    if catalog.heap.is_some() {
        let leaves;
        (leaves, places) = name_leaves(heap, Scope::Everything).in_file(file.path())?;
        for Named { name, spot, leaf } in leaves {
            let content = if let Leaf::Tensor(it) = leaf { heap.tensor(it) } else { None };
            let body = match (leaf, content.map(|tensor| &tensor.content)) {
                (_, Some(content)) => body_of(&name, content, loader)?,
                (Leaf::Plain(value), _) => Body::Plain(value),
                (Leaf::Lost(reason), _) => Body::Lost(reason),
                (Leaf::Tensor(_) | Leaf::Nothing, _) => Body::Nothing,
            };
            items.push(Item { name, spot, body, is_renamed: false });
        }
    } else {
        for info in file.tensors() {
            items.push(Item::new(
                info.name().to_owned(),
                body_of(info.name(), info.content(), loader)?,
            ));
        }
    }
    for (key, value) in file.metadata().into_iter().flatten() {
        items.push(Item::new(key.clone(), Body::Metadata(value.clone())));
    }
    for extra in &catalog.extras {
        let body = extra.member.as_ref().map(|bytes| Body::Member(bytes, &extra.reason));
        items.push(Item::new(
            extra.name.clone(),
            body.unwrap_or_else(|| Body::Lost(extra.reason.clone())),
        ));
    }
    join_sizes(&mut items, file)?;
    join_names(&mut items, heap);
    Ok((items, places))
}

fn body_of<'a>(name: &str, content: &'a Content, loader: &'a Loader<'a>) -> Result<Body<'a>> {
    if let Content::Foreign(foreign) = content {
        return Ok(Body::Foreign(foreign));
    }
    let (view, layout) = loader.locate(content).in_tensor(name).in_file(loader.path())?;
    Ok(Body::Tensor(Box::new(Subject {
        dtype: view.presented_dtype(),
        data: Data::InFile(loader, view, name.to_owned()),
        shape: layout.map_or(Shape::Dense, Shape::Nested),
        is_permuted: false,
        is_cast_checked: false,
        sizes_spot: None,
        component_names: None,
    })))
}

/// Makes one item of each tensor and the `NAME.sizes` that describes it.
fn join_sizes(items: &mut Vec<Item<'_>>, file: &TensorFile) -> Result<()> {
    let dense = items.iter().enumerate().filter_map(|(place, item)| match &item.body {
        Body::Tensor(it) if matches!(it.shape, Shape::Dense) => {
            Some((&*item.name, (place, &it.data)))
        }
        _ => None,
    });
    let dense: HashMap<_, _> = dense.collect();
    let mut pairs = Vec::new();
    for (name, &(second, sizes)) in &dense {
        let Some(name) = name.strip_suffix(SIZES_SUFFIX) else { continue };
        let is_padded = file.info(name).is_some();
        let data_name = format!("{name}{}", if is_padded { "" } else { VALUES_SUFFIX });
        if let Some(&(first, data)) = dense.get(&*data_name)
            && let Some(shape) = described_shape(data, sizes, is_padded)?
        {
            pairs.push((first, second, name.to_owned(), shape));
        }
    }
    // Sizes that have sizes of their own stay with the tensor that they describe.
    pairs.sort_by_key(|(.., name, _)| name.len());
    let mut is_joined = vec![false; items.len()];
    let mut is_sizes = is_joined.clone();
    for (first, second, name, shape) in pairs {
        let sizes_spot = Some(items[second].spot.clone());
        if let (Body::Tensor(subject), false) =
            (&mut items[first].body, is_joined[first] || is_joined[second])
        {
            (subject.shape, subject.sizes_spot) = (shape, sizes_spot);
            items[first].name = name;
            (is_joined[first], is_joined[second], is_sizes[second]) = (true, true, true);
        }
    }
    let mut is_sizes = is_sizes.into_iter();
    items.retain(|_| is_sizes.next() == Some(false));
    Ok(())
}

fn described_shape(data: &Data<'_>, sizes: &Data<'_>, is_padded: bool) -> Result<Option<Shape>> {
    let (own, matrix) = (data.sizes()?, sizes.sizes()?);
    let has_form = match own.first().filter(|_| is_padded) {
        Some(&count) => {
            sizes.dtype() == ScalarType::Long && matrix == [count, own.len() as i64 - 1]
        }
        None => !is_padded && has_packed_form(own, (matrix, sizes.dtype())),
    };
    let Some(view) = data.view().filter(|_| has_form) else { return Ok(None) };
    if !has_room(&view.layout)? {
        return Ok(None);
    }
    let sizes = sizes.load()?;
    let layout =
        if is_padded { layout_of_sizes(&sizes, own[0]) } else { packed_layout(own[0], &sizes) };
    Ok(match layout {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error),
        Ok(layout) if !is_padded => Some(Shape::Nested(layout)),
        Ok(layout) if layout.padded_sizes().iter().zip(own).all(|(used, room)| used <= room) => {
            Some(Shape::Padded(layout))
        }
        _ => None,
    })
}

/// Gives each nested or padded tensor the `NAME.names` of its components.
fn join_names(items: &mut Vec<Item<'_>>, heap: &Heap) {
    let ragged = items.iter().enumerate().filter_map(|(place, item)| match &item.body {
        Body::Tensor(it) if !matches!(it.shape, Shape::Dense) => Some((item.name.clone(), place)),
        _ => None,
    });
    let mut ragged: HashMap<_, _> = ragged.collect();
    let mut is_taken = vec![false; items.len()];
    for place in 0..items.len() {
        let text = match &items[place].body {
            Body::Metadata(text) => Some(&**text),
            Body::Plain(value) => heap.text(*value),
            _ => None,
        };
        if let (Some(text), Some(name)) = (text, items[place].name.strip_suffix(NAMES_SUFFIX))
            && let Some((owner, text)) = ragged.remove(name).map(|owner| (owner, text.to_owned()))
            && let Body::Tensor(subject) = &mut items[owner].body
        {
            (subject.component_names, is_taken[place]) = (Some(text), true);
        }
    }
    let mut is_taken = is_taken.into_iter();
    items.retain(|_| is_taken.next() == Some(false));
}
