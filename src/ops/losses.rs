//! Losses.

use crate::ir::{Takes, Value};
use crate::tensor::DType;

/// # Losses
impl Value<'_> {
    /// The cross-entropy of each row of logits `[.., classes]` with its one of the integer `labels`, in f32. Neither it
    /// nor its gradient stores the probabilities.
    ///
    /// A row with a negative label counts for nothing, and gives 0. A label past the last class fails the run.
    #[track_caller]
    pub fn cross_entropy(self, labels: Self) -> Self {
        self.compose("cross_entropy", &[labels], || {
            Takes::Floats.check(&self.of())?;
            labels.of().check_integer("the labels")?;
            if self.shape().split_last().is_none_or(|(&classes, rows)| classes == 0 || rows != labels.shape()) {
                return Err(format!("logits {:?} do not go with labels {:?}", self.shape(), labels.shape()));
            }
            let (labels, logits) = (labels.cast(DType::I64).unsqueeze(-1), || self.cast(DType::F32));
            let peak = self.max(-1).unsqueeze(-1).cast(DType::F32);
            let log_total = (logits() - peak).exp().sum(-1).unsqueeze(-1).log();
            let picked = self.gather_along(-1, labels.maximum(0)).cast(DType::F32);
            let losses = labels.less(0).select(0.0, peak - picked + log_total).squeeze(-1);
            Ok(losses.with_gradient(&[self, labels, peak, log_total], |dy, given| {
                let &[logits, labels, peak, log_total] = given else { unreachable!() };
                let chances = (logits.cast(DType::F32) - peak - log_total).exp();
                let is_right = dy.graph().arange(logits.dim(-1)).cast(DType::I64).equal(labels);
                vec![labels.less(0).select(0.0, (chances - is_right.cast(DType::F32)) * dy.unsqueeze(-1))]
            }))
        })
    }
}
