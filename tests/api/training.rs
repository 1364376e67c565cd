//! The trainer: its optimisers against PyTorch's, accumulation, bad losses and checkpoints.

use tilewright::{
    Attention, Constant, Error, Forward, Input, OnnxModel, Precision, Result, Tensor, TrainOptions, Trainer, Value,
    Weights, Window,
};

use crate::groups::TRIO;
use crate::writer::{layer, weight};
use crate::{GPU, PORTABLE, relative_error, vector};

fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::new(shape, Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() - 0.5))).unwrap()
}

/// With `is_noisy`, it has dropout and a batch norm.
fn trainer(options: &TrainOptions, is_noisy: bool) -> Trainer {
    let vectors =
        ["norm.weight", "norm.bias", "norm.running_mean", "norm.running_var"].map(|name| (name, vector([1.0_f32; 9])));
    let parameters = [("a", noise(&[6, 9], 1)), ("b", noise(&[9, 3], 2))]
        .into_iter()
        .chain(vectors.into_iter().filter(|_| is_noisy));
    let model = move |forward: &mut Forward| {
        let mut hidden = forward.input("x")?.matmul(forward.parameter("a")?).tanh();
        if is_noisy {
            hidden = forward.batch_norm("norm", hidden, 0.1, 1e-5).map(|own| forward.dropout(own, 0.3))?;
        }
        let error = hidden.matmul(forward.parameter("b")?) - forward.input("x")?.slice(1, ..3);
        forward.graph().output("loss", (error * error).mean(..));
        Ok(())
    };
    Trainer::new(&GPU, parameters, options, model).unwrap()
}

fn weights(trainer: &Trainer) -> Vec<f32> {
    trainer.parameters().unwrap().iter().flat_map(|(_, own)| own.to_vec::<f32>().unwrap()).collect()
}

fn learn(trainer: &mut Trainer, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let x = noise(&[8, 6], seed);
        _ = if seed % 3 == 0 {
            trainer.accumulate(&[("x", &x)])
        } else {
            trainer.step(&[("x", &x)]).map(|own| own.loss)
        }
        .unwrap();
    }
}

#[test]
fn accumulated_batches_are_one_large_batch() {
    let [mut whole, mut parts] = [(); 2].map(|()| trainer(&TrainOptions::sgd(0.5).momentum(0.9), false));
    for seed in 0..3 {
        let x = noise(&[12, 6], seed);
        let thirds =
            Vec::from_iter(x.as_slice::<f32>().unwrap().chunks(24).map(|own| Tensor::new([4, 6], own).unwrap()));
        thirds[..2].iter().for_each(|own| _ = parts.accumulate(&[("x", own)]).unwrap());
        let (a, b) = (whole.step(&[("x", &x)]).unwrap(), parts.step(&[("x", &thirds[2])]).unwrap());
        assert!(relative_error(&[a.loss, a.gradient_norm], &[b.loss, b.gradient_norm]) < 1e-5);
    }
    assert!(relative_error(&weights(&parts), &weights(&whole)) < 1e-5);
}

#[test]
fn a_parallel_step_goes_as_on_one_device() {
    let [mut alone, mut parallel] = [(); 2].map(|()| trainer(&TrainOptions::adamw(0.05).clip_norm(0.5), true));
    parallel.set_group(&TRIO).unwrap();
    for count in [3, 7, 1, 2] {
        let data = Vec::from_iter((0..count).map(|seed| noise(&[8, 6], 10 * count + seed)));
        let batches = Vec::from_iter(data.iter().map(|x| [("x", x as &dyn Input)]));
        let (last, earlier) = batches.split_last().unwrap();
        let wrong = [("y", &data[0] as &dyn Input)];
        assert!(parallel.step_parallel(&[last, &wrong]).is_err());
        parallel.accumulate(last).unwrap();
        [last].into_iter().chain(earlier).for_each(|own| _ = alone.accumulate(own).unwrap());
        let a = parallel.step_parallel(&Vec::from_iter(batches.iter().map(|own| &own[..]))).unwrap();
        let b = alone.step(last).unwrap();
        assert!(relative_error(&[a.loss, a.gradient_norm], &[b.loss, b.gradient_norm]) < 1e-5, "{a:?} and {b:?}");
    }
    // The running statistics come last.
    assert!(relative_error(&weights(&parallel)[..99], &weights(&alone)[..99]) < 1e-4);
}

