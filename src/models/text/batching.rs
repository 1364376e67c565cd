//! Which texts share a run. Those of about one length go together, so that little is padding, and a run's size is bounded.

use crate::models::options::mixes_its_batch;
use crate::{Dim, OnnxModel};

const TOKENS_IN_A_BATCH: usize = 4096;
/// This much padding is not worth another run, with its own plan.
const FREE_PADDING: usize = 64;
/// Lengths are rounded up by such a step, or by up to an eighth. So rows are aligned, and few plans serve all texts.
const LENGTH_STEP: usize = 8;

pub(super) struct Batching {
    sharing: Sharing,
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
        Self { sharing: Sharing::Padded, rows: None, length: None, rounds_up_to: most_tokens }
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
        Self { sharing, rows: fixed(0), length: fixed(1), rounds_up_to: 0 }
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
            let others = others.take(self.rows.unwrap_or(TOKENS_IN_A_BATCH / length));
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
