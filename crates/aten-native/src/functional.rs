//! What PyTorch keeps in `torch.nn.functional`: layers without their parameters.
//!
//! `NAME_with` takes the arguments that `NAME` leaves at PyTorch's defaults. A list such as a
//! stride has a value for each dimension, or one for all.
//!
//! ```
//! use aten_native::{Tensor, functional as F};
//!
//! let image = Tensor::from_vec((0..16).map(|it| it as f32).collect(), [1, 1, 4, 4])?;
//! let edges = Tensor::from_vec(vec![-1f32, 1.], [1, 1, 1, 2])?;
//! let features = F::max_pool2d(&F::conv2d_with(&image, &edges, None, [1], [0, 1], [1], 1)?, [2])?;
//! assert_eq!(features.to_vec::<f32>()?, [4., 1., 12., 1.]);
//!
//! let hidden = F::gelu(&F::layer_norm(&image, [4], None, None)?)?;
//! assert_eq!(F::scaled_dot_product_attention(&hidden, &hidden, &hidden)?.sizes()?, [1, 1, 4, 4]);
//! # Ok::<(), aten_native::Error>(())
//! ```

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
pub use crate::families::resizing::*;
pub use crate::families::sampling::*;
pub use crate::families::statistics::*;
