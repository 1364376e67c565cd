//! Rotary position embeddings (RoPE).

use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value, axes};
use crate::tensor::Scalar;

impl Value<'_> {
    /// Rotary position embeddings: rotates each pair on the last axis by its own angle. `cos` and `sin` broadcast to
    /// this shape with that axis halved.
    ///
    /// If `interleaved`, a pair is two neighbours, and the rotation fuses into a matmul or a norm before it.
    /// Otherwise a pair has an element from each half, as in transformers.
    #[track_caller]
    pub fn rope(self, cos: Self, sin: Self, interleaved: bool) -> Self {
        self.compose("rope", &[cos, sin], || {
            let (shape, last) = (self.shape(), self.axis(-1)?);
            if shape[last] % 2 == 1 {
                return Err(format!("the last axis of {shape:?} does not fall into pairs"));
            }
            let pairs = axes::resized(&shape, last, shape[last] / 2);
            self.apply(Rope { interleaved }, &[cos.broadcast_to(&pairs), sin.broadcast_to(&pairs)])
        })
    }
}

/// Its other inputs have a cosine and a sine for each pair.
#[derive(Clone, Debug)]
pub(crate) struct Rope {
    pub interleaved: bool,
}

impl Operation for Rope {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Takes::Floats.check(inputs[0])?;
        inputs[0].common_dtype(inputs).map(|_| [inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (half, mut rotated) = (result.shape[result.shape.len() - 1] / 2, inputs[0].elements.clone());
        for (pair, (cos, sin)) in inputs[1].iter().zip(inputs[2].iter()).enumerate() {
            let (first, gap) = if self.interleaved { (2 * pair, 1) } else { (pair + pair / half * half, half) };
            let [x, y, cos, sin] = [rotated[first], rotated[first + gap], *cos, *sin].map(Scalar::float);
            [rotated[first], rotated[first + gap]] = [x * cos - y * sin, x * sin + y * cos].map(Scalar::Float);
        }
        Ok([rotated])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([x, cos, sin], dy) = at.operands();
        let [[x0, x1], [dy0, dy1]] = [x, dy].map(|own| match self.interleaved {
            true => [0, 1].map(|first| own.slice(-1, first..).step_by(-1, 2)),
            false => [own.slice(-1, ..cos.dim(-1)), own.slice(-1, cos.dim(-1)..)],
        });
        at.give(0, || dy.rope(cos, -sin, self.interleaved))?;
        at.give(1, || dy0 * x0 + dy1 * x1)?;
        at.give(2, || dy1 * x0 - dy0 * x1)
    }
}
