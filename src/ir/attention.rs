//! Attention.

use std::hash::{Hash, Hasher};

use super::host::dot;
use super::{
    Array, AttentionGradient, Backward, Checked, Normalizer, Operation, PackRows, Takes, TensorType, Value, axes,
};
use crate::tensor::{DType, Layout, Scalar};

/// The options of [`Value::attention`]. By default each query sees every key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<'g> {
    scale: Option<f32>,
    mask: Option<Value<'g>>,
    causal: bool,
    position: Option<Value<'g>>,
    window: Option<usize>,
    lengths: Option<Value<'g>>,
    sinks: Option<Value<'g>>,
    /// The last key that the first query sees, if the last query is not to see the last key.
    pub(crate) causal_offset: Option<isize>,
    pub(crate) softcap: Option<f32>,
}

impl<'g> Attention<'g> {
    /// What the dot products of queries and keys are multiplied by, in place of `1 / sqrt(head_dim)`.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Keeps the scores within a positive `cap`, as `cap * tanh(score / cap)`. The mask comes after that.
    #[must_use]
    pub fn softcap(self, cap: f32) -> Self {
        Self { softcap: Some(cap), ..self }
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
        Self { position: Some(position), lengths: None, ..self }
    }

    /// For several sequences whose keys lie in ranges of one tensor. The queries are `[sequences, heads, queries, head_dim]`,
    /// and the first axis of the keys and values is 1. Each sequence has one integer of `positions`, which is its
    /// [position](Self::position), and one of `lengths`, which is its [window](Self::window).
    ///
    /// The work is shared out as if each saw all keys, unless a `window` bounds them all.
    #[must_use]
    pub fn ragged(self, positions: Value<'g>, lengths: Value<'g>) -> Self {
        Self { position: Some(positions), lengths: Some(lengths), ..self }
    }

    /// Makes it causal, and lets a query see only this many keys, its own among them.
    #[must_use]
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self }
    }

    /// Gives each query one more score, for a value of zeros, so that it may attend to nothing. They are floats that
    /// broadcast to `[.., heads]`.
    #[must_use]
    pub fn sinks(self, scores: Value<'g>) -> Self {
        Self { sinks: Some(scores), ..self }
    }

    /// The operation, and its inputs.
    pub(crate) fn on(&self, [queries, keys, values]: [Value<'g>; 3]) -> (ScaledDotProduct, Vec<Value<'g>>) {
        let from_last = |x: Value<'g>, axis: usize| x.shape().into_iter().nth_back(axis).unwrap_or(0);
        let (has_position, window) = (self.position.is_some(), self.window.map(|keys| keys.min(i32::MAX as usize)));
        let earlier = from_last(keys, 1) as isize - from_last(queries, 1) as isize;
        let offset = if has_position { 0 } else { self.causal_offset.unwrap_or(earlier) };
        let is_causal = self.causal || has_position || window.is_some();
        let op = ScaledDotProduct {
            scale: self.scale.unwrap_or(1.0 / (from_last(queries, 0).max(1) as f32).sqrt()),
            softcap: self.softcap,
            has_mask: self.mask.is_some(),
            gives_log_total: self.sinks.is_some(),
            causal: is_causal.then_some(Causal { offset, has_position, has_lengths: self.lengths.is_some(), window }),
        };
        (
            op,
            [&[queries, keys, values], self.mask.as_slice(), self.lengths.as_slice(), self.position.as_slice()]
                .concat(),
        )
    }
}

/// # Attention
impl<'g> Value<'g> {
    /// `softmax(queries @ keysᵀ * scale + mask) @ values`, which never stores the scores.
    ///
    /// These queries are `[.., heads, queries, head_dim]`, the keys `[.., kv_heads, keys, head_dim]` and the
    /// values `[.., kv_heads, keys, any size]`. Neighbouring heads share a head of keys and values.
    /// They may be of another float dtype than the queries, as a cache often is, or both [packed](Self::pack_rows).
    ///
    /// A query that sees no key gives zeros. Past a `head_dim` of 512, the scores are stored.
    #[track_caller]
    pub fn attention(self, keys: Self, values: Self, options: &Attention<'g>) -> Self {
        let (op, inputs) = options.on([self, keys, values]);
        self.compose("attention", &[&inputs, options.sinks.as_slice()].concat(), || {
            let attended = self.apply(op, &inputs[1..])?;
            let Some(sinks) = options.sinks else { return Ok(attended) };
            let ((means, log_total), shape) = (attended.means_and_log_total(), attended.shape());
            let sinks = sinks.broadcast_to(&shape[..shape.len() - 2]).unsqueeze(-1).unsqueeze(-1);
            Ok((means * (log_total.coarse - sinks.cast(DType::F32) + log_total.fine).sigmoid()).cast(self.dtype()))
        })
    }

