use aten_interop::open;
use aten_native::ErrorKind;
use zip::CompressionMethod::{Deflated, Stored};

use super::support::*;

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn with_shape(shape: &str, data: &[u8]) -> Vec<u8> {
    npy(&format!("{{'descr': '<i2', 'fortran_order': False, 'shape': {shape}}}"), data)
}

#[test]
fn headers_may_be_spelled_as_other_writers_do() {
    let scratch = Scratch::new();
    for header in [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
        r#"{"shape":(1,2,),"fortran_order":False,"descr":"<i2"}"#,
        " { 'descr' : '=i2' ,\n 'fortran_order' : True , 'shape' : ( 1 , 2 ) } ",
    ] {
        let path = scratch.write("a.npy", npy(header, &[1, 0, 2, 0]));
        assert_eq!(open(path).unwrap().get("a").unwrap().to_vec::<i16>().unwrap(), [1, 2]);
    }
}

#[test]
fn a_dtype_may_be_spelled_by_name_or_letter() {
    let scratch = Scratch::new();
    for descr in ["float32", "<f", "f", "single", "f4"] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,)}}");
        let path = scratch.write("a.npy", npy(&header, &1.5f32.to_le_bytes()));
        assert_eq!(open(path).unwrap().get("a").unwrap().to_vec::<f32>().unwrap(), [1.5]);
    }
}

#[test]
fn a_dtype_that_tensors_lack_is_refused_by_name_and_spares_the_rest() {
    let file = open(fixture("mixed/dtypes.npz")).unwrap();
    assert_eq!(file.get("fine").unwrap().to_vec::<i64>().unwrap(), [0, 1]);
    for (name, dtype) in
        [("text", "<U2"), ("objects", "object"), ("dates", "datetime64"), ("records", "structured")]
    {
        assert_eq!(file.info(name).unwrap().dtype(), None);
        assert_eq!(file.get(name).unwrap_err().kind(), ErrorKind::Dtype);
        assert_mentions(file.get(name), &["dtypes.npz", name, dtype]);
    }
}

#[test]
fn a_header_is_never_trusted() {
    let scratch = Scratch::new();
    let brackets = format!("{{'descr': {}", "[".repeat(60_000));
    for (bytes, cause) in [
        (with_shape("(3,)", &[0; 4]), "cut short"),
        (with_shape("(1,)", &[0; 4]), "takes 2 bytes, and it has 4"),
        (with_shape("(1000000000000000,)", &[]), "cut short"),
        (with_shape("(4294967296, 4294967296)", &[]), "overflow"),
        (with_shape("(99999999999999999999,)", &[]), "expected a size"),
        (with_shape("(-1,)", &[]), "expected a size"),
        (with_shape(&"(".repeat(60_000), &[]), "expected a size"),
        (with_shape(&format!("({})", "1,".repeat(65)), &[0; 2]), "rank"),
        (with_shape("(), 'shape': ()", &[0; 2]), "twice"),
        (npy(&brackets, &[]), "expected `]`"),
        (npy("{'descr': '<i2'}", &[]), "lacks"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "above the limit"),
        (b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "version is 4.0"),
    ] {
        assert_refused(&scratch.write("a.npy", &bytes), cause);
        assert_refused(&scratch.write("a.npz", zip_of(&[("a.npy", &bytes)], Deflated)), cause);
    }
}

#[test]
fn a_zip_directory_is_never_trusted() {
    let scratch = Scratch::new();
    let array = with_shape("(2,)", &[0; 4]);
    // Sets a field of the first entry in the directory.
    let patched = |method, field: usize, value: &[u8]| {
        let mut zip = zip_of(&[("a.npy", &array), ("b.npy", &array)], method);
        let start = position_of(b"PK\x01\x02", &zip) + field;
        zip[start..start + value.len()].copy_from_slice(value);
        scratch.write("a.npz", zip)
    };
    let second_member = (30 + "a.npy".len() + array.len()) as u32;
    assert_refused(&patched(Deflated, 24, &0xffff_0000u32.to_le_bytes()), "cannot hold");
    assert_refused(&patched(Stored, 24, &1u32.to_le_bytes()), "cannot hold");
    assert_refused(&patched(Stored, 42, &second_member.to_le_bytes()), "overlap");
    assert_refused(&patched(Stored, 46, b"b"), "one name");
    assert_refused(&patched(Stored, 16, &[0; 4]), "checksum");
    assert_refused(&patched(Stored, 8, &[1]), "encrypted");
    assert_refused(&patched(Stored, 10, &[12]), "only deflate");
}

#[test]
fn what_an_archiver_adds_is_passed_over() {
    let scratch = Scratch::new();
    let members =
        [("a.npy", &with_shape("()", &[1, 0])[..]), ("__MACOSX/._a.npy", b"x"), ("README", b"x")];
    assert_eq!(names(&open(scratch.write("a.npz", zip_of(&members, Stored))).unwrap()), ["a"]);
    assert_refused(&scratch.write("a.npz", zip_of(&members[2..], Stored)), "neither");
}
