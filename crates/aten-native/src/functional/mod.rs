//! What PyTorch keeps in `torch.nn.functional`: layers without their parameters.
//!
//! `NAME_with` takes the arguments that `NAME` leaves at PyTorch's defaults. A list such as a
//! stride has a value for each dimension, or one for all.
//!
//! # Convolutions, pooling, padding and resizing
//!
//! ```
//! use aten_native::functional::{self as F, GridMode, GridPadding};
//! # use aten_native::Tensor;
//!
//! let image = Tensor::from_vec((0..16).map(|it| it as f32).collect(), [1, 1, 4, 4])?;
//! let edges = Tensor::from_vec(vec![-1f32, 1.], [1, 1, 1, 2])?;
//! let features = F::max_pool2d(&F::conv2d(&F::pad(&image, [1, 1])?, &edges, None)?, 2)?;
//! assert_eq!(features.to_vec::<f32>()?, [4., 1., 12., 1.]);
//!
//! let wider = F::interpolate(&features, [1, 3], "bilinear")?;
//! assert_eq!(wider.to_vec::<f32>()?, [8., 4.5, 1.]);
//! let middle = image.new_zeros([1, 1, 1, 2])?;
//! let sample = F::grid_sample(&image, &middle, GridMode::Bilinear, GridPadding::Zeros, false)?;
//! assert_eq!(sample.item::<f32>()?, 7.5);
//! # Ok::<(), aten_native::Error>(())
//! ```
//!
//! # Embeddings, norms, attention, activations and losses
//!
//! ```
//! # use aten_native::{Tensor, functional as F};
//! let (table, ids) = (Tensor::randn([10, 4])?, Tensor::from_vec(vec![3i64, 1, 4], [3])?);
//! let hidden = F::layer_norm(&F::embedding(&ids, &table)?, [4], None, None)?;
//! let mixed = F::gelu(&F::scaled_dot_product_attention(&hidden, &hidden, &hidden)?)?;
//! let loss = F::cross_entropy(&F::linear(&mixed, &table, None)?, &ids)?;
//! assert!(loss.item::<f32>()? > 0.);
//! # Ok::<(), aten_native::Error>(())
//! ```
//!
//! # Recurrent layers
//!
//! They take their weights as one list, in the order of the module's `parameters()`.
//!
//! ```
//! # use aten_native::{Tensor, functional as F};
//! let (steps, start) = (Tensor::randn([5, 1, 3])?, Tensor::randn([1, 1, 2])?);
//! let weights = [Tensor::randn([3 * 2, 3])?, Tensor::randn([3 * 2, 2])?];
//! let (all, last) = F::gru(&steps, &start, &weights, false, 1, 0.0, false, false, false)?;
//! assert!(all.i(-1)?.equal(&last.i(0)?)?);
//! # Ok::<(), aten_native::Error>(())
//! ```

mod adapted;

pub use self::adapted::{
    batch_norm, batch_norm_with, embedding, embedding_bag, embedding_bag_with, instance_norm,
    instance_norm_with, interpolate, interpolate_with,
};
pub use crate::declare::{BagMode, GridMode, GridPadding, Reduction};
pub use crate::families::activations::*;
pub use crate::families::attention::*;
pub use crate::families::convolutions::*;
pub use crate::families::embeddings::*;
pub use crate::families::losses::*;
pub use crate::families::norms::*;
pub use crate::families::padding::*;
pub use crate::families::pooling::*;
pub use crate::families::products::*;
pub use crate::families::random::*;
pub use crate::families::rearranging::*;
pub use crate::families::recurrent::*;
pub use crate::families::sampling::*;
pub use crate::families::statistics::*;
