//! Seeded random graphs give the reference's result with and without each pass.

use fastrand::Rng;

use pollster::block_on;

use super::devices::Profile;
use super::harness::{Case, random};
use super::layouts::shape_of;
use crate::passes::{PASSES, Pass};
use crate::{DType, Graph, Value};

/// One more value, made of those so far. Every step keeps its values near 1, so that rounding
/// does not grow.
fn step<'g>(g: &'g Graph, values: &[Value<'g>], rng: &mut Rng) -> Value<'g> {
    // Mostly the latest, which makes chains, but also any other, which makes diamonds.
    let x = values[if rng.u8(..3) > 0 { values.len() - 1 } else { rng.usize(..values.len()) }];
    let (shape, other) = (x.shape(), values[rng.usize(..values.len())]);
    let (rank, len) = (shape.len() as isize, shape.iter().product::<usize>());
    let axis = rng.isize(0..rank);
    let other_len: usize = other.shape().iter().product();
    // Any value can take any shape, by repeating its elements.
    let other_as = |shape: &[usize]| {
        let len: usize = shape.iter().product();
        other
            .reshape([other_len])
            .broadcast_to([len.div_ceil(other_len), other_len])
            .reshape([len.next_multiple_of(other_len)])
            .slice(0, ..len)
            .reshape(shape)
    };
    match rng.u8(..13) {
        0 => x.tanh(),
        1 => x * 0.7 + 0.2,
        2 => (x + other_as(&shape)) * 0.5,
        3 => x * other_as(&shape[shape.len() - 1..]).sigmoid(),
        4 => x.transpose(axis, -1),
        5 => x.reshape(shape_of(len, rng)),
        6 => x.step_by(axis, rng.choice([-1, 2]).unwrap()),
        7 => x.softmax(axis) + x * 0.5,
        8 => x - x.mean(axis).unsqueeze(axis) * 0.5,
        9 if len < 8000 => g.concat(axis, [x.relu(), x]),
        10 if rank > 1 && len / x.dim(-1) < 1000 => {
            let k = x.dim(-1);
            x.matmul(other_as(&[k, rng.usize(1..14)])) / (k as f32).sqrt()
        }
        11 => {
            let size = x.dim(axis) as i32;
            let picks: Vec<i32> = (0..size).map(|_| rng.i32(-size..size)).collect();
            x.gather(axis, g.constant(crate::Tensor::new([picks.len()], picks).unwrap()))
        }
        _ => (x + 1.0).rms_norm(0.1),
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

#[test]
fn each_pass_keeps_the_result() {
    for seed in 0..24 {
        block_on(graph(seed).check(Profile::Wide.gpu())).unwrap_or_else(|failure| panic!("{failure}"));
        for left_out in PASSES.iter().filter(|pass| pass.optional) {
            let passes: Vec<Pass> = PASSES.into_iter().filter(|pass| pass.name != left_out.name).collect();
            block_on(graph(seed).check_with(Profile::Wide.gpu(), &passes, None))
                .unwrap_or_else(|failure| panic!("without {}, {failure}", left_out.name));
        }
    }
}

#[test]
fn splitting_keeps_the_result() {
    for seed in 100..140 {
        block_on(graph(seed).check(Profile::Cramped.gpu())).unwrap_or_else(|failure| panic!("{failure}"));
    }
}
