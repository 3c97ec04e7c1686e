//! Puts the entries of a tree back into containers.

use std::collections::HashMap;

use c10_core::{Result, bail};

use crate::files::errors::Quoted;
use crate::files::tree::heap::Kind;
use crate::files::tree::members::Key;
use crate::files::tree::places::{Entry, Places, Spot, Tree};

/// The outermost container is the first.
pub struct Containers<'a> {
    pub all: Vec<Container<'a>>,
    /// Whether the file is the one value in the outermost, and not that container.
    pub is_bare: bool,
}

pub struct Container<'a> {
    pub kind: Kind,
    pub slots: Vec<Slot<'a>>,
}

/// What is under one key. It has both a value and a container only if that is a tensor's
/// attributes.
pub struct Slot<'a> {
    pub key: &'a Key,
    pub value: Option<&'a Entry>,
    pub container: Option<usize>,
}

impl<'a> Containers<'a> {
    pub fn new(tree: &'a Tree<'_>) -> Result<Self> {
        let root = Container { kind: tree.places.kind(Places::ROOT), slots: Vec::new() };
        let mut builder = Builder {
            tree,
            all: vec![root],
            by_place: HashMap::from([(Places::ROOT, 0)]),
            by_key: HashMap::new(),
        };
        for (spot, entry) in &tree.entries {
            // Attributes come last. They do not keep a dict whose entries have all gone elsewhere.
            if let (Key::Attribute(_), Entry::Plain(_)) = (&spot.key, entry)
                && tree.places.has_entries(spot.place)
                && !builder.by_place.contains_key(&spot.place)
            {
                continue;
            }
            if let Entry::Nothing = entry {
                builder.container(spot.place)?;
                continue;
            }
            let (container, slot) = builder.slot(spot)?;
            let Slot { value, container: inner, .. } = &builder.all[container].slots[slot];
            if value.is_some() || inner.is_some_and(|it| builder.all[it].kind != Kind::Attributes) {
                return builder.collision(spot);
            }
            builder.all[container].slots[slot].value = Some(entry);
        }
        let is_bare = matches!(&builder.all[0].slots[..], [only] if tree.places.bare() == Some(&only.key.text(tree.heap)));
        Ok(Self { all: builder.all, is_bare })
    }
}

struct Builder<'a, 'heap> {
    tree: &'a Tree<'heap>,
    all: Vec<Container<'a>>,
    by_place: HashMap<usize, usize>,
    /// The slot for a container, a key's text, and which sort of key that is.
    by_key: HashMap<(usize, String, u8), usize>,
}

impl<'a> Builder<'a, '_> {
    fn slot(&mut self, spot: &'a Spot) -> Result<(usize, usize)> {
        let (container, heap) = (self.container(spot.place)?, self.tree.heap);
        let sort = match spot.key {
            Key::Attribute(_) => 0,
            Key::Plain(key) if heap.text(key).is_none() => 1,
            Key::Index(_) => 1,
            Key::Plain(_) | Key::Text(_) => 2,
        };
        let slots = &mut self.all[container].slots;
        let slot = self.by_key.entry((container, spot.key.text(heap).into_owned(), sort));
        let slot = slot.or_insert_with(|| {
            slots.push(Slot { key: &spot.key, value: None, container: None });
            slots.len() - 1
        });
        Ok((container, *slot))
    }

    /// The container for a place. Places that renaming brought to one key share one.
    fn container(&mut self, place: usize) -> Result<usize> {
        let places = &self.tree.places;
        let (None, Some(spot)) = (self.by_place.get(&place), places.spot(place)) else {
            return Ok(self.by_place[&place]);
        };
        let ((outer, slot), kind, next) = (self.slot(spot)?, places.kind(place), self.all.len());
        let slot = &mut self.all[outer].slots[slot];
        if slot.value.is_some() && kind != Kind::Attributes {
            return self.collision(spot);
        }
        let container = *slot.container.get_or_insert(next);
        if container == next {
            self.all.push(Container { kind, slots: Vec::new() });
        }
        self.by_place.insert(place, container);
        Ok(container)
    }

    fn collision<T>(&self, spot: &Spot) -> Result<T> {
        let name = self.tree.places.name_of(spot, self.tree.heap);
        bail!(InvalidArgument, "it would hold {} twice", Quoted(&name))
    }
}
