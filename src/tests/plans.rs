//! What the passes and the planner make of a few graphs, for a device that need not be here.

use std::collections::HashSet;

use super::devices::NVIDIA;
use crate::compile::{MOST_WORK, PASSES, Plan, Recipe, plan};
use crate::kernels::{Capabilities, Schedule, lower};
use crate::{DType, Graph, Tensor, Value, Window};

fn planned(capabilities: &Capabilities, build: impl FnOnce(&Graph)) -> Plan {
    let g = Graph::new();
    build(&g);
    plan(lower(&g.finish().unwrap()).unwrap(), &PASSES, capabilities).unwrap()
}

fn weight<'g>(g: &'g Graph, shape: &[usize]) -> Value<'g> {
    g.constant(Tensor::new(shape, vec![0.0_f32; shape.iter().product()]).unwrap())
}

fn encoder_layer(g: &Graph, batch: usize, len: usize) {
    let (width, heads) = (64, 4);
    let linear =
        |x, outputs| Value::matmul(x, weight(g, &[outputs, x.dim(-1)]).transpose(0, 1)) + weight(g, &[outputs]);
    let norm = |x| Value::layer_norm(x, 1e-12) * weight(g, &[width]) + weight(g, &[width]);
    let x = g.input("x", DType::F32, [batch, len, width]);
    let [q, k, v] = [(); 3].map(|()| linear(x, width).reshape([batch, len, heads, width / heads]).transpose(1, 2));
    let mixed = (q.matmul(k.transpose(2, 3)) * 0.25).softmax(-1).matmul(v).transpose(1, 2).reshape([batch, len, width]);
    let x = norm(linear(mixed, width) + x);
    g.output("y", norm(linear(linear(x, 4 * width).gelu(), width) + x));
}

#[test]
fn an_encoder_layer_has_no_dispatch_for_views_or_elementwise_work() {
    insta::assert_snapshot!(planned(&NVIDIA, |g| encoder_layer(g, 8, 128)));
}

#[test]
fn new_lengths_soon_need_no_new_shaders() {
    let (mut shaders, mut lengths_that_compile) = (HashSet::new(), 0);
    for len in 1..=500 {
        let known = shaders.len();
        shaders.extend(
            planned(&NVIDIA, |g| encoder_layer(g, 1, len)).dispatches.into_iter().map(|dispatch| dispatch.shader),
        );
        lengths_that_compile += usize::from(shaders.len() > known);
    }
    assert!(lengths_that_compile <= 16, "{lengths_that_compile} of 500 lengths made {} shaders", shaders.len());
}

#[test]
fn constants_and_dead_code_cost_no_dispatch() {
    insta::assert_snapshot!(planned(&NVIDIA, |g| {
        let x = g.input("x", DType::F32, [1, 128]);
        let _unused = x.softmax(1);
        let scale = weight(g, &[96]).exp() / weight(g, &[]);
        g.output("y", x.matmul(weight(g, &[128, 96]) * scale) + scale.sum(0));
    }));
}

#[test]
fn a_weight_past_one_binding_is_read_where_it_lies() {
    insta::assert_snapshot!(planned(&Capabilities { binding_bytes: 1 << 20, ..Capabilities::PORTABLE }, |g| {
        let table = weight(g, &[3000, 128]);
        g.output("logits", table.gather(0, g.input("ids", DType::I64, [1])).matmul(table.transpose(0, 1)));
    }));
}

#[test]
fn a_state_is_updated_in_place_unless_its_old_value_is_read_later() {
    let step = |reads_old: bool| {
        planned(&NVIDIA, |g| {
            let old = g.state("cache", DType::F32, [100, 8]);
            let new = old.update(0, g.input("at", DType::I32, []), g.input("row", DType::F32, [1, 8]));
            g.assign("cache", new);
            g.output("total", if reads_old { old } else { new }.sum(0));
        })
    };
    insta::assert_snapshot!(format!("{}\n\n{}", step(false), step(true)));
}

#[test]
fn a_chain_of_any_length_needs_two_scratch_buffers() {
    let plan =
        planned(&NVIDIA, |g| g.output("y", (0..50).fold(g.input("x", DType::F32, [64, 64]), |x, _| x.softmax(1))));
    assert_eq!((plan.dispatch_count(), plan.scratch), (50, vec![64 * 64 * 4; 2]));
}

#[test]
fn long_work_is_cut_into_short_dispatches() {
    type Work = for<'g> fn(Value<'g>) -> Value<'g>;
    let long: [(&[usize], Work); 7] = [
        (&[8192, 8192], |x| x.matmul(x)),
        (&[1 << 27, 1, 1], |x| x.matmul(x)),
        (&[1 << 26, 1, 1], |x| x.attention(x, x, &Default::default())),
        (&[1, 190_000, 1], |x| x.attention(x, x, &Default::default())),
        (&[1 << 28], |x| (0..9).fold(x, |x, _| x.sin())),
        (&[1, 1, 2048, 2048], |x| x.max_pool([200, 200], &Default::default())),
        (&[1, 4, 2048, 2048], |x| x.conv(x.slice(2, ..64).slice(3, ..64), &Default::default())),
    ];
    for (shape, work) in long {
        let plan = planned(&NVIDIA, |g| g.output("y", work(g.input("x", DType::F32, shape))));
        assert!(plan.dispatch_count() > 3 && plan.dispatches.iter().all(|own| own.work <= MOST_WORK), "{plan}");
    }
}

