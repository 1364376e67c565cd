//! Fine-tuning on a file of examples: a LoRA `adapter` for a language model, or all of an encoder as a `classifier`.

mod adapter;
mod classifier;
mod data;
#[cfg(not(target_family = "wasm"))]
mod folder;
mod options;
mod seeded;
mod tuner;

pub use self::data::TrainingData;
pub use self::options::FineTuneOptions;
pub use self::tuner::{FineTuneReport, FineTuner};
use crate::{Result, Tensor};

type Inputs = Vec<(&'static str, Tensor)>;
type Files = Vec<(&'static str, Vec<u8>)>;

/// That of the weights of a result. transformers wants the first.
const METADATA: [(&str, &str); 2] = [("format", "pt"), ("tilewright.finetune", "1")];

/// All that differs between the kinds of fine-tuning.
trait Objective: Send {
    /// The batches for some of the data's examples. The mean of their losses is the loss of those. Where it can, it makes
    /// enough for so many devices.
    fn batches(&self, examples: &[usize], devices: usize) -> Result<Vec<Inputs>>;

    /// A number that tells the model that it starts from.
    #[cfg(not(target_family = "wasm"))]
    fn fingerprint(&self) -> Result<u64>;

    /// The names that the files of such a result may have. The weights come first.
    #[cfg(not(target_family = "wasm"))]
    fn file_names(&self) -> Vec<&'static str>;

    /// The result. The file that says what it is comes last.
    fn files(&self, parameters: &[(String, Tensor)]) -> Result<Files>;
}

/// Lengths come in a few sizes, since each takes a plan. At most a third is padding.
fn padded_len(tokens: usize) -> usize {
    tokens.next_multiple_of((tokens.next_power_of_two() / 4).max(16))
}
