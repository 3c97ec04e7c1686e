//! Which inputs along one dimension make each output, and by what weights, in pooling and resizing.

use std::ops::{Index, Range};

use c10_core::{Result, list};

use crate::window::Slide;

/// A place in the input, and its weight.
pub type Tap = (usize, f64);

/// A list of taps for each output.
#[derive(Clone, Debug)]
pub struct Taps {
    all: Vec<Tap>,
    /// Where each output's are.
    edges: Vec<usize>,
}

impl Taps {
    /// `append` adds those of one output to the list.
    fn new(
        outputs: usize,
        mut append: impl FnMut(usize, &mut Vec<Tap>) -> Result<()>,
    ) -> Result<Self> {
        let mut all = list::with_capacity(outputs)?;
        let mut edges = list::with_capacity(outputs.saturating_add(1))?;
        edges.push(0);
        for index in 0..outputs {
            append(index, &mut all)?;
            edges.push(all.len());
        }
        Ok(Self { all, edges })
    }

    /// How many outputs there are.
    pub fn outputs(&self) -> usize {
        self.edges.len() - 1
    }

    /// Those of each output.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Tap]> {
        self.edges.windows(2).map(|it| &self.all[it[0]..it[1]])
    }

    /// Those of all outputs, one after another.
    pub fn as_flattened(&self) -> &[Tap] {
        &self.all
    }
}

impl Index<usize> for Taps {
    type Output = [Tap];

    #[inline]
    fn index(&self, output: usize) -> &[Tap] {
        &self.all[self.edges[output]..self.edges[output + 1]]
    }
}

#[inline]
fn extend(
    all: &mut Vec<Tap>,
    more: impl IntoIterator<Item = Tap, IntoIter: ExactSizeIterator>,
) -> Result<()> {
    let more = more.into_iter();
    list::reserve(all, more.len())?;
    all.extend(more);
    Ok(())
}

/// The shape of an interpolation's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The input at or before the output's start.
    Nearest,
    /// The input at the output's middle.
    NearestExact,
    /// A line through two.
    Linear,
    /// A cubic through four.
    Cubic,
    /// A triangle that widens when the size shrinks.
    SmoothLinear,
    /// A cubic that widens so.
    SmoothCubic,
}

/// A change of one dimension's size.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::exhaustive_structs, reason = "these are all the arguments of PyTorch's")]
pub struct Resize {
    /// The size before, which is positive.
    pub input: usize,
    /// The size after.
    pub output: usize,
    /// The factor that was asked for, which rounding the size has lost.
    pub factor: Option<f64>,
    /// Whether the first and last points stay, and not the outer edges.
    pub align_corners: bool,
    /// Whether positions are rounded to `f32`, which decides on which side of an edge one falls.
    pub is_narrow: bool,
}

/// Keys' cubic at a distance from its middle.
pub fn cubic(sharpness: f64, distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => ((sharpness + 2.0) * x - (sharpness + 3.0)) * x * x + 1.0,
        x @ ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * sharpness,
        _ => 0.0,
    }
}

impl Resize {
    /// The taps of `filter`.
    ///
    /// # Errors
    /// Memory runs out.
    pub fn taps(&self, filter: Filter) -> Result<Taps> {
        let step = self.step();
        Taps::new(self.output, |index, all| self.append_taps(filter, step, index, all))
    }

    fn rounded(&self, value: f64) -> f64 {
        if self.is_narrow { (value as f32).into() } else { value }
    }

    /// The distance in the input between two outputs.
    fn step(&self) -> f64 {
        self.rounded(match (self.align_corners, self.factor.filter(|&it| it > 0.0)) {
            (true, _) if self.output == 1 => 0.0,
            (true, _) => (self.input - 1) as f64 / (self.output - 1) as f64,
            (false, Some(factor)) => factor.recip(),
            (false, None) => self.input as f64 / self.output as f64,
        })
    }

    fn append_taps(
        &self,
        filter: Filter,
        step: f64,
        index: usize,
        all: &mut Vec<Tap>,
    ) -> Result<()> {
        let last = self.input - 1;
        let (start, middle) =
            (self.rounded(step * index as f64), self.rounded(step * (index as f64 + 0.5)));
        let place = if self.align_corners { start } else { middle - 0.5 };
        let inside = |place: f64| (place as usize).min(last);
        match filter {
            Filter::Nearest => extend(all, [(inside(start), 1.0)]),
            Filter::NearestExact => extend(all, [(inside(middle), 1.0)]),
            Filter::Linear if self.input == self.output => extend(all, [(index, 1.0)]),
            Filter::Linear => {
                let share = (place - inside(place) as f64).clamp(0.0, 1.0);
                extend(all, [(inside(place), 1.0 - share), (last.min(inside(place) + 1), share)])
            }
            Filter::Cubic => {
                let first = place.floor().min(last as f64);
                let share = (place - first).clamp(0.0, 1.0);
                let tap = |it: f64| (inside(first + it), cubic(-0.75, it - share));
                extend(all, [-1.0, 0.0, 1.0, 2.0].map(tap))
            }
            Filter::SmoothLinear | Filter::SmoothCubic => {
                let (is_linear, width) = (filter == Filter::SmoothLinear, step.max(1.0));
                let reach = if is_linear { width } else { 2.0 * width };
                let weight = |place: usize| match (place as f64 + 0.5 - middle) / width {
                    distance if is_linear => (1.0 - distance.abs()).max(0.0),
                    distance => cubic(-0.5, distance),
                };
                let places = (middle - reach + 0.5) as usize
                    ..((middle + reach + 0.5) as usize).min(self.input);
                let before = all.len();
                extend(all, places.map(|it| (it, weight(it))))?;
                let taps = &mut all[before..];
                let total: f64 = taps.iter().map(|it| it.1).sum();
                taps.iter_mut().for_each(|it| it.1 = if total == 0.0 { 0.0 } else { it.1 / total });
                Ok(())
            }
        }
    }
}

/// The inputs of output `index`, when adaptive pooling takes a size from `input` to `output`.
pub fn adaptive_window(input: usize, output: usize, index: usize) -> Range<usize> {
    let [input, output, index] = [input, output, index].map(|it| it as u128);
    (index * input / output) as usize..((index + 1) * input).div_ceil(output) as usize
}

/// The taps of adaptive average pooling.
///
/// # Errors
/// Memory runs out.
pub fn adaptive_average(input: usize, output: usize) -> Result<Taps> {
    Taps::new(output, |index, all| {
        let places = adaptive_window(input, output, index);
        let weight = 1.0 / places.len() as f64;
        extend(all, places.map(|place| (place, weight)))
    })
}

/// What the sum of a window is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Divisor {
    /// Nothing.
    One,
    /// How many of its elements are in the input.
    Inputs,
    /// How many are in the input or its padding.
    Padded,
}

/// The taps of average pooling.
///
/// # Errors
/// Memory runs out.
pub fn average(slide: &Slide, divisor: Divisor) -> Result<Taps> {
    Taps::new(slide.output, |index, all| {
        let start = index * slide.stride;
        let end = (start + slide.kernel).min(slide.input + 2 * slide.padding);
        let places =
            start.saturating_sub(slide.padding)..end.saturating_sub(slide.padding).min(slide.input);
        let count = match divisor {
            Divisor::One => 1,
            Divisor::Inputs => places.len(),
            Divisor::Padded => end - start,
        };
        extend(all, places.map(|place| (place, 1.0 / count as f64)))
    })
}