    /// The two parts of a result that [gives its log total](ScaledDotProduct::gives_log_total).
    pub(crate) fn means_and_log_total(self) -> (Self, LogTotal<'g>) {
        let value_dim = self.dim(-1) - LOG_TOTALS;
        let [coarse, fine] = [value_dim, value_dim + 1].map(|column| self.slice(-1, column..=column));
        (self.slice(-1, ..value_dim), LogTotal { coarse, fine })
    }

    /// The inverse of that.
    pub(crate) fn with_log_total(self, LogTotal { coarse, fine }: LogTotal<'g>) -> Self {
        self.graph.concat(-1, [self, coarse, fine, coarse, fine])
    }
}

/// The log-sum-exp of each query's scores, as a sum of two terms. One f32 would round the number of keys away where a mask
/// of -1e9 covers them all. Only the sum has a meaning, and a gradient.
#[derive(Clone, Copy)]
pub(crate) struct LogTotal<'g> {
    pub coarse: Value<'g>,
    pub fine: Value<'g>,
}

/// The columns that hold one: both terms twice, so that the rows stay aligned.
pub(crate) const LOG_TOTALS: usize = 4;
/// Kernels keep the terms apart only past this peak. Below it their results agree, whichever peak they have tracked.
pub(crate) const HUGE_PEAK: f64 = 1024.0;
/// The fine term of a query that sees no key. Its coarse one is the lowest f32.
pub(crate) const NO_KEYS: f64 = -60.0;

/// Scaled dot-product attention. Its inputs are the queries, keys and values, and then any mask, lengths and position.
#[derive(Clone, Debug)]
pub(crate) struct ScaledDotProduct {
    pub scale: f32,
    pub softcap: Option<f32>,
    pub has_mask: bool,
    /// Whether the result is f32, and each row ends in its [`LogTotal`].
    pub gives_log_total: bool,
    pub causal: Option<Causal>,
}

impl Hash for ScaledDotProduct {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let numbers = (self.scale.to_bits(), self.softcap.map(f32::to_bits));
        (numbers, self.has_mask, self.gives_log_total, self.causal).hash(state);
    }
}

/// Query `i` sees only the keys up to `i + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Causal {
    pub offset: isize,
    /// Whether the last input, which is one integer for all of a sequence, is added to the offset.
    pub has_position: bool,
    /// Whether the input before that narrows each sequence's window.
    has_lengths: bool,
    /// How many of those keys it sees, from the last back.
    pub window: Option<usize>,
}

impl Causal {
    /// See [`Attention::ragged`].
    pub fn is_ragged(self) -> bool {
        self.has_lengths && !crate::support::IS_WEB_CORE
    }

    /// How far a key lies before a query's own, if the query sees it. `position` is 0 if there is none.
    pub fn age(self, position: i64, query: usize, key: usize) -> Option<i64> {
        let age = position.saturating_add(query as i64 + self.offset as i64 - key as i64);
        (age >= 0 && self.window.is_none_or(|keys| age < keys as i64)).then_some(age)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset + by, ..self }
    }
}

impl ScaledDotProduct {
    /// The mask, and then any lengths and position.
    pub fn mask_and_ranges<'a, T>(&self, inputs: &'a [T]) -> (Option<&'a T>, &'a [T]) {
        (inputs.get(3).filter(|_| self.has_mask), &inputs[3 + usize::from(self.has_mask)..])
    }

    pub fn is_ragged(&self) -> bool {
        self.causal.is_some_and(Causal::is_ragged)
    }

    /// From the dot product of a query and a key, and their element of any mask.
    pub fn score(&self, product: f64, mask: Option<Scalar>) -> f64 {
        let scaled = product * f64::from(self.scale);
        let capped = self.softcap.map(f64::from).map_or(scaled, |cap| cap * (scaled / cap).tanh());
        match mask {
            Some(Scalar::Int(0)) => f64::NEG_INFINITY,
            Some(Scalar::Float(bias)) => capped + bias,
            _ => capped,
        }
    }

    /// The shape of keys or values, as each sequence sees them.
    pub fn for_each_sequence(&self, shared: &[usize], queries: &[usize]) -> Vec<usize> {
        if self.is_ragged() { axes::resized(shared, 0, queries[0]) } else { shared.to_vec() }
    }
}

