//! Printing a tensor as PyTorch does.

mod numbers;

use std::fmt::{self, Write};

use c10_core::{DispatchKeySet, Result, ScalarType, Strided, modes};

use super::Tensor;
use crate::kernels::compare;

/// A tensor with more elements than this shows only the edges of each dimension.
const SUMMARY_THRESHOLD: i64 = 1000;
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 80;
const DEFAULT_PRECISION: usize = 4;
/// No `f64` has more decimals than this, and the formatter panics on far more.
const MAX_PRECISION: usize = 1074;
/// At a high rank even a summary is vast. Beyond this many numbers, only the sizes are shown.
const MAX_SHOWN: u64 = 1 << 16;

/// How one dimension is shown.
#[derive(Clone, Copy)]
struct Shown {
    count: usize,
    /// Whether items are left out in the middle.
    is_cut: bool,
}

impl Shown {
    fn of(size: i64, summarise: bool) -> Self {
        let is_cut = summarise && size > 2 * EDGE_ITEMS as i64;
        Self { count: if is_cut { 2 * EDGE_ITEMS } else { size as usize }, is_cut }
    }

    /// The items, with `gap` where some are left out.
    fn with_gap(self, mut items: Vec<String>, gap: &str) -> Vec<String> {
        if self.is_cut {
            items.insert(EDGE_ITEMS, gap.to_owned());
        }
        items
    }
}

/// The view of just what is shown: a dimension that is cut becomes two, for its two ends.
fn edges(layout: &Strided, dims: &[Shown]) -> Result<Strided> {
    let (mut sizes, mut strides) = (Vec::new(), Vec::new());
    let edge = EDGE_ITEMS as i64;
    for ((&size, &stride), shown) in layout.sizes().iter().zip(layout.strides()).zip(dims) {
        if shown.is_cut {
            sizes.extend([2, edge]);
            strides.extend([(size - edge).saturating_mul(stride), stride]);
        } else if size != 1 {
            sizes.push(size);
            strides.push(stride);
        }
    }
    Strided::new(&sizes, &strides, layout.offset())
}

/// Lays out `cells`, all of one width, as nested lists that start at column `indent`.
fn nested_lists(cells: &[String], dims: &[Shown], indent: usize) -> String {
    let [outer, inner @ ..] = dims else { return cells.concat() };
    let margin = " ".repeat(indent + 1);
    let body = if inner.is_empty() {
        let per_line = (LINE_WIDTH.saturating_sub(indent) / (cells[0].len() + 2)).max(1);
        let cells = outer.with_gap(cells.to_vec(), " ...");
        let lines: Vec<_> = cells.chunks(per_line).map(|line| line.join(", ")).collect();
        lines.join(&format!(",\n{margin}"))
    } else {
        let slices = cells
            .chunks(cells.len() / outer.count)
            .map(|slice| nested_lists(slice, inner, indent + 1));
        outer
            .with_gap(slices.collect(), "...")
            .join(&format!(",{}{margin}", "\n".repeat(inner.len())))
    };
    format!("[{body}]")
}

impl Tensor {
    /// The values as text, or `None` if the tensor has none that can be shown.
    fn values_text(&self, precision: usize) -> Result<Option<String>> {
        let Some(layout) = self.0.plain_strided() else { return Ok(None) };
        if layout.numel() == 0 {
            return Ok(Some("[]".to_owned()));
        }
        if self.device().is_meta() || !self.dtype().is_castable() {
            return Ok(None);
        }
        let summarise = layout.numel() > SUMMARY_THRESHOLD;
        let dims: Vec<_> = layout.sizes().iter().map(|&size| Shown::of(size, summarise)).collect();
        if dims.iter().map(|shown| shown.count as u64).product::<u64>() > MAX_SHOWN {
            return Ok(None);
        }
        let values = compare::scalars(&self.0.view_with(edges(layout, &dims)?))?;
        Ok(Some(nested_lists(&numbers::cells(&values, precision), &dims, "tensor(".len())))
    }

    fn write_dense(&self, out: &mut dyn Write, precision: usize, with_layout: bool) -> fmt::Result {
        let values = self.values_text(precision).unwrap_or_else(|error| Some(format!("<{error}>")));
        let shows_values =
            values.as_ref().is_some_and(|text| text != "[]" && !text.starts_with('<'));
        write!(out, "tensor({}", values.as_deref().unwrap_or("..."))?;
        if !self.device().is_cpu() {
            write!(out, ", device='{}'", self.device())?;
        }
        if let Ok(sizes) = self.sym_sizes()
            && (with_layout || !(shows_values || matches!(self.sizes(), Ok([0]))))
        {
            write!(out, ", size={sizes:?}")?;
        }
        if with_layout && let Ok(strides) = self.sym_strides() {
            write!(out, ", stride={strides:?}")?;
        }
        // The values tell these dtypes from each other.
        let is_evident = match self.dtype() {
            ScalarType::Float => true,
            ScalarType::Long | ScalarType::Bool | ScalarType::ComplexFloat => shows_values,
            _ => false,
        };
        if with_layout || !is_evident {
            write!(out, ", dtype={}", self.dtype())?;
        }
        out.write_str(if self.requires_grad() { ", requires_grad=true)" } else { ")" })
    }

    fn write_nested(
        &self,
        out: &mut dyn Write,
        precision: usize,
        with_layout: bool,
    ) -> fmt::Result {
        let count = self.size(0).unwrap_or(0).max(0);
        let shown = Shown::of(count, count.max(self.numel().unwrap_or(0)) > SUMMARY_THRESHOLD);
        let component = |place: usize| {
            let index = if shown.is_cut && place >= EDGE_ITEMS {
                place as i64 - shown.count as i64
            } else {
                place as i64
            };
            let mut text = String::new();
            match self.select(0, index) {
                Ok(component) => component.write_dense(&mut text, precision, with_layout),
                Err(error) => write!(text, "<{error}>"),
            }
            .map(|()| text)
        };
        let components = (0..shown.count).map(component).collect::<Result<_, _>>()?;
        writeln!(out, "nested_tensor([")?;
        for line in shown.with_gap(components, "...").join(",\n").lines() {
            writeln!(out, "{}{line}", if line.is_empty() { "" } else { "  " })?;
        }
        out.write_str("])")
    }

    fn print(&self, f: &mut fmt::Formatter<'_>, with_layout: bool) -> fmt::Result {
        // Looking at a tensor is not something that a tracing mode should record.
        let _unseen = modes::exclude(DispatchKeySet::PYTHON);
        let precision = f.precision().unwrap_or(DEFAULT_PRECISION).min(MAX_PRECISION);
        let write = if self.0.is_nested() { Self::write_nested } else { Self::write_dense };
        write(self, f, precision, with_layout)
    }
}

/// The values as PyTorch prints them: aligned, and cut short beyond 1,000. `{:.2}` sets the
/// precision. If a guard holds the data, the reason stands in its place.
///
/// ```
/// let x = aten_native::Tensor::from_vec(vec![1.5f64, -20.0], [2])?;
/// assert_eq!(x.to_string(), "tensor([  1.5000, -20.0000], dtype=float64)");
/// # Ok::<(), aten_native::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, false)
    }
}

/// Like `Display`, and always with the sizes, strides and dtype.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, true)
    }
}
