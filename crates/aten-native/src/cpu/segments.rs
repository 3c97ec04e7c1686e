//! Running a list of segments, shared among threads by elements.

use std::ops::Range;

use aten_geometry::plan::{Segment, SegmentPlan};

use super::axes::{self, Axis};
use super::engine::Engine;
use super::kernels::{Block, BlockFn};
use super::pipeline::Conversion;
use super::{Dst, Src, Value};

/// What it takes to copy from sources of one dtype, or to fill.
struct Route {
    conversion: Conversion,
    /// The steps of a run.
    run: Axis,
    run_kernel: Option<BlockFn>,
}

impl Route {
    fn new(conversion: Conversion, run: Axis) -> Self {
        Self { conversion, run, run_kernel: conversion.kernel(run, Axis::ONCE) }
    }
}

impl Engine {
    /// # Safety
    /// As [`raw::copy_segments`](super::raw::copy_segments), except that an engine with one thread
    /// may write a position twice.
    pub unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Dst,
        sources: &[Src],
        fill: &Value,
    ) {
        // The destination is nearly always new, and then the system has just cleared it through
        // the caches. Streaming would gain nothing.
        let serial = Self { threads: 1, stream_bytes: usize::MAX, ..*self };
        let fill = Src::new(fill.bytes().as_ptr(), dst.dtype);
        self.share(plan.numel() as usize, 2 * dst.dtype.item_size(), &|range| {
            // SAFETY: the caller's. Threads get different elements.
            unsafe { serial.copy_range(plan, dst, sources, fill, range) }
        });
    }

    unsafe fn copy_range(
        &self,
        plan: &SegmentPlan,
        dst: Dst,
        sources: &[Src],
        fill: Src,
        range: Range<usize>,
    ) {
        let route_from = |dtype| {
            let conversion = Conversion::new(self.kernels, dst.dtype, dtype);
            (dtype, Route::new(conversion, conversion.widths.run(1)))
        };
        let mut copies = route_from(dst.dtype);
        let fills = Route::new(copies.1.conversion, Axis { src: 0, ..copies.1.run });

        let segments = plan.segments();
        let first = segments.partition_point(|segment| segment.end as usize <= range.start);
        let mut start = first.checked_sub(1).map_or(0, |before| segments[before].end as usize);
        for (index, segment) in segments.iter().enumerate().skip(first) {
            if start >= range.end {
                break;
            }
            let part =
                range.start.saturating_sub(start)..range.end.min(segment.end as usize) - start;
            start = segment.end as usize;
            let (src, route) = if segment.source == Segment::FILL {
                (fill, &fills)
            } else {
                let src = sources[segment.source as usize];
                if src.dtype != copies.0 {
                    copies = route_from(src.dtype);
                }
                (src, &copies.1)
            };
            let at = dst.pair(segment.dst_offset, src, segment.src_offset);
            // SAFETY: the caller vouches for each segment.
            unsafe {
                if segment.first_dim == Segment::RUN {
                    let at = at.step(route.run, part.start);
                    let inner = Axis { size: part.len(), ..route.run };
                    match route.run_kernel {
                        Some(kernel) => kernel(&Block { at, inner, outer: Axis::ONCE }),
                        None => self.copy_axes(&route.conversion, &[inner], at),
                    }
                } else {
                    let axes = route.conversion.widths.axes(plan.dims(index));
                    let mut copy = |axes: &[Axis], at| self.copy_axes(&route.conversion, axes, at);
                    axes::for_each_box(&axes, at, part, &mut copy);
                }
            }
        }
    }
}
