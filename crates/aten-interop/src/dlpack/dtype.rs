//! Dtypes and devices, as DLPack numbers them.

use c10_core::{Device, DeviceType, Result, ScalarType, bail};

use super::ffi::{DLDataType, DLDevice};

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;
const FLOAT4: u8 = 17;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

pub fn export_dtype(dtype: ScalarType) -> Result<DLDataType> {
    match describe(dtype) {
        Some(described) => Ok(described),
        None => bail!(Dtype, "DLPack has no dtype {dtype}; view the tensor as plain integers"),
    }
}

fn describe(dtype: ScalarType) -> Option<DLDataType> {
    use ScalarType::*;
    let code = match dtype {
        // The narrow integers have a byte each, and travel as whole bytes, as PyTorch's do.
        Char | Short | Int | Long | Int1 | Int2 | Int3 | Int4 | Int5 | Int6 | Int7 => INT,
        Byte | UInt16 | UInt32 | UInt64 => UINT,
        UInt1 | UInt2 | UInt3 | UInt4 | UInt5 | UInt6 | UInt7 => UINT,
        Half | Float | Double => FLOAT,
        BFloat16 => BFLOAT,
        ComplexHalf | ComplexFloat | ComplexDouble => COMPLEX,
        Bool => BOOL,
        Float8_e4m3fn => 10,
        Float8_e4m3fnuz => 11,
        Float8_e5m2 => 12,
        Float8_e5m2fnuz => 13,
        Float8_e8m0fnu => 14,
        Float4_e2m1fn_x2 => return Some(DLDataType { code: FLOAT4, bits: 4, lanes: 2 }),
        _ => return None,
    };
    Some(DLDataType { code, bits: 8 * dtype.item_size() as u8, lanes: 1 })
}

/// Whether these are 4-bit floats that are packed in pairs, as ours are, and counted singly.
pub fn is_counted_in_halves(dtype: DLDataType, padded: bool) -> bool {
    !padded && dtype == DLDataType { code: FLOAT4, bits: 4, lanes: 1 }
}

/// `padded` says that elements narrower than a byte have a byte each.
pub fn import_dtype(dtype: DLDataType, padded: bool) -> Result<ScalarType> {
    let DLDataType { code, bits, lanes } = dtype;
    let found = match (code, lanes) {
        _ if is_counted_in_halves(dtype, padded) => Some(ScalarType::Float4_e2m1fn_x2),
        _ if !padded || bits >= 8 => {
            ScalarType::ALL.iter().copied().find(|&ours| describe(ours) == Some(dtype))
        }
        (INT, 1) => format!("int{bits}").parse().ok(),
        (UINT, 1) => format!("uint{bits}").parse().ok(),
        _ => None,
    };
    match found {
        Some(ours) => Ok(ours),
        None => {
            bail!(Dtype, "no dtype has DLPack's code {code} with {bits} bits and {lanes} lanes")
        }
    }
}

pub fn export_device(device: Device) -> Result<DLDevice> {
    match (device.device_type(), device.index()) {
        (DeviceType::Cpu, _) => Ok(DLDevice { device_type: CPU, device_id: 0 }),
        (DeviceType::Cuda, Some(index)) => {
            Ok(DLDevice { device_type: CUDA, device_id: index.into() })
        }
        _ => bail!(Device, "a tensor on `{device}` cannot be exported; move it to the CPU or CUDA"),
    }
}

pub fn import_device(device: DLDevice) -> Result<Device> {
    let DLDevice { device_type, device_id } = device;
    match (device_type, u8::try_from(device_id)) {
        (CPU | CUDA_HOST, _) => Ok(Device::CPU),
        (CUDA | CUDA_MANAGED, Ok(index)) => Ok(Device::cuda(index)),
        _ => bail!(Device, "DLPack's device {device_id} of type {device_type} is not CPU or CUDA"),
    }
}