#[test]
fn a_new_learning_rate_needs_no_new_pipeline_or_plan() {
    let (count, x) = (std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0)), vector([1.0_f32]));
    let built = count.clone();
    let model = move |forward: &mut Forward| {
        built.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        forward.graph().output("loss", forward.parameter("w")? * forward.input("x")?);
        Ok(())
    };
    let mut trainer = Trainer::new(&GPU, [("w", vector([0.0_f32]))], &TrainOptions::sgd(0.0), model).unwrap();
    for rate in [1.0, 0.5, 0.25] {
        trainer.set_learning_rate(rate).and_then(|()| trainer.step(&[("x", &x)])).unwrap();
    }
    assert_eq!((weights(&trainer), count.load(std::sync::atomic::Ordering::Relaxed)), (vec![-1.75], 1));
    assert!(trainer.set_learning_rate(f32::NAN).is_err());
}

#[test]
fn a_loss_that_is_not_finite_changes_nothing() {
    let mut trainer = trainer(&TrainOptions::adamw(0.1), true);
    let (good, bad) = (noise(&[8, 6], 1), Tensor::new([8, 6], [f32::NAN; 48]).unwrap());
    let stored = |trainer: &Trainer| {
        let all = Weights::from_bytes(tilewright::block_on(trainer.to_bytes_async(&[])).unwrap()).unwrap();
        Vec::from_iter(all.names().map(|name| all.get(name).unwrap().read().unwrap().as_bytes().to_vec()))
    };
    assert!(!trainer.step(&[("x", &good)]).unwrap().is_skipped);
    let before = stored(&trainer);
    let report = trainer.step(&[("x", &bad)]).unwrap();
    assert!(report.is_skipped && report.loss.is_nan() && stored(&trainer) == before);
    assert!(trainer.accumulate(&[("x", &bad)]).unwrap().is_nan() && trainer.step(&[("x", &good)]).unwrap().is_skipped);
    assert!(stored(&trainer) == before);
    learn(&mut trainer, 3..5);
    assert!(stored(&trainer) != before && weights(&trainer).iter().all(|own| own.is_finite()));
}

#[test]
fn a_step_that_was_dropped_is_not_taken_twice() {
    let (mut trainer, x) = (trainer(&TrainOptions::adamw(0.1), false), noise(&[8, 6], 1));
    let (checkpoint, batch) = (tilewright::block_on(trainer.to_bytes_async(&[])).unwrap(), [("x", &x as &dyn Input)]);
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let has_ended = Box::pin(trainer.step_async(&batch)).as_mut().poll(&mut context).is_ready();
    assert!(has_ended || matches!(trainer.step(&batch), Err(Error::StateSpoiled { .. })));
    trainer.restore(&Weights::from_bytes(checkpoint).unwrap()).unwrap();
    assert!(!trainer.step(&batch).unwrap().is_skipped && trainer.steps() == 1);
}

