//! all-MiniLM-L6-v2, a six-layer BERT, written with the graph API.

use tilewright::{DType, Graph, Request, Result, Value, Weights};

pub const WIDTH: usize = 384;
const LAYERS: usize = 6;
const HEADS: usize = 12;
const EPSILON: f32 = 1e-12;

/// From `ids` and `mask`, of any `[texts, tokens]`, to `vectors` of length 1.
pub fn graph(weights: &Weights, request: &Request) -> Result<Graph> {
    let g = Graph::new();
    let ids = g.input("ids", DType::U32, request.shape("ids")?);
    let mask = g.input("mask", DType::U32, ids.shape()).cast(DType::F32);
    let bert = Bert { g: &g, weights };

    let mut x = bert.embed(ids)?;
    let padding = ((mask - 1.0) * 1e9).unsqueeze(1).unsqueeze(1);
    for layer in 0..LAYERS {
        x = bert.layer(&format!("encoder.layer.{layer}"), x, padding)?;
    }
    // The mean of the real tokens points the same way as their sum.
    let pooled = mask.unsqueeze(1).matmul(x).squeeze(1);
    g.output("vectors", pooled.rms_norm(0.0) / (WIDTH as f32).sqrt());
    Ok(g)
}

struct Bert<'g> {
    g: &'g Graph,
    weights: &'g Weights,
}

impl<'g> Bert<'g> {
    fn weight(&self, module: &str, name: &str) -> Result<Value<'g>> {
        Ok(self.g.constant(self.weights.get(&format!("{module}.{name}"))?))
    }

    fn linear(&self, module: &str, x: Value<'g>) -> Result<Value<'g>> {
        Ok(x.matmul(self.weight(module, "weight")?.transpose(0, 1)) + self.weight(module, "bias")?)
    }

    fn norm(&self, module: &str, x: Value<'g>) -> Result<Value<'g>> {
        Ok(x.layer_norm(EPSILON) * self.weight(module, "LayerNorm.weight")? + self.weight(module, "LayerNorm.bias")?)
    }

    fn embed(&self, ids: Value<'g>) -> Result<Value<'g>> {
        let words = self.weight("embeddings", "word_embeddings.weight")?.gather(0, ids);
        let positions = self.weight("embeddings", "position_embeddings.weight")?.slice(0, ..ids.dim(1));
        let first_sentence = self.weight("embeddings", "token_type_embeddings.weight")?.slice(0, ..1);
        self.norm("embeddings", words + positions + first_sentence)
    }

    fn layer(&self, layer: &str, x: Value<'g>, padding: Value<'g>) -> Result<Value<'g>> {
        let heads = |name: &str| -> Result<Value<'g>> {
            let all = self.linear(&format!("{layer}.attention.self.{name}"), x)?;
            Ok(all.reshape([x.dim(0), x.dim(1), HEADS, WIDTH / HEADS]).transpose(1, 2))
        };
        let scores = heads("query")?.matmul(heads("key")?.transpose(2, 3)) / ((WIDTH / HEADS) as f32).sqrt();
        let mixed = (scores + padding).softmax(-1).matmul(heads("value")?).transpose(1, 2).reshape(x.shape());
        let x = self.residual(&format!("{layer}.attention.output"), mixed, x)?;

        let hidden = self.linear(&format!("{layer}.intermediate.dense"), x)?.gelu();
        self.residual(&format!("{layer}.output"), hidden, x)
    }

    fn residual(&self, module: &str, branch: Value<'g>, x: Value<'g>) -> Result<Value<'g>> {
        self.norm(module, self.linear(&format!("{module}.dense"), branch)? + x)
    }
}
