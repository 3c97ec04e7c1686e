//! Random graphs give the same results rewritten, as exported, and called one operator at a time.

use std::collections::BTreeSet;

use aten_export::{LoadOptions, Profile, Program, ScalarType, Tensor};

use crate::builder::Argument::{self, Absent, At, Bool, Float, Int, Ints, Text};
use crate::builder::Builder;
use crate::support::{Dice, assert_close};

/// Most values have these sizes, so that most calls work. They are images, and heads of attention.
const SIZES: [i64; 4] = [2, 8, 8, 8];

fn noise(dice: &mut Dice, sizes: &[i64], scale: f32) -> Tensor {
    let values =
        (0..sizes.iter().product()).map(|_| (dice.below(2001) as f32 / 1000.0 - 1.0) * scale);
    Tensor::from_vec(values.collect(), sizes).unwrap()
}

fn decomposed_product(
    graph: &mut Builder,
    factors: [Argument; 2],
    result: [i64; 4],
) -> Option<usize> {
    let [a, b] = factors.map(|factor| {
        let factor = At(graph.call("expand.default", &[factor, Ints(SIZES.to_vec())])?);
        graph.call("reshape.default", &[factor, Ints(vec![-1, 8, 8])]).map(At)
    });
    let product = At(graph.call("bmm.default", &[a?, b?])?);
    graph.call("view.default", &[product, Ints(result.to_vec())])
}