impl Operation for ScaledDotProduct {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let [keys, values] = unpacked(inputs)?;
        let (queries, (mask, ranges)) = (&inputs[0].shape, self.mask_and_ranges(inputs));
        if self.is_ragged() {
            check_ragged(queries, [&keys, &values], ranges)?;
        }
        let shapes = [&keys, &values].map(|own| self.for_each_sequence(&own.shape, queries));
        let (batch, [m, n, value_dim]) = sizes(queries, &shapes[0], &shapes[1])?;
        [inputs[0], &keys, &values].into_iter().try_for_each(|x| Takes::Floats.check(x))?;
        // The mask is not broadcast by a node, because the scores may be more than a tensor can hold.
        let scores = [batch, &[m, n]].concat();
        match (mask, ranges.first().filter(|_| !self.is_ragged())) {
            _ if self.softcap.is_some_and(|cap| !cap.is_normal() || cap < 0.0) => {
                Err("the soft cap must be a positive number".into())
            }
            (_, Some(odd)) if !odd.dtype.is_integer() || odd.len() != 1 => {
                Err(format!("the position must be one integer, not {odd}"))
            }
            (Some(mask), _) if mask.dtype.is_integer() => {
                Err(format!("the mask must be bools or floats, not {}", mask.dtype))
            }
            (Some(mask), _) if Layout::contiguous(&mask.shape).broadcast(&scores).is_none() => {
                Err(format!("the mask {:?} does not broadcast to {scores:?}", mask.shape))
            }
            _ if self.gives_log_total => {
                Ok([TensorType::new(DType::F32, [batch, &[m, value_dim + LOG_TOTALS]].concat())])
            }
            _ => Ok([TensorType::new(inputs[0].dtype, [batch, &[m, value_dim]].concat())]),
        }
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let last = result.shape.len() - 1;
        let scores = axes::resized(&result.shape, last, inputs[1].shape[last - 1]);
        let mask = self.mask_and_ranges(inputs).0;
        let mask = mask.and_then(|mask| Some((mask, Layout::contiguous(&mask.shape).broadcast(&scores)?)));
        let score = |index, product| self.score(product, mask.as_ref().map(|(mask, own)| mask[own.position(index)]));
        let mut inputs = std::borrow::Cow::from(inputs);
        for own in (1..3).filter(|_| self.is_ragged()) {
            let spread = self.for_each_sequence(&inputs[own].shape, &result.shape);
            let layout = Layout::contiguous(&inputs[own].shape).broadcast(&spread).expect("its first axis is 1");
            inputs.to_mut()[own] = inputs[own].viewed(&layout);
        }
        Ok([attend(&inputs, self.causal, self.gives_log_total, score)])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([queries, keys, values], dy) = at.operands();
        if self.is_ragged() || keys.dtype() == DType::U32 {
            return Err("attention over a ragged batch or a packed cache has no rule".into());
        }
        // The gradient by a mask is as large as the scores.
        if at.wants(3) || keys.len() == 0 || !fits_flash_attention([queries, values].map(|own| own.dim(-1))) {
            return at.through(|x| Ok(vec![self.unfused(x)]));
        }
        let gradients = AttentionGradient::of(self, &at.inputs, dy)?;
        gradients.into_iter().enumerate().try_for_each(|(input, gradient)| at.give(input, || gradient))
    }
}

