use aten_geometry::Strided;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::ScalarType;

use super::model::{Buffer, Random, positions};
use crate::copy::copier::Copier;
use crate::copy::{FillValue, raw};

/// Checks that `run` turns `before` into `expected`, canaries and gaps included, on every copier.
fn check(
    random: &mut Random,
    (before, expected): (&Buffer, &Buffer),
    case: impl std::fmt::Debug,
    run: impl Fn(&Copier, &mut Buffer),
) {
    for copier in random.engines() {
        let mut got = before.clone();
        run(&copier, &mut got);
        assert!(got == *expected, "{} kernels, {case:?}", copier.kernels.name());
    }
}

fn operand(random: &mut Random, dtype: ScalarType, layout: &Strided) -> Buffer {
    random.buffer(dtype, layout.storage_length().unwrap())
}

/// Slice `index` of `dim`, which keeps that dimension.
fn slice(layout: &Strided, dim: usize, index: i64, len: i64) -> Strided {
    let mut sizes = layout.sizes().to_vec();
    sizes[dim] = len;
    Strided::new(&sizes, layout.strides(), layout.offset() + index * layout.strides()[dim]).unwrap()
}

fn check_copy(random: &mut Random, to: &Strided, from: &Strided, dtypes: (ScalarType, ScalarType)) {
    let (before, src) = (operand(random, dtypes.0, to), operand(random, dtypes.1, from));
    let mut expected = before.clone();
    expected.copy_naively(to, &src, from);
    let plan = CopyPlan::new(to, from).unwrap();
    // SAFETY: the buffers are separate, and hold their layouts.
    check(random, (&before, &expected), (&plan, dtypes), |copier, dst| unsafe {
        copier.copy(&plan, dst.dst(), src.src());
    });
    let mut got = before;
    // SAFETY: the buffers are separate, and hold their layouts.
    unsafe { raw::copy(&plan, got.dst(), src.src()) };
    assert!(got == expected, "{plan:?} {dtypes:?}");
}

#[test]
fn copies_match_a_naive_loop() {
    for seed in 0..1200 {
        let random = &mut Random(seed);
        let (sizes, dtypes) = (random.sizes(9000), random.dtypes());
        let (to, from) = (random.layout(&sizes, false), random.layout(&sizes, true));
        check_copy(random, &to, &from, dtypes);
    }
}

#[test]
fn transposes_match_at_every_width_and_edge() {
    use ScalarType::*;
    let random = &mut Random(0);
    for dtype in [Byte, Half, Float, Double, ComplexDouble] {
        for short in [2, 3, 4, 5, 8, 15, 16, 17, 32, 33, 64] {
            let long = 64 + random.below(70) as i64;
            for sizes in [[short, long], [long, short]] {
                let from = Strided::new(&sizes, &[1, sizes[0]], 0).unwrap();
                check_copy(random, &Strided::contiguous(&sizes).unwrap(), &from, (dtype, dtype));
            }
        }
    }
}

#[test]
fn long_rows_match_at_every_step() {
    for seed in 0..60 {
        let random = &mut Random(seed);
        let (dtypes, step) = (random.dtypes(), random.pick(&[0, 1, 1, 2, 3, 9]));
        let sizes =
            [random.pick(&[1, 2]), (8192 / dtypes.0.item_size() + random.below(300)) as i64];
        let to = Strided::new(&sizes, &[sizes[1] + 5, 1], 0).unwrap();
        let from =
            Strided::new(&sizes, &[random.pick(&[0, sizes[1] * step + 1]), step], 1).unwrap();
        check_copy(random, &to, &from, dtypes);
    }
}

#[test]
fn rows_of_whole_lines_match_in_any_order_however_threads_cut_them() {
    for seed in 0..60 {
        let random = &mut Random(seed);
        let [batch, heads, tokens] = [3, 5, 7].map(|most| 1 + random.below(most) as i64);
        let (row, dtype) = (random.pick(&[32, 48, 64]), ScalarType::Float);
        let sizes = [batch, heads, tokens, row];
        let to = Strided::contiguous(&sizes).unwrap();
        let from = Strided::new(&sizes, &[tokens * heads * row, row, heads * row, 1], 0).unwrap();
        check_copy(random, &to, &from, (dtype, dtype));

        let mut plan = SegmentPlan::builder(1, 0).unwrap();
        plan.copy(0, &sizes, (to.strides(), 0), (from.strides(), 0)).unwrap();
        let (before, src) = (operand(random, dtype, &to), operand(random, dtype, &from));
        let (plan, mut expected) = (plan.finish(), before.clone());
        expected.copy_naively(&to, &src, &from);
        // SAFETY: the buffers are separate, and hold their layouts.
        check(random, (&before, &expected), seed, |copier, dst| unsafe {
            copier.copy_segments(&plan, dst.dst(), &[src.src()], &FillValue::of_element(0f32));
        });
    }
}