/// Adds a call or a few. Most read the last value, as the layers of a model do.
fn grow(graph: &mut Builder, dice: &mut Dice, pool: &[usize]) -> Option<usize> {
    let x = At(if dice.below(4) == 0 { dice.pick(pool) } else { pool[pool.len() - 1] });
    let (y, z) = (At(dice.pick(pool)), At(dice.pick(pool)));
    let (choice, unary, binary) = (
        dice.below(29),
        dice.pick(&["relu", "gelu", "silu", "tanh", "sigmoid", "neg"]),
        dice.pick(&["add", "add", "sub", "mul"]),
    );
    let (flag, number, group, taps) =
        (dice.below(2) == 0, dice.below(4) as i64, dice.pick(&[1, 1, 2, 4, 8]), dice.pick(&[1, 3]));
    let mut weight = |graph: &mut Builder, sizes: &[i64]| {
        At(graph.weight(noise(dice, sizes, if sizes.len() > 3 { 0.15 } else { 0.4 })))
    };
    match choice {
        0 | 1 => graph.call(&format!("{unary}.default"), &[x]),
        2 => graph.call(&format!("{unary}_.default"), &[x]),
        3 | 4 => graph.call(&format!("{binary}.Tensor"), &if flag { [x, y] } else { [y, x] }),
        5 => graph.call(&format!("{binary}_.Tensor"), &[x, y]),
        6 => {
            let other =
                if flag { Float(0.5) } else { weight(graph, &[8, 1][..1 + number as usize % 2]) };
            graph.call(&format!("{binary}.Tensor"), &[x, other])
        }
        7 | 8 => {
            let arguments =
                [x, weight(graph, &[8, 8]), if flag { weight(graph, &[8]) } else { Absent }];
            graph.call("linear.default", &arguments)
        }
        9 => {
            let matrix = weight(graph, &[8, 8]);
            let matrix =
                At(graph.call(if flag { "t.default" } else { "tanh.default" }, &[matrix])?);
            graph.call("matmul.default", &[x, matrix])
        }
        10 | 11 => {
            let (kernel, bias) = (
                weight(graph, &[8, 8 / group, taps, taps]),
                if flag { weight(graph, &[8]) } else { Absent },
            );
            let image = graph.call(
                "conv2d.default",
                &[
                    x,
                    kernel,
                    bias,
                    Ints(vec![1, 1]),
                    Ints(vec![taps / 2; 2]),
                    Ints(vec![1, 1]),
                    Int(group),
                ],
            )?;
            if choice == 10 {
                let mut image = image;
                for name in [binary, "add"].into_iter().take(number as usize) {
                    let constant = weight(
                        graph,
                        [&[8, 1, 1][..], &[1, 8, 1, 1], &[8, 1]][(group % 3) as usize],
                    );
                    image = graph.call(&format!("{name}.Tensor"), &[At(image), constant])?;
                }
                return Some(image);
            }
            let [scale, shift, mean, variance] = [(); 4].map(|()| weight(graph, &[8]));
            graph.call(
                "batch_norm.default",
                &[
                    At(image),
                    scale,
                    shift,
                    mean,
                    variance,
                    Bool(false),
                    Float(0.1),
                    Float(1.0),
                    Bool(false),
                ],
            )
        }
        12 => graph.call("transpose.int", &[x, Int(1 + number % 2), Int(3)]),
        13 => graph.call(
            ["clone.default", "contiguous.default", "detach.default", "alias.default"]
                [number as usize],
            &[x],
        ),
        14 => {
            let rows = At(graph.call(
                if flag { "reshape.default" } else { "view.default" },
                &[x, Ints(vec![-1, 8])],
            )?);
            let arguments = [weight(graph, &[8]), rows, weight(graph, &[8, 8])];
            let rows = if number < 2 {
                arguments[1].clone()
            } else {
                At(graph.call("addmm.default", &arguments)?)
            };
            graph.call("view.default", &[rows, Ints(SIZES.to_vec())])
        }
        15 => {
            let part = At(graph.call("slice.Tensor", &[x, Int(number), Int(1), Int(5)])?);
            graph.call("mul_.Tensor", &[part, Float(-0.5)]).and(None)
        }
        16 => {
            let arguments = [x, Ints(vec![8]), weight(graph, &[8]), Absent, Float(0.1)];
            graph.call("native_layer_norm.default", &arguments)
        }
        17 => {
            let ones = At(graph.weight(Tensor::from_vec(vec![1f32; 64], [8, 8]).unwrap()));
            let seen = At(graph.call("tril.default", &[ones, Int([0, 0, 1, 8][number as usize])])?);
            let mask = At(graph.call(
                if flag { "log.default" } else { "gt.Scalar" },
                &[seen, Float(0.5)][..2 - usize::from(flag)],
            )?);
            graph.call("scaled_dot_product_attention.default", &[x, y, z, mask])
        }
        18 | 19 => {
            let keys = At(graph.call("transpose.int", &[y, Int(-2), Int(-1)])?);
            let keys = At(graph.call("mul.Scalar", &[keys, Float(0.7)])?);
            let mut scores = At(decomposed_product(graph, [x, keys], SIZES)?);
            if number < 2 {
                // Its logarithm hides the keys, and perhaps the queries, at which it is not positive.
                let mask = weight(graph, &[8, 1][..1 + number as usize]);
                let mask = At(graph.call("relu.default", &[mask])?);
                let mask = At(graph.call("log.default", &[mask])?);
                scores = At(graph.call("add.Tensor", &[scores, mask])?);
            }
            let plain = At(graph.call(
                "_softmax.default",
                &[scores.clone(), Int(if number == 3 && flag { 2 } else { -1 }), Bool(false)],
            )?);
            let mut test = At(graph.call("eq.Scalar", &[scores, Float(f64::NEG_INFINITY)])?);
            test = At(graph.call("logical_not.default", &[test])?);
            test = At(graph.call("any.dim", &[test, Int(-1), Bool(true)])?);
            test = At(graph.call("logical_not.default", &[test])?);
            let zeros = At(graph.call("full_like.default", &[plain.clone(), Int(0)])?);
            let weights = At(graph.call("where.self", &[test, zeros, plain])?);
            decomposed_product(graph, [weights, z], SIZES)
        }
        20 => {
            let matrix = weight(graph, &[8, 8]);
            let result = At(decomposed_product(
                graph,
                [x, matrix],
                if flag { SIZES } else { [8, 2, 8, 8] },
            )?);
            graph.call("reshape.default", &[result, Ints(SIZES.to_vec())])
        }
        21 => {
            let mut scale =
                At(graph.call("pow.Tensor_Scalar", &[if flag { x.clone() } else { y }, Int(2)])?);
            scale = At(graph.call("mean.dim", &[scale, Ints(vec![-1 - number / 3]), Bool(true)])?);
            scale = At(graph.call("add.Tensor", &[scale, Float(0.1)])?);
            scale = At(graph.call("rsqrt.default", &[scale])?);
            graph.call("mul.Tensor", &[x, scale])
        }
        22 => {
            let half = At(graph.call("mul.Tensor", &[x.clone(), Float(0.5)])?);
            let mut gate =
                At(graph
                    .call("pow.Tensor_Scalar", &[if flag { x.clone() } else { y }, Float(3.0)])?);
            gate = At(graph.call("mul.Tensor", &[gate, Float(0.044715)])?);
            gate = At(graph.call("add.Tensor", &[x, gate])?);
            gate = At(graph.call(
                "mul.Tensor",
                &[gate, Float(if number == 0 { 0.8 } else { 0.797_884_560_8 })],
            )?);
            gate = At(graph.call("tanh.default", &[gate])?);
            gate = At(graph.call("add.Tensor", &[gate, Float(1.0)])?);
            graph.call("mul.Tensor", &[half, gate])
        }
        23 => graph.call("hardtanh.default", &[x, Float(-0.2), Float(0.3)]),
        24 => graph.call(if flag { "leaky_relu.default" } else { "elu.default" }, &[x, Float(0.3)]),
        25 => {
            let amounts = Ints(vec![number, 3 - number, 2, 1]);
            let padded =
                graph.call("constant_pad_nd.default", &[x.clone(), amounts, Int(taps / 3)])?;
            if flag {
                graph.call("neg_.default", &[if number < 2 { x } else { At(padded) }]);
            }
            let kernel = weight(graph, &[8, 8 / group, 4, 4]);
            let [one, zero] = [1, 0].map(|it| Ints(vec![it]));
            graph.call(
                "conv2d.default",
                &[At(padded), kernel, Absent, one.clone(), zero, one, Int(group)],
            )
        }
        26 | 27 => {
            let keys = At(graph.call("transpose.int", &[y, Int(-2), Int(-1)])?);
            let mut scores = At(graph.call("matmul.default", &[x, keys])?);
            scores = At(graph
                .call(if flag { "div.Tensor" } else { "mul.Tensor" }, &[scores, Float(1.7)])?);
            for sizes in [&[8][..], &[8, 1, 8], &[2, 1, 8, 8]].into_iter().take(number as usize) {
                let mask = weight(graph, sizes);
                scores = At(graph.call("add.Tensor", &[scores, mask])?);
            }
            let weights = At(graph
                .call("softmax.int", &[scores, Int([3, -1, 2][(choice + group as usize) % 3])])?);
            graph.call("matmul.default", &[weights, z])
        }
        _ => {
            let is_above = At(graph.call("gt.Scalar", &[x.clone(), Float(0.1234)])?);
            let floor = At(graph.call("full_like.default", &[y, Float(0.1234)])?);
            graph.call("where.self", &[is_above, x, floor])
        }
    }
}

