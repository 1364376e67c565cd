//! From a vector for each token to one for the text.

use crate::{DType, Value};

/// How the vectors of a text's tokens become one. A model gives good vectors only with the pooling it was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// That of the first token, `[CLS]`, as for BGE.
    First,
    /// The largest of each element.
    Max,
    /// Their mean, as for MiniLM and E5.
    Mean,
    /// A mean in which later tokens count for more.
    WeightedMean,
    /// Their sum, over the root of their count.
    RootMean,
    /// That of the last token, as for decoders.
    Last,
}

impl Pooling {
    /// `x` is `[texts, tokens, hidden_size]`, and `mask` is `[texts, tokens, 1]`.
    pub(super) fn apply<'g>(self, x: Value<'g>, mask: Value<'g>) -> Value<'g> {
        let (count, sum) = (mask.cast(DType::F32).sum(1).maximum(1.0), |x: Value<'g>| mask.select(x, 0.0).sum(1));
        let places = x.graph().arange(x.dim(1)).unsqueeze(-1);
        let weights = (places + 1).cast(DType::F32);
        match self {
            Self::First => x.slice(1, ..1).squeeze(1),
            Self::Max => mask.select(x, f32::MIN).max(1),
            Self::Mean => sum(x) / count,
            Self::RootMean => sum(x) / count.sqrt(),
            Self::WeightedMean => sum(x * weights) / sum(weights).maximum(1.0),
            Self::Last => x.gather_along(1, mask.select(places, 0).max(1).unsqueeze(1)).squeeze(1),
        }
    }
}
