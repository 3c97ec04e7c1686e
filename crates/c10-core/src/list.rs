//! Lists that grow with a caller's input, and so must give an error when memory runs out.

use crate::{Error, ErrorKind, Result};

/// An empty vector with room for `count` items.
pub fn with_capacity<T>(count: impl TryInto<usize>) -> Result<Vec<T>> {
    let (mut items, count) = (Vec::<T>::new(), count.try_into().unwrap_or(usize::MAX));
    items.try_reserve_exact(count).map_err(|_| out_of_memory::<T>(count))?;
    crate::memory::prefer_huge_pages(items.spare_capacity_mut());
    Ok(items)
}

/// A copy of `items`.
pub fn copy_of<T: Clone>(items: &[T]) -> Result<Vec<T>> {
    let mut copy = with_capacity(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}

/// `count` copies of `item`.
pub fn filled<T: Clone>(count: usize, item: T) -> Result<Vec<T>> {
    let mut items = with_capacity(count)?;
    items.resize(count, item);
    Ok(items)
}

/// Makes room for `more` items. The capacity at least doubles when it changes.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    #[cold]
    fn grow<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
        let mut larger = with_capacity(items.len().saturating_add(more.max(items.len()).max(4)))?;
        larger.append(items);
        *items = larger;
        Ok(())
    }
    if items.capacity() - items.len() < more { grow(items, more) } else { Ok(()) }
}

/// Appends `item`.
#[inline]
pub fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    reserve(items, 1)?;
    items.push(item);
    Ok(())
}

/// The items, or the first error among them.
#[inline]
pub fn collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = with_capacity(items.size_hint().0)?;
    for item in items {
        push(&mut list, item?)?;
    }
    Ok(list)
}

/// The error for a list of `count` items that could not be allocated.
#[cold]
pub fn out_of_memory<T>(count: usize) -> Error {
    let bytes = count as u128 * size_of::<T>() as u128;
    let message = format_args!("cannot allocate {bytes} bytes for a list of {count} items");
    Error::new(ErrorKind::OutOfMemory, message)
}
