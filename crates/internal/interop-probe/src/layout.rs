//! Our DLPack structs, as assertions for a C++ compiler that has read `dlpack.h`.

use std::mem::offset_of;

use aten_interop::dlpack::ffi::*;

fn size_of_field<T, F>(_field: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

pub fn assertions() -> String {
    let mut facts: Vec<(String, u64)> = Vec::new();
    macro_rules! structs {
        ($($name:ident { $($field:ident),+ })+) => {$(
            let name = stringify!($name);
            facts.push((format!("sizeof({name})"), size_of::<$name>() as u64));
            facts.push((format!("alignof({name})"), align_of::<$name>() as u64));
            $(
                let (field, size) = (stringify!($field), size_of_field(|it: &$name| &it.$field));
                facts.push((format!("offsetof({name}, {field})"), offset_of!($name, $field) as u64));
                facts.push((format!("sizeof({name}::{field})"), size as u64));
            )+
        )+};
    }
    structs! {
        DLPackVersion { major, minor }
        DLDevice { device_type, device_id }
        DLDataType { code, bits, lanes }
        DLTensor { data, device, ndim, dtype, shape, strides, byte_offset }
        DLManagedTensor { dl_tensor, manager_ctx, deleter }
        DLManagedTensorVersioned { version, manager_ctx, deleter, flags, dl_tensor }
    }
    let constants = [
        ("DLPACK_MAJOR_VERSION", DLPACK_VERSION.major.into()),
        ("DLPACK_FLAG_BITMASK_READ_ONLY", DLPACK_FLAG_BITMASK_READ_ONLY),
        ("DLPACK_FLAG_BITMASK_IS_COPIED", DLPACK_FLAG_BITMASK_IS_COPIED),
        ("DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED", DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED),
    ];
    facts.extend(constants.map(|(name, value)| (name.to_owned(), value)));
    facts.iter().map(|(fact, value)| format!("static_assert({fact} == {value});\n")).collect()
}