/// `GRAPHS=5000` tries more.
#[test]
fn rewrites_keep_the_results_of_random_graphs() {
    let mut kernels = BTreeSet::new();
    for seed in 0..std::env::var("GRAPHS").map_or(150, |it| it.parse().unwrap()) {
        let (mut graph, mut dice) = (Builder::default(), Dice(seed));
        let mut pool = [0, 1].map(|_| graph.input(noise(&mut dice, &SIZES, 1.0))).to_vec();
        for _ in 0..3 + dice.below(10) {
            pool.extend(
                grow(&mut graph, &mut dice, &pool)
                    .filter(|&it| graph.values[it].dtype() == ScalarType::Float),
            );
        }
        let results = [pool[pool.len() - 1], dice.pick(&pool)];
        // The inputs count too, since a program may write them.
        let wanted = [results[0], results[1], pool[0], pool[1]].map(|it| graph.values[it].clone());
        let (file, mut profile) = (graph.save(&results), Profile::default());
        for program in
            [Program::load(file.path()), LoadOptions::new().as_exported().load(file.path())]
                .map(Result::unwrap)
        {
            // The second run shows whether the first has changed the program.
            for _ in 0..2 {
                let inputs: Vec<_> = graph
                    .inputs
                    .iter()
                    .map(|(name, it)| (name, it.deep_clone().unwrap()))
                    .collect();
                let mut found = program.profile(&mut profile, inputs.clone()).unwrap();
                found.extend(inputs.into_iter().map(|it| it.1));
                assert_close(
                    &found,
                    &wanted,
                    &format!("seed {seed}: {}", serde_json::json!(graph.nodes)),
                );
            }
        }
        kernels.extend(profile.rows().into_iter().map(|it| it.0));
    }
    assert!(
        [
            "packed linear",
            "packed convolution",
            "fused pointwise",
            "fused attention",
            "aten::rms_norm"
        ]
        .iter()
        .all(|it| kernels.contains(it)),
        "{kernels:?}"
    );
}

#[test]
fn a_decomposed_model_runs_on_the_kernels_that_it_was_exported_with() {
    let (program, mut profile) =
        (Program::load(crate::support::archive("llama-core")).unwrap(), Profile::default());
    program.profile(&mut profile, program.sample_inputs().unwrap()).unwrap();
    let calls = |name: &str| profile.rows().iter().find(|it| it.0 == name).map_or(0, |it| it.1);
    assert_eq!(
        ["aten::scaled_dot_product_attention", "packed linear", "aten::rms_norm"].map(calls),
        [1, 7, 3],
        "{profile}"
    );
}

