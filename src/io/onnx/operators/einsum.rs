//! Einsum, as views, sums and matmuls.

use super::prelude::*;
use super::products::plain_matmul;
use crate::support::order::sort_by;

pub(super) const TABLE: &[Operator] = &[one("Einsum", "equation", einsum)];

/// A letter, or an axis under the dots, counted from the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Dot(std::cmp::Reverse<usize>),
    Letter(char),
}

struct Term<'g> {
    value: Value<'g>,
    labels: Vec<Label>,
}

/// `dots` is how many axes the dots stand for, if there are any.
fn labels(text: &str, dots: usize) -> Vec<Label> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let dots = (0..if text.contains("...") { dots } else { 0 }).rev().map(|axis| Label::Dot(std::cmp::Reverse(axis)));
    before.chars().map(Label::Letter).chain(dots).chain(after.chars().map(Label::Letter)).collect()
}

fn einsum<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (equation, inputs) = (c.maybe_text("equation")?.unwrap_or_default().replace(' ', ""), c.all()?);
    let (left, right) =
        equation.split_once("->").map_or((equation.as_str(), None), |(left, right)| (left, Some(right)));
    let term = |(text, &value): (&str, &Value<'g>)| Term {
        value,
        labels: labels(text, (value.rank() + 3).saturating_sub(text.len())),
    };
    let terms: Vec<Term> = left.split(',').zip(&inputs).map(term).collect();

    let mut all: Vec<Label> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    sort_by(&mut all, Ord::cmp);
    let is_dot = |label: &Label| matches!(label, Label::Dot(_));
    let mut implied: Vec<Label> =
        all.chunk_by(|a, b| a == b).filter(|same| same.len() == 1 || is_dot(&same[0])).map(|same| same[0]).collect();
    if let Some(right) = right {
        implied = labels(right, implied.iter().filter(|label| is_dot(label)).count());
    }
    let (result, is_sound) =
        (implied, |label: &Label| !matches!(label, Label::Letter(letter) if !letter.is_ascii_alphabetic()));
    if left.split(',').count() != inputs.len()
        || terms.iter().any(|term| term.labels.len() != term.value.rank())
        || !all.iter().all(is_sound)
        || (0..result.len()).any(|at| !all.contains(&result[at]) || result[..at].contains(&result[at]))
    {
        return invalid(format!(
            "{equation:?} does not suit inputs of {:?}",
            inputs.iter().map(|input| input.shape()).collect::<Vec<_>>()
        ));
    }

    let mut terms = terms.into_iter().map(Term::diagonal).collect::<Vec<_>>();
    let mut product = terms.remove(0);
    for (index, term) in terms.iter().enumerate() {
        let kept: Vec<Label> =
            terms[index + 1..].iter().flat_map(|term| &term.labels).chain(&result).copied().collect();
        // An axis of size 1 broadcasts, so the other operand sums its own alone.
        let meeting = |other: &Term| {
            let is_wide = |label: &&Label| other.sizes(&[**label]) != [1];
            Vec::from_iter(other.labels.iter().filter(is_wide).chain(&kept).copied())
        };
        product = product.summed(&meeting(term)).times(term.summed(&meeting(&product)), &kept);
    }
    Ok(product.summed(&result).arranged(&result))
}

impl<'g> Term<'g> {
    /// Each label once.
    fn diagonal(self) -> Self {
        let mut labels = Vec::new();
        self.labels.iter().for_each(|label| labels.extend((!labels.contains(label)).then_some(*label)));
        let place = |label| labels.iter().position(|own| own == label).expect("each label is listed");
        let value = self.value.view("einsum", |_| Ok(View::Diagonal(self.labels.iter().map(place).collect())));
        Self { value, labels }
    }

    fn summed(&self, kept: &[Label]) -> Self {
        let axes: Vec<isize> =
            (0..).zip(&self.labels).filter(|(_, label)| !kept.contains(label)).map(|(axis, _)| axis).collect();
        let labels = self.labels.iter().copied().filter(|label| kept.contains(label)).collect();
        Self { value: if axes.is_empty() { self.value } else { self.value.sum(axes) }, labels }
    }

    fn arranged(&self, order: &[Label]) -> Value<'g> {
        let axis = |label: &Label| self.labels.iter().position(|own| own == label).map(|axis| axis as isize);
        self.value.permute(order.iter().filter_map(axis).collect::<Vec<_>>())
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        let size = |label: &Label| {
            self.labels.iter().position(|own| own == label).map_or(1, |axis| self.value.dim(axis as isize))
        };
        labels.iter().map(size).collect()
    }

    fn times(&self, other: Self, kept: &[Label]) -> Self {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| kept.contains(label));
        let columns: Vec<Label> = other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let matrices = |term: &Self, down: &[Label], across: &[Label]| {
            let matrix = [down, across].map(|labels| term.sizes(labels).iter().product::<usize>());
            term.arranged(&[&batch, down, across].concat()).reshape([&term.sizes(&batch)[..], &matrix].concat())
        };
        let product = plain_matmul(matrices(self, &rows, &inner), matrices(&other, &inner, &columns));
        let shape = [product.shape().into_iter().take(batch.len()).collect(), self.sizes(&rows), other.sizes(&columns)]
            .concat();
        Self { value: product.reshape(shape), labels: [batch, rows, columns].concat() }
    }
}
