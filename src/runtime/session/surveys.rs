//! Finds out, once for each weight, whether it is mostly zeros.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::compile::passes::sparse::{self, Candidate};
use crate::error::Result;
use crate::kernels::{Capabilities, Schedule};
use crate::tensor::{SparseMatrix, WeightKey};

/// A weight is read whole only if one of a few short runs of it looks sparse.
const SAMPLES: usize = 4;
const SAMPLE: usize = 1024;
const CHUNK: usize = 1 << 20;

pub(super) enum Survey {
    Sparse(SparseMatrix),
    /// It seems to have more entries than this.
    Over(usize),
}

/// By a weight's key, shape and order. Each lasts as long as a plan holds it.
#[derive(Default)]
pub(super) struct Surveys(HashMap<WeightKey, Weak<Survey>>);

impl Surveys {
    /// Makes each matmul sparse that gains by it, and gives what its plan should hold.
    pub async fn apply(&mut self, schedule: &mut Schedule, capabilities: &Capabilities) -> Result<Vec<Arc<Survey>>> {
        self.0.retain(|_, survey| survey.strong_count() > 0);
        let (mut held, mut found) = (Vec::new(), Vec::new());
        for candidate in sparse::candidates(schedule, capabilities) {
            let key = WeightKey::of(&(candidate.weight.key, candidate.shape, candidate.is_transposed));
            let survey = match self.0.get(&key).and_then(Weak::upgrade) {
                Some(known) if !matches!(*known, Survey::Over(most) if most < candidate.most_entries) => known,
                _ => Arc::new(survey(&candidate).await?),
            };
            if let Survey::Sparse(matrix) = &*survey
                && matrix.entry_count() <= candidate.most_entries
            {
                found.push((candidate, matrix.clone()));
            }
            self.0.insert(key, Arc::downgrade(&survey));
            held.push(survey);
        }
        if !found.is_empty() {
            sparse::rewrite(schedule, &found);
        }
        Ok(held)
    }
}

async fn survey(&Candidate { ref weight, shape, is_transposed, most_entries, .. }: &Candidate) -> Result<Survey> {
    let len = weight.len();
    let floats = |start: usize, count: usize| weight.patiently(move || weight.floats(start..len.min(start + count)));
    let (mut fewest, mut samples) = (1.0, 0);
    while fewest > 1.5 * most_entries as f64 / len as f64 {
        if samples == SAMPLES {
            // The sample that looked best had this many, so no lower bound needs another look.
            return Ok(Survey::Over((fewest * len as f64 / 1.5) as usize));
        }
        let sample = floats(len / (2 * SAMPLES + 1) * (2 * samples + 1), SAMPLE).await?;
        fewest = f64::min(fewest, sample.iter().filter(|&&value| value != 0.0).count() as f64 / sample.len() as f64);
        samples += 1;
    }
    let (mut triplets, line) = (Vec::new(), shape[usize::from(!is_transposed)]);
    for start in (0..len).step_by(CHUNK) {
        for (at, value) in (start..).zip(floats(start, CHUNK).await?).filter(|&(_, value)| value != 0.0) {
            let (outer, inner) = ((at / line) as u32, (at % line) as u32);
            triplets.push(if is_transposed { (inner, outer, value) } else { (outer, inner, value) });
        }
        if triplets.len() > most_entries {
            return Ok(Survey::Over(triplets.len() - 1));
        }
    }
    SparseMatrix::of(shape, &triplets).map(Survey::Sparse)
}
