//! Every kernel against a naive loop, with 32-bit and with 64-bit indices. The bits of casts are
//! held to the CPU's in the tests of `aten-native`.

use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use aten_nested::{NestedLayout, PadSide};
use c10_core::ScalarType::{self, *};
use c10_core::{ErrorKind, Result, Strided, TensorImpl, bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use thc_cuda::launch::{self, Buffer};
use thc_cuda::{KernelGuard, Stream};

use crate::support::*;

/// A distance in bytes that no 32-bit index reaches.
const FAR: i64 = (1 << 32) + (1 << 20);
const UNTOUCHED: u8 = 0xee;
const MOVED: [ScalarType; 5] = [Byte, Half, Float, Double, ComplexDouble];
/// The specialised casts and two others, as (to, from).
const CASTS: [(ScalarType, ScalarType); 7] = [
    (BFloat16, Float),
    (Half, Float),
    (Float, BFloat16),
    (Float, Half),
    (Float, Byte),
    (Byte, Double),
    (ComplexDouble, Half),
];

fn pairs() -> impl Iterator<Item = (ScalarType, ScalarType)> {
    MOVED.map(|dtype| (dtype, dtype)).into_iter().chain(CASTS)
}

/// The element that a source has at `position`: a number that each dtype here holds exactly.
fn element(dtype: ScalarType, position: i64) -> Vec<u8> {
    let number = (position * 37 % 251) as u8;
    match dtype {
        Byte => vec![number],
        Half => f16::from(number).to_ne_bytes().into(),
        BFloat16 => bf16::from(number).to_ne_bytes().into(),
        Float => f32::from(number).to_ne_bytes().into(),
        Double => f64::from(number).to_ne_bytes().into(),
        _ => bytemuck::cast_slice(&[f64::from(number), 0.]).into(),
    }
}

fn positions(layout: &Strided) -> Vec<i64> {
    let dims = layout.sizes().iter().zip(layout.strides());
    dims.fold(vec![layout.offset()], |outer, (&size, &stride)| {
        outer.into_iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
    })
}

/// A destination on the device, which may have a second window far behind the first.
struct Bench {
    memory: TensorImpl,
    stream: Stream,
    far: bool,
    /// By how many bytes the destination and the source are misaligned.
    skew: (usize, usize),
}

impl Bench {
    fn new(far: bool) -> Result<Self> {
        let memory = thc_cuda::empty(&[i64::from(far) * FAR + (8 << 20)], Byte, GPU)?;
        Ok(Self { memory, stream: Stream::current(GPU)?, far, skew: (0, 0) })
    }

    /// One bench for each index width that the device has room for.
    fn both() -> Result<Vec<Self>> {
        let room = thc_cuda::mem_get_info(GPU)?.0 > 5 << 30;
        let far = if room { Some(true) } else { skip("64-bit indices need 5 GiB") };
        [Some(false), far].into_iter().flatten().map(Self::new).collect()
    }

    /// `layout`, or for 64-bit indices, two of it in a new first dimension, `step` apart.
    fn doubled(&self, layout: &Strided, step: i64) -> Strided {
        let sizes = [&[1 + i64::from(self.far)], layout.sizes()].concat();
        Strided::new(&sizes, &[&[step], layout.strides()].concat(), layout.offset()).unwrap()
    }

    fn far_dst(&self, layout: &Strided, dtype: ScalarType) -> Strided {
        self.doubled(layout, FAR / dtype.item_size() as i64)
    }

    /// Checks that `run` makes `moves` in each window, as (to, from), and changes nothing else.
    fn check(
        &self,
        (to, from): (ScalarType, ScalarType),
        moves: &[(i64, i64)],
        run: impl FnOnce(Buffer, Buffer, &Stream) -> Result<()>,
    ) -> Result<()> {
        let ends = moves.iter().fold((0, 0), |ends, at| (ends.0.max(at.0), ends.1.max(at.1)));
        let mut source = vec![0; self.skew.1];
        (0..=ends.1).for_each(|position| source.extend(element(from, position)));
        let source = upload(&source, GPU)?;
        let mut expected = vec![UNTOUCHED; (ends.0 as usize + 64) * to.item_size()];
        let starts = [0, FAR].into_iter().take(1 + usize::from(self.far));
        let windows = starts.map(|start| view(&self.memory, &[expected.len() as i64], &[1], start));
        let windows: Vec<_> = windows.collect();
        windows.iter().try_for_each(|window| thc_cuda::copy(window, &host(expected.clone())?))?;

        let written = KernelGuard::write(&self.memory, &self.stream)?;
        let read = KernelGuard::read(&source, &self.stream)?;
        let dst = Buffer::new(written.device_ptr() + self.skew.0 as u64, to);
        run(dst, Buffer::new(read.device_ptr() + self.skew.1 as u64, from), &self.stream)?;
        drop((written, read));

        for &(dst, src) in moves {
            let start = self.skew.0 + dst as usize * to.item_size();
            expected[start..][..to.item_size()].copy_from_slice(&element(to, src));
        }
        for window in windows {
            let wrong = download::<u8>(&window)?.iter().zip(&expected).position(|(a, b)| a != b);
            assert_eq!(wrong, None, "{from} to {to}, far: {}, skew: {:?}", self.far, self.skew);
        }
        Ok(())
    }

    fn check_copy(
        &self,
        pair: (ScalarType, ScalarType),
        dst: &Strided,
        src: &Strided,
    ) -> Result<()> {
        let plan = CopyPlan::new(&self.far_dst(dst, pair.0), &self.doubled(src, 0))?;
        let moves: Vec<_> = positions(dst).into_iter().zip(positions(src)).collect();
        // SAFETY: `check` guards buffers that hold all the moves.
        self.check(pair, &moves, |dst, src, on| unsafe { launch::copy(&plan, dst, src, on) })
    }

    fn check_fill(&self, dtype: ScalarType, dst: &Strided) -> Result<()> {
        let (plan, value) = (CopyPlan::fill(&self.far_dst(dst, dtype))?, element(dtype, 5));
        let moves: Vec<_> = positions(dst).into_iter().map(|at| (at, 5)).collect();
        // SAFETY: `check` guards a buffer that holds all the positions.
        self.check((dtype, dtype), &moves, |dst, _, on| unsafe {
            launch::fill(&plan, dst, &value, on)
        })
    }
}

fn permuted(sizes: &[i64], order: &[i64]) -> Result<(Strided, Strided)> {
    let src = aten_geometry::view::permute(&Strided::contiguous(sizes)?, order)?;
    Ok((Strided::contiguous(src.sizes())?, src))
}

#[test]
fn every_kind_of_copy() -> Result<()> {
    let _session = session!().exact();
    let layouts = [
        permuted(&[], &[])?,
        permuted(&[1100], &[0])?,
        permuted(&[3, 5, 16], &[1, 0, 2])?,
        permuted(&[3, 5, 3], &[1, 0, 2])?,
        permuted(&[80, 48], &[1, 0])?,
        permuted(&[32, 67], &[1, 0])?,
        permuted(&[2, 67, 32], &[0, 2, 1])?,
        permuted(&[17, 19, 2], &[1, 0, 2])?,
        permuted(&[2, 3, 4, 5, 2, 9], &[4, 1, 5, 0, 3, 2])?,
        permuted(&[2, 48, 3], &[0, 2, 1])?,
        permuted(&[2, 3, 48], &[0, 2, 1])?,
        permuted(&[7, 3], &[1, 0])?,
        (Strided::contiguous(&[3, 32])?, Strided::new(&[3, 32], &[0, 1], 0)?),
        (Strided::new(&[40], &[3], 1)?, Strided::new(&[40], &[2], 3)?),
    ];
    for bench in Bench::both()? {
        for (dst, src) in &layouts {
            pairs().try_for_each(|pair| bench.check_copy(pair, dst, src))?;
            MOVED.into_iter().try_for_each(|dtype| bench.check_fill(dtype, dst))?;
        }
    }
    Ok(())
}

#[test]
fn long_runs_and_dimensions_beyond_the_grid_limit() -> Result<()> {
    let _session = session!().exact();
    let (bench, odd) = (Bench::new(false)?, Strided::contiguous(&[(1 << 18) + 7])?);
    bench.check_copy((Float, Byte), &odd, &odd)?;
    bench.check_fill(Half, &odd)?;
    let (dst, src) = permuted(&[2, 65_539], &[1, 0])?;
    bench.check_copy((Byte, Byte), &dst, &src)
}

/// A layout of `sizes` with its dimensions in any order, with gaps and an offset.
fn any_layout(sizes: Vec<i64>) -> impl Strategy<Value = Strided> {
    let order = Just(Vec::from_iter(0..sizes.len())).prop_shuffle();
    let gaps = prop::collection::vec(prop::sample::select(&[0, 0, 0, 0, 1, 16][..]), sizes.len());
    (order, gaps, prop::sample::select(&[0, 0, 1, 4, 16][..])).prop_map(
        move |(order, gaps, offset)| {
            let (mut strides, mut stride) = (vec![0; sizes.len()], 1);
            for dim in order {
                strides[dim] = stride;
                stride = stride * sizes[dim].max(1) + gaps[dim];
            }
            Strided::new(&sizes, &strides, offset).unwrap()
        },
    )
}

#[test]
fn random_layouts_dtypes_and_misalignments() -> Result<()> {
    let _session = session!().exact();
    let size = prop::sample::select(&[1, 2, 3, 3, 4, 5, 16, 16, 20, 33, 64, 70][..]);
    let sizes = prop::collection::vec(size, 0..5);
    let sizes = sizes.prop_filter("small", |sizes| sizes.iter().product::<i64>() < 3000);
    let layouts = sizes.prop_flat_map(|sizes| (any_layout(sizes.clone()), any_layout(sizes)));
    let skew = prop::sample::select(&[0, 0, 0, 0, 1, 2, 8][..]);
    let cases = (layouts, prop::sample::select(Vec::from_iter(pairs())), skew.clone(), skew);
    let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&cases, |((dst, src), pair, dst_skew, src_skew)| {
        let bench = Bench { skew: (dst_skew, src_skew), ..Bench::new(false)? };
        bench.check_copy(pair, &dst, &src)?;
        Ok(bench.check_fill(pair.0, &dst)?)
    });
    outcome.unwrap();
    Ok(())
}