#[test]
fn an_index_out_of_range_changes_nothing() {
    let [mut clean, mut troubled] = [(); 2].map(|()| {
        let model = |forward: &mut Forward| {
            let logits = forward.parameter("table")?.gather(0, forward.input("rows")?);
            forward.graph().output("loss", logits.cross_entropy(forward.input("labels")?).mean(..));
            Ok(())
        };
        Trainer::new(&GPU, [("table", noise(&[5, 3], 1))], &TrainOptions::adamw(0.1), model).unwrap()
    });
    let (good, bad) = (vector([0, 2]), vector([1, 7]));
    for accumulates in [false, true, true, false] {
        let learn = |trainer: &mut Trainer, rows: &Tensor, labels: &Tensor| {
            let batch = [("rows", rows as &dyn Input), ("labels", labels)];
            if accumulates { trainer.accumulate(&batch) } else { trainer.step(&batch).map(|own| own.loss) }
        };
        assert!(matches!(learn(&mut troubled, &bad, &good), Err(Error::Data { .. })));
        assert!(matches!(learn(&mut troubled, &good, &bad), Err(Error::Data { .. })));
        assert_eq!(learn(&mut troubled, &good, &good).unwrap(), learn(&mut clean, &good, &good).unwrap());
    }
    assert_eq!(weights(&troubled), weights(&clean));
}

#[test]
fn a_resumed_run_ends_with_the_same_bits() {
    let (options, folder) = (TrainOptions::adamw(0.05).clip_norm(0.1).seed(7), tempfile::tempdir().unwrap());
    let (mut whole, path) = (trainer(&options, true), folder.path().join("run.safetensors"));
    learn(&mut whole, 0..9);
    // Before any step, after one, and with gradients that wait.
    for stop in [0, 3, 4] {
        let (mut first, mut second) = (trainer(&options, true), trainer(&options, true));
        learn(&mut first, 0..stop);
        first.save(&path, &[("epoch", "3")]).unwrap();
        learn(&mut second, 20..22);
        second.restore(&Weights::open(&path).unwrap()).unwrap();
        learn(&mut second, stop..9);
        assert!(weights(&second) == weights(&whole) && second.steps() == 6, "after {stop}");
    }
    let mut other_seed = trainer(&options.seed(8), true);
    learn(&mut other_seed, 0..9);
    assert!(weights(&other_seed) != weights(&whole));

    let checkpoint = Weights::open(&path).unwrap();
    assert_eq!(checkpoint.metadata_json()["epoch"], "3");
    let plain = Weights::from_bytes(Weights::encode(&whole.parameters().unwrap(), &[]).unwrap()).unwrap();
    for (mut other, file, cause) in [
        (trainer(&TrainOptions::sgd(0.1), true), &checkpoint, "it is a checkpoint of AdamW"),
        (trainer(&options, false), &checkpoint, "belong to no parameter"),
        (trainer(&options, true), &plain, "it is no checkpoint"),
    ] {
        let (before, error) = (weights(&other), other.restore(file).unwrap_err());
        assert!(
            matches!(error, Error::File { .. }) && error.to_string().contains(cause) && weights(&other) == before,
            "{error}"
        );
    }
}

/// What version 1 of the format is.
#[test]
fn a_stored_checkpoint_opens() {
    let tensors = [("w", 1.0_f32), ("tilewright.first_moments.w", 4.0), ("tilewright.gradients.w", 6.0)]
        .map(|(name, own)| (name, vector([own])));
    let counts =
        [("checkpoint", "1"), ("optimizer", "SGD with momentum"), ("steps", "5"), ("updates", "4"), ("batches", "11")];
    let waiting = [("waiting", "1"), ("waiting_loss", "3"), ("loss_scale", "2"), ("calm", "0")];
    let keys = Vec::from_iter(counts.iter().chain(&waiting).map(|(key, own)| (format!("tilewright.{key}"), *own)));
    let file = Weights::encode(&tensors, &Vec::from_iter(keys.iter().map(|(key, own)| (key.as_str(), *own)))).unwrap();
    let model = |forward: &mut Forward| forward.parameter("w").map(|w| forward.graph().output("loss", w));
    let mut trainer =
        Trainer::new(&GPU, [("w", vector([0.0_f32]))], &TrainOptions::sgd(1.0).momentum(0.5), model).unwrap();
    trainer.restore(&Weights::from_bytes(file).unwrap()).unwrap();
    assert_eq!((trainer.step(&[]).unwrap().loss, weights(&trainer), trainer.steps()), (2.0, vec![-3.0], 6));
}

