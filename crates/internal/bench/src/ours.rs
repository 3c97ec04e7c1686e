//! The copy workloads as tensors of this library, on any device.

use aten_native::{Device, Result, ScalarType, Tensor, bf16, f16};

use crate::{CopyCase, Kind, View, input};

impl Kind {
    /// This library's name for it.
    pub fn dtype(self) -> ScalarType {
        match self {
            Self::U8 => ScalarType::Byte,
            Self::F16 => ScalarType::Half,
            Self::BF16 => ScalarType::BFloat16,
            Self::F32 => ScalarType::Float,
        }
    }
}

impl CopyCase {
    /// The view that is copied, of an input on `device`.
    ///
    /// # Errors
    /// There is no such device, or not enough memory.
    pub fn source(&self, device: Device) -> Result<Tensor> {
        let signed = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|&n| n as i64));
        let sizes = signed(self.shape);
        let base = match self.from {
            Kind::U8 => Tensor::from_slice(&input::<u8>(self.shape, 0), sizes),
            Kind::F16 => Tensor::from_slice(&input::<f16>(self.shape, 0), sizes),
            Kind::BF16 => Tensor::from_slice(&input::<bf16>(self.shape, 0), sizes),
            Kind::F32 => Tensor::from_slice(&input::<f32>(self.shape, 0), sizes),
        }?
        .to_device(device)?;
        match self.view {
            View::Whole => Ok(base),
            View::Permute(order) => base.permute(signed(order)),
            View::Step2 => base.slice(1, None, None, 2),
            View::Broadcast => base.expand([base.numel()?; 2]),
        }
    }
}
