//! Random graphs give the same results rewritten, as exported, and called one operator at a time.

use std::collections::BTreeSet;

use aten_export::{LoadOptions, Profile, Program, ScalarType, Tensor};

use crate::builder::Argument::{Absent, At, Bool, Float, Int, Ints};
use crate::builder::Builder;
use crate::support::{Dice, assert_close};

/// Most values have these sizes, so that most calls work. They are images, and heads of attention.
const SIZES: [i64; 4] = [2, 8, 8, 8];

fn noise(dice: &mut Dice, sizes: &[i64], scale: f32) -> Tensor {
    let values =
        (0..sizes.iter().product()).map(|_| (dice.below(2001) as f32 / 1000.0 - 1.0) * scale);
    Tensor::from_vec(values.collect(), sizes).unwrap()
}

/// Adds a call or a few. Most read the last value, as the layers of a model do.
fn grow(graph: &mut Builder, dice: &mut Dice, pool: &[usize]) -> Option<usize> {
    let x = At(if dice.below(4) == 0 { dice.pick(pool) } else { pool[pool.len() - 1] });
    let (y, z) = (At(dice.pick(pool)), At(dice.pick(pool)));
    let (choice, unary, binary) = (
        dice.below(20),
        dice.pick(&["relu", "gelu", "silu", "tanh", "sigmoid", "neg"]),
        dice.pick(&["add", "add", "sub", "mul"]),
    );
    let (flag, number, group, taps) =
        (dice.below(2) == 0, dice.below(4) as i64, dice.pick(&[1, 1, 2, 8]), dice.pick(&[1, 3]));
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
        18 => {
            let keys = At(graph.call("transpose.int", &[y, Int(-2), Int(-1)])?);
            let mut scores = At(graph.call("matmul.default", &[x, keys])?);
            scores = At(graph
                .call(if flag { "mul.Tensor" } else { "div.Tensor" }, &[scores, Float(0.7)])?);
            if number < 2 {
                let mask = weight(graph, &[8, 8][number as usize..]);
                scores = At(graph.call("add.Tensor", &[scores, mask])?);
            }
            let weights =
                At(graph.call("softmax.int", &[scores, Int(if number == 3 { 2 } else { -1 })])?);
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
        ["packed linear", "packed convolution", "fused pointwise"]
            .iter()
            .all(|it| kernels.contains(it)),
        "{kernels:?}"
    );
}
