//! Takes archives apart, changes them, and puts them together. The fuzz targets use it too.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

/// By their names below the top folder.
pub type Members = BTreeMap<String, Vec<u8>>;

pub fn unzip(archive: &[u8]) -> Members {
    let mut zip = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let count = zip.len();
    let read = |index| {
        let (mut member, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        (String::from_utf8_lossy(member.name_raw()).split_once('/').unwrap().1.to_owned(), bytes)
    };
    (0..count).map(read).collect()
}

pub fn zip(members: &Members) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(format!("model/{name}"), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The JSON pointer of each value.
fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, it)| pointers(it, format!("{path}/{index}"), found)),
        Value::Object(entries) => {
            entries.iter().for_each(|(key, it)| pointers(it, format!("{path}/{key}"), found))
        }
        _ => {}
    }
    found.push(path);
}

/// Most changes keep a value's type, since the parser would stop at any other. `below` chooses.
pub fn damage(document: &mut Value, below: &mut impl FnMut(usize) -> usize) {
    const NUMBERS: [i64; 9] = [0, 1, -1, 2, 7, 64, 1 << 47, i64::MAX, i64::MIN];
    let mut all = Vec::new();
    pointers(document, String::new(), &mut all);
    let (place, other) = (&all[below(all.len())], &all[below(all.len())]);
    let key = place.rsplit('/').next().unwrap();
    let alike: Vec<_> = all.iter().filter(|it| it.ends_with(key)).collect();
    let [alike, other] = [alike[below(alike.len())], other]
        .map(|it| document.pointer(it).cloned().unwrap_or_default());
    match (document.pointer_mut(place), below(8)) {
        (None, _) => {}
        (Some(value), 0) => *value = other,
        (Some(Value::Array(items)), 1..4) => _ = items.pop(),
        (Some(Value::Array(items)), 4..6) => items.reverse(),
        (Some(value @ Value::Number(_)), _) => *value = json!(NUMBERS[below(NUMBERS.len())]),
        (Some(Value::Bool(truth)), _) => *truth ^= true,
        (Some(value), _) => *value = alike,
    }
}
