//! The graph from logits to one token.

use crate::{DType, Random, Value};

/// The steps that are asked for. Their numbers are inputs, so that a change of one costs no plan.
pub(super) struct Sampler<'g> {
    /// The recent tokens, and the penalty.
    pub repeats: Option<(Value<'g>, Value<'g>)>,
    /// The temperature, and this token's random numbers. None for the likeliest token.
    pub chance: Option<(Value<'g>, Random<'g>)>,
    pub top_k: Option<usize>,
    pub top_p: Option<Value<'g>>,
    pub min_p: Option<Value<'g>>,
}

impl<'g> Sampler<'g> {
    /// An i32 vector of one token, which is -1 if the logits are not numbers.
    pub fn token(mut self, logits: Value<'g>) -> Value<'g> {
        let logits = self.repeats.map_or(logits, |(recent, penalty)| {
            let own = logits.gather(0, recent);
            logits.scatter(0, recent, own.less(0).select(own * penalty, own / penalty))
        });
        let token = match self.chance.take() {
            Some((temperature, random)) => self.draw(logits / temperature, random),
            None => logits.argmax(0).unsqueeze(0),
        };
        // A NaN counts as the largest, so it is what was chosen.
        logits.gather(0, token).abs().less(f32::INFINITY).select(token.cast(DType::I32), -1)
    }

    fn draw(&self, scores: Value<'g>, mut random: Random<'g>) -> Value<'g> {
        let sorted = (self.top_k.is_some() || self.top_p.is_some())
            .then(|| scores.top_k(0, self.top_k.unwrap_or(scores.dim(0))));
        let scores = sorted.map_or(scores, |(scores, _)| scores);
        let mut kept = scores;
        if let Some(top_p) = self.top_p {
            let shares = scores.softmax(0);
            kept = (shares.cumsum(0) - shares).greater(top_p).select(f32::NEG_INFINITY, kept);
        }
        if let Some(min_p) = self.min_p {
            kept = (scores - scores.max(0)).exp().less(min_p).select(f32::NEG_INFINITY, kept);
        }
        let drawn = random.categorical(kept).unsqueeze(0);
        sorted.map_or(drawn, |(_, tokens)| tokens.gather(0, drawn))
    }
}
