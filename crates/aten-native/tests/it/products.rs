//! Products, convolutions and attention at sizes that cross the kernels' blocks, beside their
//! definitions.

use aten_native::{Generator, Result, ScalarType, Tensor, functional as F};

fn double(x: &Tensor) -> Result<Tensor> {
    x.to_dtype(ScalarType::Double)
}

/// It uses no kernel of products.
fn by_definition(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    double(a)?.unsqueeze(-1)?.mul(double(b)?.unsqueeze(-3)?)?.sum(-2)
}

#[track_caller]
fn assert_close(found: &Tensor, wanted: &Tensor, what: impl std::fmt::Debug) {
    assert_eq!(found.sizes().unwrap(), wanted.sizes().unwrap(), "{what:?}");
    assert!(double(found).unwrap().allclose_with(wanted, 1e-4, 1e-3, false).unwrap(), "{what:?}");
}

#[test]
fn products_are_right_at_every_edge_and_layout() -> Result<()> {
    let _seeded = Generator::new(1).enter();
    for sizes @ [rows, depth, columns] in [
        [1, 70, 67],
        [5, 530, 33],
        [7, 3, 129],
        [13, 1030, 17],
        [40, 9, 200],
        [3, 0, 5],
        [2, 33, 64],
    ] {
        let (a, b, bias) = (
            Tensor::randn([rows, depth])?,
            Tensor::randn([depth, columns])?,
            Tensor::randn([rows, 1])?,
        );
        let wanted = by_definition(&a, &b)?;
        let turned = |x: &Tensor| x.t()?.contiguous()?.t();
        for (a, b) in [
            (a.clone(), b.clone()),
            (a.clone(), turned(&b)?),
            (turned(&a)?, b.clone()),
            (double(&a)?, double(&b)?),
            (double(&a)?, turned(&double(&b)?)?),
        ] {
            assert_close(&a.matmul(&b)?, &wanted, sizes);
        }
        assert_close(&bias.addmm(&a, &b)?, &wanted.add(&bias)?, sizes);
    }
    Ok(())
}

#[test]
fn convolutions_are_products_of_their_windows() -> Result<()> {
    let _seeded = Generator::new(2).enter();
    for case @ [inputs, outputs, groups, kernel, stride, dilation] in [
        [3, 70, 1, 3, 2, 1],
        [66, 5, 1, 3, 1, 2],
        [6, 10, 2, 2, 1, 1],
        [85, 85, 85, 3, 2, 1],
        [7, 9, 1, 1, 1, 1],
        [68, 68, 17, 3, 1, 1],
        [10, 10, 5, 5, 2, 2],
        [3, 3, 3, 2, 3, 1],
        [600, 600, 600, 1, 1, 1],
    ] {
        let (x, weight) = (
            Tensor::randn([2, inputs, 6, 7])?,
            Tensor::randn([outputs, inputs / groups, kernel, kernel])?,
        );
        let found = F::conv2d_with(&x, &weight, None, [stride], [kernel / 2], [dilation], groups)?;
        let windows = F::unfold(&x, [kernel], [dilation], [kernel / 2], [stride])?
            .unflatten(1, [groups, -1])?;
        let wanted = by_definition(&weight.view([groups, outputs / groups, -1])?, &windows)?;
        assert_close(&found, &wanted.reshape(found.sizes()?)?, case);
    }
    Ok(())
}

#[test]
fn small_groups_are_right_in_volumes_and_in_rows_that_are_cut() -> Result<()> {
    let _seeded = Generator::new(4).enter();
    for (sizes, each, padding) in
        [([2, 20, 4, 5, 9], 2, 3), ([1, 264, 1, 2, 41], 4, 1), ([1, 17, 3, 1, 2], 1, 2)]
    {
        let [x, weight] = [sizes, [sizes[1], each, 2, 2, 3]].map(|it| Tensor::randn(it).unwrap());
        let convolve = |x: &Tensor, weight: &Tensor, groups: i64| {
            F::conv3d_with(x, weight, None, [1, 2, 1], [padding], [2, 1, 1], groups)
        };
        let groups = x.split(each, 1)?.into_iter().zip(weight.split(each, 0)?);
        let apart =
            groups.map(|(x, weight)| convolve(&x, &weight, 1)).collect::<Result<Vec<_>>>()?;
        assert_close(
            &convolve(&x, &weight, sizes[1] / each)?,
            &double(&Tensor::cat(&apart, 1)?)?,
            sizes,
        );
    }
    Ok(())
}

