//! A language model whose layers lie on several devices does what it does on one.

use tilewright::{Checkpoint, Error, Gpu, GpuOptions, Group, LanguageModel, LanguageOptions, Precision};

use crate::app::App;
use crate::batches::check_against_alone;
use crate::command::tilewright;
use crate::forks::{check_copies, go_on};
use crate::groups::{PAIR, TRIO};
use crate::llama::{Llama, VOCABULARY, greedy, ids, random_text};
use crate::{GPU, fresh_gpu, kept, references, relative_error};

fn split(group: &Group, checkpoint: &Checkpoint) -> LanguageModel {
    LanguageModel::split(group, checkpoint, &LanguageOptions::default().chunk(4).precision(Precision::F32)).unwrap()
}

#[test]
fn it_gives_the_hosts_logits_and_one_devices_tokens() {
    let (llama, text) = (Llama::random(3, VOCABULARY), random_text(41, 1));
    let (mut model, mut whole) = (split(&TRIO, &llama.checkpoint().unwrap()), llama.load(&GPU));
    let expected = ids(whole.generate(&text, &greedy(8)));
    assert_eq!(ids(model.generate(&text, &greedy(8))), expected);
    assert!(relative_error(model.logits(&text, 2).unwrap().as_slice().unwrap(), &llama.logits(&text, 2)) < 1e-4);
    assert_eq!(ids(whole.generate(&text, &greedy(8).draft_model(&model))), expected);

    let mut conversation = model.conversation();
    go_on(&mut conversation, &text);
    let mut restored =
        whole.restore(tilewright::block_on(conversation.to_bytes_async()).map(save).unwrap().path()).unwrap();
    assert_eq!(go_on(&mut restored, &[5]), go_on(&mut conversation, &[5]));
}

fn save(bytes: Vec<u8>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).map(|()| file).unwrap()
}

#[test]
fn conversations_and_batches_work_as_on_one() {
    let mut model = split(&PAIR, &Llama::random(2, VOCABULARY).checkpoint().unwrap());
    check_copies(&model, 20);
    check_against_alone(&mut model, 5, 12);
}

#[test]
#[ignore = "needs the references"]
fn each_kind_of_layer_can_be_split() {
    // Its second layer's keys serve the fourth, so only its first can be apart from the rest.
    let sharing = Checkpoint::open(references::folder().join("gemma4")).unwrap();
    assert!(sharing.split(&LanguageOptions::default(), &[None; 3]).is_err());
    let text = Vec::from_iter(random_text(37, 2).iter().map(|own| own % 200));
    for name in ["gemma4", "gemma4-experts", "qwen3.5", "lfm2/f32.gguf"] {
        let checkpoint = Checkpoint::open(references::folder().join(name)).unwrap();
        let [mut whole, mut model] = [&Group::from(&*GPU), &PAIR].map(|group| split(group, &checkpoint));
        assert_eq!(ids(model.generate(&text, &greedy(6))), ids(whole.generate(&text, &greedy(6))), "{name}");
        let [got, expected] =
            [&mut model, &mut whole].map(|own| own.logits(&text, 1).unwrap().to_vec::<f32>().unwrap());
        assert!(relative_error(&got, &expected) < 1e-4, "{name}");
    }
}