#[test]
fn half_precision_finds_its_loss_scale() {
    let scaled = |precision, size: f32| {
        let model = move |forward: &mut Forward| {
            let y = forward.input("x")?.matmul(forward.parameter("w")?).tanh();
            forward.graph().output("loss", y.sum(..) * size);
            Ok(())
        };
        let mut own =
            Trainer::new(&GPU, [("w", noise(&[8, 8], 1))], &TrainOptions::sgd(0.1 / size).precision(precision), model)
                .unwrap();
        let skipped = (0..20).take_while(|_| own.step(&[("x", &noise(&[8, 8], 2))]).unwrap().is_skipped).count();
        (skipped, weights(&own))
    };
    // Unscaled, the first gradients would round to zero. The second overflow at first.
    for (size, skips) in [(1e-8, 0..1), (100.0, 5..10)] {
        let ((skipped, half), (_, full)) = (scaled(Precision::F16, size), scaled(Precision::F32, size));
        assert!(skips.contains(&skipped) && relative_error(&half, &full) < 3e-3, "{size}: {skipped}");
    }
}

#[test]
fn an_onnx_model_trains_by_its_constants() {
    let onnx = OnnxModel::from_bytes(layer(|w| weight("w", w))).unwrap();
    let parameters = onnx.parameters();
    assert_eq!(parameters.len(), 1);
    let model = move |forward: &mut Forward| {
        let y = onnx.apply(forward.graph(), &[("x", forward.input("x")?)])?["y"];
        forward.graph().output("loss", y.sum(..));
        Ok(())
    };
    let mut trainer = Trainer::new(&GPU, parameters, &TrainOptions::sgd(1.0 / 512.0), model).unwrap();
    let x = Tensor::new([1, 128], [1.0_f32; 128]).unwrap();
    assert_eq!([(); 2].map(|()| trainer.step(&[("x", &x)]).unwrap().loss), [64.0, 48.0]);
}

#[test]
fn mistakes_are_named() {
    let step = |parameter: Tensor, model: fn(&mut Forward) -> Result<()>| {
        let mut trainer = Trainer::new(&GPU, [("w", parameter)], &TrainOptions::sgd(0.1), model)?;
        trainer.step(&[]).map(drop)
    };
    type Model = fn(&mut Forward) -> Result<()>;
    let all: [(Tensor, Model, &str); 5] = [
        (vector([1]), |_| Ok(()), "a parameter is one or more floats"),
        (vector([1.0_f32]), |_| Ok(()), "must have an output of that name"),
        (vector([1.0_f32]), |own| own.parameter("v").map(drop), "no such parameter"),
        (vector([1.0_f32; 2]), |own| own.parameter("w").map(|w| own.graph().output("loss", w)), "one number"),
        (
            vector([1.0_f32]),
            |own| own.parameter("w").map(|w| own.graph().output("loss", w.floor())),
            "none of the parameters",
        ),
    ];
    for (parameter, model, cause) in all {
        let error = step(parameter, model).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    let (parameters, reads) = ([("w", vector([1.0_f32]))], |own: &mut Forward| own.input("labels").map(drop));
    let mut trainer = Trainer::new(&GPU, parameters, &TrainOptions::sgd(0.1), reads).unwrap();
    let error = trainer.step(&[("label", &vector([1]))]).unwrap_err().to_string();
    assert!(error.contains("\"labels\"") && error.ends_with("was given \"label\""), "{error}");
}

fn linear<'g>(forward: &Forward<'g>, name: &str, x: Value<'g>) -> Result<Value<'g>> {
    Ok(x.matmul(forward.parameter(&format!("{name}weight"))?.transpose(0, 1))
        + forward.parameter(&format!("{name}bias"))?)
}

fn cnn<'g>(forward: &mut Forward<'g>, x: Value<'g>) -> Result<Value<'g>> {
    let conv = |forward: &Forward<'g>, name: &str, x: Value<'g>, window: Window| {
        let bias = forward.parameter(&format!("{name}.bias"))?.unsqueeze(1).unsqueeze(1);
        Result::Ok(x.conv(forward.parameter(&format!("{name}.weight"))?, &window) + bias)
    };
    let x = conv(forward, "0", x, Window::default().padding([1]))?;
    let x = forward.batch_norm("1", x, 0.1, 1e-5)?.relu().max_pool([2, 2], &Window::default().stride([2]));
    linear(forward, "7.", conv(forward, "4", x, Window::default().stride([2]))?.relu().reshape([7, 24]))
}

fn transformer<'g>(forward: &mut Forward<'g>, tokens: Value<'g>) -> Result<Value<'g>> {
    let norm = |name: &str, x: Value<'g>| {
        Result::Ok(
            x.layer_norm(1e-5) * forward.parameter(&format!("{name}.weight"))?
                + forward.parameter(&format!("{name}.bias"))?,
        )
    };
    let mut x = forward.parameter("tokens.weight")?.gather(0, tokens);
    let all =
        linear(forward, "layer.self_attn.in_proj_", norm("layer.norm1", x)?)?.reshape([5, 9, 6, 12]).transpose(1, 2);
    let [queries, keys, values] = [0, 2, 4].map(|first| all.slice(1, first..first + 2));
    let attended =
        queries.attention(keys, values, &Attention::default().causal(true)).transpose(1, 2).reshape([5, 9, 24]);
    x += linear(forward, "layer.self_attn.out_proj.", attended)?;
    x += linear(forward, "layer.linear2.", linear(forward, "layer.linear1.", norm("layer.norm2", x)?)?.gelu())?;
    linear(forward, "head.", norm("norm", x)?)
}

