//! Attention.

use super::elementwise::Takes;
use super::{Causal, Checked, Expr, Function, Node, Op, Term, Value, axes};
use crate::tensor::{DType, Layout, Scalar, checked_len};

/// The options of [`Value::attention`]. By default each query sees every key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<'g> {
    scale: Option<f32>,
    mask: Option<Value<'g>>,
    causal: bool,
    position: Option<Value<'g>>,
    window: Option<usize>,
    /// The last key that the first query sees, if the last query is not to see the last key.
    pub(crate) causal_offset: Option<isize>,
    /// Scores become `softcap * tanh(score / softcap)`, before the mask.
    pub(crate) softcap: Option<f32>,
}

impl<'g> Attention<'g> {
    /// The longest query or value for which a tile of each fits in any device's workgroup memory.
    pub(crate) const DEEPEST: usize = 256;

    /// What the products of queries and keys are multiplied by, in place of `1 / sqrt(depth)`.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Bools that say which keys each query sees, or floats to add to the scores. It broadcasts to
    /// `[.., heads, queries, keys]`.
    #[must_use]
    pub fn mask(self, mask: Value<'g>) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Hides from each query the keys after its own. The last query's own key is the last one, so
    /// earlier keys may come from a cache.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Makes it causal, with one integer that says which key is the first query's own. That is data, so
    /// one plan serves every step of a cache. Keys after the last query's count for nothing.
    #[must_use]
    pub fn position(self, position: Value<'g>) -> Self {
        Self { position: Some(position), ..self }
    }

    /// Makes it causal, and lets a query see only this many keys, its own among them.
    #[must_use]
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self }
    }

    fn scale_for(&self, depth: usize) -> f32 {
        self.scale.unwrap_or(1.0 / (depth.max(1) as f32).sqrt())
    }

    fn sight(&self, queries: usize, keys: usize) -> Option<Causal> {
        let (has_position, window) = (self.position.is_some(), self.window.map(|keys| keys.min(i32::MAX as usize)));
        let offset = if has_position { 0 } else { self.causal_offset.unwrap_or(keys as isize - queries as isize) };
        (self.causal || has_position || window.is_some()).then_some(Causal { offset, has_position, window })
    }

    fn score(&self, depth: usize) -> Expr {
        const F32: DType = DType::F32;
        let mut expr = Expr::of(Term::Result, F32);
        let times = |expr: &mut Expr, factor: f32| {
            let arguments = [expr.last(), expr.push_scalar(Scalar::Float(factor.into()), F32)];
            expr.apply(Function::Mul, arguments, F32)
        };
        let mut score = times(&mut expr, self.scale_for(depth) / self.softcap.unwrap_or(1.0));
        if let Some(softcap) = self.softcap {
            expr.apply(Function::Tanh, [score], F32);
            score = times(&mut expr, softcap);
        }
        match self.mask.map(|mask| (mask.dtype(), expr.push(Term::Input(0), mask.dtype()))) {
            Some((DType::Bool, sees)) => {
                let hidden = expr.push_scalar(Scalar::Float(f64::NEG_INFINITY), F32);
                expr.apply(Function::Select, [sees, score, hidden], F32)
            }
            Some((_, bias)) => expr.apply(Function::Add, [score, bias], F32),
            None => score,
        };
        expr
    }

    /// The whole f32 matrices that the kernel never stores: the scores, the masked scores, and the weights.
    pub(crate) fn matrices(&self, queries: Value<'g>, keys: Value<'g>) -> [Value<'g>; 3] {
        let (g, hidden, (m, n)) = (queries.graph(), f32::NEG_INFINITY, (queries.dim(-2), keys.dim(-2)));
        let keys = for_each_head(keys, queries).cast(DType::F32).transpose(-2, -1);
        let scores = queries.cast(DType::F32).matmul(keys) * self.scale_for(queries.dim(-1));
        let scores = self.softcap.map_or(scores, |softcap| (scores / softcap).tanh() * softcap);
        let masked = match self.mask {
            Some(sees) if sees.dtype() == DType::Bool => sees.select(scores, hidden),
            Some(bias) => scores + bias.cast(DType::F32),
            None => scores,
        };
        let sees = |Causal { offset, window, .. }| {
            let own = g.arange(m).unsqueeze(1).cast(DType::I64) + offset as i64;
            let own = self.position.map_or(own, |position| own + position.reshape([]).cast(DType::I64));
            let age = own - g.arange(n).cast(DType::I64);
            age.greater_equal(0) & age.less(window.map_or(i64::MAX, |keys| keys as i64))
        };
        let masked = self.sight(m, n).map_or(masked, |sight| sees(sight).select(masked, hidden));
        [scores, masked, masked.max(-1).unsqueeze(-1).equal(hidden).select(0.0, masked.softmax(-1))]
    }
}

