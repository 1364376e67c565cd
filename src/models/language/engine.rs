//! A language model's weights and plans on a device, which serve any number of conversations.

use super::checkpoint::Checkpoint;
use super::conversation::Conversation;
use super::options::{GenerateOptions, LanguageOptions};
use super::pass::{self, Wanted};
use crate::models::layers::CacheSize;
use crate::models::loader::Placement;
use crate::{DType, Error, Format, Gpu, Input, Outputs, Plan, Precision, Queued, Result, Session, Tensor};

const USUAL_CONTEXT: usize = 4096;
const USUAL_CHUNK: usize = 512;
/// Their largest tiles need this many rows to fill a device.
const CHUNK_ON_TENSOR_CORES: usize = 1024;

pub(super) struct Engine {
    pub session: Session,
    pub context: usize,
    pub chunk: usize,
}

impl Engine {
    pub fn new(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        let (limit, formats) = (checkpoint.context_limit(), &checkpoint.findings.formats);
        let context = options.context.unwrap_or(limit.min(USUAL_CONTEXT));
        if !(1..=limit).contains(&context) {
            return Err(Error::input("context", format!("this model takes 1 to {limit} tokens, not {context}")));
        }
        let quantised = formats.iter().flatten().find(|&&own| own.block_len() > 1 && own != Format::F8_Scaled);
        let refusal = options.quantize.and_then(|wanted| match (wanted, quantised) {
            (Format::Q8_0 | Format::Q4_0, own) => own.map(|own| format!("the model has {own} weights already")),
            _ => Some(format!("it must be q8_0 or q4_0, not {wanted}")),
        });
        refusal.map_or(Ok(()), |reason| Err(Error::input("quantize", reason)))?;
        let is_f32 = options.quantize.is_none() && formats.first() == Some(&None);
        let (half_precision, capacity) =
            (options.precision.map_or(!is_f32, |own| own == Precision::F16), pass::capacity(context));
        // An f16 takes four bytes on a device that cannot store it.
        let width = (gpu.binding_bytes() / 4 / capacity as u64) as usize;
        if width < checkpoint.architecture.config().head_dim {
            let reason = "one head's keys would not fit in a buffer of this device";
            return Err(Error::unsupported(format!("a context of {context} tokens"), reason));
        }
        let (model, _) =
            checkpoint.load(Placement { quantize: options.quantize, half_precision, cache_width: width, context })?;
        let size = CacheSize { capacity, width, dtype: if half_precision { DType::F16 } else { DType::F32 } };
        let session = gpu.compile_source(move |request| pass::graph(&*model, size, request));
        let on_tensor_cores = half_precision && gpu.adapter().features.contains(&"cooperative-matrix");
        let chunk = options.chunk.unwrap_or(if on_tensor_cores { CHUNK_ON_TENSOR_CORES } else { USUAL_CHUNK });
        Ok(Self { session, context, chunk: chunk.clamp(1, context) })
    }

    /// Gives the session a conversation's cache.
    pub fn with<'a>(&'a mut self, conversation: &'a mut Conversation) -> Result<Reader<'a>> {
        self.session.set_state(&conversation.cache).map(|()| Reader { engine: self, conversation })
    }
}

/// An engine at work on one conversation.
pub(super) struct Reader<'a> {
    engine: &'a mut Engine,
    pub conversation: &'a mut Conversation,
}

impl Reader<'_> {
    /// Reads one more chunk of `text`, of at most `most` tokens.
    pub async fn read(&mut self, text: &[u32], most: usize, wanted: Wanted) -> Result<Outputs> {
        let start = self.conversation.tokens.len();
        let text = &text[..text.len().min(start + most.min(self.engine.chunk))];
        let inputs = pass::inputs(text, start, wanted, self.engine.context)?;
        self.engine.session.run_async(&borrowed(&inputs)).await.inspect(|_| self.conversation.reach(text))
    }

    /// The same, but the last chunk is only queued, with the choice of the next token.
    pub async fn advance(&mut self, text: &[u32], token: Wanted) -> Result<Option<Queued>> {
        if self.conversation.tokens.len() + self.engine.chunk < text.len() {
            return self.read(text, usize::MAX, Wanted::Nothing).await.map(|_| None);
        }
        let inputs = pass::inputs(text, self.conversation.tokens.len(), token, self.engine.context)?;
        self.engine.session.queue_async(&borrowed(&inputs)).await.map(Some)
    }

    /// Queues the reading of the token that `last` chooses after `text`, before the host knows which that is.
    pub async fn advance_after(&mut self, text: &[u32], last: &Queued, token: Wanted) -> Result<Queued> {
        let inputs = pass::inputs(&[text, &[0]].concat(), text.len(), token, self.engine.context)?;
        let mut inputs = borrowed(&inputs);
        inputs.iter_mut().filter(|(name, _)| *name == "tokens").for_each(|(_, own)| *own = &last.outputs()["token"]);
        self.engine.session.queue_async(&inputs).await
    }

    pub async fn plan(&mut self, text: &[u32], position: usize, wanted: Wanted) -> Result<&Plan> {
        let inputs = pass::inputs(text, position, wanted, self.engine.context)?;
        self.engine.session.plan_async(&borrowed(&inputs)).await
    }

    /// Reads all but the `last` tokens of `text`, and hands `look` the run that reads those.
    pub async fn study<T>(
        &mut self,
        text: &[u32],
        last: usize,
        look: impl AsyncFnOnce(&mut Session, &[(&str, &dyn Input)]) -> Result<T>,
    ) -> Result<T> {
        let most = text.len().min(self.engine.chunk);
        if !(1..=most).contains(&last) {
            return Err(Error::input("last", format!("it is {last}, but one run reads 1 to {most} of these tokens")));
        }
        self.read_up_to(text, last).await?;
        let greedy = Wanted::Token(GenerateOptions::default().temperature(0.0).sampling(), 0);
        let inputs = pass::inputs(text, text.len() - last, greedy, self.engine.context)?;
        look(&mut self.engine.session, &borrowed(&inputs)).await
    }

    /// Leaves the cache with all but the `last` tokens of `text`.
    pub async fn read_up_to(&mut self, text: &[u32], last: usize) -> Result<()> {
        self.conversation.rewind(text, last);
        while self.conversation.tokens.len() < text.len() - last {
            self.read(&text[..text.len() - last], usize::MAX, Wanted::Nothing).await?;
        }
        Ok(())
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn tune(&mut self, text: &[u32], position: usize, wanted: Wanted) -> Result<crate::Tuning> {
        self.engine.session.tune(&borrowed(&pass::inputs(text, position, wanted, self.engine.context)?))
    }
}

fn borrowed<'a>(inputs: &'a [(&'static str, Tensor)]) -> Vec<(&'a str, &'a dyn Input)> {
    inputs.iter().map(|(name, tensor)| (*name, tensor as _)).collect()
}