#[test]
fn a_convolution_takes_over_its_padding_its_frozen_norm_and_its_activation() {
    let cases = [
        (32, 1, 3, 1, "valid"),
        (24, 24, 5, 2, "valid"),
        (20, 5, 2, 1, "same"),
        (6, 1, 4, 1, "same"),
    ];
    for (seed, case @ (channels, groups, taps, stride, padding)) in (0..).zip(cases) {
        for activation in ["hardtanh.default", "softplus.default"] {
            let (mut graph, dice) = (Builder::default(), &mut Dice(seed));
            let x = At(graph.input(noise(dice, &[2, channels, 13, 11], 1.0)));
            let x = At(graph
                .call("pad.default", &[x, Ints(vec![0, 3, 2, 1]), Text("constant")])
                .unwrap());
            let kernel =
                At(graph.weight(noise(dice, &[channels, channels / groups, taps, taps], 0.2)));
            let arguments =
                [x, kernel, Absent, Ints(vec![stride]), Text(padding), Ints(vec![1]), Int(groups)];
            let sums = At(graph.call("conv2d.padding", &arguments).unwrap());
            let [scale, shift] =
                [(); 2].map(|()| At(graph.weight(noise(dice, &[channels, 1, 1], 1.0))));
            let sums = At(graph.call("mul.Tensor", &[scale, sums]).unwrap());
            let sums = At(graph.call("add.Tensor", &[sums, shift]).unwrap());
            let result = graph.call(activation, &[sums, Float(0.1), Float(0.6)]).unwrap();
            let (program, mut profile) =
                (Program::load(graph.save(&[result]).path()).unwrap(), Profile::default());
            let found = program.profile(&mut profile, graph.inputs.clone()).unwrap();
            assert_close(&found, &graph.values[result..], &format!("{case:?} {activation}"));
            assert!(
                profile
                    .rows()
                    .iter()
                    .all(|it| ["packed convolution", "restore strides"].contains(&it.0)),
                "{profile}"
            );
        }
    }
}

#[test]
fn attention_with_a_plain_softmax_gives_nans_to_a_query_that_sees_nothing() {
    let (mut graph, dice) = (Builder::default(), &mut Dice(0));
    let [queries, keys, values] =
        [[2, 3, 4], [2, 4, 9], [2, 9, 5]].map(|it| At(graph.input(noise(dice, &it, 1.0))));
    let mask =
        At(graph.input(Tensor::from_vec(vec![0.5, f32::NEG_INFINITY, 0.0], [3, 1]).unwrap()));
    let scores = At(graph.call("bmm.default", &[queries, keys]).unwrap());
    let scores = At(graph.call("add.Tensor", &[scores, mask]).unwrap());
    let weights = At(graph.call("softmax.int", &[scores, Int(-1)]).unwrap());
    let result = graph.call("bmm.default", &[weights, values]).unwrap();
    let (program, mut profile) =
        (Program::load(graph.save(&[result]).path()).unwrap(), Profile::default());
    let found = program.profile(&mut profile, graph.inputs.clone()).unwrap();
    assert!(profile.rows().iter().any(|it| it.0 == "fused attention"), "{profile}");
    assert_eq!(found[0].isnan().unwrap().sum(..).unwrap().item::<i64>().unwrap(), 2 * 5);
    assert_close(&found, &graph.values[result..], "attention");
}

#[test]
fn winograds_way_gives_the_plain_convolution_also_beside_an_infinity() {
    let cases =
        [([2, 32, 9, 10], 48, [1, 1]), ([1, 48, 15, 14], 80, [0, 0]), ([5, 32, 5, 1], 32, [2, 3])];
    for (seed, (sizes, outputs, padding)) in (0..).zip(cases) {
        for odd in [1.0, f32::INFINITY] {
            let (mut graph, dice) = (Builder::default(), &mut Dice(seed));
            let image = noise(dice, &sizes, 1.0);
            image.i((0, 3, 4, 0)).unwrap().fill_(odd).unwrap();
            let x = At(graph.input(image));
            let kernel = noise(dice, &[outputs, sizes[1], 3, 3], 0.1).add(0.00005).unwrap();
            let [kernel, bias] =
                [kernel, noise(dice, &[outputs], 1.0)].map(|it| At(graph.weight(it)));
            let sums = graph
                .call("conv2d.default", &[x, kernel, bias, Ints(vec![1]), Ints(padding.to_vec())])
                .unwrap();
            let addend = At(graph.input(noise(dice, graph.values[sums].sizes().unwrap(), 1.0)));
            let sums = At(graph.call("add.Tensor", &[At(sums), addend]).unwrap());
            let result = graph
                .call(["relu.default", "tanh.default", "alias.default"][seed as usize], &[sums])
                .unwrap();
            let found = Program::load(graph.save(&[result]).path())
                .unwrap()
                .run(graph.inputs.clone())
                .unwrap();
            assert_close(&found, &graph.values[result..], &format!("{sizes:?} {odd}"));
        }
    }
}