#[test]
fn gathers_and_scatters_are_one_launch_and_the_last_index_wins() -> Result<()> {
    let session = session!().exact();
    let launches = || session.standin.map(|standin| standin.counters().launches);
    let indices = [4, 0, 4, 2];
    for bench in Bench::both()? {
        for (pair, dim, scatter) in pairs().flat_map(|pair| {
            [(pair, 0, true), (pair, 1, false), (pair, 1, true), (pair, 2, false), (pair, 2, true)]
        }) {
            let with_size = |size| {
                let mut sizes = [3, 2, 16];
                sizes[dim] = size;
                Strided::contiguous(&sizes)
            };
            let (whole, picked) = (with_size(5)?, with_size(4)?);
            let mut moves = Vec::new();
            for (step, index) in indices.into_iter().enumerate() {
                let slice = |of, at| aten_geometry::view::select(of, dim as i64, at);
                let both = positions(&slice(&whole, index)?).into_iter();
                let both = both.zip(positions(&slice(&picked, step as i64)?));
                moves.extend(both.map(|(a, b)| if scatter { (a, b) } else { (b, a) }));
            }
            let (dst, src) = if scatter { (&whole, &picked) } else { (&picked, &whole) };
            let make = if scatter { IndexPlan::scatter } else { IndexPlan::gather };
            let plan = make(&bench.far_dst(dst, pair.0), &bench.doubled(src, 0), dim as i64 + 1)?;
            let before = launches();
            // SAFETY: `check` guards buffers that hold all the moves.
            bench.check(pair, &moves, |dst, src, on| unsafe {
                let refusal = launch::copy_indexed_from_host(&plan, dst, src, &[0, 1, 2, 5], on);
                assert_eq!(refusal.unwrap_err().kind(), ErrorKind::OutOfRange);
                launch::copy_indexed_from_host(&plan, dst, src, &indices, on)
            })?;
            assert_eq!(launches(), before.map(|count| count + 1));
        }
    }
    Ok(())
}