#[test]
fn fills_may_overlap_themselves() {
    for seed in 0..200 {
        let random = &mut Random(seed);
        let (sizes, (dtype, _)) = (random.sizes(4000), random.dtypes());
        let strides: Vec<_> = sizes.iter().map(|_| random.pick(&[0, 1, 1, 2, 50, 300])).collect();
        let to = Strided::new(&sizes, &strides, 1).unwrap();
        let from = Strided::new(&sizes, &vec![0; sizes.len()], 0).unwrap();
        assert_eq!(CopyPlan::fill(&to).unwrap(), CopyPlan::new(&to, &from).unwrap());
        check_copy(random, &to, &from, (dtype, dtype));
    }
}

#[test]
fn segments_match_a_naive_loop() {
    for seed in 0..250 {
        let random = &mut Random(seed);
        let (dtype, other) = random.dtypes();
        let (count, mut end) = (random.below(8), 0);
        let mut plan = SegmentPlan::builder(count, 0).unwrap();
        let fill = FillValue::of_element(c10_core::Complex64::new(1.1, -2.3));
        let mut filler = random.buffer(dtype, 1);
        filler.element_mut(0).copy_from_slice(&fill.bytes()[..dtype.item_size()]);
        let mut pieces = Vec::new();
        for source in 0..count {
            let sizes = random.sizes(4000);
            let to = random.layout(&sizes, false).with_offset(end).unwrap();
            end = end.max(to.storage_length().unwrap());
            if random.below(3) == 0 {
                plan.fill(&sizes, (to.strides(), to.offset())).unwrap();
                let from = Strided::new(&sizes, &vec![0; sizes.len()], 0).unwrap();
                pieces.push((to, filler.clone(), from));
            } else {
                let (from, dtype) = (random.layout(&sizes, true), random.pick(&[dtype, other]));
                let (dst, src) = ((to.strides(), to.offset()), (from.strides(), from.offset()));
                plan.copy(source, &sizes, dst, src).unwrap();
                pieces.push((to, operand(random, dtype, &from), from));
            }
        }
        let (plan, before) = (plan.finish(), random.buffer(dtype, end));
        let mut expected = before.clone();
        pieces.iter().for_each(|(to, src, from)| expected.copy_naively(to, src, from));
        let sources: Vec<_> = pieces.iter().map(|piece| piece.1.src()).collect();
        // SAFETY: the buffers are separate and hold their layouts, which follow one another.
        check(random, (&before, &expected), seed, |copier, dst| unsafe {
            copier.copy_segments(&plan, dst.dst(), &sources, &fill);
        });
    }
}

#[test]
fn interleaved_segments_match_a_naive_loop() {
    for seed in 0..150 {
        let random = &mut Random(seed);
        let (sizes, (dtype, other)) = (random.sizes(30_000), random.dtypes());
        let Some(dim) = (!sizes.is_empty()).then(|| random.below(sizes.len())) else { continue };
        let whole = Strided::contiguous(&sizes).unwrap();
        let before = operand(random, dtype, &whole);
        let (mut expected, mut sources, mut start) = (before.clone(), Vec::new(), 0);
        let mut plan = SegmentPlan::builder(3, 3).unwrap();
        for source in 0..3 {
            let len = random.below((sizes[dim] - start) as usize + 1) as i64;
            let to = slice(&whole, dim, start, len);
            let from = random.layout(to.sizes(), true);
            sources.push(operand(random, other, &from));
            expected.copy_naively(&to, &sources[source], &from);
            let (dst, src) = ((to.strides(), to.offset()), (from.strides(), from.offset()));
            plan.copy(source, to.sizes(), dst, src).unwrap();
            start += len;
        }
        let (plan, srcs) = (plan.finish(), sources.iter().map(Buffer::src).collect::<Vec<_>>());
        // SAFETY: the buffers are separate and hold their layouts, which are disjoint slices.
        check(random, (&before, &expected), seed, |copier, dst| unsafe {
            copier.copy_segments(&plan, dst.dst(), &srcs, &FillValue::ZERO);
        });
    }
}

