//! A window that slides over up to three dimensions, as in convolution and pooling.

use std::ops::Range;

use c10_core::{Result, ensure};

/// Larger sizes are refused, so that the product of two never overflows.
const LARGEST: i64 = 1 << 31;

/// How a window moves along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slide {
    /// The size of the input.
    pub input: usize,
    /// How many positions the window takes.
    pub output: usize,
    /// How many elements it has.
    pub kernel: usize,
    /// The distance between its positions.
    pub stride: usize,
    /// How far before the input it starts.
    pub padding: usize,
    /// The distance between its elements.
    pub dilation: usize,
}

impl Slide {
    const NONE: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };

    /// From `[kernel, stride, padding, dilation]`. With `ceil`, the last window may overhang the
    /// padding.
    ///
    /// # Errors
    /// A number is out of range, or the window is larger than the padded input.
    pub fn new(input: i64, settings: [i64; 4], ceil: bool) -> Result<Self> {
        let [kernel, stride, padding, dilation] = settings;
        ensure!(
            [kernel, stride, dilation].iter().all(|it| (1..LARGEST).contains(it))
                && [input, padding].iter().all(|it| (0..LARGEST).contains(it)),
            InvalidArgument,
            "kernel {kernel}, stride {stride} and dilation {dilation} must be positive, padding \
             {padding} and size {input} not negative, and each below {LARGEST}"
        );
        let reach = dilation * (kernel - 1) + 1;
        let room = input + 2 * padding - reach + if ceil { stride - 1 } else { 0 };
        ensure!(
            room >= 0,
            Shape,
            "a window of {reach} does not fit a size of {input}, padded by {padding}"
        );
        // A window that overhangs must still start in the input.
        let output = room / stride + i64::from(!ceil || room / stride * stride < input + padding);
        let [input, output, kernel, stride, padding, dilation] =
            [input, output, kernel, stride, padding, dilation].map(|it| it as usize);
        Ok(Self { input, output, kernel, stride, padding, dilation })
    }

    /// Like [`new`](Self::new), with `after` in place of the padding at the end of the input.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn uneven(input: i64, settings: [i64; 4], after: i64) -> Result<Self> {
        let [kernel, stride, before, dilation] = settings;
        if before == after {
            return Self::new(input, settings, false);
        }
        ensure!(
            [input, before, after].iter().all(|it| (0..LARGEST).contains(it)),
            InvalidArgument,
            "size {input} and padding {before} and {after} must not be negative, and each below {LARGEST}"
        );
        let padded = Self::new(before + input + after, [kernel, stride, 0, dilation], false)?;
        Ok(Self { input: input as usize, padding: before as usize, ..padded })
    }

    /// The settings of each of `count` dimensions, from lists that have one for each or one for
    /// all.
    ///
    /// # Errors
    /// A list has another length.
    pub fn settings(count: usize, lists: [&[i64]; 4]) -> Result<Vec<[i64; 4]>> {
        for (list, name) in lists.iter().zip(["kernel_size", "stride", "padding", "dilation"]) {
            ensure!(
                list.len() == 1 || list.len() == count,
                InvalidArgument,
                "`{name}` needs 1 or {count} values, and is {list:?}"
            );
        }
        Ok((0..count).map(|dim| lists.map(|list| list[dim % list.len()])).collect())
    }

    /// The slide that takes `output` positions, over an input with `extra` elements to spare.
    ///
    /// # Errors
    /// As [`new`](Self::new), or `extra` is not below the stride or the dilation.
    pub fn transposed(output: i64, settings: [i64; 4], extra: i64) -> Result<Self> {
        let [kernel, stride, padding, dilation] = settings.map(i128::from);
        ensure!(
            (0..stride.max(dilation)).contains(&extra.into()),
            InvalidArgument,
            "the output padding {extra} must be below the stride or the dilation"
        );
        let input = (i128::from(output) - 1) * stride - 2 * padding
            + dilation * (kernel - 1)
            + i128::from(extra)
            + 1;
        ensure!(output > 0, Shape, "a size is zero");
        Ok(Self {
            output: output as usize,
            ..Self::new(input.try_into().unwrap_or(-1), settings, false)?
        })
    }

    /// From the window's first element to its last.
    pub fn reach(&self) -> usize {
        self.dilation * (self.kernel - 1) + 1
    }

    /// The size of the input with its padding, or with more at the end if a window reaches that far.
    pub fn padded(&self) -> usize {
        let reached = self.output.saturating_sub(1) * self.stride + self.reach();
        reached.max(self.input + 2 * self.padding)
    }

    /// The positions at which the window's element `tap` is inside the input.
    #[inline]
    pub fn inside(&self, tap: usize) -> Range<usize> {
        let steps_to = |place: usize| {
            (place + self.padding).saturating_sub(tap * self.dilation).div_ceil(self.stride)
        };
        steps_to(0)..steps_to(self.input).min(self.output)
    }

    /// The first element of the input in the window at `position`, and how many it has there.
    #[inline]
    pub fn seen_from(&self, position: usize) -> (usize, usize) {
        let start = position * self.stride;
        // Most windows are wholly inside, and need no division.
        if let Some(first) = start.checked_sub(self.padding)
            && self.kernel.saturating_mul(self.dilation) <= self.input.saturating_sub(first)
            && self.kernel > 0
        {
            return (first, self.kernel);
        }
        let taps_to =
            |place: usize| (place + self.padding).saturating_sub(start).div_ceil(self.dilation);
        let taps = taps_to(0)..taps_to(self.input).min(self.kernel);
        if taps.is_empty() { (0, 0) } else { (self.source(position, taps.start), taps.len()) }
    }

    /// Where in the input that element is, at such a position.
    #[inline]
    pub fn source(&self, position: usize, tap: usize) -> usize {
        position * self.stride + tap * self.dilation - self.padding
    }
}

