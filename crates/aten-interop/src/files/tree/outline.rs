//! Names the values inside nested containers, by their keys joined with dots.
//!
//! A pickle may hold one container in many places, so that a few bytes describe more paths than
//! could ever be walked. Each container is therefore measured once, and only a result within the
//! limits is spelled out.

use std::collections::HashMap;
use std::rc::Rc;

use c10_core::{Result, ensure};

use super::heap::{Heap, Kind, Ref};
use super::members::{Key, Members, Role, is_scalar};
use super::places::{Places, Spot};
use super::spelling::is_key;
use super::too_deep;
use crate::files::errors::Quoted;
use crate::files::limits;

/// A container with more plain values than this has one name for all of them.
const MOST_NAMED: u64 = 100_000;

/// What a name stands for.
#[derive(Clone)]
pub enum Leaf {
    Tensor(Ref),
    /// A value that PyTorch's safe mode loads, and that holds no tensor.
    Plain(Ref),
    /// Something that no file of ours can hold, and what it is.
    Lost(String),
    /// It only marks a container as present.
    Nothing,
}

/// A leaf, with its name and its place.
pub struct Named {
    pub name: String,
    pub spot: Spot,
    pub leaf: Leaf,
}

/// What is to be named.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Tensors,
    Everything,
}

/// The leaves in the file's order, and the containers that they are in.
pub fn name_leaves(heap: &Heap, scope: Scope) -> Result<(Vec<Named>, Places)> {
    let mut survey = Survey { heap, scope, seen: HashMap::new(), work: 0 };
    let mut walk = Walk { heap, scope, leaves: Vec::new(), places: Places::flat() };
    match survey.outline(heap.root, 0)? {
        Outline::Branch(root) if root.own.is_none() => {
            walk.places = Places::rooted(root.kind);
            walk.members(&root, (Places::ROOT, ""), false)?;
        }
        // An empty container has nothing to name.
        Outline::Plain(root) if Members::of(heap, root).is_some_and(|it| it.list.is_empty()) => {}
        bare => {
            walk.places.mark_bare(&heap.stem);
            walk.visit(&bare, Spot::named(&heap.stem), false)?;
        }
    }
    Ok((walk.leaves, walk.places))
}

#[derive(Clone)]
enum Outline {
    Tensor(Ref),
    Plain(Ref),
    Unlisted,
    /// A class or a function.
    Global(Ref),
    /// A container that is among those that hold it.
    Cycle,
    Branch(Rc<Branch>),
}

struct Branch {
    kind: Kind,
    own: Option<Outline>,
    class: Option<Ref>,
    is_module: bool,
    children: Vec<(Key, Role, Outline)>,
    size: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    tensors: u64,
    leaves: u64,
    name_bytes: u64,
    height: usize,
    is_plain: bool,
}

impl Size {
    fn leaf(outline: &Outline) -> Self {
        let tensors = matches!(outline, Outline::Tensor(_)).into();
        Self {
            tensors,
            leaves: 1,
            is_plain: matches!(outline, Outline::Plain(_)),
            ..Self::default()
        }
    }

    fn add(&mut self, key_bytes: usize, child: Self) {
        let names = child.leaves.saturating_mul(key_bytes as u64 + 1);
        self.tensors += child.tensors;
        self.leaves += child.leaves;
        self.name_bytes = self.name_bytes.saturating_add(child.name_bytes).saturating_add(names);
        self.height = self.height.max(child.height + 1);
        self.is_plain &= child.is_plain;
    }

    fn check(&self) -> Result<()> {
        let (most, most_bytes) = (limits::VALUES, limits::NAME_BYTES);
        limits::check_tensor_count(self.tensors)?;
        ensure!(self.leaves <= most, Format, "it names more than the limit of {most} values");
        let fits = self.name_bytes <= most_bytes;
        ensure!(fits, Format, "its names are above the limit of {most_bytes} bytes");
        Ok(())
    }
}

struct Survey<'a> {
    heap: &'a Heap,
    scope: Scope,
    /// Each container's outline and size. While it is being looked at, that is a cycle's.
    seen: HashMap<usize, (Outline, Size)>,
    work: usize,
}

