use std::fs;

use aten_interop::{SaveOptions, open, save};
use aten_native::{Device, ScalarType, Tensor};

use super::support::*;

#[test]
fn every_shared_dtype_comes_back_aligned_and_the_same() {
    let scratch = Scratch::new();
    let plain = SaveOptions::new;
    for (source, name, options) in [
        ("dtypes.safetensors", "a.safetensors", plain()),
        ("stored.npz", "a.npz", plain()),
        ("stored.npz", "b.npz", plain().compressed().big_endian()),
    ] {
        let tensors = open(fixture("good").join(source)).unwrap().get_all().unwrap();
        options.save(scratch.path(name), &tensors).unwrap();
        let found = map(&scratch.path(name)).unwrap().get_all().unwrap();
        assert!(found.keys().eq(tensors.keys()));
        for (found, tensor) in found.values().zip(tensors.values()) {
            assert_eq!(found.dtype(), tensor.dtype());
            assert_eq!(found.sizes().unwrap(), tensor.sizes().unwrap());
            assert_eq!(found.strides().unwrap(), tensor.strides().unwrap());
            assert_eq!(bytes_of(found), bytes_of(tensor));
        }
        assert!(found["float64"].read::<f64>().is_ok() && found["int16"].read::<i16>().is_ok());
    }
}

#[test]
fn a_npy_file_has_the_bytes_that_numpy_writes() {
    let scratch = Scratch::new();
    for (stem, options) in
        [("version1", SaveOptions::new()), ("fortran.big", SaveOptions::new().big_endian())]
    {
        let original = fixture(&format!("good/{stem}.npy"));
        options.save(scratch.path("a.npy"), open(&original).unwrap().get_all().unwrap()).unwrap();
        assert_eq!(fs::read(scratch.path("a.npy")).unwrap(), fs::read(original).unwrap());
    }
}

#[test]
fn views_and_their_bits_are_saved_as_values() {
    let scratch = Scratch::new();
    let views = open(fixture("good/views.pt")).unwrap().get_all().unwrap();
    for name in ["a.safetensors", "a.npz"] {
        save(scratch.path(name), &views).unwrap();
        for (name, found) in open(scratch.path(name)).unwrap().get_all().unwrap() {
            assert_eq!(bytes_of(&found), bytes_of(&views[&name]), "{name}");
        }
    }
}

#[test]
fn a_nested_tensor_is_saved_as_values_and_sizes() {
    let scratch = Scratch::new();
    let parts = [count(&[2, 3]), count(&[0, 3]), count(&[1, 3])];
    let nested = Tensor::nested(&parts).unwrap().transpose(1, 2).unwrap();
    for name in ["a.safetensors", "a.npz"] {
        save(scratch.path(name), [("n", &nested)]).unwrap();
        let file = open(scratch.path(name)).unwrap();
        assert_eq!(names(&file), ["n.sizes", "n.values"]);
        assert_eq!(file.get("n.sizes").unwrap().to_vec::<i64>().unwrap(), [3, 2, 3, 0, 3, 1]);
        let values = file.get("n.values").unwrap().to_vec::<f32>().unwrap();
        assert_eq!(values, [0., 3., 1., 4., 2., 5., 0., 1., 2.]);

        let all = file.get_all().unwrap();
        assert!(all.keys().eq(["n"]));
        for found in [&file.get("n").unwrap(), &all["n"]] {
            let padded = |nested: &Tensor| nested.to_padded(-1).unwrap().to_vec::<f32>().unwrap();
            assert_eq!(padded(found), padded(&nested));
        }
    }
}

#[test]
fn values_and_sizes_that_disagree_are_no_nested_tensor() {
    let scratch = Scratch::new();
    let path = scratch.path("a.safetensors");
    let matrix = |rows: Vec<i64>, sizes| Tensor::from_vec(rows, sizes).unwrap();
    for sizes in [
        matrix(vec![2, 2], [2, 1]),
        matrix(vec![1, 1], [2, 1]),
        matrix(vec![4, -1], [2, 1]),
        matrix(vec![], [1 << 50, 0]),
    ] {
        save(&path, [("n.values", count(&[3])), ("n.sizes", sizes)]).unwrap();
        assert_mentions(open(&path).unwrap().get("n"), &["a.safetensors", "`n`"]);
        assert_eq!(open(&path).unwrap().get_all().unwrap().len(), 2);
    }
}