/// The slides of three dimensions, of which the first may be absent. Positions are row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window([Slide; 3]);

impl Window {
    /// From one to three slides.
    ///
    /// # Errors
    /// There are more, or a plane has more elements than can be counted.
    pub fn new(slides: &[Slide]) -> Result<Self> {
        ensure!(
            slides.len() <= 3,
            Shape,
            "a window has at most 3 dimensions, not {}",
            slides.len()
        );
        let mut all = [Slide::NONE; 3];
        all[3 - slides.len()..].copy_from_slice(slides);
        let largest =
            all.iter().try_fold(1usize, |n, it| n.checked_mul(it.padded().max(it.output)));
        ensure!(largest.is_some(), Overflow, "the window's sizes overflow");
        Ok(Self(all))
    }

    /// The slides, with those that are absent as a size of 1.
    pub fn slides(&self) -> [Slide; 3] {
        self.0
    }

    /// How many elements a plane of the input has.
    pub fn inputs(&self) -> usize {
        self.0.iter().map(|it| it.input).product()
    }

    /// How many positions the window takes.
    pub fn outputs(&self) -> usize {
        self.0.iter().map(|it| it.output).product()
    }

    /// How many elements the window has.
    pub fn taps(&self) -> usize {
        self.0.iter().map(|it| it.kernel).product()
    }

    /// The distance in the input between neighbours in a [run](Self::for_each_run).
    pub fn step(&self) -> usize {
        self.0[2].stride
    }

    fn padded_sizes(&self) -> [usize; 3] {
        self.0.map(|it| it.padded())
    }

    /// How many elements a plane has with its padding.
    pub fn padded_inputs(&self) -> usize {
        self.padded_sizes().iter().product()
    }

    /// Gives the place of each element of the input that the window has at `position`, in order.
    #[inline]
    pub fn for_each_seen(&self, position: usize, mut visit: impl FnMut(usize)) {
        let ([z, y, x], row) = (&self.0, position / self.0[2].output);
        let seen = |slide: &Slide, position: usize| {
            let (first, count) = slide.seen_from(position);
            (first..).step_by(slide.dilation).take(count)
        };
        let (rows, columns) = (seen(y, row % y.output), seen(x, position % x.output));
        for start in
            seen(z, row / y.output).flat_map(|a| rows.clone().map(move |b| a * y.input + b))
        {
            columns.clone().for_each(|it| visit(start * x.input + it));
        }
    }

    /// Gives the place of the window's first element in the padded plane, for each position in
    /// turn.
    #[inline]
    pub fn for_each_start(&self, mut visit: impl FnMut(usize)) {
        let ([_, height, width], [z, y, x]) = (self.padded_sizes(), self.0);
        for row in (0..z.output)
            .flat_map(|a| (0..y.output).map(move |b| a * z.stride * height + b * y.stride))
        {
            (0..x.output).for_each(|it| visit(row * width + it * x.stride));
        }
    }

    /// The place of each of the window's elements, from that of its first.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let ([_, height, width], [z, y, x]) = (self.padded_sizes(), self.0);
        let rows = (0..z.kernel).flat_map(move |a| {
            (0..y.kernel).map(move |b| a * z.dilation * height + b * y.dilation)
        });
        rows.flat_map(move |row| (0..x.kernel).map(move |it| row * width + it * x.dilation))
    }

    /// How many of those are always neighbours.
    pub fn adjacent_taps(&self) -> usize {
        if self.0[2].dilation == 1 { self.0[2].kernel } else { 1 }
    }

    /// Gives each run of the `positions` at which `tap` is inside the input, with its first place
    /// there.
    #[inline(always)]
    pub fn for_each_run(
        &self,
        tap: usize,
        positions: Range<usize>,
        mut visit: impl FnMut(Range<usize>, usize),
    ) {
        let [depth, height, width] = &self.0;
        let (z_tap, y_tap, x_tap) = (
            tap / width.kernel / height.kernel,
            tap / width.kernel % height.kernel,
            tap % width.kernel,
        );
        let (zs, ys, xs) = (depth.inside(z_tap), height.inside(y_tap), width.inside(x_tap));
        let rows = positions.start / width.output..positions.end.div_ceil(width.output);
        let (mut z, mut y) = (rows.start / height.output, rows.start % height.output);
        for first in rows.map(|row| row * width.output) {
            let run = (first + xs.start).max(positions.start)..(first + xs.end).min(positions.end);
            if zs.contains(&z) && ys.contains(&y) && !run.is_empty() {
                let row = depth.source(z, z_tap) * height.input + height.source(y, y_tap);
                let place = row * width.input + width.source(run.start - first, x_tap);
                visit(run, place);
            }
            (z, y) = if y + 1 == height.output { (z + 1, 0) } else { (z, y + 1) };
        }
    }
}
