//! The settings of a mixture of experts.

use crate::Result;
use crate::models::settings::Settings;

const MOST_EXPERTS: usize = 4096;

#[derive(Clone, Copy)]
pub(in crate::models) struct Mixture {
    pub experts: usize,
    /// How many of them each token goes to.
    pub picks: usize,
    pub intermediate_size: usize,
    /// Whether a token's weights are a softmax over its picks, and not over all experts.
    pub normalizes: bool,
}

impl Mixture {
    /// Whatever the file does not say is as in this one.
    pub fn read(self, settings: &Settings) -> Result<Self> {
        let size = |keys: [&str; 3], usual, most| {
            settings.size(
                keys.into_iter().find(|key| settings.get(key).is_some()).unwrap_or(keys[0]),
                Some(usual),
                most,
            )
        };
        let experts = size(["expert_count", "num_local_experts", "num_experts"], self.experts, MOST_EXPERTS)?;
        let picks = size(["expert_used_count", "num_experts_per_tok", "top_k_experts"], self.picks, usize::MAX)?;
        if picks > experts {
            return Err(settings.invalid(format!("a token cannot pick {picks} of {experts} experts")));
        }
        let key = settings.key(["expert_feed_forward_length", "moe_intermediate_size"]);
        Ok(Self {
            experts,
            picks,
            intermediate_size: settings.size(key, Some(self.intermediate_size), usize::MAX)?,
            ..self
        })
    }
}