#[test]
fn a_refusal_leaves_the_old_file_and_no_other() {
    let scratch = Scratch::new();
    let of = |dtype| Tensor::zeros([2], dtype, Device::CPU).unwrap();
    let (fine, held) = (count(&[2]), count(&[2]));
    let _guard = held.write::<f32>().unwrap();
    let meta = Tensor::empty([2], ScalarType::Float, Device::META).unwrap();
    for (name, second, cause) in [
        ("a.npz", ("b", of(ScalarType::BFloat16)), "NumPy has no dtype bfloat16"),
        ("a.safetensors", ("b", of(ScalarType::ComplexDouble)), "has no dtype complex128"),
        ("a.safetensors", ("a", fine.clone()), "`a` twice"),
        ("a.safetensors", ("__metadata__", fine.clone()), "reserves"),
        ("a.safetensors", ("b", meta), "meta"),
        ("a.safetensors", ("b", held.clone()), "guard"),
        ("a.npz", ("b", held.clone()), "guard"),
        ("a.npy", ("b", fine.clone()), "one array"),
        ("a.pt", ("b", held.clone()), "guard"),
        ("a.txt", ("b", fine.clone()), ".safetensors"),
    ] {
        let path = scratch.write(name, "old");
        assert_mentions(save(&path, [("a", fine.clone()), second]), &[name, cause]);
        assert_eq!((scratch.names(), fs::read(&path).unwrap()), (vec![name.into()], b"old".into()));
        fs::remove_file(path).unwrap();
    }
    let one = [("a", &fine)];
    assert_mentions(save(scratch.path("absent/a.npz"), one), &["absent", "cannot write"]);
    assert_mentions(
        SaveOptions::new().metadata("k", "v").save(scratch.path("a.npz"), one),
        &["metadata"],
    );
    assert!(scratch.names().is_empty());
}

#[cfg(unix)]
#[test]
fn a_new_file_has_the_usual_mode_and_a_replaced_one_keeps_its_own() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    let mode = |name| fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777;
    let path = scratch.path("a.safetensors");
    save(&path, [("a", count(&[1]))]).unwrap();
    scratch.write("usual", "");
    assert_eq!(mode("a.safetensors"), mode("usual"));

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    save(&path, [("a", count(&[1]))]).unwrap();
    assert_eq!(mode("a.safetensors"), 0o640);
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let scratch = Scratch::new();
    let path = scratch.write("a.safetensors", "old");
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    assert_mentions(save(&path, [("a", count(&[1]))]), &["a.safetensors", "read-only"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let scratch = Scratch::new();
    let path = scratch.write("a.safetensors", "old");
    // Only root can give a file away. Anybody else stays the owner.
    _ = chown(&path, Some(1234), Some(5678));
    let owner = || fs::metadata(&path).map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();
    save(&path, [("a", count(&[1]))]).unwrap();
    assert_eq!(owner(), before);
}

#[test]
fn more_tensors_than_a_file_may_have_are_refused() {
    let (scratch, one) = (Scratch::new(), count(&[]));
    for name in ["a.safetensors", "a.npz", "a.pt"] {
        let tensors = (0..1_000_001).map(|index| (index.to_string(), &one));
        assert_mentions(save(scratch.path(name), tensors), &[name, "1000000"]);
    }
    assert!(scratch.names().is_empty());
}

#[test]
fn a_tensor_that_another_thread_fills_is_not_torn() {
    let scratch = Scratch::new();
    // It takes several passes through the buffer.
    let tensor = Tensor::zeros([3, 1 << 20], ScalarType::Long, Device::CPU).unwrap();
    std::thread::scope(|scope| {
        let saver = scope.spawn(|| {
            for name in ["a.safetensors", "a.npy", "a.pt"] {
                save(scratch.path(name), [("a", &tensor)]).unwrap();
                let found = open(scratch.path(name)).unwrap().get("a").unwrap();
                let values = found.read::<i64>().unwrap();
                assert!(values.iter().step_by(999).all(|&value| value == values[0]), "{name}");
            }
        });
        (1i64..).take_while(|_| !saver.is_finished()).for_each(|it| tensor.fill_(it).unwrap());
    });
}

#[test]
fn a_checkpoint_keeps_strides_and_stores_tied_tensors_once() {
    let scratch = Scratch::new();
    let (path, base) = (scratch.path("a.pt"), count(&[100, 1000]));
    save(&path, [("a", &base), ("b", &base), ("t", &base.t().unwrap())]).unwrap();
    assert!(fs::metadata(&path).unwrap().len() < 402_000);
    let found = open(&path).unwrap().get_all().unwrap();
    assert_eq!(found["t"].strides().unwrap(), [1, 1000]);
    found["a"].fill_(2).unwrap();
    assert_eq!(found["t"].to_vec::<f32>().unwrap(), [2.0; 100_000]);
}

#[test]
fn what_format_version_1_stored_opens_whole() {
    for name in ["released/1/packed.safetensors", "released/1/packed.npz"] {
        let all = open(fixture(name)).unwrap().get_all().unwrap();
        assert!(all.keys().eq(["n", "p", "p.sizes"]), "{name}");
        let parts = all["n"].unbind(0).unwrap();
        let expected = [count(&[2, 3]), count(&[1, 2])];
        assert!(parts.iter().map(|it| it.sizes().unwrap()).eq([[2, 3], [1, 2]]));
        assert!(parts.iter().map(bytes_of).eq(expected.iter().map(bytes_of)));
        assert_eq!(all["p"].to_vec::<f32>().unwrap(), [0., 0., 0., 0., 1., 2.]);
    }
}
