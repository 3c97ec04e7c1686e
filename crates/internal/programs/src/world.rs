//! A program's tensors and guards, the model's copy of their storages, and the checks on both.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::rc::Rc;

use aten_native::{ErrorKind, Result, ScalarType, Storage, Tensor};

use crate::allocator::unlimited;
use crate::elements::Elements;
use crate::input::{Input, noise};
use crate::shape::{Piece, is_small, numel, tabulate};

const MOST_TENSORS: usize = 6;

/// How often each operator worked, and how often it was refused.
pub type Tally = BTreeMap<&'static str, [usize; 2]>;

/// The bytes of one element, from the lowest on.
pub type Bits = u128;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    /// Holding the block in place, as an export does.
    Pin,
}

/// A guard or a pin that the program keeps.
pub struct Hold {
    pub storage: usize,
    /// A pin has none.
    pub elements: Elements,
    pub purpose: Use,
    /// Checks that what it held is as it was, and lets go.
    pub release: Box<dyn FnOnce()>,
}

struct Shadow {
    storage: Storage,
    bytes: Rc<Vec<u8>>,
}

pub struct World<'a> {
    tensors: Vec<Tensor>,
    shadows: BTreeMap<usize, Shadow>,
    pub holds: Vec<Hold>,
    was_refused: bool,
    tally: &'a mut Tally,
    is_traced: bool,
}

/// A tensor's values at one moment.
pub struct Values {
    pub pieces: Vec<Piece>,
    pub tensor: Tensor,
    /// Nothing, if the tensor could not be read.
    bytes: Option<Rc<Vec<u8>>>,
}

impl Values {
    pub fn at(&self, piece: usize, index: &[i64]) -> Bits {
        let bytes = self.bytes.as_ref().expect("a tensor was read that should have been refused");
        let (dtype, tensor) = (self.tensor.dtype(), self.tensor.as_impl());
        let (size, mut element) = (dtype.item_size(), [0; 16]);
        let start = self.pieces[piece].position(index) as usize * size;
        element[..size].copy_from_slice(&bytes[start..][..size]);
        let (bits, sign) = (Bits::from_le_bytes(element), 1 << (8 * size - 1));
        let bits = if tensor.is_conj() { bits ^ sign } else { bits };
        match tensor.is_neg() {
            false => bits,
            true if dtype.is_complex() => bits ^ sign ^ (sign >> (4 * size)),
            true if dtype.is_integral() => bits.wrapping_neg() & (2 * sign - 1),
            true => bits ^ sign,
        }
    }

    /// Piece after piece, each in row-major order.
    pub fn all(&self) -> Vec<Bits> {
        let pieces = self.pieces.iter().enumerate();
        pieces.flat_map(|(nth, each)| tabulate(&each.sizes, |index| self.at(nth, index))).collect()
    }

    pub fn all_as(&self, dtype: ScalarType) -> Vec<Bits> {
        cast(self.all(), self.tensor.dtype(), dtype)
    }

    pub fn sizes(&self) -> Vec<Vec<i64>> {
        self.pieces.iter().map(|piece| piece.sizes.clone()).collect()
    }
}

/// A contiguous tensor of rank 1, outside any world.
pub fn list_of(elements: &[Bits], dtype: ScalarType) -> Tensor {
    let bytes =
        elements.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.item_size()));
    let storage = Storage::from_vec(bytes.collect());
    Tensor::from_storage(storage, dtype, 0, [elements.len() as i64], None).unwrap()
}

/// The elements of a tensor that fills its storage in order.
pub fn elements_of(tensor: &Tensor) -> Vec<Bits> {
    let bytes = tensor.storage().unwrap().read_bytes().unwrap();
    let bits = |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | Bits::from(byte));
    bytes.chunks(tensor.dtype().item_size()).map(bits).collect()
}

pub fn cast(elements: Vec<Bits>, from: ScalarType, to: ScalarType) -> Vec<Bits> {
    if from == to || elements.is_empty() {
        return elements;
    }
    elements_of(&unlimited(|| list_of(&elements, from).to_dtype(to)).unwrap())
}

