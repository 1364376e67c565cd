//! The two graphs of a transcription: one listens to a window, and one chooses a token.

use super::Whisper;
use super::vocabulary::Vocabulary;
use crate::{DType, Graph, Request, Result, Tensor, Value};

/// Far below any logit, and finite, as WGSL needs.
const RULED_OUT: f32 = -1e30;
/// In ticks. A window's text starts within its first second.
const LATEST_START: u32 = 50;

impl Whisper {
    pub(super) fn graph(&self, request: &Request) -> Result<Graph> {
        if request.shape("samples").is_ok() { self.listening() } else { self.choosing() }
    }

    /// From `samples` to the chance that they have `no_speech`, and the token of their `language`.
    pub(super) fn listening(&self) -> Result<Graph> {
        let (g, Vocabulary { start, languages, no_speech, .. }) = (Graph::new(), &self.vocabulary);
        g.set_precision(self.precision);
        let (heard, first) = (self.encode(g.input("samples", DType::F32, [self.window()]))?, g.arange(1));
        let logits = self.decode([first + *start as i32, first], Some(&heard))?;
        g.output("no_speech", logits.softmax(0).slice(0, *no_speech..=*no_speech));
        g.output("language", logits.slice(0, languages.clone()).argmax(0).cast(DType::I32) + languages.start as i32);
        Ok(g)
    }

    /// From a `token` and the tokens that are `allowed` after it, to the same for the next, with its `log_probability`.
    fn choosing(&self) -> Result<Graph> {
        let (g, vocabulary) = (Graph::new(), &self.vocabulary);
        g.set_precision(self.precision);
        let place = ["token", "position"].map(|name| g.input(name, DType::I32, [1]));
        let allowed = Allowed::of(g.input("allowed", DType::I32, [3]));
        let logits = allowed.restrict(self.decode(place, None)? + g.constant(&vocabulary.bias), vocabulary);
        // The Gumbel-max trick, which at a temperature of 0 is greedy.
        let uniform = g.random(0).at_step(g.input("draw", DType::I64, [1])).uniform([vocabulary.len]);
        let gumbel = -(-uniform.clamp(1e-7, 1.0 - 1e-6).log()).log();
        let token = (logits + g.input("temperature", DType::F32, [1]) * gumbel).argmax(0).cast(DType::I32).reshape([1]);
        g.output("token", token);
        g.output("allowed", allowed.after(token, vocabulary, self.last_timestamp()));
        g.output("log_probability", logits.log_softmax(0).gather(0, token));
        Ok(g)
    }

    fn last_timestamp(&self) -> i32 {
        (self.vocabulary.first_timestamp as usize + self.window() / super::TICK) as i32
    }
}

/// Whisper's rules for timestamps, as the ranges of tokens that may come next. A segment's text lies between two
/// timestamps, and time never goes back.
#[derive(Clone, Copy)]
struct Allowed<'g> {
    /// The tokens of text are allowed from this one on. The last of them is the end of the text.
    first_text: Value<'g>,
    first_timestamp: Value<'g>,
    last_timestamp: Value<'g>,
}

/// Those that are allowed at the start of a window.
pub(super) fn first_allowed(vocabulary: &Vocabulary) -> Result<Tensor> {
    let zero = vocabulary.first_timestamp;
    Tensor::new([3], [zero, zero, zero + LATEST_START].map(|own| own as i32))
}

impl<'g> Allowed<'g> {
    fn of(all: Value<'g>) -> Self {
        let [first_text, first_timestamp, last_timestamp] = [0, 1, 2].map(|place| all.slice(0, place..=place));
        Self { first_text, first_timestamp, last_timestamp }
    }

    fn restrict(self, logits: Value<'g>, vocabulary: &Vocabulary) -> Value<'g> {
        let (ids, zero) = (logits.graph().arange(vocabulary.len), vocabulary.first_timestamp);
        let is_text = ids.less(zero as i32);
        let is_due = ids.greater_equal(self.first_timestamp) & ids.less_equal(self.last_timestamp);
        let logits = (is_text & ids.greater_equal(self.first_text) | is_due).select(logits, RULED_OUT);
        // A timestamp is taken if all of them together are likelier than any text.
        let chances = logits.softmax(0);
        let is_time = chances.slice(0, zero..).sum(0).greater(chances.slice(0, ..zero).max(0));
        (is_text & is_time).select(RULED_OUT, logits)
    }

    fn after(self, token: Value<'g>, vocabulary: &Vocabulary, last_timestamp: i32) -> Value<'g> {
        let (is_timestamp, is_within) =
            (token.greater_equal(vocabulary.first_timestamp as i32), self.first_text.equal(0));
        let (opens, closes) = (is_timestamp & !is_within, is_timestamp & is_within);
        let first_text = closes.cast(DType::I32) * vocabulary.end as i32;
        let first_timestamp = is_timestamp.select(token + opens.cast(DType::I32), self.first_timestamp);
        token.graph().concat(0, [first_text, first_timestamp, (!opens).cast(DType::I32) * last_timestamp])
    }
}