#[test]
fn indices_on_the_device_that_are_out_of_range_are_skipped() -> Result<()> {
    let _session = session!().exact();
    let (bench, indices) = (Bench::new(false)?, upload(&[3i64, -1, 4, 0, 1 << 32], GPU)?);
    let plan = IndexPlan::gather(&Strided::contiguous(&[5])?, &Strided::contiguous(&[4])?, 0)?;
    bench.check((Float, Float), &[(0, 3), (3, 0)], |dst, src, on| {
        let list = KernelGuard::read(&indices, on)?;
        // SAFETY: all three are guarded, and hold the plan.
        unsafe { launch::copy_indexed(&plan, dst, src, list.device_ptr(), on) }
    })
}

#[test]
fn tables_outlive_the_call_that_queues_their_kernel() -> Result<()> {
    let _session = session!().exact();
    let ((a, b), source) = (two_streams()?, upload(&[10, 11, 12], GPU)?);
    let results = [ints(1)?, ints(1)?, ints(1)?];
    let plan = IndexPlan::gather(results[0].strided()?, source.strided()?, 0)?;
    for (index, (result, stream)) in results.iter().zip([&a, &a, &b]).enumerate() {
        let guards = [KernelGuard::write(result, stream)?, KernelGuard::read(&source, stream)?];
        let [dst, src] = guards.each_ref().map(|guard| Buffer::new(guard.device_ptr(), Int));
        // SAFETY: the guards cover the plan, on this stream.
        unsafe { launch::copy_indexed_from_host(&plan, dst, src, &[index as i64], stream) }?;
    }
    thc_cuda::empty_cache()?;
    let gathered = results.iter().map(download::<i32>).collect::<Result<Vec<_>>>()?;
    assert_eq!(gathered.concat(), [10, 11, 12]);
    Ok(())
}

