//! NumPy's arrays and scalars in a pickle.

use c10_core::{Complex64, Result, ScalarType, Strided, ensure, f16};

use super::storages::Storages;
use super::{literals, tensors};
use crate::files::byte_order::{swap, swap_width};
use crate::files::descr;
use crate::files::read::catalog::Content;
use crate::files::read::extent::Extent;
use crate::files::tree::heap::{Heap, Node, Object, Ref};

/// A function of NumPy's, without the private modules that it has moved between.
fn function(name: &str) -> Option<&str> {
    Some(name.strip_prefix("numpy.")?.rsplit_once('.')?.1)
}

/// What calling a function of NumPy's gives, if that is a number or an array.
pub fn call(
    name: &str,
    arguments: &[Ref],
    heap: &mut Heap,
    storages: &mut Storages<'_>,
) -> Result<Option<Ref>> {
    match (function(name), arguments) {
        (Some("scalar"), &[dtype, data]) => scalar(dtype, data, heap),
        (Some("_frombuffer"), &[data, dtype, sizes, order, ref axes @ ..]) => {
            let sizes = tensors::integers(heap, sizes)?;
            let mut layout = descr::layout(&sizes, heap.text(order) == Some("F"))?;
            if let Some(&axes) = axes.first().filter(|&&axes| axes != Ref::None) {
                let axes = tensors::integers(heap, axes)?;
                layout = aten_native::aten_geometry::view::permute(&layout, &axes)?;
            }
            array(layout, dtype, data, heap, storages)?.map(|array| heap.add(array)).transpose()
        }
        _ => Ok(None),
    }
}

/// The array that `object` is, if it is one and has its state.
pub fn finish(object: Ref, heap: &mut Heap, storages: &mut Storages<'_>) -> Result<Option<Node>> {
    let is_array = |it: &&Object| heap.global(it.class).and_then(function) == Some("_reconstruct");
    let Some(object) = heap.object(object).filter(is_array) else { return Ok(None) };
    let Some(&[.., sizes, dtype, is_fortran, data]) = heap.sequence(object.state) else {
        return Ok(None);
    };
    if let Some(items) = heap.sequence(data).map(<[Ref]>::to_vec) {
        // An array of objects is a list to us, since those may hold tensors.
        heap.hold(items.len() as u64)?;
        let class = heap.add(Node::Global("numpy.ndarray".into()))?;
        return Ok(Some(Node::Object(Box::new(Object { class, items, ..Object::default() }))));
    }
    let is_fortran = matches!(is_fortran, Ref::Bool(true) | Ref::Int(1));
    array(descr::layout(&tensors::integers(heap, sizes)?, is_fortran)?, dtype, data, heap, storages)
}

/// The type string of a pickled dtype, such as `<f4`.
fn type_string(dtype: Ref, heap: &Heap) -> Option<String> {
    let dtype = heap.object(dtype)?;
    let code =
        heap.text(*heap.sequence(dtype.arguments)?.first()?).filter(|code| code.len() < 32)?;
    let order = heap.sequence(dtype.state).and_then(|state| heap.text(*state.get(1)?));
    Some(format!("{}{code}", order.filter(|order| order.len() == 1).unwrap_or_default()))
}

fn held_bytes(data: Ref, heap: &Heap) -> Option<&[u8]> {
    match heap.node(data)? {
        Node::Bytes(bytes) | Node::ByteArray(bytes) => Some(bytes),
        // Python 2 had one type for both.
        Node::Text(text) => Some(text.as_bytes()),
        _ => None,
    }
}

fn array(
    layout: Strided,
    dtype: Ref,
    data: Ref,
    heap: &mut Heap,
    storages: &mut Storages<'_>,
) -> Result<Option<Node>> {
    let Some(type_string) = type_string(dtype, heap) else { return Ok(None) };
    let (dtype, big_endian) = match descr::parse(&type_string) {
        Ok(known) => known,
        Err(dtype) => {
            return Ok(Some(tensors::node(Content::of_foreign_dtype(
                &dtype,
                layout.sizes(),
                None,
            ))));
        }
    };
    let extent = match (heap.node(data), held_bytes(data, heap).map(<[u8]>::to_vec)) {
        (Some(Node::Unread(unread)), _) => unread.extent.clone(),
        (_, Some(bytes)) => {
            heap.hold(bytes.len() as u64)?;
            Extent::in_memory(storages.source(), bytes)
        }
        _ => return Ok(None),
    };
    let (sizes, len) = (layout.sizes(), extent.len());
    ensure!(
        layout.numel() as u128 * dtype.item_size() as u128 == len.into(),
        Format,
        "its pickle is damaged: an array of {dtype} with shape {sizes:?} has {len} bytes"
    );
    let view = storages.add_array(extent, (dtype, big_endian), layout)?;
    Ok(Some(tensors::node(Content::Dense(view))))
}

fn scalar(dtype: Ref, data: Ref, heap: &mut Heap) -> Result<Option<Ref>> {
    let (Some(type_string), Some(bytes)) = (type_string(dtype, heap), held_bytes(data, heap))
    else {
        return Ok(None);
    };
    let mut bytes = bytes.to_vec();
    heap.hold(bytes.len() as u64)?;
    if type_string.starts_with("<U") {
        let characters =
            bytes.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
        let text: Option<String> = characters.collect();
        return text.map(|text| heap.add(Node::Text(text.into()))).transpose();
    }
    let Some((dtype, big_endian)) =
        descr::parse(&type_string).ok().filter(|(dtype, _)| dtype.item_size() == bytes.len())
    else {
        return Ok(None);
    };
    swap(&mut bytes, swap_width(dtype, big_endian));
    let float = |bytes: &[u8]| match *bytes {
        [a, b] => f16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => f64::from_le_bytes(bytes.try_into().unwrap_or_default()),
    };
    Ok(Some(match dtype {
        ScalarType::Bool => Ref::Bool(bytes[0] != 0),
        _ if dtype.is_floating_point() => Ref::Float(float(&bytes)),
        _ if dtype.is_complex() => {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            heap.add(Node::Complex(Complex64::new(float(real), float(imaginary))))?
        }
        _ => {
            bytes.extend(dtype.name().starts_with('u').then_some(0));
            literals::signed(bytes, heap)?
        }
    }))
}
