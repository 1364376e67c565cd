//! The flags that say how tokens are chosen, and when an answer ends.

use std::path::PathBuf;

use clap::Args;
use tilewright::{File, GenerateOptions, Grammar};

use crate::{Result, with};

#[derive(Args)]
pub struct Sampling {
    /// The most new tokens [default: until the model stops, or the context is full]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// 0 always takes the likeliest token [default: the model's, or 0.7]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Keep this many of the likeliest tokens, or with 0 all [default: the model's, or 40]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Keep the likeliest tokens, until their chances add up to this [default: the model's, or 0.95]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Keep the tokens with this share of the likeliest one's chance [default: the model's, or 0]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// Above 1, recent tokens become less likely [default: the model's, or 1, which is off]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    repeat_penalty: Option<f32>,
    /// How many tokens count as recent [default: the model's, or 64]
    #[arg(long, value_name = "N")]
    repeat_window: Option<usize>,
    /// Taken off the logit of each token that the answer has had
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    presence_penalty: Option<f32>,
    /// The same, for each time that it has had it
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    frequency_penalty: Option<f32>,
    /// Added to a token's logit. -inf bans it. It may be given several times
    #[arg(long, value_name = "ID=BIAS", value_parser = bias)]
    logit_bias: Vec<(u32, f32)>,
    /// End the answer before this text. It may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Answer in JSON that fits the schema in this file
    #[arg(long, value_name = "FILE", group = "structure")]
    json_schema: Option<PathBuf>,
    /// Answer with a text that matches this as a whole
    #[arg(long, value_name = "PATTERN", group = "structure", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Answer by the Lark grammar in this file
    #[arg(long, value_name = "FILE", group = "structure")]
    grammar: Option<PathBuf>,
    /// Makes the draws repeat [default: a new one each time]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Sampling {
    /// A number out of its range is wrong usage, which ends the process.
    pub fn options(&self) -> Result<GenerateOptions> {
        let mut options = with(GenerateOptions::default(), self.max_tokens, GenerateOptions::max_tokens);
        options = with(options, self.temperature, GenerateOptions::temperature);
        options = with(options, self.top_k, GenerateOptions::top_k);
        options = with(options, self.top_p, GenerateOptions::top_p);
        options = with(options, self.min_p, GenerateOptions::min_p);
        options = with(options, self.repeat_penalty, GenerateOptions::repeat_penalty);
        options = with(options, self.repeat_window, GenerateOptions::repeat_window);
        options = with(options, self.seed, GenerateOptions::seed);
        options = with(options, self.presence_penalty, GenerateOptions::presence_penalty);
        options = with(options, self.frequency_penalty, GenerateOptions::frequency_penalty);
        options = self.logit_bias.iter().fold(options, |options, &(token, bias)| options.logit_bias(token, bias));
        options = self.stop.iter().fold(options, GenerateOptions::stop);
        if let Err(error) = options.validate() {
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{error}\n")).exit();
        }
        let grammar = match (&self.json_schema, &self.grammar) {
            (Some(path), _) => Some(Grammar::json_schema(File::open(path)?.json()?)),
            (_, Some(path)) => Some(Grammar::lark(File::open(path)?.text()?)),
            _ => self.regex.as_ref().map(Grammar::regex),
        };
        Ok(with(options, grammar.as_ref(), GenerateOptions::grammar))
    }
}

fn bias(text: &str) -> std::result::Result<(u32, f32), &'static str> {
    let both = text.split_once('=').and_then(|(token, bias)| token.parse().ok().zip(bias.parse().ok()));
    both.ok_or("it must be a token's id and a number, as in 1734=-5")
}