#[test]
fn many_uneven_segments_are_one_launch() -> Result<()> {
    let session = session!().exact();
    let launches = || session.standin.map(|standin| standin.counters().launches);
    for mut bench in Bench::both()? {
        for (pair, width, skew) in
            pairs().flat_map(|pair| [(pair, 1, 0), (pair, 16, 0), (pair, 2, 1)])
        {
            bench.skew = (skew, 0);
            let (mut plan, mut moves) = (SegmentPlan::builder(1, 0)?, Vec::new());
            for window in 0..=i64::from(bench.far) {
                let (mut at, far) = (0, window * FAR / pair.0.item_size() as i64);
                for piece in 0..if width == 1 { 700 } else { 9 } {
                    let sizes = [if piece == 7 { 80 } else { piece % 4 }, width];
                    let dst = Strided::new(&sizes, &[width * (1 + piece % 2), 1], at)?;
                    let src = Strided::new(&sizes, &[width * (piece % 3), 1], piece * width)?;
                    let to = (dst.strides(), at + far);
                    if piece % 5 == 1 {
                        plan.fill(&sizes, to)?;
                        moves.extend(positions(&dst).into_iter().map(|at| (at, 5)));
                    } else {
                        plan.copy(0, &sizes, to, (src.strides(), src.offset()))?;
                        moves.extend(positions(&dst).into_iter().zip(positions(&src)));
                    }
                    at += (sizes[0] * 2 + 1) * width;
                }
            }
            let (plan, value, before) = (plan.finish(), element(pair.0, 5), launches());
            // SAFETY: `check` guards buffers that hold all the moves.
            bench.check(pair, &moves, |dst, src, on| unsafe {
                launch::copy_segments(&plan, dst, &[src], &value, on)
            })?;
            assert_eq!(launches(), before.map(|count| count + 1));
        }
    }
    Ok(())
}

