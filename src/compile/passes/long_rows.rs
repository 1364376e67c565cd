//! Spells out a softmax or norm that its kernel does not suit, such as one whose rows are too long for a workgroup.
//!
//! As reductions and maps, a row spreads over as many workgroups and bindings as it needs.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    schedule.rebuild(|schedule, _, node| match node.op {
        Op::Normalize(normalizer) if !normalize::suits(&node, capabilities) => {
            let result = expand(schedule, &node, &|x| Ok(spelled_out(normalizer, x[0].widened()).cast(node.dtype)));
            let result = result.expect("no value is larger than the input");
            schedule.nodes[result.node].fused.clone_from(&node.fused);
            result
        }
        _ => schedule.push(node),
    });
    Ok(())
}

fn spelled_out(normalizer: Normalizer, x: Value<'_>) -> Value<'_> {
    let centred = match normalizer {
        Normalizer::Softmax | Normalizer::LogSoftmax => x - x.max(-1).unsqueeze(-1),
        Normalizer::LayerNorm { .. } => {
            // Taking the first element off keeps the digits of a row that is far from zero.
            let shifted = x - x.slice(-1, ..1);
            shifted - shifted.mean(-1).unsqueeze(-1)
        }
        Normalizer::RmsNorm { .. } => x,
    };
    if let Normalizer::LayerNorm { .. } | Normalizer::RmsNorm { .. } = normalizer {
        return centred * ((centred * centred).mean(-1) + normalizer.epsilon()).rsqrt().unsqueeze(-1);
    }
    let powers = centred.exp();
    if normalizer == Normalizer::Softmax {
        return powers / powers.sum(-1).unsqueeze(-1);
    }
    // The largest power is 1. It is summed apart, or it would swallow those beside a nearly certain class.
    let peaks = powers.floor();
    let [peaks, rest] = [peaks, powers - peaks].map(|part| part.sum(-1));
    centred - (rest + (peaks - 1)).log1p().unsqueeze(-1)
}
