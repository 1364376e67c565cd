//! Random numbers, each of which is a function of its seed and its place.

use crate::ir::{Argument, Function, Graph, Takes, Value, ValueOrNumber};
use crate::tensor::{Constant, DType, Scalar, checked_len};

/// The state that counts a session's runs.
pub(crate) const RUNS: &str = "random runs";

/// A stream of random numbers, from [`Graph::random`]. Each call draws new ones, and so does each run.
///
/// The generator is Philox 4×32-10. A seed gives the same bits and uniform values on every adapter, and the
/// other distributions agree to rounding. A draw fuses into the expression that uses it, and takes no memory.
///
/// ```
/// use tilewright::{DType, Graph};
///
/// let g = Graph::new();
/// let x = g.input("x", DType::F32, [8, 384]);
/// let mut random = g.random(42);
/// let noisy = x + random.normal(x.shape()) * 0.1;
/// g.output("y", random.uniform(x.shape()).less(0.9).select(noisy, 0.0));
/// ```
#[derive(Debug)]
pub struct Random<'g> {
    pub(crate) key: Value<'g>,
    /// The upper half of the counter, unless that is the number of the run.
    pub(crate) step: Option<Value<'g>>,
    /// The lower half, at the start of the next draw. Its high word counts draws.
    pub(crate) start: i64,
}

impl Graph {
    /// The stream of a seed, which is a number or one i64 of the graph, such as an input.
    ///
    /// A new [`State`](crate::State) starts it from the beginning, and so does [`reset_state`](crate::Session::reset_state).
    #[track_caller]
    pub fn random<'g>(&'g self, seed: impl Into<ValueOrNumber<'g>>) -> Random<'g> {
        Random { key: self.one_i64("random", "seed", seed.into()), step: None, start: 0 }
    }

    #[track_caller]
    fn one_i64<'g>(&'g self, operation: &'static str, role: &str, given: ValueOrNumber<'g>) -> Value<'g> {
        self.compose(operation, given.value().as_slice(), || match given.value() {
            Some(one) if one.dtype() == DType::I64 && one.len() == 1 => Ok([one.reshape([])]),
            Some(odd) => Err(format!("a {role} must be one i64, not {}", odd.of())),
            None => Ok([self.number(DType::I64, 0.0) + given]),
        })[0]
    }

    fn runs(&self) -> Value<'_> {
        self.declared_counter(RUNS).unwrap_or_else(|| {
            let runs = self.state(RUNS, DType::I64, []);
            self.assign(RUNS, runs + 1);
            runs
        })
    }
}

impl<'g> Random<'g> {
    /// Makes the draws follow one i64 of the graph, in place of the count of runs. The same seed and step then give the
    /// same numbers, whatever ran before.
    #[must_use]
    #[track_caller]
    pub fn at_step(self, step: Value<'g>) -> Self {
        Self { step: Some(self.key.graph.one_i64("at_step", "step", step.into())), ..self }
    }

    /// Random u32s.
    #[track_caller]
    pub fn bits(&mut self, shape: impl AsRef<[usize]>) -> Value<'g> {
        self.draw("bits", Function::Philox, DType::U32, shape.as_ref())
    }

    /// f32s from 0 up to 1, in steps of 2⁻²⁴.
    #[track_caller]
    pub fn uniform(&mut self, shape: impl AsRef<[usize]>) -> Value<'g> {
        self.draw("uniform", Function::Uniform, DType::F32, shape.as_ref())
    }

    /// f32s with a mean of 0 and a variance of 1.
    #[track_caller]
    pub fn normal(&mut self, shape: impl AsRef<[usize]>) -> Value<'g> {
        self.draw("normal", Function::Normal, DType::F32, shape.as_ref())
    }

    /// A bool for each of `chances`, which is true that often.
    #[track_caller]
    pub fn bernoulli(&mut self, chances: Value<'g>) -> Value<'g> {
        chances.compose("bernoulli", &[], || {
            Takes::Floats.check(&chances.of())?;
            Ok(self.uniform(chances.shape()).less(chances.cast(DType::F32)))
        })
    }

    /// Makes each element zero at this `rate`, and scales the others up to keep the mean. A backward pass draws the same
    /// numbers again, so no mask is stored.
    #[track_caller]
    pub fn dropout(&mut self, x: Value<'g>, rate: f32) -> Value<'g> {
        x.compose("dropout", &[], || {
            Takes::Floats.check(&x.of())?;
            match rate {
                0.0 => Ok(x),
                0.0..1.0 => Ok(x.graph.recompute(|| self.uniform(x.shape()).less(rate).select(0.0, x / (1.0 - rate)))),
                _ => Err(format!("the rate must be at least 0 and less than 1, not {rate}")),
            }
        })
    }

    /// An i64 index into the last axis of `logits`, for each row: each comes as often as the softmax says.
    ///
    /// For several draws from one row, [broadcast](Value::broadcast_to) it. As with [`argmax`](Value::argmax), a row
    /// that is all −∞ gives 0, and one with a NaN gives its place.
    #[track_caller]
    pub fn categorical(&mut self, logits: Value<'g>) -> Value<'g> {
        logits.compose("categorical", &[], || {
            Takes::Floats.check(&logits.of())?;
            // The largest of Gumbel's noise comes of the smallest numbers, where floats are closest together.
            let uniform = (self.bits(logits.shape()).cast(DType::F32) + 0.5) * 0.5_f32.powi(32);
            let noise = -(-(-uniform.minimum(1.0 - f32::EPSILON)).log1p()).log();
            Ok((logits.cast(DType::F32) + noise).argmax(-1))
        })
    }

    #[track_caller]
    fn draw(&mut self, operation: &'static str, function: Function, dtype: DType, shape: &[usize]) -> Value<'g> {
        let (g, start) = (self.key.graph, Argument::Number(Scalar::Int(self.start), DType::I64));
        self.start = self.start.wrapping_add(1 << 32);
        self.key.compose(operation, &[], || {
            let places = g.constant(Constant::count(checked_len(shape)?)).reshape(shape);
            let [step, key] = [self.step.unwrap_or_else(|| g.runs()), self.key].map(|one| one.broadcast_to(shape));
            let [places, step, key] = [places, step, key].map(Argument::Tensor);
            g.map(function, &[places, start, step, key], dtype)
        })
    }
}