#[test]
fn a_long_k_needs_no_room_for_splits() {
    let plan = planned(&NVIDIA, |g| {
        let x = g.input("x", DType::F32, [20000, 20000]);
        g.output("y", x.matmul(x));
    });
    assert!(plan.scratch.is_empty(), "{plan}");
}

#[test]
fn a_weight_that_constants_pick_from_stays_on_the_device() {
    let plan = planned(&NVIDIA, |g| {
        let positions = g.constant(Tensor::new([3], [0, 1, 2]).unwrap());
        g.output("y", weight(g, &[512, 64]).gather(0, positions) + weight(g, &[3, 512]).matmul(weight(g, &[512, 64])));
    });
    assert!(plan.weights.iter().all(|weight| matches!(weight.recipe, Recipe::Upload(..))), "{plan}");
}

fn summaries(plan: &Plan) -> Vec<String> {
    plan.dispatches.iter().map(|dispatch| format!("{} {}", dispatch.shader.template.name, dispatch.summary)).collect()
}

#[test]
fn a_residual_block_is_its_convolutions() {
    insta::assert_snapshot!(planned(&NVIDIA, |g| {
        let conv = |x, shape: [usize; 4]| {
            let vector = || weight(g, &shape[..1]);
            let convolved = Value::conv(x, weight(g, &shape), &Window::default().padding([shape[2] / 2]));
            convolved.batch_norm(vector(), vector(), vector(), vector(), 1e-5)
        };
        let x = g.input("x", DType::F32, [32, 56, 56, 128]).permute([0, 3, 1, 2]);
        let mixed = conv(conv(conv(x, [64, 128, 1, 1]).relu(), [64, 1, 9, 9]).silu(), [128, 64, 3, 3]);
        g.output("y", g.concat(1, [(mixed + x).relu(), x]).max_pool([2, 2], &Window::default().stride([2])));
    }));
}

#[test]
fn norms_and_gelu_are_recovered_from_their_pieces() {
    for (recovered, spell) in super::cases::SPELLINGS {
        let plan = planned(&NVIDIA, |g| g.output("y", spell(g.input("x", DType::F32, [4, 6, 6]))));
        let mut found = summaries(&plan);
        found.retain(|summary| !recovered.is_empty() || summary.contains("_norm") || summary.contains("gelu"));
        assert_eq!(found.join("; "), recovered, "{plan}");
    }
}

#[test]
fn half_precision_puts_every_product_on_tensor_cores() {
    let g = Graph::new();
    encoder_layer(&g, 8, 128);
    let schedule = Schedule { half_precision: true, ..lower(&g.finish().unwrap()).unwrap() };
    let summaries = summaries(&plan(schedule, &PASSES, &NVIDIA).unwrap());
    let count = |template| summaries.iter().filter(|summary| summary.starts_with(template)).count();
    assert_eq!([count("matmul_cooperative"), count("matmul_tiled"), summaries.len()], [4, 0, 8], "{summaries:#?}");
}

fn waves(plan: &Plan) -> Vec<usize> {
    plan.dispatches.iter().map(|dispatch| dispatch.turn.wave).collect()
}

#[test]
fn small_branches_share_their_waves_and_large_ones_do_not() {
    let branches = |rows: usize| {
        planned(&NVIDIA, |g| {
            let x = g.input("x", DType::F32, [rows, 256]).softmax(1);
            let [a, b] = [x.sum(1), x.max(1)].map(|own| (x * own.unsqueeze(1)).rms_norm(1e-5));
            g.output("y", a.matmul(b.transpose(0, 1)));
        })
    };
    assert_eq!(waves(&branches(2)), [0, 1, 1, 2, 3, 2, 3, 4]);
    // The reductions read the same, so the first one's barrier serves both.
    let awaited = Vec::from_iter(branches(2).dispatches.iter().map(|dispatch| dispatch.awaited.len()));
    assert_eq!(awaited, [0, 0, 0, 1, 1, 1, 1, 0]);
    assert_eq!(waves(&branches(1 << 12)), [0, 1, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_state_is_written_in_a_later_wave_than_its_old_value_is_read() {
    let plan = planned(&NVIDIA, |g| {
        let (held, x) = (g.state("held", DType::F32, [4, 8]), g.input("x", DType::F32, [4, 8]));
        g.output("y", x.softmax(1).softmax(0).matmul(held.transpose(0, 1)));
        g.assign("held", held.update(0, g.arange(1), x));
    });
    assert_eq!(waves(&plan), [0, 1, 2, 3], "{plan}");
}