/// Keys or values, with each head repeated for the queries that share it.
fn for_each_head<'g>(shared: Value<'g>, queries: Value<'g>) -> Value<'g> {
    let mut shape = shared.shape();
    let Some(heads) = shape.len().checked_sub(3).filter(|&heads| shape[heads] > 0) else { return shared };
    let group = queries.dim(-3) / shape[heads];
    let repeated = shared.unsqueeze(-3).broadcast_to([&shape[..=heads], &[group], &shape[heads + 1..]].concat());
    shape[heads] *= group;
    repeated.reshape(shape)
}

/// # Attention
impl<'g> Value<'g> {
    /// `softmax(queries @ keysᵀ * scale + mask) @ values`, which never stores the scores.
    ///
    /// These queries are `[.., heads, queries, depth]`, the keys `[.., shared heads, keys, depth]` and the
    /// values `[.., shared heads, keys, any depth]`. Neighbouring heads share a head of keys and values.
    /// They may be of another float dtype than the queries, as a cache often is.
    ///
    /// A query that sees no key gives zeros. Past a depth of 256, the scores are stored.
    #[track_caller]
    pub fn attention(self, keys: Self, values: Self, options: &Attention<'g>) -> Self {
        self.compose(
            "attention",
            &[&[keys, values], options.mask.as_slice(), options.position.as_slice()].concat(),
            || {
                let (batch, [m, n, depth, width]) = sizes(&self.shape(), &keys.shape(), &values.shape())?;
                [self, keys, values].into_iter().try_for_each(|x| Takes::Floats.check_value(x))?;
                if let Some(odd) = options.position.filter(|own| !own.dtype().is_integer() || own.len() != 1) {
                    return Err(format!("the position must be one integer, not {} {:?}", odd.dtype(), odd.shape()));
                }
                let (scores, result) = ([&batch[..], &[m, n]].concat(), [&batch[..], &[m, width]].concat());
                checked_len(&result)?;
                if let Some(mask) = options.mask.filter(|mask| mask.dtype().is_integer()) {
                    return Err(format!("the mask must be bools or floats, not {}", mask.dtype()));
                }
                // Not `broadcast_to`, because the scores may be more than a tensor can hold.
                let refusal = |mask: &Layout| format!("the mask {:?} does not broadcast to {scores:?}", mask.shape);
                let spread = |mask: &Layout| mask.broadcast(&scores).ok_or_else(|| refusal(mask));
                let for_each_score = options.mask.into_iter().chain(options.position.map(|own| own.reshape([])));
                let for_each_score: Vec<Self> = for_each_score.map(|x| x.view("attention", spread)).collect();
                if n == 0 || depth == 0 || depth.max(width) > Attention::DEEPEST {
                    let [.., weights] = options.matrices(self, keys);
                    return Ok(weights.cast(self.dtype()).matmul(for_each_head(values.cast(self.dtype()), self)));
                }
                // The heads become two axes: those of the keys, and the queries' that share each.
                let mut split = batch.clone();
                if let Some(heads) = split.pop() {
                    split.extend([keys.dim(-3), heads / keys.dim(-3)]);
                }
                let shaped = |matrix: [usize; 2]| [&split[..], &matrix].concat();
                let own = |x: Self, matrix| {
                    x.view("attention", |x| Ok(x.reshaped(&shaped(matrix)).expect("an axis can be split")))
                };
                let shared =
                    |x: Self, matrix| if batch.is_empty() { x } else { x.unsqueeze(-3).broadcast_to(shaped(matrix)) };
                let inputs = [own(self, [m, depth]), shared(keys, [n, depth]), shared(values, [n, width])];
                let inputs: Vec<Self> =
                    inputs.into_iter().chain(for_each_score.iter().map(|&x| own(x, [m, n]))).collect();
                let op = Op::Attention { score: options.score(depth), causal: options.sight(m, n) };
                let attended = self.graph.build("attention", &inputs, |program, operands, origin| {
                    let dtype = program.dtype(&operands[0]);
                    Ok(program.push(Node::new(op, operands.to_vec(), dtype, &shaped([m, width]), origin)))
                });
                Ok(attended.reshape(result))
            },
        )
    }
}

/// The leading axes of the queries; the numbers of queries and keys; and the depths of keys and values.
fn sizes(queries: &[usize], keys: &[usize], values: &[usize]) -> Checked<(Vec<usize>, [usize; 4])> {
    if let ([batch @ .., m, depth], [shared @ .., n, key_depth], [.., width]) = (queries, keys, values)
        && depth == key_depth
        && axes::agree_beside(keys.len() - 1, keys, values)
        && axes::agree_beside(batch.len().saturating_sub(1), batch, shared)
        && batch.last().zip(shared.last()).is_none_or(|(heads, shared)| heads.checked_rem(*shared) == Some(0))
    {
        return Ok((batch.to_vec(), [*m, *n, *depth, *width]));
    }
    Err(format!("queries {queries:?}, keys {keys:?} and values {values:?} do not go together"))
}
