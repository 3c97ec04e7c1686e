//! Elements as the bit patterns that the cases list.

use aten_native::{Device, ScalarType, Storage, Tensor};

use crate::step::Outcome;

/// The size in bytes of a word: an element, or half of a complex one.
pub fn word_size(dtype: ScalarType) -> usize {
    dtype.item_size() / if dtype.is_complex() { 2 } else { 1 }
}

/// All the bytes of a storage on any device.
pub fn storage_bytes(storage: &Storage) -> Outcome<Vec<u8>> {
    let sizes = [storage.nbytes() as i64];
    Ok(Tensor::from_storage(storage.clone(), ScalarType::Byte, 0, sizes, None)?.to_vec()?)
}

/// The words of a dense tensor in row-major order, or those of each component in turn.
pub fn words(tensor: &Tensor) -> Outcome<Vec<u64>> {
    if tensor.is_nested() {
        let parts = tensor.unbind(0)?.iter().map(words).collect::<Outcome<Vec<_>>>()?;
        return Ok(parts.concat());
    }
    let copy = Tensor::zeros(tensor.sizes()?, tensor.dtype(), Device::CPU)?;
    copy.copy_(tensor)?;
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    Ok(copy.storage()?.read_bytes()?.chunks(word_size(tensor.dtype())).map(word).collect())
}

/// A tensor of rank 1 on the CPU that holds `words`.
pub fn from_words(words: &[u64], dtype: ScalarType) -> Outcome<Tensor> {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(word_size(dtype)));
    let storage = Storage::from_vec(bytes.collect());
    let sizes = [(storage.nbytes() / dtype.item_size()) as i64];
    Ok(Tensor::from_storage(storage, dtype, 0, sizes, None)?)
}

pub fn checksum<T: Into<u128>>(numbers: impl IntoIterator<Item = T>) -> u64 {
    let step = |sum: u128, number: T| (sum * 1_000_003 + number.into() + 1) % ((1 << 31) - 1);
    numbers.into_iter().fold(0, step) as u64
}
