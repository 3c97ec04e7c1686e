//! The containers of a checkpoint, one for each place where it has one, so that what was taken out
//! by name can be put back.

use super::heap::{Heap, Kind, Ref};
use super::members::Key;

/// A key in a container.
#[derive(Clone, Debug)]
pub struct Spot {
    pub place: usize,
    pub key: Key,
}

impl Spot {
    /// An entry of the outermost container.
    pub fn named(name: &str) -> Self {
        Self { place: Places::ROOT, key: Key::Text(name.into()) }
    }
}

struct Place {
    kind: Kind,
    /// Where it sits. The root sits nowhere.
    spot: Option<Spot>,
    /// Its name and a dot, or nothing for the root.
    prefix: String,
    /// Whether the input has anything in it but attributes.
    has_entries: bool,
}

pub struct Places {
    all: Vec<Place>,
    /// The name that was made up for a file of one value.
    bare: Option<String>,
}

impl Places {
    pub const ROOT: usize = 0;

    /// Those of a file that is one dict.
    pub fn flat() -> Self {
        Self::rooted(Kind::Dict)
    }

    pub fn rooted(kind: Kind) -> Self {
        let root = Place { kind, spot: None, prefix: String::new(), has_entries: false };
        Self { all: vec![root], bare: None }
    }

    pub fn mark_bare(&mut self, name: &str) {
        self.bare = Some(name.to_owned());
    }

    pub fn bare(&self) -> Option<&str> {
        self.bare.as_deref()
    }

    pub fn add(&mut self, spot: Spot, kind: Kind, heap: &Heap) -> usize {
        let prefix = self.name_of(&spot, heap) + ".";
        self.all.push(Place { kind, spot: Some(spot), prefix, has_entries: false });
        self.all.len() - 1
    }

    pub fn mark_entries(&mut self, place: usize) {
        self.all[place].has_entries = true;
    }

    pub fn has_entries(&self, place: usize) -> bool {
        self.all[place].has_entries
    }

    pub fn kind(&self, place: usize) -> Kind {
        self.all[place].kind
    }

    pub fn spot(&self, place: usize) -> Option<&Spot> {
        self.all[place].spot.as_ref()
    }

    pub fn name_of(&self, spot: &Spot, heap: &Heap) -> String {
        [&self.all[spot.place].prefix, &*spot.key.text(heap)].concat()
    }

    /// The names of the containers around `spot`, from the innermost out.
    pub fn names_around(&self, spot: &Spot) -> impl Iterator<Item = &str> {
        let places = std::iter::successors(Some(spot.place), |&it| Some(self.spot(it)?.place));
        places.filter_map(|place| self.all[place].prefix.strip_suffix('.'))
    }

    /// Where the value at `old` goes if it is to be called `name`.
    ///
    /// It stays in the innermost dict whose name still begins its own. The containers at the end of
    /// its name stay too, so that a renamed optimizer is still one. What is between becomes one
    /// key.
    pub fn relocate(&mut self, old: &Spot, name: &str, heap: &Heap) -> Spot {
        if self.name_of(old, heap) == name {
            return old.clone();
        }
        let is_base = |place: usize| {
            let Place { kind, prefix, .. } = &self.all[place];
            place == Self::ROOT || !kind.is_sequence() && name.starts_with(prefix)
        };
        let mut steps = vec![old.clone()];
        while let Some(outer) = steps.last().filter(|it| !is_base(it.place)) {
            steps.extend(self.spot(outer.place).cloned());
        }
        let base = steps.pop().map_or(Self::ROOT, |outermost| outermost.place);
        let mut head = &name[self.all[base].prefix.len()..];
        let still_ends_it = |step: &Spot| {
            let before =
                head.strip_suffix(&*step.key.text(heap)).and_then(|it| it.strip_suffix('.'));
            before.inspect(|before| head = before).is_some()
        };
        let kept: Vec<_> = steps.into_iter().take_while(still_ends_it).collect();
        let key = match old.key {
            // As an entry, a state dict's `_metadata` would be a key that no module expects.
            Key::Attribute(_) if kept.is_empty() => old.key.clone(),
            _ => Key::Text(head.into()),
        };
        let mut spot = Spot { place: base, key };
        for step in kept.into_iter().rev() {
            spot = Spot { place: self.add(spot, self.kind(step.place), heap), key: step.key };
        }
        spot
    }
}

/// The values of a checkpoint that is to be written, in order.
pub struct Tree<'a> {
    pub heap: &'a Heap,
    pub places: Places,
    pub entries: Vec<(Spot, Entry)>,
}

pub enum Entry {
    /// The record with this number.
    Tensor(usize),
    Plain(Ref),
    Text(String),
    /// Only the container is there.
    Nothing,
}