#[test]
fn each_device_holds_its_own_share_and_the_profile_shows_the_crossing() {
    let (checkpoint, options) = (Llama::random(8, VOCABULARY).checkpoint().unwrap(), LanguageOptions::default());
    let layers = |options: &LanguageOptions, room: &[Option<u64>]| {
        checkpoint.split(options, room).map(|all| Vec::from_iter(all.into_iter().map(|own| own.layers.len())))
    };
    assert_eq!(layers(&options, &[Some(1), None]).unwrap(), [4, 4]);
    assert_eq!(layers(&options, &[Some(1 << 30), Some(2 << 30)]).unwrap(), [2, 6]);
    assert_eq!(layers(&options.clone().split([1.0, 1e9, 1.0]), &[None; 3]).unwrap(), [1, 6, 1]);
    assert!(layers(&options, &[None; 9]).is_err() && layers(&options.clone().split([1.0, 0.0]), &[None; 2]).is_err());

    let (group, options) = (Group::new([fresh_gpu(), fresh_gpu()]).unwrap(), options.split([3.0, 1.0]).context(8));
    let profile = LanguageModel::split(&group, &checkpoint, &options).unwrap().profile(&[1, 2], 1).unwrap();
    assert!(profile.between_devices.bytes > 0 && profile.dispatches.last().unwrap().device == 1);
    let shares = checkpoint.split(&options, &[None; 2]).unwrap();
    for (gpu, share) in group.gpus().iter().zip(&shares) {
        assert!(
            (share.memory.weights..share.memory.total()).contains(&gpu.usage().peak_bytes),
            "{share:?}, {:?}",
            gpu.usage()
        );
    }
    assert!(shares[0].layers == (0..6) && 2 * group.gpus()[1].usage().peak_bytes < group.gpus()[0].usage().peak_bytes);
}

#[test]
fn a_device_that_is_full_or_lost_is_named() {
    let (checkpoint, text) = (Llama::random(2, VOCABULARY).checkpoint().unwrap(), random_text(30, 3));
    let failure = |model: &mut LanguageModel| model.generate(&text, &greedy(3)).unwrap().find_map(Result::err);
    for rank in 0..2 {
        let with =
            |odd: Gpu| Group::new([0, 1].map(|own| if own == rank { odd.clone() } else { GPU.clone() })).unwrap();
        let small = kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(1 << 12)));
        let (full, app) = (failure(&mut split(&with(small), &checkpoint)).unwrap(), App::plain());
        let mut model = split(&with(app.gpu.clone()), &checkpoint);
        app.device.destroy();
        assert!(matches!(full, Error::OverBudget { .. }), "{full}");
        for error in [full, failure(&mut model).unwrap()] {
            assert!(error.to_string().contains(&format!("device {rank} (")), "{error}");
        }
    }
}

#[test]
fn the_command_splits_and_shows_that() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    std::fs::write(&path, Llama::random(4, VOCABULARY).gguf()).unwrap();
    let run = |words: &str| tilewright(&words.replace("MODEL", path.to_str().unwrap()), &[]);
    let generate = "generate MODEL --raw --prompt abc --temperature 0 --max-tokens 5";
    let [whole, parts] = ["0", "0,0 --split 3,1"].map(|adapters| run(&format!("{generate} --adapter {adapters}")));
    assert_eq!((parts.0, parts.1), (0, whole.1), "{}", parts.2);
    let notes = |said: &str| said.matches("software adapter").count();
    assert_eq!(notes(&parts.2), notes(&whole.2), "{}", parts.2);
    let document: serde_json::Value =
        run("inspect MODEL --json --adapter 0,0 --memory-budget 1GB,3GB").1.parse().unwrap();
    assert_eq!(document["split"][1]["layers"], serde_json::json!([1, 4]));
    let total = document["memory"]["total_bytes"].as_u64().unwrap();
    for (flags, can_run) in
        [(format!("{total}"), true), (format!("{}", total - 1), false), ("1GB,1kB --adapter 0,0".into(), false)]
    {
        let document: serde_json::Value =
            run(&format!("inspect MODEL --json --memory-budget {flags}")).1.parse().unwrap();
        assert!(document["can_run"] == can_run && document["memory"].is_object(), "{flags}: {}", document["problem"]);
    }
    for (words, cause) in [
        ("demo --adapter 0,0", "names several"),
        ("inspect MODEL --adapter 0,", "names is empty"),
        (&format!("{generate} --split 1,1"), "devices, 1, not"),
    ] {
        assert!(run(words).2.contains(cause), "{words}");
    }
}
