//! The choices that ATen's schemas spell as integers.

use c10_core::dispatch::Value;

use super::FromValue;

/// The variants are in the order of their codes.
macro_rules! choices {
    ($($(#[doc = $doc:literal])+ $name:ident { $($(#[doc = $about:literal])+ $variant:ident,)+ })+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $about])+ $variant,)+
        }

        impl FromValue<'_> for $name {
            fn from_value(value: &Value<'_>) -> Option<Self> {
                let code = usize::try_from(i64::from_value(value)?).ok()?;
                [$(Self::$variant),+].get(code).copied()
            }
        }
    )+};
}

choices! {
    /// How the losses of the elements become one.
    Reduction {
        /// They stay apart.
        None,
        /// Their mean, which is the default.
        Mean,
        /// Their sum.
        Sum,
    }

    /// How `embedding_bag` joins the rows of a bag.
    BagMode {
        /// Their sum.
        Sum,
        /// Their mean.
        Mean,
        /// The largest in each column.
        Max,
    }

    /// How `grid_sample` reads between the elements.
    GridMode {
        /// Linearly along each dimension, of a volume too.
        Bilinear,
        /// It takes the nearest.
        Nearest,
        /// By cubic curves, in images only.
        Bicubic,
    }

    /// What `grid_sample` finds outside the image.
    GridPadding {
        /// Zeros.
        Zeros,
        /// The nearest element.
        Border,
        /// The image, mirrored at its border.
        Reflection,
    }
}
