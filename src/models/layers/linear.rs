//! A matmul by a weight, with any bias.

use crate::models::loader::{Loader, Names};
use crate::{Constant, Result, Value};

#[derive(Clone)]
pub(in crate::models) struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Constant,
    pub bias: Option<Constant>,
}

impl Linear {
    /// `shape` is `[outputs, inputs]`. See [`Loader::bias`].
    pub fn load(loader: &mut Loader, names: Names, shape: [usize; 2], adds_bias: bool) -> Result<Self> {
        Ok(Self { weight: loader.matrix(names, shape)?, bias: loader.bias(names, shape[0], adds_bias)? })
    }

    /// Layers of these numbers of outputs, which the file has as one matrix with no bias.
    pub fn load_joined<const N: usize>(
        loader: &mut Loader,
        names: Names,
        outputs: [usize; N],
        inputs: usize,
    ) -> Result<[Self; N]> {
        let joined = loader.matrix(names, [outputs.into_iter().fold(0, usize::saturating_add), inputs])?;
        let part = |index: usize| {
            let first: usize = outputs[..index].iter().sum();
            Ok(Self {
                weight: Constant::from_rows(&[&joined], outputs[index], move |row| (0, first + row))?,
                bias: None,
            })
        };
        let parts = (0..N).map(part).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| parts[index].clone()))
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        let y = x.matmul(x.graph().constant(&self.weight).transpose(0, 1));
        self.bias.as_ref().map_or(y, |bias| y + x.graph().constant(bias))
    }
}

/// Two linear layers of one input and one size, which are one matmul if their weights are stored alike.
#[allow(clippy::large_enum_variant, reason = "a layer has only two")]
pub(super) enum Pair {
    Joined(Linear),
    Apart([Linear; 2]),
}

impl Pair {
    /// The joined layer has `run` outputs of each in turn.
    pub fn join([a, b]: [Linear; 2], run: usize) -> Self {
        let pick = move |row: usize| (row / run % 2, row / (2 * run) * run + row % run);
        let join = |a: &Constant, b| Constant::from_rows(&[a, b], 2 * a.shape()[0], pick).ok();
        let bias = match (&a.bias, &b.bias) {
            (None, None) => Some(None),
            (Some(a), Some(b)) => join(a, b).map(Some),
            _ => None,
        };
        match join(&a.weight, &b.weight).zip(bias) {
            Some((weight, bias)) => Self::Joined(Linear { weight, bias }),
            None => Self::Apart([a, b]),
        }
    }
}
