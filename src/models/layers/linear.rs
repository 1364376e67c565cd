//! A matmul by a weight, with any factor, bias and LoRA.

use crate::models::loader::{Loader, Names};
use crate::models::lora::LowRank;
use crate::{Constant, Error, Result, Value};

/// Each part has a row for each output. The outputs of several experts follow each other, until they are
/// [stacked](Self::stacked).
#[derive(Clone)]
pub(in crate::models) struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Constant,
    pub factors: Option<Constant>,
    pub bias: Option<Constant>,
    pub low_rank: Option<LowRank>,
}

impl Linear {
    /// `shape` is `[outputs, inputs]`, after any number of experts. See [`Loader::bias`].
    pub fn load<const RANK: usize>(
        loader: &mut Loader,
        names: Names,
        shape: [usize; RANK],
        adds_bias: bool,
    ) -> Result<Self> {
        let weight = loader.matrix(names, &shape)?;
        let (rows, outputs) = (weight.shape()[0], shape[RANK - 2]);
        loader.findings.widest = loader.findings.widest.max(outputs);
        let bias = loader.bias(names, &shape[..RANK - 1], adds_bias)?.map(|own| own.reshape([rows])).transpose()?;
        let factors = loader.factors(names, rows / outputs.max(1))?;
        loader.note_adaptable(names, &shape);
        let low_rank = loader.low_rank(names, &shape)?;
        factors.into_iter().try_fold(Self { weight, factors: None, bias, low_rank }, Self::with_factors)
    }

    /// See [`Loader::fine_matrix`].
    pub fn load_fine(loader: &mut Loader, names: Names, shape: [usize; 2]) -> Result<Self> {
        Ok(Self { low_rank: loader.low_rank(names, &shape)?, ..Self::of(loader.fine_matrix(names, shape)?) })
    }

    pub fn of(weight: Constant) -> Self {
        Self { weight, factors: None, bias: None, low_rank: None }
    }

    /// Each of `factors` is for an equal share of the outputs.
    pub fn with_factors(self, factors: Constant) -> Result<Self> {
        let share = self.outputs() / factors.shape()[0];
        Ok(Self {
            factors: Some(Constant::from_rows(&[&factors], self.outputs(), move |row| (0, row / share))?),
            ..self
        })
    }

    pub fn outputs(&self) -> usize {
        self.weight.shape()[0]
    }

    /// A layer of `len` outputs. `pick` gives each one's source, and its number there. They must be stored alike.
    pub fn from_outputs(
        sources: &[&Self],
        len: usize,
        pick: impl Fn(usize) -> (usize, usize) + Copy + Send + Sync + 'static,
    ) -> Result<Self> {
        let joined = |part: fn(&Self) -> Option<&Constant>| {
            let parts = Vec::from_iter(sources.iter().filter_map(|own| part(own)));
            (!parts.is_empty()).then(|| Constant::from_rows(&parts, len, pick)).transpose()
        };
        let weight = Constant::from_rows(&Vec::from_iter(sources.iter().map(|own| &own.weight)), len, pick)?;
        let (factors, bias) = (joined(|own| own.factors.as_ref())?, joined(|own| own.bias.as_ref())?);
        let low_rank =
            LowRank::from_outputs(&Vec::from_iter(sources.iter().map(|own| own.low_rank.as_ref())), len, pick)?;
        Ok(Self { weight, factors, bias, low_rank })
    }

    /// The layers whose outputs take turns in this one's, each with a run of so many.
    pub fn split<const N: usize>(&self, runs: [usize; N]) -> Result<[Self; N]> {
        let period: usize = runs.iter().sum();
        let part = |index: usize| {
            let (first, run) = (runs[..index].iter().sum::<usize>(), runs[index]);
            Self::from_outputs(&[self], self.outputs() / period * run, move |row| {
                (0, row / run * period + first + row % run)
            })
        };
        let parts = (0..N).map(part).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| parts[index].clone()))
    }

    /// With a first axis for so many experts.
    pub(super) fn stacked(&self, experts: usize) -> Result<Self> {
        if self.low_rank.is_some() {
            return Err(Error::unsupported(
                "a LoRA of the experts",
                "it may change only the matrices that every token meets",
            ));
        }
        let stack = |part: &Constant| part.reshape([&[experts, self.outputs() / experts], &part.shape()[1..]].concat());
        let [factors, bias] = [&self.factors, &self.bias].map(|part| part.as_ref().map(stack).transpose());
        Ok(Self { weight: stack(&self.weight)?, factors: factors?, bias: bias?, low_rank: None })
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        // The small matmuls come first, so that the large one's epilogue adds their result.
        let change = self.low_rank.as_ref().map(|own| own.forward(x));
        let y = self.finish(x.matmul(x.graph().constant(&self.weight).transpose(0, 1)), None);
        change.map_or(y, |change| change + y)
    }

    /// All that follows the matmul. If it is stacked, each row is of the expert that `picks` names.
    pub(super) fn finish<'g>(&self, y: Value<'g>, picks: Option<Value<'g>>) -> Value<'g> {
        let own = |part| picks.into_iter().fold(y.graph().constant(part), |all, picks| all.gather(0, picks));
        let y = self.factors.as_ref().map_or(y, |factors| y * own(factors));
        self.bias.as_ref().map_or(y, |bias| y + own(bias))
    }
}

/// Two linear layers of one input and one size, which are one matmul if their weights are stored alike.
#[allow(clippy::large_enum_variant, reason = "a layer has only two")]
pub(in crate::models) enum Pair {
    Joined(Linear),
    Apart([Linear; 2]),
}

impl Pair {
    /// The joined layer has `run` outputs of each in turn.
    pub fn join([a, b]: [Linear; 2], run: usize) -> Self {
        let pick = move |row: usize| (row / run % 2, row / (2 * run) * run + row % run);
        Linear::from_outputs(&[&a, &b], 2 * a.outputs(), pick).map_or(Self::Apart([a, b]), Self::Joined)
    }

    /// The outputs of each, where they are joined in runs of one.
    pub fn forward<'g>(&self, apply: impl Fn(&Linear) -> Value<'g>) -> [Value<'g>; 2] {
        match self {
            Self::Apart(both) => both.each_ref().map(apply),
            Self::Joined(both) => {
                let both = apply(both);
                [0, 1].map(|first| both.slice(-1, first..).step_by(-1, 2))
            }
        }
    }
}