#[test]
fn indexed_copies_match_a_naive_loop_in_which_the_last_wins() {
    for seed in 0..400 {
        let random = &mut Random(seed);
        let (sizes, dtypes) = (random.sizes(2000), random.dtypes());
        let Some(dim) = (!sizes.is_empty()).then(|| random.below(sizes.len())) else { continue };
        let mut table = sizes.clone();
        table[dim] = 1 + random.below(6) as i64;
        let indices: Vec<_> =
            (0..sizes[dim]).map(|_| random.below(table[dim] as usize) as i64).collect();
        let gathers = random.below(2) == 0;
        let (to, from) = if gathers { (&sizes, &table) } else { (&table, &sizes) };
        let (to, from) = (random.layout(to, false), random.layout(from, true));
        let plan = if gathers { IndexPlan::gather } else { IndexPlan::scatter };
        let plan = plan(&to, &from, dim as i64).unwrap();
        let (before, src) = (operand(random, dtypes.0, &to), operand(random, dtypes.1, &from));
        let mut expected = before.clone();
        for (step, &index) in (0..).zip(&indices) {
            let (i, j) = if gathers { (step, index) } else { (index, step) };
            expected.copy_naively(&slice(&to, dim, i, 1), &src, &slice(&from, dim, j, 1));
        }
        // SAFETY: the buffers are separate and hold their layouts, and the indices are in range.
        check(random, (&before, &expected), seed, |copier, dst| unsafe {
            copier.copy_indexed(&plan, dst.dst(), src.src(), &indices);
        });
    }
}

#[test]
fn equality_sees_any_one_element_and_no_gap() {
    for seed in 0..150 {
        let random = &mut Random(seed);
        let dtype = random.pick(&[ScalarType::Byte, ScalarType::Short, ScalarType::Long]);
        let sizes = random.sizes(20_000);
        let (left, right) = (random.layout(&sizes, false), random.layout(&sizes, true));
        let (mut a, b) = (operand(random, dtype, &left), operand(random, dtype, &right));
        a.copy_naively(&left, &b, &right);
        let (plan, copier) = (CopyPlan::new(&left, &right).unwrap(), random.engines()[0]);
        // SAFETY: the buffers hold their layouts.
        let equal = |a: &Buffer| unsafe { copier.equal(&plan, a.src(), b.src()) };
        assert!(equal(&a), "seed {seed}");
        if left.numel() > 0 {
            a.element_mut(random.pick(&positions(&left)))[0] ^= 1;
            assert!(!equal(&a), "seed {seed}");
        }
    }
}

#[test]
fn equality_is_by_value() {
    use ScalarType::*;
    let plan = CopyPlan::fill(&Strided::contiguous(&[]).unwrap()).unwrap();
    for (dtype, a, b, expected) in [
        (Float, 0x7fc0_0000u64, 0x7fc0_0000u64, false),
        (Float, 0x8000_0000, 0, true),
        (Half, 0x8000, 0, true),
        (BFloat16, 0xffff, 0xffff, false),
        (ComplexFloat, 1 << 63, 1 << 31, true),
        (ComplexHalf, 0x7e00_0000, 0x7e00_0000, false),
        (Float8_e4m3fnuz, 0x80, 0x80, false),
        (Float8_e8m0fnu, 0xff, 0xff, false),
        (Bool, 1, 2, true),
        (Bool, 0, 2, false),
        (Bits16, 0x8000, 0, false),
    ] {
        let (a, b) = (a.to_le_bytes(), b.to_le_bytes());
        let [a_src, b_src] = [&a, &b].map(|bytes| raw::Src::new(bytes.as_ptr(), dtype));
        // SAFETY: each array holds one element.
        assert_eq!(unsafe { raw::equal(&plan, a_src, b_src) }, expected, "{dtype} {a:?} {b:?}");
    }
}
