//! A mixture of experts: a router sends each token to a few gated MLPs, and adds up what they give.

use super::linear::{Linear, Pair};
use super::{FeedForward, Gate};
use crate::models::config::Mixture;
use crate::models::loader::Loader;
use crate::{Constant, Result, Value};

/// What transformers has called each part, within a layer.
const ROUTERS: [&str; 6] = [
    "mlp.gate",
    "mlp.router",
    "router.proj",
    "block_sparse_moe.gate",
    "block_sparse_moe.router",
    "block_sparse_moe.router.layer",
];
const GROUPS: [&str; 3] = ["mlp.experts", "experts", "block_sparse_moe.experts"];
/// An expert's gate, up projection and down projection, where each has its own tensors.
const PARTS: [[&str; 3]; 2] = [["gate_proj", "up_proj", "down_proj"], ["w1", "w3", "w2"]];

pub(in crate::models) struct Experts {
    mixture: Mixture,
    router: Linear,
    /// These are stacked.
    gate_and_up: Pair,
    down: Linear,
    gate: Gate,
    /// Whether each matrix has a row for each input, and not for each output.
    is_transposed: bool,
}

impl Experts {
    pub fn load(loader: &mut Loader, mixture: Mixture, gate: Gate) -> Result<Self> {
        let [gates, ups, mut down] = projections(loader, mixture)?;
        // A GGUF file has them as the down projection's own.
        if loader.has(["", "router.per_expert_scale"]) {
            down = down.with_factors(loader.vector(["", "router.per_expert_scale"], mixture.experts)?)?;
        }
        let gate_and_up = match Pair::join([gates, ups], 1) {
            Pair::Joined(both) => Pair::Joined(both.stacked(mixture.experts)?),
            Pair::Apart([gates, ups]) => Pair::Apart([gates.stacked(mixture.experts)?, ups.stacked(mixture.experts)?]),
        };
        let (router, down) = (router(loader, mixture)?, down.stacked(mixture.experts)?);
        Ok(Self { mixture, router, gate_and_up, down, gate, is_transposed: false })
    }

    /// For safetensors in which each gate already lies beside its value. Unless they are MXFP4, those are transposed.
    pub fn load_interleaved(loader: &mut Loader, mixture: Mixture, gate: Gate) -> Result<Self> {
        let (Mixture { experts, intermediate_size, .. }, hidden_size) = (mixture, loader.config.hidden_size);
        let is_transposed = !loader.has(["", "mlp.experts.down_proj_blocks"]);
        let mut stack = |name, outputs, inputs| {
            let shape = if is_transposed { [experts, inputs, outputs] } else { [experts, outputs, inputs] };
            let weight = Constant::reshape(&loader.matrix(["", name], &shape)?, shape)?;
            Result::Ok(Linear { bias: loader.bias(["", name], &[experts, outputs], true)?, ..Linear::of(weight) })
        };
        let gate_and_up = Pair::Joined(stack("mlp.experts.gate_up_proj", 2 * intermediate_size, hidden_size)?);
        let down = stack("mlp.experts.down_proj", hidden_size, intermediate_size)?;
        Ok(Self { mixture, router: router(loader, mixture)?, gate_and_up, down, gate, is_transposed })
    }

    /// Where the router sees something else than the experts do.
    pub fn forward_routed<'g>(&self, x: Value<'g>, routed_by: Value<'g>) -> Value<'g> {
        let (Mixture { picks, normalizes, .. }, scores) = (self.mixture, self.router.forward(routed_by));
        let (best, picks) = if normalizes { scores } else { scores.softmax(1) }.top_k(1, picks);
        let weights = if normalizes { best.softmax(1) } else { best };
        let picked = |linear: &Linear, x: Value<'g>| {
            let matrices = x.graph().constant(&linear.weight);
            let matrices = if self.is_transposed { matrices } else { matrices.transpose(1, 2) };
            linear.finish(x.gather_matmul(matrices, picks), Some(picks))
        };
        let [gate, up] = self.gate_and_up.forward(|own| picked(own, x.unsqueeze(1)));
        (picked(&self.down, (self.gate)(gate, up)) * weights.unsqueeze(2)).sum(1)
    }
}

impl FeedForward for Experts {
    fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        self.forward_routed(x, x)
    }
}

fn router(loader: &mut Loader, Mixture { experts, picks, intermediate_size, .. }: Mixture) -> Result<Linear> {
    let name = ROUTERS.into_iter().find(|name| loader.has(["", name])).unwrap_or(ROUTERS[0]);
    let (names, hidden_size) = (["ffn_gate_inp", name], loader.config.hidden_size);
    loader.findings.experts = Some([picks, experts]);
    loader.findings.widest = loader.findings.widest.max(picks.saturating_mul(hidden_size.max(intermediate_size)));
    let router = Linear::load_fine(loader, names, [experts, hidden_size])?;
    Ok(Linear { bias: loader.bias(names, &[experts], true)?, ..router })
}

/// The gates, the up projections and the down projections, each of all experts.
fn projections(loader: &mut Loader, Mixture { experts, intermediate_size: size, .. }: Mixture) -> Result<[Linear; 3]> {
    let hidden_size = loader.config.hidden_size;
    let joined = GROUPS.map(|group| ["gate_up_proj", "down_proj"].map(|part| format!("{group}.{part}")));
    let mut joined =
        joined.into_iter().chain([["input", "output"].map(|own| format!("block_sparse_moe.{own}_linear"))]);
    if let Some([both, down]) = joined.find(|[both, _]| loader.has(["ffn_gate_up_exps", both])) {
        let both = Linear::load(loader, ["ffn_gate_up_exps", &both], [experts, 2 * size, hidden_size], false)?;
        let [gates, ups] = both.split([size; 2])?;
        return Ok([gates, ups, Linear::load(loader, ["ffn_down_exps", &down], [experts, hidden_size, size], false)?]);
    }
    let mut apart = GROUPS.into_iter().flat_map(|group| PARTS.map(|parts| (group, parts)));
    let (group, parts) = apart
        .find(|(group, parts)| loader.has(["", &format!("{group}.0.{}", parts[0])]))
        .unwrap_or((GROUPS[0], PARTS[0]));
    let mut all = |stack: &str, part: &str, [rows, columns]: [usize; 2]| {
        if loader.config.is_gguf {
            return Linear::load(loader, [stack, ""], [experts, rows, columns], false);
        }
        let one = |expert| Linear::load(loader, ["", &format!("{group}.{expert}.{part}")], [rows, columns], false);
        let each = (0..experts).map(one).collect::<Result<Vec<_>>>()?;
        Linear::from_outputs(&Vec::from_iter(&each), experts * rows, move |row| (row / rows, row % rows))
    };
    Ok([
        all("ffn_gate_exps", parts[0], [size, hidden_size])?,
        all("ffn_up_exps", parts[1], [size, hidden_size])?,
        all("ffn_down_exps", parts[2], [hidden_size, size])?,
    ])
}
