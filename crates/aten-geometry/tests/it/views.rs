use aten_geometry::{ErrorKind, MemoryFormat, Result, Strided, output, view};
use proptest::prelude::*;

use crate::{positions, seeded, strided};

#[test]
fn strides_are_pytorchs_where_sizes_leave_them_open() -> Result<()> {
    let base = strided(&[3, 1, 4], &[8, 99, 2], 5);
    let (scalar, empty) = (strided(&[], &[], 2), strided(&[0, 3], &[7, 2], 1));
    let cases = [
        (view::view(&base, &[1, 12, 1])?, strided(&[1, 12, 1], &[24, 2, 2], 5)),
        (view::view(&empty, &[0, 3])?, empty.clone()),
        (view::view(&empty, &[3, -1, 2])?, strided(&[3, 0, 2], &[2, 2, 1], 1)),
        (view::unsqueeze(&base, 1)?, strided(&[3, 1, 1, 4], &[8, 99, 99, 2], 5)),
        (view::expand(&base, &[1, -1, 2, 4])?, strided(&[1, 3, 2, 4], &[24, 8, 0, 2], 5)),
        (view::expand(&scalar, &[1, 2])?, strided(&[1, 2], &[0, 0], 2)),
        (view::unfold(&scalar, 0, 1, 3)?, strided(&[1], &[1], 2)),
        (view::slice(&base, 2, Some(9), Some(1), 3)?, strided(&[3, 1, 0], &[8, 99, 6], 13)),
        (view::diagonal(&base, 4, 0, 2)?, strided(&[1, 0], &[99, 10], 5)),
        (view::diagonal(&base, -1, 0, 2)?, strided(&[1, 2], &[99, 10], 13)),
        (view::movedim(&base, &[0], &[-1])?, strided(&[1, 4, 3], &[99, 2, 8], 5)),
        (view::transpose(&scalar, 0, -1)?, scalar.clone()),
        (output::like(&base, MemoryFormat::Preserve)?, strided(&[3, 1, 4], &[4, 12, 1], 0)),
    ];
    for (got, expected) in cases {
        assert_eq!(got, expected);
    }
    Ok(())
}

#[test]
fn joins_keep_channels_last_unless_an_input_is_a_placeholder() -> Result<()> {
    let image = Strided::with_format(&[2, 3, 4, 5], MemoryFormat::ChannelsLast)?;
    let placeholder = Strided::contiguous(&[0])?;
    assert_eq!(output::cat(&[&image, &image], 1)?.strides(), [120, 1, 30, 6]);
    assert_eq!(output::stack(&[&image, &image], 0)?.strides(), [120, 60, 1, 15, 3]);
    let inputs = [&image, &placeholder, &image];
    let joined = output::cat(&inputs, -1)?;
    assert_eq!(joined, Strided::contiguous(&[2, 3, 4, 10])?);
    let pieces = output::cat_pieces(&joined, &inputs, -1)?.collect::<Result<Vec<_>>>()?;
    assert_eq!(pieces[1..], [placeholder.clone(), view::narrow(&joined, 3, 5, 5)?]);
    assert!(output::cat_pieces(&image, &inputs, -1).is_err());
    Ok(())
}

#[test]
fn refusals_name_the_values() -> Result<()> {
    let base = view::transpose(&Strided::contiguous(&[2, 3])?, 0, 1)?;
    let cases = [
        (view::narrow(&base, 0, -2, 3), "start -2 and length 3 do not fit dimension 0, of size 3"),
        (view::permute(&base, &[1, -1]), "[1, -1] repeats dimension 1"),
        (view::view(&base, &[4, -1]), "sizes [4, -1] do not hold 6 elements"),
        (
            view::view(&base, &[6]),
            "a tensor with sizes [3, 2], strides [1, 3], offset 0 has no view of sizes [6]; use \
             `reshape`, which copies",
        ),
    ];
    for (result, message) in cases {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
    assert_eq!(view::expand(&base, &[i64::MAX, 3, 2]).unwrap_err().kind(), ErrorKind::Overflow);
    assert!(view::unsqueeze(&Strided::contiguous(&[1; 64])?, 0).is_err());
    assert_eq!(view::chunk(&Strided::contiguous(&[0])?, 1 << 30, 0)?.len(), 1 << 30);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// A view exists exactly if the positions are an affine function of the new indices.
    #[test]
    fn view_finds_strides_whenever_there_are_any(
        axes in prop::collection::vec((1..5i64, prop::sample::select(&[0, 1, 2, 3, 4, 6, 8, 12][..])), 0..4),
        wishes in prop::collection::vec(1..5i64, 0..4),
    ) {
        let (sizes, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let base = strided(&sizes, &strides, 3);
        let mut sizes = vec![-1];
        for wish in wishes {
            if base.numel() % (-sizes.iter().product::<i64>() * wish) == 0 {
                sizes.push(wish);
            }
        }
        let (all, packed) = (positions(&base), Strided::contiguous(&view::infer_sizes(&sizes, base.numel())?)?);
        let steps: Vec<_> = packed.strides().iter().map(|&at| all.get(at as usize).map_or(0, |to| to - 3)).collect();
        let exists = positions(&strided(packed.sizes(), &steps, 3)) == all;
        prop_assert_eq!(view::try_view(&base, &sizes)?.map(|view| positions(&view)), exists.then_some(all));
    }
}
