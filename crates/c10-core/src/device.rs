//! Where a tensor's data lives.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result, bail};

macro_rules! device_types {
    ($($variant:ident $name:literal,)+) => {
        /// A kind of device. The discriminants are PyTorch's codes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DeviceType {
            $(#[doc = concat!("PyTorch's `", $name, "`.")] $variant,)+
        }

        impl DeviceType {
            /// Every device type, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name in a device string, such as `cuda`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

device_types! {
    Cpu "cpu", Cuda "cuda", Mkldnn "mkldnn", OpenGl "opengl", OpenCl "opencl", Ideep "ideep",
    Hip "hip", Fpga "fpga", Maia "maia", Xla "xla", Vulkan "vulkan", Metal "metal", Xpu "xpu",
    Mps "mps", Meta "meta", Hpu "hpu", Ve "ve", Lazy "lazy", Ipu "ipu", Mtia "mtia",
    PrivateUse1 "privateuseone",
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A device type and, optionally, which device of that type.
///
/// ```
/// use c10_core::Device;
/// assert_eq!("cuda:1".parse::<Device>()?, Device::cuda(1));
/// # Ok::<(), c10_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Device {
    device_type: DeviceType,
    index: Option<u8>,
}

impl Device {
    /// The host.
    pub const CPU: Self = Self::new(DeviceType::Cpu, None);
    /// The device whose tensors have a shape and no data.
    pub const META: Self = Self::new(DeviceType::Meta, None);
    /// The thread's current CUDA device.
    pub const CUDA: Self = Self::new(DeviceType::Cuda, None);

    /// Device `index` of a type, or the current one for `None`. There is one CPU and one meta
    /// device, so they drop the index.
    pub const fn new(device_type: DeviceType, index: Option<u8>) -> Self {
        let single = matches!(device_type, DeviceType::Cpu | DeviceType::Meta);
        Self { device_type, index: if single { None } else { index } }
    }

    /// CUDA device `index`.
    pub const fn cuda(index: u8) -> Self {
        Self::new(DeviceType::Cuda, Some(index))
    }

    /// The kind of device.
    #[inline]
    #[doc(alias = "type")]
    pub const fn device_type(self) -> DeviceType {
        self.device_type
    }

    /// Which device of its type this is, if it says.
    #[inline]
    pub const fn index(self) -> Option<u8> {
        self.index
    }

    /// Whether this is the host.
    #[inline]
    pub const fn is_cpu(self) -> bool {
        matches!(self.device_type, DeviceType::Cpu)
    }

    /// Whether this is a CUDA device.
    #[inline]
    pub const fn is_cuda(self) -> bool {
        matches!(self.device_type, DeviceType::Cuda)
    }

    /// Whether this is the meta device.
    #[inline]
    pub const fn is_meta(self) -> bool {
        matches!(self.device_type, DeviceType::Meta)
    }
}

impl From<DeviceType> for Device {
    fn from(device_type: DeviceType) -> Self {
        Self::new(device_type, None)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            Some(index) => f.pad(&format!("{}:{index}", self.device_type)),
            None => self.device_type.fmt(f),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, index) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let Some(&device_type) = DeviceType::ALL.iter().find(|known| known.name() == name) else {
            bail!(InvalidArgument, "`{text}` is not a device; write one as `cpu` or `cuda:0`");
        };
        let index = index.map(str::parse).transpose().map_err(|source| {
            let message = format!("the index in `{text}` is not a number from 0 to 255");
            Error::new(ErrorKind::InvalidArgument, message).with_source(source)
        })?;
        Ok(Self::new(device_type, index))
    }
}