#[test]
fn a_transposed_convolution_is_the_adjoint_of_the_plain_one() -> Result<()> {
    let _seeded = Generator::new(5).enter();
    for case @ ([kernel, stride], padding, extra, groups) in [
        ([[4, 6], [2, 3]], 1, 1, 2),
        ([[2, 3], [2, 1]], 0, 0, 1),
        ([[2, 2], [2, 2]], 0, 1, 1),
        ([[3, 3], [2, 2]], 1, 1, 3),
    ] {
        let (x, bias) = (Tensor::randn([2, 6, 5, 4])?, Tensor::randn([2 * groups])?);
        let weight = Tensor::randn([6, 2, kernel[0], kernel[1]])?;
        let found = F::conv_transpose2d_with(
            &x,
            &weight,
            Some(&bias),
            stride,
            [padding],
            [extra],
            groups,
            [1],
        )?;
        let columns = by_definition(
            &weight.view([groups, 6 / groups, -1])?.mt()?,
            &x.view([2, groups, 6 / groups, -1])?,
        )?;
        let wanted =
            F::fold(&columns.flatten(1, 2)?, &found.sizes()?[2..], kernel, [1], [padding], stride)?;
        assert_close(&found, &wanted.add(bias.view([-1, 1, 1])?)?, case);
    }
    Ok(())
}

#[test]
fn an_infinite_weight_meets_the_zeros_of_padding_and_no_others() -> Result<()> {
    let weight = Tensor::from_vec(vec![1f32, f32::INFINITY], [1, 1, 2])?;
    let spread = F::conv_transpose1d(&weight.new_ones([1, 1, 1])?, &weight, None)?;
    assert_eq!(spread.to_vec::<f32>()?, [1., f32::INFINITY]);
    let (x, weight) = (weight.new_ones([1, 2, 1])?, weight.repeat([2, 1, 1])?);
    let padded = F::conv1d_with(&x, &weight, None, [1], [1], [1], 2)?;
    assert_eq!(padded.isnan()?.to_vec::<bool>()?, [false, true, false, true]);
    Ok(())
}

#[test]
fn a_transposed_convolution_that_is_cut_starts_its_storage() -> Result<()> {
    let (x, weight) = (Tensor::randn([1, 3, 5])?, Tensor::randn([3, 1, 4])?);
    assert_eq!(
        F::conv_transpose1d_with(&x, &weight, None, [2], [1], [0], 1, [1])?.storage_offset()?,
        0
    );
    Ok(())
}

#[test]
fn many_recurrent_steps_are_single_ones_in_a_row() -> Result<()> {
    let _seeded = Generator::new(6).enter();
    let (x, start) = (Tensor::randn([9, 2, 3])?, Tensor::randn([1, 2, 7])?);
    let parameters = [&[21, 3][..], &[21, 7], &[21], &[21]].map(|it| Tensor::randn(it).unwrap());
    let run = |x: &Tensor, state: &Tensor| {
        F::gru(x, state, &parameters, true, 1, 0.0, false, false, false).map(|it| it.1)
    };
    let wanted = x.split(1, 0)?.iter().try_fold(start.clone(), |state, x| run(x, &state))?;
    assert_close(&run(&x, &start)?, &double(&wanted)?, "gru");
    Ok(())
}

#[test]
fn attention_is_right_across_blocks_of_queries() -> Result<()> {
    let _seeded = Generator::new(3).enter();
    for case @ (queries, keys, is_causal) in [(1, 70, false), (101, 101, true), (100, 19, false)] {
        let [query, key, value] =
            [queries, keys, keys].map(|length| Tensor::randn([1, 2, length, 5]).unwrap());
        let mask =
            Tensor::rand([queries, keys])?.gt(0.2)?.logical_or(Tensor::eye(queries, keys)?)?;
        let found = F::scaled_dot_product_attention_with(
            &query,
            &key,
            &value,
            Some(&mask),
            0.0,
            is_causal,
            Some(0.5),
            false,
        )?;
        let seen = if is_causal { mask.tril()? } else { mask };
        let scores = Tensor::r#where(
            &seen,
            by_definition(&query, &key.mt()?)?.mul(0.5)?,
            f64::NEG_INFINITY,
        )?;
        assert_close(&found, &by_definition(&scores.softmax(-1)?, &value)?, case);
    }
    Ok(())
}
