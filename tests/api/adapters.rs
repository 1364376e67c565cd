//! LoRA adapters, against weights that have them merged in, and against PEFT.

use serde_json::json;
use tilewright::{Format, LanguageModel, LanguageOptions, Lora, Precision, Weights};

use crate::llama::{Llama, VOCABULARY, greedy, random_text};
use crate::{GPU, fresh_gpu, relative_error};

const RANK: usize = 4;

/// An adapter in GGUF for some matrices, which is merged into `llama`.
fn merge(llama: &mut Llama, names: &[&str]) -> Llama {
    let mut adapter =
        Llama { metadata: json!({ "adapter.type": "lora", "adapter.lora.alpha": 2 }), tensors: [].into() };
    let mut rng = fastrand::Rng::with_seed(names.len() as u64);
    for name in names.iter().map(|name| format!("{name}.weight")) {
        let (shape, weight) = llama.tensors.get_mut(&name).unwrap();
        let [b, a] = [shape[0], shape[1]].map(|len| Vec::from_iter((0..len * RANK).map(|_| rng.f32() - 0.5)));
        for (at, own) in weight.iter_mut().enumerate() {
            *own += (0..RANK).map(|r| b[at / shape[1] * RANK + r] * a[r * shape[1] + at % shape[1]]).sum::<f32>() * 2.0
                / RANK as f32;
        }
        adapter.tensors.extend([
            (format!("{name}.lora_a"), (vec![RANK, shape[1]], a)),
            (format!("{name}.lora_b"), (vec![shape[0], RANK], b)),
        ]);
    }
    adapter
}

fn lora(adapter: &Llama) -> tilewright::Result<Lora> {
    Lora::from_gguf(&Weights::from_bytes(adapter.gguf())?)
}

/// Those of a prefill, and of a step.
fn logits(model: &mut LanguageModel, text: &[u32]) -> Vec<f32> {
    [text.len() - 1, text.len()].map(|len| model.logits(&text[..len], 1).unwrap().to_vec().unwrap()).concat()
}

#[test]
fn an_adapter_is_as_if_merged_and_uploads_no_weight_again() {
    let (gpu, text, llama) = (fresh_gpu(), random_text(9, 1), || Llama::random(2, VOCABULARY));
    let mut base = llama().load(&gpu);
    logits(&mut base, &text);
    base.on_progress(|progress| {
        assert!(progress.task != tilewright::Task::Uploading || progress.total < 12 << 10, "{progress:?}")
    });
    for names in [
        &["blk.0.attn_q", "blk.0.attn_v", "blk.1.ffn_up"][..],
        &["blk.1.attn_k", "blk.1.attn_v", "blk.1.attn_output", "blk.0.ffn_down"],
    ] {
        let mut merged = llama();
        let mut model = base.with_lora(&lora(&merge(&mut merged, names)).unwrap()).unwrap();
        assert!(relative_error(&logits(&mut model, &text), &merged.logits(&text, 2)) < 1e-4);
        assert!(relative_error(&logits(&mut base, &text), &llama().logits(&text, 2)) < 1e-4);

        let mut conversation = model.conversation();
        conversation.generate(&text, &greedy(1)).unwrap().text().unwrap();
        let saved = tilewright::block_on(conversation.to_bytes_async()).unwrap();
        assert!(tilewright::block_on(base.restore_async(&saved)).unwrap_err().to_string().contains("with a LoRA"));
    }
}

#[test]
fn an_adapter_goes_over_packed_weights() {
    let (text, mut merged) = (random_text(9, 1), Llama::random(1, VOCABULARY));
    let options = LanguageOptions::default().quantize(Format::Q8_0);
    let mut base = LanguageModel::new(&GPU, &merged.checkpoint().unwrap(), &options).unwrap();
    let mut model = base.with_lora(&lora(&merge(&mut merged, &["blk.0.attn_v", "blk.0.ffn_gate"])).unwrap()).unwrap();
    let [with, without] =
        [&mut model, &mut base].map(|own| relative_error(&logits(own, &text), &merged.logits(&text, 2)));
    assert!(with < 0.03 && without > 0.2, "{with} and {without}");
}

#[test]
fn an_adapter_that_does_not_fit_is_refused() {
    let model = Llama::random(1, VOCABULARY).load(&GPU);
    let refusal = |adapter: &Llama| lora(adapter).and_then(|own| model.with_lora(&own)).unwrap_err().to_string();
    assert!(
        refusal(&merge(&mut Llama::random(2, VOCABULARY), &["blk.1.attn_q"]))
            .contains("blk.1.attn_q, which is no linear layer")
    );
    assert!(refusal(&Llama::random(1, VOCABULARY)).contains("no LoRA"));
    let mut adapter = merge(&mut Llama::random(1, VOCABULARY), &["blk.0.attn_k"]);
    adapter.tensors.insert("blk.0.attn_k.weight.lora_b".into(), (vec![64, RANK], vec![0.0; 64 * RANK]));
    assert!(refusal(&adapter).contains("for another model"));
    adapter.tensors.remove("blk.0.attn_k.weight.lora_a");
    assert!(refusal(&adapter).contains("lora_a"));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("adapter_config.json"), r#"{"peft_type": "LORA", "use_dora": true}"#).unwrap();
    assert!(Lora::open(folder.path()).unwrap_err().to_string().contains("use_dora"));
}

#[test]
#[ignore = "needs the references"]
fn the_references_adapters_agree_with_peft() {
    let folder = crate::references::folder();
    let expected = Weights::open(folder.join("adapters.safetensors")).unwrap();
    let cases = [
        ("llama-biases", "", "adapter"),
        ("llama-biases", "", "adapter.gguf"),
        ("llama-biases", "f32.gguf", "adapter/adapter_model.safetensors"),
        ("llama-biases", "f32.gguf", "adapter.gguf"),
        ("phi3", "", "adapter"),
        ("qwen3.5", "", "adapter"),
    ];
    for (name, file, adapter) in cases {
        let base = crate::conversations::load(
            &GPU,
            &format!("{name}/{file}"),
            LanguageOptions::default().precision(Precision::F32),
        );
        let mut model = base.with_lora(&Lora::open(folder.join(name).join(adapter)).unwrap()).unwrap();
        let [text, answers] =
            ["text", "logits"].map(|part| expected.get(&format!("{name}.{part}")).unwrap().read().unwrap());
        let error = relative_error(&logits(&mut model, text.as_slice().unwrap()), answers.as_slice().unwrap());
        assert!(error < 1e-4, "{error} for {name}/{file} with {adapter}");
    }
}
