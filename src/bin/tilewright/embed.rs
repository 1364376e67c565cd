//! `tilewright embed`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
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
    /// Print one JSON list of the vectors, rather than a line for each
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
        let vectors: Vec<&[f32]> = embeddings.iter().map(|embedding| &embedding.vector[..]).collect();
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&vectors)?)?);
        }
        let line = |vector: &[f32]| vector.iter().map(f32::to_string).collect::<Vec<_>>().join(" ");
        Ok(vectors.into_iter().try_for_each(|vector| writeln!(out, "{}", line(vector)))?)
    }
}
