//! Jobs that decode together give what each gives alone.

use std::collections::BTreeMap;

use tilewright::{
    Batch, BatchEvent, Cancel, GenerateOptions, Gpu, GpuOptions, Grammar, LanguageModel, LanguageOptions, StopReason,
    Token,
};

use crate::llama::{Llama, VOCABULARY, greedy, ids, random_text};
use crate::{GPU, PORTABLE, fresh_gpu, kept};

type Answers = BTreeMap<usize, Vec<Token>>;

fn step(batch: &mut Batch, answers: &mut Answers) {
    for (member, event) in batch.step() {
        match event {
            BatchEvent::Token(token) => answers.entry(member).or_default().push(token),
            BatchEvent::Failed(error) => panic!("{error}"),
            _ => {}
        }
    }
}

fn finish(batch: &mut Batch) -> Answers {
    let mut answers = Answers::new();
    while !batch.is_idle() {
        step(batch, &mut answers);
    }
    answers
}

/// They join at different times, some with a shared start, and every third leaves early and goes on alone.
pub fn check_against_alone(model: &mut LanguageModel, count: usize, longest: usize) {
    let (mut rng, start) = (fastrand::Rng::with_seed(1), random_text(40, 0));
    let jobs = Vec::from_iter((0..count).map(|number| {
        let prompt = [&start[..[0, 40][number % 2]], &random_text(rng.usize(1..30), number as u64 + 1)].concat();
        let options =
            greedy(if number < 2 { longest } else { rng.usize(2..20) }).seed(number as u64).log_probabilities(1);
        let options = match number % 5 {
            0 => options,
            1 => options.temperature(1.0).top_k(0).top_p(1.0),
            2 => options.temperature(0.8).frequency_penalty(1.0).min_p(0.1),
            3 => options.temperature(1.5).grammar(&Grammar::regex("[a-k]+")),
            _ => options.temperature(0.8).draft_ngrams(),
        };
        (prompt, options)
    }));
    let (mut batch, mut answers, mut left) = (Batch::default(), Answers::new(), Vec::new());
    for (number, (prompt, options)) in jobs.iter().enumerate() {
        batch.join(model.job(prompt, options).unwrap());
        (0..number % 3).for_each(|_| step(&mut batch, &mut answers));
        left.extend((number % 3 == 2 && number > 4).then(|| (number - 3, batch.leave(number - 3).unwrap())));
    }
    finish(&mut batch).into_iter().for_each(|(member, rest)| answers.entry(member).or_default().extend(rest));
    for (member, (prompt, options)) in jobs.iter().enumerate() {
        let alone = Vec::from_iter(model.generate(prompt, options).unwrap().map(Result::unwrap));
        let (own, has_left) = (answers.remove(&member).unwrap_or_default(), left.iter().any(|own| own.0 == member));
        assert!(own.len() == alone.len() || has_left, "{member}");
        for (own, alone) in own.iter().zip(alone) {
            let [a, b] = [own, &alone].map(|token| token.log_probabilities.as_ref().unwrap().own);
            assert!(own.id == alone.id && (a - b).abs() < 1e-3, "{member}: {own:?}, not {alone:?}");
        }
    }
    left.extend([0, 1].map(|member| (member, batch.leave(member).unwrap())));
    for (member, mut conversation) in left.into_iter().filter(|own| !own.1.tokens().is_empty()) {
        let text = [conversation.tokens(), &[5]].concat();
        let generation = conversation.generate(&text, &greedy(4)).unwrap();
        assert!(member > 1 || generation.reused_tokens() >= text.len() - 2, "{member}");
        assert_eq!(ids(Ok(generation)), ids(model.generate(&text, &greedy(4))), "{member}");
    }
}

#[test]
fn an_answer_does_not_depend_on_its_neighbours() {
    // The longest outgrow their places in the pool.
    check_against_alone(&mut Llama::random(2, VOCABULARY).load(&GPU), 20, 300);
    check_against_alone(&mut Llama::random(1, VOCABULARY).load(&PORTABLE), 6, 9);
}

#[test]
#[ignore = "needs the references"]
fn conversations_of_each_kind_of_layer_decode_together() {
    for name in ["gemma4", "qwen3.5-experts", "lfm2", "gpt-oss", "ministral3"] {
        check_against_alone(&mut crate::conversations::load(&GPU, name, LanguageOptions::default().chunk(32)), 9, 80);
    }
}

#[test]
fn prompts_share_their_start_and_a_member_can_be_cancelled() {
    let (model, mut batch, cancel) = (Llama::random(1, VOCABULARY).load(&GPU), Batch::default(), Cancel::default());
    let job = |seed, options: &GenerateOptions| {
        model.job(&[random_text(100, 0), random_text(5, seed)].concat(), options).unwrap()
    };
    let [first, second] = [job(1, &greedy(500).cancel(&cancel)), job(2, &greedy(9))].map(|job| batch.join(job));
    (0..4).for_each(|_| _ = batch.step());
    let third = batch.join(job(3, &greedy(2)));
    batch.step();
    cancel.cancel();
    assert!(matches!(batch.step()[0], (0, BatchEvent::Ended(StopReason::Cancelled))));
    finish(&mut batch);
    assert_eq!([first, second, third].map(|own| batch.reused_tokens(own).unwrap()), [0, 100, 100]);
}

#[test]
fn more_jobs_than_lanes_and_too_little_memory_for_a_pool_change_nothing() {
    let (llama, gpu) = (Llama::random(1, VOCABULARY), fresh_gpu());
    let run = |model: &LanguageModel, count: u64, options: GenerateOptions| {
        let mut batch = Batch::default();
        (0..count).for_each(|seed| _ = batch.join(model.job(&random_text(3, seed), &options).unwrap()));
        Vec::from_iter(finish(&mut batch).into_values().map(|own| Vec::from_iter(own.iter().map(|token| token.id))))
    };
    let mut model = llama.load(&gpu);
    let alone = Vec::from_iter((0..67).map(|seed| ids(model.generate(&random_text(3, seed), &greedy(12)))));
    let budget = gpu.usage().peak_bytes + (200 << 10);
    assert_eq!(run(&model, 67, greedy(12)), alone);
    let cramped = kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(budget)));
    assert_eq!(run(&llama.load(&cramped), 2, greedy(12)), alone[..2]);
}