#[test]
fn a_ragged_batch_is_padded() -> Result<()> {
    let _session = session!().exact();
    let batch = NestedLayout::from_lengths(&[1, 0, 2], &[])?;
    let plan = aten_nested::plan::pad(&Strided::contiguous(&[3, 2])?, &batch, PadSide::Left)?;
    let moves = [(0, 9), (1, 0), (2, 9), (3, 9), (4, 1), (5, 2)];
    // SAFETY: `check` guards buffers that hold all the moves.
    Bench::new(false)?.check((Half, Float), &moves, |dst, src, on| unsafe {
        launch::copy_segments(&plan, dst, &[src], &element(Half, 9), on)
    })
}

#[test]
fn positions_beyond_32_bits_are_read_and_compared() -> Result<()> {
    let _session = session!().exact();
    let Some(bench) = Bench::both()?.into_iter().find(|bench| bench.far) else { return Ok(()) };
    let spread = view(&bench.memory, &[9], &[1 << 29], 3);
    let values = upload(&Vec::from_iter(1..=9u8), GPU)?;
    let equal = || {
        let guards = [
            KernelGuard::read(&values, &bench.stream)?,
            KernelGuard::read(&bench.memory, &bench.stream)?,
        ];
        let [a, b] = guards.each_ref().map(|guard| Buffer::new(guard.device_ptr(), Byte));
        // SAFETY: the guards cover the plan, on this stream.
        unsafe {
            launch::equal(
                &CopyPlan::new(values.strided()?, spread.strided()?)?,
                a,
                b,
                &bench.stream,
            )
        }
    };
    thc_cuda::copy(&spread, &values)?;
    assert!(equal()?);
    assert_eq!(download::<u8>(&view(&bench.memory, &[1], &[1], (1 << 32) + 3))?, [9]);
    thc_cuda::copy(&view(&bench.memory, &[1], &[1], (1 << 32) + 3), &host(vec![0u8])?)?;
    assert!(!equal()?);
    assert_eq!(download::<u8>(&spread)?, [1, 2, 3, 4, 5, 6, 7, 8, 0]);
    Ok(())
}

#[test]
fn a_plan_without_elements_launches_nothing() -> Result<()> {
    let session = session!().exact();
    let (stream, nowhere) = (Stream::current(GPU)?, Buffer::new(0, Float));
    let (none, counters) =
        (Strided::contiguous(&[3, 0])?, || session.standin.map(|s| s.counters()));
    let (plan, before) = (CopyPlan::new(&none, &none)?, counters());
    // SAFETY: no plan here has an element.
    unsafe {
        launch::copy(&plan, nowhere, Buffer::new(0, Half), &stream)?;
        launch::fill(&plan, nowhere, &[0; 4], &stream)?;
        launch::copy_segments(&SegmentPlan::builder(0, 0)?.finish(), nowhere, &[], &[], &stream)?;
        let gather = IndexPlan::gather(&none, &none, 0)?;
        launch::copy_indexed_from_host(&gather, nowhere, nowhere, &[0, 1, 2], &stream)?;
        assert!(launch::equal(&plan, nowhere, nowhere, &stream)?);
    }
    assert_eq!(counters(), before);
    Ok(())
}

#[test]
fn bytes_become_floats_sixteen_bytes_at_a_time() {
    let ptx =
        [include_str!("../../kernels/strided.ptx"), include_str!("../../kernels/transpose.ptx")];
    let entries = ptx.iter().flat_map(|module| module.split(".entry "));
    let stores = entries.filter_map(|text| {
        let name = text.split_once('(')?.0;
        let is_packed = name.contains("u8_f32") && !name.starts_with("strided");
        is_packed.then(|| (name, text.contains("st.global.v4")))
    });
    let stores: Vec<_> = stores.collect();
    assert!(stores.len() >= 4 && stores.iter().all(|&(_, is_wide)| is_wide), "{stores:?}");
}
