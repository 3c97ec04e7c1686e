//! Converting between a file's byte order and the machine's.

use c10_core::ScalarType;

/// The width of the words to reverse in data of `dtype`, which is 1 if the orders agree.
pub fn swap_width(dtype: ScalarType, big_endian: bool) -> usize {
    match big_endian == cfg!(target_endian = "big") {
        true => 1,
        false if dtype.is_complex() => dtype.item_size() / 2,
        false => dtype.item_size(),
    }
}

pub fn swap(bytes: &mut [u8], width: usize) {
    match width {
        2 => reverse_words::<2>(bytes),
        4 => reverse_words::<4>(bytes),
        8 => reverse_words::<8>(bytes),
        _ => {}
    }
}

fn reverse_words<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|word| word.reverse());
}