impl Survey<'_> {
    fn outline(&mut self, value: Ref, depth: usize) -> Result<Outline> {
        Ok(self.measure(value, depth)?.0)
    }

    fn leaf(&self, value: Ref) -> (Outline, Size) {
        let outline = match value {
            _ if is_scalar(self.heap, value) => Outline::Plain(value),
            _ if self.heap.tensor(value).is_some() => Outline::Tensor(value),
            _ => Outline::Global(value),
        };
        (outline.clone(), Size::leaf(&outline))
    }

    fn measure(&mut self, value: Ref, depth: usize) -> Result<(Outline, Size)> {
        let Ref::Node(index) = value else { return Ok(self.leaf(value)) };
        if let Some(seen) = self.seen.get(&index) {
            return Ok(seen.clone());
        }
        let Some(members) = Members::of(self.heap, value) else { return Ok(self.leaf(value)) };
        ensure!(depth < limits::NESTING, Format, "{}", too_deep());
        self.work += members.work;
        let most = 2 * limits::PICKLE_STEPS;
        ensure!(self.work <= most, Format, "its objects are above the limit of {most} members");
        self.seen.insert(index, (Outline::Cycle, Size::leaf(&Outline::Cycle)));
        let branch = self.branch(members, depth)?;
        let size = branch.size;
        ensure!(size.height <= limits::NESTING, Format, "{}", too_deep());

        let is_one_value = matches!(branch.kind, Kind::Set | Kind::Size) || size.leaves == 0;
        let measured = if size.is_plain && (is_one_value || size.leaves > MOST_NAMED) {
            (Outline::Plain(value), Size { leaves: 1, name_bytes: 0, ..size })
        } else {
            size.check()?;
            (Outline::Branch(Rc::new(branch)), size)
        };
        self.seen.insert(index, measured.clone());
        Ok(measured)
    }

    fn branch(&mut self, members: Members, depth: usize) -> Result<Branch> {
        let Members { mut kind, own, class, is_module, list, .. } = members;
        let own = own.map(|own| self.leaf(own));
        let mut size = own.as_ref().map_or(Size::default(), |(_, size)| *size);
        size.is_plain = own.is_none() && class.is_none();
        size.leaves += u64::from(class.is_some());
        let mut children = Vec::new();
        for member in list {
            let (mut outline, mut measured) = match member.role {
                Role::Unlisted => (Outline::Unlisted, Size::leaf(&Outline::Unlisted)),
                _ => self.measure(member.value, depth + 1)?,
            };
            if measured.tensors == 0 && self.scope == Scope::Tensors {
                continue;
            }
            let is_attribute = matches!(member.key, Key::Attribute(_));
            if is_attribute && measured.is_plain {
                // A state dict's `_metadata` has an entry for each module, and is one thing.
                outline = Outline::Plain(member.value);
                measured = Size { leaves: 1, name_bytes: 0, ..measured };
            }
            let suits_kind = match kind {
                Kind::Set => is_key(self.heap, member.value),
                Kind::Size => matches!(member.value, Ref::Int(_)),
                _ => true,
            };
            kind = if suits_kind { kind } else { Kind::List };
            // Only what can be written just as it is in the heap is plain.
            measured.is_plain &= suits_kind && !is_attribute && !matches!(member.key, Key::Text(_));
            size.add(member.key.text(self.heap).len(), measured);
            children.push((member.key, member.role, outline));
        }
        Ok(Branch { kind, own: own.map(|(own, _)| own), class, is_module, children, size })
    }
}

struct Walk<'a> {
    heap: &'a Heap,
    scope: Scope,
    leaves: Vec<Named>,
    places: Places,
}

impl Walk<'_> {
    fn add(&mut self, spot: Spot, leaf: Leaf) -> Result<()> {
        if self.scope == Scope::Tensors && !matches!(leaf, Leaf::Tensor(_)) {
            return Ok(());
        }
        let name = self.places.name_of(&spot, self.heap);
        c10_core::list::push(&mut self.leaves, Named { name, spot, leaf })
    }

    fn class_name(&self, class: Ref) -> Quoted<'_> {
        Quoted(self.heap.global(class).unwrap_or_default())
    }

    /// Within an object, classes and references are passed over: its own class is named for all.
    fn visit(&mut self, outline: &Outline, spot: Spot, in_object: bool) -> Result<()> {
        let leaf = match outline {
            Outline::Tensor(tensor) => Leaf::Tensor(*tensor),
            Outline::Plain(value) => Leaf::Plain(*value),
            Outline::Unlisted => Leaf::Lost("it is not in its module's state_dict".to_owned()),
            Outline::Global(_) | Outline::Cycle if in_object => Leaf::Nothing,
            Outline::Global(name) => Leaf::Lost(format!("it names {}", self.class_name(*name))),
            Outline::Cycle => Leaf::Lost("it is a container that holds itself".to_owned()),
            Outline::Branch(branch) => {
                branch.own.iter().try_for_each(|own| self.visit(own, spot.clone(), in_object))?;
                let place = self.places.add(spot, branch.kind, self.heap);
                return self.members(branch, (place, ""), in_object);
            }
        };
        self.add(spot, leaf)
    }

    /// A submodule's members go into the `place` of its state dict, with a `prefix` to their keys.
    fn members(
        &mut self,
        of: &Branch,
        (place, prefix): (usize, &str),
        in_object: bool,
    ) -> Result<()> {
        if let Some(class) = of.class.filter(|_| prefix.is_empty()) {
            let class = self.class_name(class);
            let leaf = match (in_object, of.is_module) {
                (true, _) => Leaf::Nothing,
                (_, true) => {
                    Leaf::Lost(format!("of the module {class}, only the state_dict is kept"))
                }
                _ => Leaf::Lost(format!("of the {class}, only the values inside are kept")),
            };
            self.add(Spot { place, key: Key::Text("__class__".into()) }, leaf)?;
        }
        let in_object = in_object || of.class.is_some();
        for (key, role, outline) in &of.children {
            if !matches!(key, Key::Attribute(_)) {
                self.places.mark_entries(place);
            }
            let joined = || format!("{prefix}{}", key.text(self.heap));
            match outline {
                Outline::Branch(module) if *role == Role::Submodule && module.is_module => {
                    self.members(module, (place, &(joined() + ".")), in_object)?;
                }
                // A `state_dict()` has no attributes of its tensors.
                Outline::Branch(tensor) if of.is_module && tensor.own.is_some() => {
                    let spot = Spot { place, key: Key::Text(joined().into()) };
                    tensor
                        .own
                        .iter()
                        .try_for_each(|own| self.visit(own, spot.clone(), in_object))?;
                }
                _ if prefix.is_empty() => {
                    self.visit(outline, Spot { place, key: key.clone() }, in_object)?
                }
                _ => {
                    self.visit(outline, Spot { place, key: Key::Text(joined().into()) }, in_object)?
                }
            }
        }
        Ok(())
    }
}