/// `score` is given the index of a score, and the dot product of its query and key.
pub(crate) fn attend(
    inputs: &[Array],
    causal: Option<Causal>,
    gives_log_total: bool,
    score: impl Fn(usize, f64) -> f64,
) -> Vec<Scalar> {
    let [keys, values] = &[1, 2].map(|own| PackRows::unpacked(&inputs[own]));
    let (queries, axis) = (&inputs[0], inputs[0].shape.len() - 2);
    let ([heads, m, head_dim], [kv_heads, n, value_dim]) = (queries.around(axis), values.around(axis));
    let mut attended = Vec::new();
    for row in 0..heads * m {
        let (query, first_key) = (&queries[row * head_dim..][..head_dim], row / m / (heads / kv_heads) * n);
        let from_last = |back: usize| {
            let all = &inputs[inputs.len() - back];
            all[(row as u64 * all.len() as u64 / (heads * m) as u64) as usize].int()
        };
        let sees = |key: usize, causal: Causal| {
            let age = causal.age(if causal.has_position { from_last(1) } else { 0 }, row % m, key);
            age.is_some_and(|age| !causal.is_ragged() || age < from_last(2))
        };
        let seen = (0..n).filter(|&key| causal.is_none_or(|causal| sees(key, causal)));
        let score = |key: usize| {
            let pairs = query.iter().copied().zip(keys[(first_key + key) * head_dim..].iter().copied());
            Scalar::Float(score(row * n + key, dot(pairs, DType::F32).float()))
        };
        let mut scores: Vec<Scalar> = seen.clone().map(score).collect();
        if scores.iter().all(|score| score.float() == f64::NEG_INFINITY) {
            scores.clear();
        }
        let weights = Normalizer::Softmax.of(&scores);
        let column = |column| seen.clone().map(move |key| values[(first_key + key) * value_dim + column]);
        attended.extend((0..value_dim).map(|own| dot(weights.iter().copied().zip(column(own)), DType::F32)));
        if gives_log_total {
            // The backward pass has the scores as f32.
            let rounded = scores.iter().map(|score| f64::from(score.float() as f32));
            let peak = rounded.clone().fold(f32::MIN.into(), f64::max);
            let total: f64 = rounded.map(|score| (score - peak).exp()).sum();
            let fine = if total == 0.0 { NO_KEYS } else { total.ln() };
            let terms = if peak.abs() > HUGE_PEAK { [peak, fine] } else { [peak + fine, 0.0] };
            attended.extend([terms, terms].as_flattened().iter().map(|&own| Scalar::Float(own)));
        }
    }
    attended
}

fn check_ragged(queries: &[usize], shared: [&TensorType; 2], ranges: &[&TensorType]) -> Checked<()> {
    let (&[sequences, _, _, _], [1, _, _, _], [1, _, _, _]) = (queries, &shared[0].shape[..], &shared[1].shape[..])
    else {
        return Err("ragged queries, keys and values have four axes, and the first of the keys and values is 1".into());
    };
    match ranges.iter().find(|own| !own.dtype.is_integer() || own.shape != [sequences]) {
        Some(odd) => Err(format!("{odd} is not one integer for each of {sequences} sequences")),
        None => Ok(()),
    }
}

/// The types of the keys and the values, as floats if both are packed.
fn unpacked(inputs: &[&TensorType]) -> Checked<[TensorType; 2]> {
    let unpacked = |x: &TensorType| match x.shape[..] {
        [.., (1..), words]
            if PackRows::words(PackRows::len_of(words)) == words
                && fits_flash_attention([PackRows::len_of(words); 2]) =>
        {
            Ok(TensorType::new(DType::F32, axes::resized(&x.shape, x.shape.len() - 1, PackRows::len_of(words))))
        }
        _ => Err(format!("{x} is no packed keys or values, of heads of up to 256 or of a multiple of 16 up to 512")),
    };
    match [inputs[1], inputs[2]] {
        [keys, values] if [keys.dtype, values.dtype] == [DType::U32; 2] => Ok([unpacked(keys)?, unpacked(values)?]),
        both => Ok(both.map(Clone::clone)),
    }
}

/// Whether a tile of queries and of values of these lengths fits any device. Long values are taken in slices.
pub(crate) fn fits_flash_attention([head_dim, value_dim]: [usize; 2]) -> bool {
    (1..=512).contains(&head_dim) && (value_dim <= 256 || value_dim <= 512 && value_dim.is_multiple_of(16))
}

/// The leading axes of the queries, the numbers of queries and keys, and the size of a value.
fn sizes<'a>(queries: &'a [usize], keys: &[usize], values: &[usize]) -> Checked<(&'a [usize], [usize; 3])> {
    if let ([batch @ .., m, head_dim], [shared @ .., n, key_dim], [.., value_dim]) = (queries, keys, values)
        && head_dim == key_dim
        && axes::agree_beside(keys.len() - 1, keys, values)
        && axes::agree_beside(batch.len().saturating_sub(1), batch, shared)
        && batch.last().zip(shared.last()).is_none_or(|(heads, shared)| heads.checked_rem(*shared) == Some(0))
    {
        return Ok((batch, [*m, *n, *value_dim]));
    }
    Err(format!("queries {queries:?}, keys {keys:?} and values {values:?} do not go together"))
}
