//! Which texts share a run. Those of about one length go together, so that little is padding, and a run's size is bounded.

use crate::models::options::mixes_its_batch;
use crate::{Dim, Gpu, OnnxModel};

/// A batch has at least as much room, and at most four times that.
const TOKENS_IN_A_BATCH: usize = 4096;
/// This much padding is not worth another run, with its own plan.
const FREE_PADDING: usize = 64;
/// Lengths are rounded up by such a step, or by up to an eighth. So rows are aligned, and few plans serve all texts.
const LENGTH_STEP: usize = 8;
/// And so are the tokens of a batch that leaves its padding out.
const KEPT_STEP: usize = 128;

pub(super) struct Batching {
    sharing: Sharing,
    /// The room in a batch.
    tokens: usize,
    /// The size of each axis of the inputs, if the model takes only one.
    rows: Option<usize>,
    pub length: Option<usize>,
    /// A length that the model is known to take. So it does that of the longest text.
    rounds_up_to: usize,
}

/// Which texts can share a run without changing each other's results.
#[derive(Clone, Copy)]
enum Sharing {
    Padded,
    /// With no attention mask, padding would be read as text.
    OfOneLength,
    Alone,
}

pub(in crate::models) struct Group {
    /// The number of the text in each row. Any further rows are padding.
    pub texts: Vec<usize>,
    /// Rows, and tokens.
    pub shape: [usize; 2],
}

impl Batching {
    pub fn of_encoder(most_tokens: usize) -> Self {
        Self {
            sharing: Sharing::Padded,
            tokens: TOKENS_IN_A_BATCH,
            rows: None,
            length: None,
            rounds_up_to: most_tokens,
        }
    }

    pub fn of_export(onnx: &OnnxModel) -> Self {
        let sharing = match onnx.inputs().iter().any(|input| input.name == "attention_mask") {
            _ if mixes_its_batch(onnx) => Sharing::Alone,
            true => Sharing::Padded,
            false => Sharing::OfOneLength,
        };
        let fixed = |axis: usize| match onnx.inputs().first()?.shape.as_ref()?.get(axis)? {
            Dim::Fixed(size) => Some(*size),
            _ => None,
        };
        Self { sharing, tokens: TOKENS_IN_A_BATCH, rows: fixed(0), length: fixed(1), rounds_up_to: 0 }
    }

    /// A large GPU needs larger batches, for the last wave of each kernel to be a small part of it.
    pub fn filling(self, gpu: &Gpu) -> Self {
        let is_roomy = gpu.memory_budget().is_none() && gpu.binding_bytes() >= 1 << 30;
        let times = if is_roomy { (gpu.capabilities().compute_units / 32).clamp(1, 4) } else { 1 };
        Self { tokens: times * TOKENS_IN_A_BATCH, ..self }
    }

    pub fn groups(&self, lengths: &[usize]) -> Vec<Group> {
        let (mut order, mut groups) = (Vec::from_iter(0..lengths.len()), Vec::new());
        order.sort_by_key(|&text| std::cmp::Reverse(lengths[text]));
        let mut rest = &order[..];
        let is_padded = matches!(self.sharing, Sharing::Padded);
        let limit = self.rounds_up_to.max(order.first().filter(|_| is_padded).map_or(0, |&text| lengths[text]));
        while let Some(&longest) = rest.first() {
            let step = LENGTH_STEP.max(lengths[longest].next_power_of_two() / 16);
            let rounded = lengths[longest].next_multiple_of(step).min(limit);
            let length = self.length.unwrap_or(lengths[longest].max(rounded)).max(1);
            let others = rest.iter().map(|&text| self.length.unwrap_or(lengths[text]));
            let others = others.take(self.rows.unwrap_or(self.tokens / length));
            let count = match self.sharing {
                Sharing::Alone => 1,
                Sharing::OfOneLength => others.take_while(|&own| own == length).count(),
                // None is made over twice as long, unless that is free.
                Sharing::Padded => others.take_while(|&own| length - own <= own.max(FREE_PADDING)).count(),
            };
            let texts;
            (texts, rest) = rest.split_at(count.max(1));
            groups.push(Group { texts: texts.to_vec(), shape: [self.rows.unwrap_or(count).max(1), length] });
        }
        groups
    }
}

impl Group {
    /// Where the tokens of texts of these lengths lie in a [table](Self::table), if leaving the rest out saves a tenth.
    pub fn kept(&self, length: impl Fn(usize) -> usize) -> Option<Vec<i32>> {
        let starts = (0..).step_by(self.shape[1].max(1)).zip(&self.texts);
        let mut kept = Vec::from_iter(starts.flat_map(|(start, &text)| start..start + length(text) as i32));
        kept.resize(kept.len().next_multiple_of(KEPT_STEP).max(KEPT_STEP), 0);
        (10 * kept.len() <= 9 * self.shape[0] * self.shape[1]).then_some(kept)
    }

    /// Its shape's elements: what `row` gives of each text by its number, and `padding` after that.
    pub fn table<T: Copy, I: IntoIterator<Item = T>>(&self, padding: T, row: impl Fn(usize) -> I) -> Vec<T> {
        let mut all = vec![padding; self.shape[0] * self.shape[1]];
        for (places, &text) in all.chunks_mut(self.shape[1]).zip(&self.texts) {
            places.iter_mut().zip(row(text)).for_each(|(place, own)| *place = own);
        }
        all
    }
}

#[test]
fn a_long_text_does_not_pad_short_ones() {
    let shapes =
        |lengths: &[usize]| Vec::from_iter(Batching::of_encoder(510).groups(lengths).iter().map(|own| own.shape));
    assert_eq!(shapes(&[9, 509, 255, 254]), [[2, 510], [1, 256], [1, 16]]);
    assert_eq!(shapes(&[66, 20, 8, 1]), [[3, 72], [1, 8]]);
    assert_eq!(shapes(&[510; 9]), [[8, 510], [1, 510]]);
}

#[test]
fn padding_is_left_out_where_that_saves_a_tenth() {
    let group = Group { texts: vec![1, 0], shape: [2, 256] };
    let kept = group.kept(|text| [100, 250][text]).unwrap();
    assert_eq!((kept.len(), kept[249], kept[250], kept[349]), (384, 249, 256, 355));
    assert_eq!(group.kept(|_| 250), None);
}
