//! The table of cases, on the adapter, under each set of capabilities.

use super::cases;
use super::devices::Profile;
use super::harness::Case;
use crate::compile::{PASSES, plan};
use crate::{Attention, DType, Graph, Precision, Random, Tensor};

fn check(cases: Vec<Case>, profile: Profile) {
    let fitting = cases.iter().filter(|case| !(case.is_large && profile == Profile::Cramped));
    let failures: Vec<String> =
        fitting.filter_map(|case| pollster::block_on(case.check(profile.gpu())).err()).collect();
    assert!(failures.is_empty(), "on {}:\n{}", profile.gpu().adapter(), failures.join("\n\n"));
}

/// A software adapter compiles slowly, so `TILEWRIGHT_ONE_IN` can thin a long list out. Each `offset` gets other items.
fn share<T>(items: impl IntoIterator<Item = T>, offset: usize) -> Vec<T> {
    let step = std::env::var("TILEWRIGHT_ONE_IN").map_or(1, |step| step.parse().unwrap());
    items.into_iter().skip(offset % step).step_by(step).collect()
}

macro_rules! families {
    ($($family:ident),*) => {$(
        mod $family {
            use super::*;

            #[test]
            fn wide() {
                check(share(cases::$family(), 0), Profile::Wide);
            }

            #[test]
            fn narrow() {
                check(share(cases::$family(), 1), Profile::Narrow);
            }

            #[test]
            fn portable() {
                check(share(cases::$family(), 2), Profile::Portable);
            }

            #[test]
            fn cramped() {
                check(share(cases::$family(), 3), Profile::Cramped);
            }
        }
    )*};
}
cases::with_families!(families);

/// These differ little from the other profiles, so each gets its own share of the table.
fn check_a_share(profile: Profile, first: usize) {
    check(share(cases::all().into_iter().filter(|case| !case.is_large).skip(first).step_by(6), 0), profile);
}

#[test]
fn a_share_as_on_a_laptop() {
    check_a_share(Profile::Laptop, 0);
}

#[test]
fn a_share_as_on_a_phone() {
    check_a_share(Profile::Phone, 3);
}

#[test]
fn f16_without_tensor_cores() {
    check(share(cases::matmul_f16().into_iter().chain(cases::conv_f16()), 0), Profile::Laptop);
}

/// Only a small device takes that kernel for the table's matrices.
#[test]
fn packed_matvecs_that_stage_their_rows() {
    let stages = |case: &Case| {
        let plan = plan(case.schedule(), &PASSES, Profile::Narrow.gpu().capabilities()).unwrap();
        plan.dispatches.iter().any(|dispatch| dispatch.shader.template.name.starts_with("matvec_"))
    };
    let all = Vec::from_iter(cases::packed_weights().into_iter().chain(cases::packed_integer()).filter(stages));
    assert!(all.len() > cases::FORMATS.len());
    check(all, Profile::Narrow);
}

#[test]
fn with_rolled_loops() {
    let is_rolled = |case: &Case| {
        let plan = plan(case.schedule(), &PASSES, Profile::Fxc.gpu().capabilities()).unwrap();
        plan.dispatches.iter().any(|dispatch| dispatch.shader.template.text.contains("@rollable"))
    };
    check(share(cases::all().into_iter().filter(is_rolled), 0), Profile::Fxc);
}

#[test]
#[ignore = "is for a lavapipe that LP_NATIVE_VECTOR_WIDTH has given another size of subgroup"]
fn with_other_subgroups() {
    let (bits, device) = (std::env::var("LP_NATIVE_VECTOR_WIDTH").unwrap(), Profile::Wide.gpu().capabilities());
    assert_eq!(device.subgroup, bits.parse::<usize>().unwrap() / 32);
    let shuffles = |case: &Case| {
        let plan = plan(case.schedule(), &PASSES, device).unwrap();
        !case.is_large && plan.dispatches.iter().any(|dispatch| dispatch.shader.subgroup.is_some())
    };
    check(cases::all().into_iter().filter(shuffles).step_by(3).collect(), Profile::Wide);
}

fn check_every_choice(dtype: DType) {
    let gpu = Profile::Narrow.gpu();
    for case in cases::tunable(dtype) {
        for trial in share(case.trials(gpu.capabilities()), 0) {
            pollster::block_on(case.check_with(gpu, &PASSES, Some(trial)))
                .unwrap_or_else(|failure| panic!("{failure}"));
        }
    }
}

