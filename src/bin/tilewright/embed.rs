//! `tilewright embed`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tilewright::{EmbedOptions, Embedder, Embedding, Gpu};

use crate::Result;
use crate::model::{Running, Within};

#[derive(Args)]
pub struct Embed {
    /// A folder, or a name on the hub such as Xenova/all-MiniLM-L6-v2
    model: PathBuf,
    /// The texts
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<String>,
    /// Print one JSON document, rather than a line for each vector
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

impl Embed {
    pub fn run(self, gpu: &Gpu, out: &mut impl Write) -> Result {
        let options = EmbedOptions::default().load(self.running.options());
        let options = self.within.file.iter().fold(options, |options, file| options.file(file));
        let embeddings =
            Embedder::from_repository(gpu, &mut self.within.repository(&self.model), &options)?.embed(&self.texts)?;
        for (number, Embedding { tokens, dropped_tokens, .. }) in
            (1..).zip(&embeddings).filter(|(_, text)| text.dropped_tokens > 0)
        {
            eprintln!(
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
