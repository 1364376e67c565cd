//! `tilewright embed`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;
use tilewright::{EmbedOptions, Embedder, Embedding, Gpu, Repository};

use crate::console::texts_of;
use crate::model::{Running, Within, job_model, progress_bar};
use crate::{Result, with};

#[derive(Args)]
pub struct Embed {
    /// A folder, a GGUF file, or a name on the hub such as sentence-transformers/all-MiniLM-L6-v2
    #[arg(value_parser = job_model)]
    model: PathBuf,
    /// The texts. With -, each line of stdin is one
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<String>,
    /// Print one JSON document, rather than a line for each vector
    #[arg(long)]
    json: bool,
    /// How the tokens' vectors become one [default: as the model's files say]
    #[arg(long, value_enum)]
    pooling: Option<Pooling>,
    /// Put one of the model's own prompts, such as query, before each text [default: the model's default]
    #[arg(long, value_name = "NAME")]
    prompt_name: Option<String>,
    /// Put this before each text, in place of any prompt
    #[arg(long, value_name = "TEXT", conflicts_with = "prompt_name", allow_hyphen_values = true)]
    prefix: Option<String>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pooling {
    Mean,
    #[value(alias = "cls")]
    First,
    Last,
}

impl From<Pooling> for tilewright::Pooling {
    fn from(flag: Pooling) -> Self {
        match flag {
            Pooling::Mean => Self::Mean,
            Pooling::First => Self::First,
            Pooling::Last => Self::Last,
        }
    }
}

pub fn locate(model: &Path, within: &Within, running: &Running) -> (Repository, EmbedOptions) {
    let (repository, file) = within.locate(model);
    (repository, with(EmbedOptions::default().load(running.options()), file, EmbedOptions::file))
}

impl Embed {
    pub fn run(self, gpu: &Gpu, out: &mut impl Write) -> Result {
        let (mut repository, mut options) = locate(&self.model, &self.within, &self.running);
        options = with(options, self.pooling.map(Into::into), EmbedOptions::pooling);
        options = with(options, self.prompt_name, EmbedOptions::prompt_name);
        options = with(options, self.prefix, EmbedOptions::prefix);
        let mut embedder = Embedder::from_repository(gpu, &mut repository, &options)?;
        embedder.on_progress(progress_bar());
        let embeddings = embedder.embed(&texts_of(self.texts)?)?;
        for (number, Embedding { tokens, dropped_tokens, .. }) in
            (1..).zip(&embeddings).filter(|(_, text)| text.dropped_tokens > 0)
        {
            note!(
                "note: text {number} was truncated to the model's limit: {tokens} of its {} tokens were read.",
                tokens + dropped_tokens
            );
        }
        if self.json {
            let each = |own: &Embedding| json!({ "vector": own.vector, "tokens": own.tokens, "dropped_tokens": own.dropped_tokens });
            return Ok(writeln!(out, "{}", json!({ "embeddings": Vec::from_iter(embeddings.iter().map(each)) }))?);
        }
        let line = |vector: &[f32]| vector.iter().map(f32::to_string).collect::<Vec<_>>().join(" ");
        Ok(embeddings.iter().try_for_each(|own| writeln!(out, "{}", line(&own.vector)))?)
    }
}