#[test]
fn every_choice_of_a_tuning_is_right() {
    check_every_choice(DType::F32);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn every_choice_on_cooperative_matrices_is_right() {
    assert!(Profile::Narrow.gpu().capabilities().cooperative.is_some());
    check_every_choice(DType::F16);
}

/// `Session::check` has a reference for every fused node, and a tolerance that rounding stays within.
#[test]
fn checking_raises_no_false_alarm() {
    for case in share(cases::all().into_iter().filter(|case| !case.is_large), 0) {
        let (graph, tensors) = case.graph();
        let inputs: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor as _)).collect();
        let mut session = Profile::Wide.gpu().compile(graph).unwrap();
        let (check, count) = (session.check(&inputs).unwrap(), session.plan(&inputs).unwrap().dispatch_count());
        assert!(check.mismatch.is_none() && check.agreed == count, "{}: {check:?}", case.name);
    }
}

/// Of f32 inputs that f16 does not hold, with a first query that a large additive mask hides all keys from.
fn check_attention_in(precision: Precision) {
    let g = Graph::new();
    g.set_precision(precision);
    let (x, mask) = (g.input("x", DType::F32, [40, 16]), g.arange(40).unsqueeze(1).equal(0).cast(DType::F32) * -1e9);
    g.output("y", x.attention(x, x, &Attention::default().mask(mask).scale(3.0)));
    let x = Tensor::new([40, 16], Vec::from_iter((0..640_u32).map(|at| ((at * at) as f32).sin() * 2.0))).unwrap();
    let check = Profile::Wide.gpu().compile(g).unwrap().check(&[("x", &x)]).unwrap();
    assert!(check.mismatch.is_none(), "{check:?}");
}

#[test]
fn checking_allows_for_a_mask_that_swallows_the_scores() {
    check_attention_in(Precision::F32);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn checking_allows_for_the_rounding_of_cooperative_matrices() {
    check_attention_in(Precision::F16);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn cooperative_matrices_as_on_metal() {
    assert!(Profile::Vague.gpu().capabilities().cooperative.is_some(), "{:?}", Profile::Vague.gpu().adapter());
    check(cases::matmul_f16(), Profile::Vague);
    check(cases::conv_f16(), Profile::Vague);
    check(cases::packed_f16(), Profile::Vague);
    check(cases::attention_f16(), Profile::Vague);
}

/// lavapipe takes some twenty seconds to compile each of these shaders, so it gets a few of each family.
fn check_some_on_cooperative_matrices(profile: Profile, first: usize) {
    let uses_them = |case: &Case| {
        let plan = plan(case.schedule(), &PASSES, profile.gpu().capabilities()).unwrap();
        !case.is_large && plan.dispatches.iter().any(|dispatch| dispatch.shader.template.name.ends_with("cooperative"))
    };
    let mut sample = Vec::new();
    for (family, count) in
        [(cases::matmul_f16(), 2), (cases::conv_f16(), 1), (cases::packed_f16(), 2), (cases::attention_f16(), 1)]
    {
        let all: Vec<Case> = family.into_iter().filter(uses_them).skip(first).collect();
        assert!(all.len() >= count, "{:?}", profile.gpu().adapter());
        let step = all.len() / count;
        sample.extend(all.into_iter().step_by(step).take(count));
    }
    check(share(sample, 2 * first), profile);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn a_sample_as_on_vulkan() {
    check_some_on_cooperative_matrices(Profile::Wide, 0);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn a_sample_as_on_metal() {
    check_some_on_cooperative_matrices(Profile::Vague, 1);
}

/// Random123's known answers: a counter, a key and the words that they give.
#[test]
fn philox_gives_its_published_bits() {
    let known: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
        ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
        ([u32::MAX; 4], [u32::MAX; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
        (
            [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
            [0xa409_3822, 0x299f_31d0],
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
        ),
    ];
    for (counter, key, words) in known {
        let ([start, step], key): ([i64; 2], i64) = (bytemuck::cast(counter), bytemuck::cast(key));
        for profile in [Profile::Wide, Profile::Portable] {
            let g = Graph::new();
            let mut random = Random { start, step: Some(g.input("step", DType::I64, [])), ..g.random(key) };
            g.output("bits", random.bits([4]));
            let outputs = profile.gpu().compile(g).unwrap().run(&[("step", &Tensor::scalar(step))]).unwrap();
            assert_eq!(outputs["bits"].as_slice::<u32>().unwrap(), words);
        }
    }
}