pub fn can_cast(from: ScalarType, to: ScalarType) -> bool {
    from == to || (from.is_castable() && to.is_castable())
}

pub fn id_of(tensor: &Tensor) -> usize {
    tensor.storage().unwrap().id()
}

/// The bytes from the tensor's first element to its last.
pub fn span_of(tensor: &Tensor) -> Range<i128> {
    let spans =
        Piece::all_of(tensor).into_iter().filter_map(|it| it.span(tensor.dtype().item_size()));
    spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

pub fn is_lazy(tensor: &Tensor) -> bool {
    tensor.as_impl().is_conj() || tensor.as_impl().is_neg()
}

/// The position of each element, in the order of [`Values::all`].
pub fn positions_of(tensor: &Tensor) -> Vec<i128> {
    let pieces = Piece::all_of(tensor);
    pieces.iter().flat_map(|piece| tabulate(&piece.sizes, |index| piece.position(index))).collect()
}

pub fn overlaps_itself(tensor: &Tensor) -> bool {
    let mut positions = positions_of(tensor);
    positions.sort_unstable();
    positions.windows(2).any(|pair| pair[0] == pair[1])
}

impl<'a> World<'a> {
    pub fn new(tally: &'a mut Tally, is_traced: bool) -> Self {
        let (tensors, shadows, holds) = Default::default();
        Self { tensors, shadows, holds, was_refused: false, tally, is_traced }
    }

    pub fn take_step(&mut self, step: impl FnOnce(&mut Self)) {
        let versions: Vec<_> = self.tensors.iter().map(|it| (it.clone(), it.version())).collect();
        self.was_refused = false;
        step(self);
        let is_uncounted = versions.into_iter().all(|(tensor, then)| tensor.version() == then);
        assert!(is_uncounted || !self.was_refused, "a refusal bumped a version");
        self.compare_storages();
        // From here on, a guard may be all that keeps a storage alive.
        self.shadows.retain(|&id, _| self.tensors.iter().any(|tensor| id_of(tensor) == id));
    }

    pub fn release_all(&mut self) {
        self.holds.drain(..).for_each(|hold| (hold.release)());
        self.compare_storages();
    }

    fn compare_storages(&self) {
        for (&id, Shadow { storage, bytes }) in &self.shadows {
            assert_eq!(storage.nbytes(), bytes.len());
            match storage.read_bytes() {
                Ok(real) => assert!(*real == **bytes, "{real:?} should be {bytes:?}"),
                Err(_) => {
                    assert!(self.rivals(id, Use::Read).any(|it| !it.is_empty()), "a lease leaked")
                }
            }
        }
    }

    /// What a call gave, if it worked. It must be refused unless `is_valid`, and may be if the error
    /// is among `excuses`, or is a lack of memory or of address bits.
    pub fn judge<T>(
        &mut self,
        (name, arguments): (&'static str, &dyn Debug),
        result: Result<T>,
        is_valid: bool,
        excuses: &[ErrorKind],
    ) -> Option<T> {
        if self.is_traced {
            eprintln!("{name} {arguments:?}: {:?}", result.as_ref().map(drop));
        }
        self.tally.entry(name).or_default()[usize::from(result.is_err())] += 1;
        self.was_refused = result.is_err();
        match &result {
            Ok(_) => assert!(is_valid, "{name} should refuse {arguments:?}"),
            Err(error) => {
                let is_short = matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Overflow);
                let is_excused = !is_valid || is_short || excuses.contains(&error.kind());
                assert!(is_excused, "{name} should take {arguments:?}: {error:?}");
            }
        }
        result.ok()
    }

    fn rivals(&self, storage: usize, purpose: Use) -> impl Iterator<Item = &Elements> {
        let writes = purpose == Use::Write;
        let holds = self.holds.iter().filter(move |hold| hold.storage == storage);
        holds.filter(move |hold| hold.purpose == Use::Write || writes).map(|hold| &hold.elements)
    }

    /// What stands in the way of touching the tensor's elements.
    pub fn obstacles(&self, tensor: &Tensor, purpose: Use) -> Vec<ErrorKind> {
        let (storage, span) = (tensor.storage().unwrap(), span_of(tensor));
        let writes = purpose == Use::Write;
        let kinds = [
            (span.end > storage.nbytes() as i128, ErrorKind::OutOfRange),
            (
                self.rivals(id_of(tensor), purpose).any(|it| it.meet(&Elements::of(tensor))),
                ErrorKind::Busy,
            ),
            (writes && storage.is_read_only() && !span.is_empty(), ErrorKind::ReadOnly),
            (writes && is_lazy(tensor), ErrorKind::Unsupported),
        ];
        kinds.into_iter().filter_map(|(applies, kind)| applies.then_some(kind)).collect()
    }

    /// Why an operator that writes `dst` and reads `sources` may be refused.
    pub fn excuses<'t>(
        &self,
        dst: Option<&'t Tensor>,
        sources: impl IntoIterator<Item = &'t Tensor>,
    ) -> Vec<ErrorKind> {
        let mut excuses = dst.map_or(Vec::new(), |dst| self.obstacles(dst, Use::Write));
        for source in sources {
            excuses.extend(self.obstacles(source, Use::Read));
            // A copy of a nested tensor may be one of its whole storage.
            if source.is_nested() && self.rivals(id_of(source), Use::Read).any(|it| !it.is_empty())
            {
                excuses.push(ErrorKind::Busy);
            }
        }
        excuses
    }

    /// What stands in the way of moving the storage to a new block.
    pub fn obstacles_to_resizing(&self, storage: &Storage) -> Vec<ErrorKind> {
        let blocks = |hold: &Hold| hold.purpose == Use::Pin || !hold.elements.is_empty();
        let is_held = self.holds.iter().any(|hold| hold.storage == storage.id() && blocks(hold));
        let fixed = (!storage.is_resizable()).then_some(ErrorKind::InvalidState);
        is_held.then_some(ErrorKind::Busy).into_iter().chain(fixed).collect()
    }

    pub fn resize(&mut self, storage: &Storage, nbytes: usize) {
        assert_eq!(self.obstacles_to_resizing(storage), [], "a storage was resized");
        Rc::make_mut(&mut self.shadows.get_mut(&storage.id()).unwrap().bytes).resize(nbytes, 0);
    }

    pub fn values(&self, tensor: &Tensor) -> Values {
        let is_readable = self.obstacles(tensor, Use::Read).is_empty();
        let bytes = is_readable.then(|| self.shadows[&id_of(tensor)].bytes.clone());
        Values { pieces: Piece::all_of(tensor), tensor: tensor.clone(), bytes }
    }

    /// Writes elements at positions of the tensor's storage, in order.
    pub fn store(&mut self, tensor: &Tensor, elements: impl IntoIterator<Item = (i128, Bits)>) {
        let (is_writable, size) =
            (self.obstacles(tensor, Use::Write).is_empty(), tensor.dtype().item_size());
        let bytes = Rc::make_mut(&mut self.shadows.get_mut(&id_of(tensor)).unwrap().bytes);
        for (position, bits) in elements {
            assert!(is_writable, "a tensor was written that should have been refused");
            bytes[position as usize * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    pub fn store_all(&mut self, tensor: &Tensor, elements: Vec<Bits>) {
        assert_eq!(tensor.numel().unwrap() as usize, elements.len());
        self.store(tensor, positions_of(tensor).into_iter().zip(elements));
    }

    /// Takes a storage's bytes as they are.
    pub fn follow(&mut self, storage: &Storage) {
        let bytes = Rc::new(storage.read_bytes().unwrap().to_vec());
        let known = self.shadows.insert(storage.id(), Shadow { storage: storage.clone(), bytes });
        assert!(known.is_none(), "the storage should be new");
    }

    /// Keeps a tensor on a known storage, in place of the oldest.
    pub fn keep(&mut self, tensor: Tensor) {
        assert!(self.shadows.contains_key(&id_of(&tensor)));
        self.tensors.insert(0, tensor);
        self.tensors.truncate(MOST_TENSORS);
    }

    /// Checks a result in a new storage, and keeps it. `sizes` are those of each piece.
    pub fn keep_new(&mut self, tensor: Tensor, sizes: &[Vec<i64>], elements: &[Bits]) {
        let storage = tensor.storage().unwrap();
        self.follow(storage);
        let values = self.values(&tensor);
        assert_eq!(values.sizes(), sizes);
        assert!(values.all() == elements, "{tensor:?} should hold {elements:?}");
        let is_filled = storage.nbytes() == elements.len() * tensor.dtype().item_size();
        assert!(tensor.is_nested() || (is_filled && !overlaps_itself(&tensor)));
        self.keep(tensor);
    }

    /// One of the program's tensors, more often a recent one.
    pub fn any(&mut self, input: &mut Input) -> Tensor {
        let nth = input.pick(&[0, 1, 0, 2, 0, 1, 3, 4, 5, MOST_TENSORS]);
        self.tensors.get(nth).cloned().unwrap_or_else(|| {
            let (sizes, dtype) = (input.sizes(), input.dtype());
            self.fitting(input, &sizes, dtype)
        })
    }

    pub fn dense(&mut self, input: &mut Input) -> Tensor {
        let tensor = self.any(input);
        if tensor.is_nested() { tensor.values().unwrap() } else { tensor }
    }

    /// A tensor of `sizes` with any strides: on new noise, or on a storage that others use. It is
    /// an empty list if there can be no such tensor.
    pub fn fitting(&mut self, input: &mut Input, sizes: &[i64], dtype: ScalarType) -> Tensor {
        let piece = Piece::new(sizes, &input.strides(sizes), input.pick(&[0, 0, 1, 3, 16]));
        let needed = if piece.is_valid() { piece.bytes_needed(dtype.item_size()) } else { 0 };
        let shared =
            self.tensors.get(input.below(3 * MOST_TENSORS)).map(|it| it.storage().unwrap());
        let storage = match shared.filter(|storage| needed <= storage.nbytes() as i128) {
            Some(storage) => storage.clone(),
            None => self.noise(input, if is_small(needed / 4) { needed as usize } else { 0 }),
        };
        Tensor::from_storage(storage.clone(), dtype, piece.offset, sizes, Some(&piece.strides))
            .unwrap_or_else(|_| Tensor::from_storage(storage, dtype, 0, [0], None).unwrap())
    }

    /// A new storage. Some are read-only and misaligned, and some hold only valid `bool`s.
    pub fn noise(&mut self, input: &mut Input, nbytes: usize) -> Storage {
        struct Misaligned(Vec<u8>);
        impl AsRef<[u8]> for Misaligned {
            fn as_ref(&self) -> &[u8] {
                &self.0[1..]
            }
        }
        let (mut bytes, mask) =
            (noise(input.below(256) as u64, nbytes), input.pick(&[0xff, 0xff, 1]));
        bytes.iter_mut().for_each(|byte| *byte &= mask);
        let storage = match input.one_in(8) {
            true => Storage::from_owner(Misaligned([&[0], &bytes[..]].concat())),
            false => Storage::from_vec(bytes),
        };
        self.follow(&storage);
        storage
    }

    /// A list of integers, as an argument that is a tensor.
    pub fn integers(&mut self, input: &mut Input, values: &[i64], sizes: &[i64]) -> Tensor {
        assert_eq!(numel(sizes), values.len() as i128);
        let narrow: Result<Vec<_>, _> = values.iter().map(|&value| i32::try_from(value)).collect();
        let tensor = match narrow.ok().filter(|_| input.one_in(3)) {
            Some(values) => Tensor::from_vec(values, sizes).unwrap(),
            None => Tensor::from_slice(values, sizes).unwrap(),
        };
        self.follow(tensor.storage().unwrap());
        tensor
    }
}
