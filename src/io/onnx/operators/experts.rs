//! ONNX Runtime's mixtures of experts.

use super::blockwise::{Rows, bits, unpack};
use super::prelude::*;
use crate::tensor::DType::F32;

pub(super) const TABLE: &[Operator] = &[
    one(
        "com.microsoft.MoE",
        "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion swiglu_limit use_sparse_mixer",
        |c| mixture(c, None, &|layer, _| Ok(c.optional(2 + 2 * layer)?.map(|own| (own, 3 + 2 * layer)))),
    ),
    one(
        "com.microsoft.QMoE",
        "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits k normalize_routing_weights \
        quant_type swiglu_fusion swiglu_limit use_sparse_mixer weights_prepacked",
        |c| {
            if c.maybe_text("quant_type")?.is_some_and(|own| own != "int") || c.int("weights_prepacked", 0)? > 0 {
                return unsupported("QMoE whose weights are floats, or are laid out for one kind of device");
            }
            mixture(c, c.optional(14)?, &|layer, inputs| quantized(c, layer, inputs))
        },
    ),
];

/// A linear layer of each expert, `[experts, outputs, inputs]`, and which of the node's inputs is its bias.
type Layer<'g> = Option<(Value<'g>, usize)>;

fn quantized<'g>(c: &Call<'_, 'g>, layer: usize, inputs: usize) -> Outcome<Layer<'g>> {
    let Some(codes) = c.optional(2 + 3 * layer)? else { return Ok(None) };
    let (scales, bits, [experts, outputs, _]) = (c.input(3 + 3 * layer)?, bits(c, "expert_weight_bits")?, dims(codes)?);
    let rows = checked_len(&[experts, outputs])?;
    let (block, zeros) = match (size(c.int("block_size", 0)?)?, c.optional(11 + layer)?) {
        // Those of neighbouring rows then share a byte.
        (0, Some(zeros)) => (inputs, Some(unpack(zeros, bits).slice(-1, ..outputs).cast(F32))),
        (0, None) => (inputs, None),
        other => other,
    };
    let weight = Rows { codes, scales, zeros, bits, block: block.max(1) }.matrix([rows, inputs], c.x()?.dtype())?;
    Ok(Some((weight.reshape([experts, outputs, inputs]), 4 + 3 * layer)))
}

/// The router's logits pick the experts, and weigh them unless `shares` do. `layer` takes its number and its inputs' size.
fn mixture<'g>(
    c: &Call<'_, 'g>,
    shares: Option<Value<'g>>,
    layer: &dyn Fn(usize, usize) -> Outcome<Layer<'g>>,
) -> Outcome<Value<'g>> {
    if c.flag("use_sparse_mixer")? {
        return unsupported("a mixture of experts with use_sparse_mixer");
    }
    let ([x, logits], count) = (c.first()?, size(c.int("k", 1)?)?);
    let ([tokens, scored], [experts, _, _], logits) = (dims(logits)?, dims(c.input(2)?)?, logits.cast(F32));
    if scored != experts || count == 0 {
        return invalid(format!("it cannot pick {count} of {experts} experts by {scored} logits"));
    }
    let picks = logits.top_k(1, count).1;
    let shares = shares.map_or_else(|| logits.softmax(1), |own| own.cast(F32)).gather_along(1, picks);
    let total = shares.sum(1).unsqueeze(1);
    let shares =
        if c.flag("normalize_routing_weights")? { shares / total.equal(0.0).select(1.0, total) } else { shares };
    let linear = |number: usize, x: Value<'g>| {
        let Some((weight, bias)) = layer(number, x.dim(-1))? else { return Ok(None) };
        let y = x.cast(c.x()?.dtype()).gather_matmul(weight.transpose(1, 2), picks).cast(F32);
        Outcome::Ok(Some(c.optional(bias)?.map_or(y, |bias| y + bias.gather(0, picks).cast(F32))))
    };
    let required = |number, x| linear(number, x)?.map_or_else(|| invalid("it lacks the weights of a layer"), Ok);
    let rows = x.reshape([tokens, 1, x.dim(-1)]);
    let hidden = activated(c, required(0, rows)?, linear(2, rows)?)?;
    Ok((required(1, hidden)? * shares.unsqueeze(2)).sum(1).cast(x.dtype()).reshape(x.shape()))
}

fn activated<'g>(c: &Call<'_, 'g>, x: Value<'g>, up: Option<Value<'g>>) -> Outcome<Value<'g>> {
    let gate = match c.choice("activation_type", &["relu", "gelu", "silu", "identity", "swiglu"])? {
        "relu" => x.relu(),
        "gelu" => x.gelu_tanh(),
        "silu" => x.silu(),
        "identity" => x,
        _ => {
            let (gate, up) = match (up, x.dim(-1) / 2) {
                (Some(up), _) => (x, up),
                (None, half) if c.int("swiglu_fusion", 0)? == 2 => (x.slice(-1, ..half), x.slice(-1, half..)),
                (None, _) => (x.step_by(-1, 2), x.slice(-1, 1..).step_by(-1, 2)),
            };
            let limit = c.maybe_float("swiglu_limit")?;
            let (gate, up) = limit.map_or((gate, up), |limit| (gate.minimum(limit), up.clamp(-limit, limit)));
            return Ok(gate
                * (gate * c.float("activation_alpha", 1.0)?).sigmoid()
                * (up + c.float("activation_beta", 0.0)?));
        }
    };
    Ok(up.map_or(gate, |up| gate * up))
}
