//! Tiny Llamas, as GGUF files, and what they compute on the host.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tilewright::{Checkpoint, GenerateOptions, Generation, Gpu, LanguageModel, LanguageOptions, Weights};

const HIDDEN_SIZE: usize = 64;
const HEAD_DIM: usize = 16;
const INTERMEDIATE_SIZE: usize = 96;
pub const END: u32 = 2;
const FIRST_BYTE: u32 = 3;
/// Three special tokens, one for each byte, and a space.
pub const VOCABULARY: usize = 260;

pub fn token_of(byte: u8) -> u32 {
    FIRST_BYTE + u32::from(byte)
}

pub fn greedy(tokens: usize) -> GenerateOptions {
    GenerateOptions::default().temperature(0.0).end_tokens([]).max_tokens(tokens)
}

pub fn ids(generation: tilewright::Result<Generation>) -> Vec<u32> {
    generation.unwrap().map(|token| token.unwrap().id).collect()
}

pub fn random_text(len: usize, seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.u32(FIRST_BYTE..VOCABULARY as u32)).collect()
}

pub struct Llama {
    pub metadata: Json,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Llama {
    /// Four heads share two of keys. The embedding table is also the head.
    pub fn random(layers: usize, vocabulary: usize) -> Self {
        let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
        let tokens: Vec<_> =
            ["<unk>", "<s>", "</s>"].map(String::from).into_iter().chain(bytes).chain(["▁".into()]).collect();
        let kinds = [&[2, 3, 3][..], &[6; 256], &[1]].concat();
        let metadata = json!({
            "general.architecture": "llama",
            "llama.block_count": layers,
            "llama.context_length": 1024,
            "llama.embedding_length": HIDDEN_SIZE,
            "llama.feed_forward_length": INTERMEDIATE_SIZE,
            "llama.attention.head_count": 4,
            "llama.attention.head_count_kv": 2,
            "llama.attention.layer_norm_rms_epsilon": 1e-9,
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": kinds,
            "tokenizer.ggml.bos_token_id": 1,
            "tokenizer.ggml.eos_token_id": END,
            "tokenizer.ggml.add_space_prefix": false,
            "tokenizer.chat_template": "{% for message in messages %}{{ message.role[0] }}:{{ message.content }}{% endfor %}a:",
        });
        let layer = [
            ("attn_norm", vec![HIDDEN_SIZE]),
            ("attn_q", vec![HIDDEN_SIZE, HIDDEN_SIZE]),
            ("attn_k", vec![2 * HEAD_DIM, HIDDEN_SIZE]),
            ("attn_v", vec![2 * HEAD_DIM, HIDDEN_SIZE]),
            ("attn_output", vec![HIDDEN_SIZE, HIDDEN_SIZE]),
            ("ffn_norm", vec![HIDDEN_SIZE]),
            ("ffn_gate", vec![INTERMEDIATE_SIZE, HIDDEN_SIZE]),
            ("ffn_up", vec![INTERMEDIATE_SIZE, HIDDEN_SIZE]),
            ("ffn_down", vec![HIDDEN_SIZE, INTERMEDIATE_SIZE]),
        ];
        let mut shapes =
            vec![("token_embd".into(), vec![vocabulary, HIDDEN_SIZE]), ("output_norm".into(), vec![HIDDEN_SIZE])];
        shapes.extend((0..layers).flat_map(|n| layer.clone().map(|(name, shape)| (format!("blk.{n}.{name}"), shape))));
        let mut rng = fastrand::Rng::with_seed(0);
        let fill = |(name, shape): (String, Vec<usize>)| {
            let mean = if shape.len() == 1 { 1.0 } else { 0.0 };
            let values = (0..shape.iter().product()).map(|_| mean + (rng.f32() - 0.5) * 0.6).collect();
            (format!("{name}.weight"), (shape, values))
        };
        Self { metadata, tensors: shapes.into_iter().map(fill).collect() }
    }

    /// Sees only the last token. Each rule is that token, a next one and its logit. Other logits are -32.
    pub fn with_rules(rules: &[(u32, u32, f32)]) -> Self {
        let vocabulary = rules.iter().map(|rule| rule.1 as usize + 1).fold(VOCABULARY, usize::max);
        let mut model = Self::random(1, vocabulary);
        model.tensors.values_mut().for_each(|(shape, values)| values.fill(if shape.len() == 1 { 1.0 } else { 0.0 }));
        // Each token's embedding is one axis, which the last norm makes 8 long.
        let axis = |token: u32| rules.iter().position(|rule| rule.0 == token).unwrap_or(HIDDEN_SIZE - 1);
        let table = &mut model.tensors.get_mut("token_embd.weight").unwrap().1;
        table.chunks_mut(HIDDEN_SIZE).zip(0..).for_each(|(row, token)| row[axis(token)] = 1.0);
        let mut head = vec![-4.0; vocabulary * HIDDEN_SIZE];
        rules.iter().for_each(|&(last, next, logit)| head[next as usize * HIDDEN_SIZE + axis(last)] = logit / 8.0);
        model.tensors.insert("output.weight".into(), (vec![vocabulary, HIDDEN_SIZE], head));
        model
    }

    /// After a colon, spells `text`, in which no byte may come twice, and ends.
    pub fn saying(text: &str) -> Self {
        let tokens: Vec<u32> = format!(":{text}").bytes().map(token_of).chain([END]).collect();
        Self::with_rules(&tokens.windows(2).map(|pair| (pair[0], pair[1], 0.0)).collect::<Vec<_>>())
    }

    /// The same, with a new token for each of `pieces`. Those that start with `<|` are special.
    pub fn reciting(pieces: &[&str]) -> Self {
        let tokens =
            Vec::from_iter([token_of(b':')].into_iter().chain((VOCABULARY as u32..).take(pieces.len())).chain([END]));
        let mut model = Self::with_rules(&Vec::from_iter(tokens.windows(2).map(|pair| (pair[0], pair[1], 0.0))));
        for &piece in pieces {
            model.metadata["tokenizer.ggml.tokens"].as_array_mut().unwrap().push(piece.into());
            model.metadata["tokenizer.ggml.token_type"]
                .as_array_mut()
                .unwrap()
                .push(json!(if piece.starts_with("<|") { 3 } else { 1 }));
        }
        model
    }

    pub fn load(&self, gpu: &Gpu) -> LanguageModel {
        LanguageModel::new(gpu, &self.checkpoint().unwrap(), &LanguageOptions::default()).unwrap()
    }

    pub fn checkpoint(&self) -> tilewright::Result<Checkpoint> {
        Checkpoint::from_gguf(&Weights::from_bytes(self.gguf())?)
    }

    pub fn gguf(&self) -> Vec<u8> {
        let metadata = self.metadata.as_object().unwrap();
        let mut file = [b"GGUF\x03\0\0\0", &count(self.tensors.len())[..], &count(metadata.len())].concat();
        for (key, value) in metadata {
            let (kind, bytes) = encoded(value);
            file.extend([text(key), kind.to_le_bytes().into(), bytes].concat());
        }
        let mut data = Vec::new();
        for (name, (shape, values)) in &self.tensors {
            file.extend(text(name).into_iter().chain((shape.len() as u32).to_le_bytes()));
            file.extend(shape.iter().rev().flat_map(|&size| count(size)).chain([0; 4]).chain(count(data.len())));
            data.extend_from_slice(bytemuck::cast_slice(values));
        }
        file.resize(file.len().next_multiple_of(32), 0);
        [file, data].concat()
    }

    /// The logits after each of the `last` tokens.
    pub fn logits(&self, text: &[u32], last: usize) -> Vec<f32> {
        let weight = |name: &str| &self.tensors[&format!("{name}.weight")].1;
        let times = |name: &str, x: &[f32]| weight(name).chunks(x.len()).map(|row| dot(row, x)).collect::<Vec<_>>();
        let norm = |name: &str, x: &[f32]| {
            let size = (dot(x, x) / HIDDEN_SIZE as f32).sqrt();
            x.iter().zip(weight(name)).map(|(x, gain)| x / size * gain).collect::<Vec<_>>()
        };
        let add = |x: &mut [f32], y: Vec<f32>| x.iter_mut().zip(y).for_each(|(x, y)| *x += y);

        let embedding = |&token: &u32| weight("token_embd")[token as usize * HIDDEN_SIZE..][..HIDDEN_SIZE].to_vec();
        let mut rows: Vec<Vec<f32>> = text.iter().map(embedding).collect();
        for layer in 0..self.metadata["llama.block_count"].as_u64().unwrap() {
            let (name, mut cache) = (|part| format!("blk.{layer}.{part}"), Vec::new());
            for (position, x) in rows.iter_mut().enumerate() {
                let [query, key, value] =
                    ["attn_q", "attn_k", "attn_v"].map(|part| times(&name(part), &norm(&name("attn_norm"), x)));
                cache.push([rope(&key, position), value]);
                add(x, times(&name("attn_output"), &attended(&rope(&query, position), &cache)));
                let [gate, up] = ["ffn_gate", "ffn_up"].map(|part| times(&name(part), &norm(&name("ffn_norm"), x)));
                let hidden: Vec<f32> =
                    gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
                add(x, times(&name("ffn_down"), &hidden));
            }
        }
        rows[text.len() - last..].iter().flat_map(|x| times("token_embd", &norm("output_norm", x))).collect()
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn rope(heads: &[f32], position: usize) -> Vec<f32> {
    let turn = |(index, pair): (usize, &[f32])| {
        let (sine, cosine) =
            (position as f32 / 1e4_f32.powf((2 * index % HEAD_DIM) as f32 / HEAD_DIM as f32)).sin_cos();
        [pair[0] * cosine - pair[1] * sine, pair[0] * sine + pair[1] * cosine]
    };
    heads.chunks(2).enumerate().flat_map(turn).collect()
}

fn attended(queries: &[f32], cache: &[[Vec<f32>; 2]]) -> Vec<f32> {
    let head = |(head, query): (usize, &[f32])| {
        let start = head / 2 * HEAD_DIM;
        let shares: Vec<f32> = cache.iter().map(|[key, _]| (dot(query, &key[start..]) / 4.0).exp()).collect();
        let column = |index| cache.iter().map(|[_, value]| value[start + index]).collect::<Vec<f32>>();
        std::array::from_fn::<f32, HEAD_DIM, _>(|index| dot(&shares, &column(index)) / shares.iter().sum::<f32>())
    };
    queries.chunks(HEAD_DIM).enumerate().flat_map(head).collect()
}

fn count(len: usize) -> [u8; 8] {
    (len as u64).to_le_bytes()
}

fn text(text: &str) -> Vec<u8> {
    [&count(text.len()), text.as_bytes()].concat()
}

/// GGUF's number for its type, and its bytes.
fn encoded(value: &Json) -> (u32, Vec<u8>) {
    match value {
        Json::Bool(flag) => (7, vec![u8::from(*flag)]),
        Json::String(own) => (8, text(own)),
        Json::Array(all) => {
            let start = encoded(&all[0]).0.to_le_bytes().into_iter().chain(count(all.len()));
            (9, start.chain(all.iter().flat_map(|own| encoded(own).1)).collect())
        }
        _ if let Some(whole) = value.as_u64() => (4, (whole as u32).to_le_bytes().into()),
        _ => (6, (value.as_f64().unwrap() as f32).to_le_bytes().into()),
    }
}