/// `tests/conformance/training.py` has PyTorch's side.
#[test]
#[ignore = "needs the references"]
fn twenty_steps_follow_pytorch() -> Result<()> {
    type Network = for<'g> fn(&mut Forward<'g>, Value<'g>) -> Result<Value<'g>>;
    let all: [(&str, Network, _); 2] = [
        ("cnn", cnn, TrainOptions::sgd(0.05).momentum(0.9).weight_decay(0.01)),
        ("transformer", transformer, TrainOptions::adamw(0.01).weight_decay(0.1)),
    ];
    for ((name, network, options), gpu) in all.into_iter().flat_map(|own| [(own, &*GPU), (own, &*PORTABLE)]) {
        let [start, steps] = ["", "-steps"]
            .map(|end| Weights::open(crate::references::folder().join(format!("training/{name}{end}.safetensors"))));
        let (start, steps) = (start?, steps?);
        let parameters =
            start.names().map(|name| Ok((name, start.get(name)?))).collect::<Result<Vec<(_, Constant)>>>()?;
        let mut trainer = Trainer::new(gpu, parameters, &options.clip_norm(2.0), move |forward| {
            let (x, y) = (forward.input("x")?.squeeze(0), forward.input("y")?.squeeze(0));
            network(forward, x).map(|logits| forward.graph().output("loss", logits.cross_entropy(y).mean(..)))
        })?;
        for (step, expected) in steps.get("losses")?.read()?.to_vec::<f32>()?.into_iter().enumerate() {
            let (x, y) = (
                steps.rows("x", step % 20..step % 20 + 1)?.read()?,
                steps.rows("y", step % 20..step % 20 + 1)?.read()?,
            );
            let batch = [("x", &x as &dyn Input), ("y", &y)];
            let loss = if step < 20 {
                trainer.step(&batch)?.loss
            } else {
                trainer.evaluate(&batch)?["loss"].as_slice::<f32>()?[0]
            };
            assert!((loss - expected).abs() < 1e-3, "{name}, step {step}: {loss}, not {expected}");
        }
    }
    Ok(())
}
