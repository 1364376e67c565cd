//! Gated DeltaNet: linear attention, whose memory is one matrix for each head.

use super::{Cache, Linear, Mixer, RmsNorm, ShortConv};
use crate::models::loader::{Loader, mapped};
use crate::models::settings::Settings;
use crate::{Constant, Result, Value};

#[derive(Clone, Copy)]
pub(in crate::models) struct DeltaNetSizes {
    key_heads: usize,
    value_heads: usize,
    key_dim: usize,
    value_dim: usize,
    taps: usize,
}

impl DeltaNetSizes {
    pub fn read(settings: &Settings) -> Result<Self> {
        let size = |names, usual, most| settings.size(settings.key(names), Some(usual), most);
        let key_heads = size(["ssm.group_count", "linear_num_key_heads"], 16, 1024)?;
        let value_heads = size(["ssm.time_step_rank", "linear_num_value_heads"], 32, 1024)?;
        if !value_heads.is_multiple_of(key_heads) {
            return Err(
                settings.invalid(format!("{value_heads} heads of values cannot share {key_heads} heads of keys"))
            );
        }
        Ok(Self {
            key_heads,
            value_heads,
            key_dim: size(["ssm.state_size", "linear_key_head_dim"], 128, 256)?,
            value_dim: size(["ssm.state_size", "linear_value_head_dim"], 128, 1024)?,
            taps: size(["ssm.conv_kernel", "linear_conv_kernel_dim"], 4, ShortConv::MOST_TAPS)?,
        })
    }
}

pub(in crate::models) struct DeltaNet {
    sizes: DeltaNetSizes,
    /// The heads of values, and of keys, each on two axes. llama.cpp's converter has those that share a key lie apart.
    heads: [[usize; 2]; 2],
    qkv: Linear,
    conv: ShortConv,
    /// A head's state decays by `exp(rate * softplus(step))`.
    step: Linear,
    rates: Constant,
    beta: Linear,
    norm: RmsNorm,
    gate: Linear,
    output: Linear,
}

impl DeltaNet {
    pub fn load(loader: &mut Loader, sizes: DeltaNetSizes) -> Result<Self> {
        let DeltaNetSizes { key_heads, value_heads, key_dim, value_dim, taps } = sizes;
        let (hidden_size, is_gguf, values) =
            (loader.config.hidden_size, loader.config.is_gguf, value_heads * value_dim);
        let (channels, sharers) = (2 * key_heads * key_dim + values, value_heads / key_heads);
        // So the rows of an adapter in the other format are in another order.
        loader.adapter_must_match_format |= sharers > 1;
        let rates = loader.vector(["ssm_a", "linear_attn.A_log"], value_heads)?;
        let step = Linear::load_fine(loader, ["ssm_alpha", "linear_attn.in_proj_a"], [value_heads, hidden_size])?;
        let norm = loader.vector(["ssm_norm", "linear_attn.norm"], value_dim)?;
        Ok(Self {
            sizes,
            heads: if is_gguf {
                [[sharers, key_heads], [1, key_heads]]
            } else {
                [[key_heads, sharers], [key_heads, 1]]
            },
            qkv: Linear::load(loader, ["attn_qkv", "linear_attn.in_proj_qkv"], [channels, hidden_size], false)?,
            conv: ShortConv::load(loader, ["ssm_conv1d", "linear_attn.conv1d"], [channels, taps], false)?,
            step: Linear { bias: Some(loader.vector(["ssm_dt.bias", "linear_attn.dt_bias"], value_heads)?), ..step },
            rates: if is_gguf { rates } else { mapped(rates, |log| -log.exp())? },
            beta: Linear::load_fine(loader, ["ssm_beta", "linear_attn.in_proj_b"], [value_heads, hidden_size])?,
            norm: RmsNorm { weight: norm, epsilon: loader.config.epsilon },
            gate: Linear::load(loader, ["attn_gate", "linear_attn.in_proj_z"], [values, hidden_size], false)?,
            output: Linear::load(loader, ["ssm_out", "linear_attn.out_proj"], [hidden_size, values], false)?,
        })
    }
}

impl Mixer for DeltaNet {
    fn forward<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let (DeltaNetSizes { key_heads, key_dim, value_dim, .. }, g, tokens) = (self.sizes, x.graph(), x.dim(0));
        let sequences = cache.positions.sequences();
        let by_head = |all: Value<'g>, [a, b]: [usize; 2], size| {
            all.reshape([sequences, tokens / sequences, a, b, size]).permute([0, 2, 3, 1, 4])
        };
        let ([heads, shared], keys) = (self.heads, key_heads * key_dim);

        let qkv = self.conv.forward(self.qkv.forward(x), cache).silu();
        let [q, k] = [0, keys].map(|first| by_head(qkv.slice(1, first..first + keys), shared, key_dim));
        let v = by_head(qkv.slice(1, 2 * keys..), heads, value_dim);
        // Padding must leave the state as it is.
        let is_real = cache.positions.last.map(|last| g.arange(tokens).less_equal(last).unsqueeze(1));
        let unless_padding = |gate: Value<'g>, idle: f32| {
            by_head(is_real.map_or(gate, |own| own.select(gate, idle)), heads, 1).squeeze(4)
        };
        let decay = unless_padding((self.step.forward(x).softplus() * g.constant(&self.rates)).exp(), 1.0);
        let beta = unless_padding(self.beta.forward(x).sigmoid(), 0.0);

        let y = cache
            .carry(&[heads[0], heads[1], key_dim, value_dim], |state| q.gated_delta_rule(k, v, decay, beta, state));
        let gate = self.gate.forward(x);
        // In this order the product joins the norm, and the gate's matmul need not wait for that.
        let y = y.permute([0, 3, 1, 2, 4]);
        let gated = gate.silu().reshape(y.shape()) * self.norm.forward(y);
        self.output.forward(gated.reshape(gate.shape()))
    }
}
