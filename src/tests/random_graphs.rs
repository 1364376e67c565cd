//! Seeded random graphs give the reference's result with and without each pass.

use fastrand::Rng;

use pollster::block_on;

use super::cases::SPELLINGS;
use super::devices::Profile;
use super::harness::{Case, random};
use super::layouts::shape_of;
use crate::compile::{PASSES, Pass, passes};
use crate::{DType, Graph, Tensor, Value};

/// A constant of its own, with values up to `scale`.
fn weight<'g>(g: &'g Graph, shape: &[usize], scale: f32, rng: &mut Rng) -> Value<'g> {
    let values = Vec::from_iter((0..shape.iter().product()).map(|_| scale * (2.0 * rng.f32() - 1.0)));
    g.constant(Tensor::new(shape, values).unwrap())
}

/// Any value can take any shape, by repeating its elements.
fn repeated<'g>(x: Value<'g>, shape: &[usize]) -> Value<'g> {
    let [own, len] = [&x.shape(), shape].map(|shape| shape.iter().product::<usize>());
    let copies = x.reshape([own]).broadcast_to([len.div_ceil(own), own]);
    copies.reshape([len.next_multiple_of(own)]).slice(0, ..len).reshape(shape)
}

/// One more value, made of those so far. Every step keeps its values near 1, so that rounding
/// does not grow.
fn step<'g>(g: &'g Graph, values: &[Value<'g>], rng: &mut Rng) -> Value<'g> {
    // Mostly the latest, which makes chains, but also any other, which makes diamonds.
    let x = values[if rng.u8(..3) > 0 { values.len() - 1 } else { rng.usize(..values.len()) }];
    let (shape, other) = (x.shape(), values[rng.usize(..values.len())]);
    let (rank, len) = (shape.len() as isize, shape.iter().product::<usize>());
    let axis = rng.isize(0..rank);
    let other_as = |shape: &[usize]| repeated(other, shape);
    let (k, n) = (x.dim(-1), rng.usize(2..14));
    let (is_matrix, scale) = (rank > 1 && len / k < 1000, (k as f32).sqrt().recip());
    match rng.u8(..19) {
        0 => x.tanh(),
        1 => x * 0.7 + 0.2,
        2 => (x + other_as(&shape)) * 0.5,
        3 => x * other_as(&shape[shape.len() - 1..]).sigmoid(),
        4 => x.transpose(axis, -1),
        5 => x.reshape(shape_of(len, rng)),
        6 => x.step_by(axis, rng.choice([-1, 2]).unwrap()),
        7 => x.softmax(axis) + x * 0.5,
        8 => x - (x * 0.5).mean(axis).unsqueeze(axis),
        9 if len < 8000 => g.concat(axis, [x.relu(), x]),
        10 if is_matrix => x.matmul(other_as(&[k, n - 1])) * scale,
        11 => {
            let size = x.dim(axis) as i32;
            let picks: Vec<i32> = (0..size).map(|_| rng.i32(-size..size)).collect();
            x.gather(axis, g.constant(Tensor::new([picks.len()], picks).unwrap()))
        }
        // What the passes look for: a spelled-out norm or GELU, attention, scaled channels, siblings and a normed row.
        12 | 13 => rng.choice(Vec::from_iter(SPELLINGS.iter().filter(|own| !own.0.is_empty()))).unwrap().1(x),
        14 if is_matrix => (x.matmul(other_as(&[k, n])) * scale).softmax(-1).matmul(other_as(&[n, 8])),
        15 if is_matrix => x.matmul(weight(g, &[k, n], scale, rng)) * weight(g, &[n], 1.0, rng),
        16 if is_matrix => {
            let [a, b] = [(); 2].map(|()| x.matmul(weight(g, &[k, n], scale, rng)) + weight(g, &[n], 1.0, rng));
            g.concat(-1, [a, b])
        }
        17 => {
            let normed = repeated(x, &[2, 8]).rms_norm(0.1) * weight(g, &[8], 1.0, rng);
            normed.matmul(weight(g, &[40, 8], 0.4, rng).transpose(0, 1))
        }
        // And a repeat.
        _ => g.concat(0, [x + 1.0, x + 1.0]).slice(0, 1..x.dim(0) + 1).rms_norm(0.1),
    }
}

fn graph(seed: u64) -> Case {
    let arguments = [
        random(DType::F32, [5, 12]).weight(),
        random(DType::F32, [60, 72]).weight(),
        random(DType::F32, [4, 6, 5]),
        random(DType::F32, [3, 36, 44]),
    ];
    Case::with_outputs(format!("seed {seed}"), arguments, move |g, arguments| {
        let (mut rng, mut values) = (Rng::with_seed(seed), arguments.to_vec());
        rng.shuffle(&mut values);
        for _ in 0..10 {
            values.push(step(g, &values, &mut rng));
        }
        vec![values[values.len() - 1], values[rng.usize(..values.len())]]
    })
    .down_to(2.0)
}

/// The optional passes that change the case's schedule. Leaving out any other would test nothing.
fn passes_at_work(case: &Case) -> Vec<&'static str> {
    let mut schedule = case.schedule();
    let mut after = |passes: &[Pass]| {
        passes::run(&mut schedule, passes, Profile::Wide.gpu().capabilities()).unwrap();
        format!("{:?}", schedule.nodes)
    };
    PASSES.into_iter().filter(|&pass| after(&[]) != after(&[pass]) && pass.optional).map(|pass| pass.name).collect()
}

#[test]
fn each_pass_keeps_the_result() {
    let mut untried = Vec::from_iter(PASSES.iter().filter(|pass| pass.optional).map(|pass| pass.name));
    for case in (0..16).map(graph) {
        block_on(case.check(Profile::Wide.gpu())).unwrap_or_else(|failure| panic!("{failure}"));
        for left_out in passes_at_work(&case) {
            let passes: Vec<Pass> = PASSES.into_iter().filter(|pass| pass.name != left_out).collect();
            block_on(case.check_with(Profile::Wide.gpu(), &passes, None))
                .unwrap_or_else(|failure| panic!("without {left_out}, {failure}"));
            untried.retain(|&name| name != left_out);
        }
    }
    assert!(untried.is_empty(), "no graph has anything for these passes to do: {untried:?}");
}

#[test]
fn splitting_keeps_the_result() {
    for seed in 100..140 {
        block_on(graph(seed).check(Profile::Cramped.gpu())).unwrap_or_else(|failure| panic!("{failure}"));
    }
}
