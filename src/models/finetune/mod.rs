//! Fine-tuning on a file of examples: a LoRA `adapter` for a language model, or all of an encoder as a `classifier`.

mod adapter;
mod classifier;
mod data;
mod options;
mod seeded;
mod tuner;

use std::path::Path;

pub use self::data::TrainingData;
pub use self::options::FineTuneOptions;
pub use self::tuner::{FineTuneReport, FineTuner};
use crate::{Error, Result, Tensor};

type Inputs = Vec<(&'static str, Tensor)>;

/// That of the weights of a result. transformers wants the first.
const METADATA: [(&str, &str); 2] = [("format", "pt"), ("tilewright.finetune", "1")];

/// All that differs between the kinds of fine-tuning.
trait Objective: Send {
    /// The batches for some of the data's examples. The mean of their losses is the loss of those.
    fn batches(&self, examples: &[usize]) -> Result<Vec<Inputs>>;

    /// Writes the result. The file that says what it is comes last.
    fn write(&self, folder: &Path, parameters: Vec<(String, Tensor)>) -> Result<()>;
}

/// Whole, or not at all.
fn write_text(path: &Path, text: &str) -> Result<()> {
    use std::io::Write;
    let write =
        |mut file: atomic_write_file::AtomicWriteFile| file.write_all(text.as_bytes()).and_then(|()| file.commit());
    atomic_write_file::AtomicWriteFile::open(path).and_then(write).map_err(|error| Error::file(path, error))
}

/// Lengths come in a few sizes, since each takes a plan. At most a third is padding.
fn padded_len(tokens: usize) -> usize {
    tokens.next_multiple_of((tokens.next_power_of_two() / 4).max(16))
}
