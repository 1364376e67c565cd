//! Reads a file of examples, with one JSON object on each line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Chat, Error, File, Result};

/// The examples of a JSON Lines file, for a [`FineTuner`](crate::FineTuner).
///
/// For a language model, a line is `{"messages": [..]}`, as OpenAI's API has them, or `{"text": ".."}`. For a classifier it is
/// `{"text": "..", "label": ..}`, where a label is a name, a whole number or a bool.
#[derive(Clone, Debug)]
pub struct TrainingData {
    path: PathBuf,
    /// Each with the number of its line.
    pub(super) examples: Vec<(usize, Example)>,
    pub(super) fingerprint: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Example {
    Chat(Chat),
    Text(String),
    Labelled { text: String, label: String },
}

impl TrainingData {
    /// Reads and checks every line. An error has the number of the first bad one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(path.as_ref(), &File::open(path.as_ref())?.text()?)
    }

    /// The same, for lines that are in memory. `name` is for messages.
    pub fn parse(name: impl AsRef<Path>, lines: &str) -> Result<Self> {
        let mut data =
            Self { path: name.as_ref().into(), examples: Vec::new(), fingerprint: xxh3_64(lines.as_bytes()) };
        for (number, line) in (1..).zip(lines.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let example =
                example(line.trim_start_matches('\u{feff}')).map_err(|reason| data.refusal(number, reason))?;
            if let Some((first, _)) = data.examples.first().filter(|own| own.1.has_label() != example.has_label()) {
                let reason = if example.has_label() {
                    "it has a label, and line {} has none"
                } else {
                    "it has no label, and line {} has one"
                };
                return Err(data.refusal(number, reason.replace("{}", &first.to_string())));
            }
            data.examples.push((number, example));
        }
        if data.examples.is_empty() { Err(Error::file(&data.path, "it has no examples")) } else { Ok(data) }
    }

    /// Whether its lines are for a classifier.
    pub fn has_labels(&self) -> bool {
        self.examples[0].1.has_label()
    }

    pub(super) fn refusal(&self, line: usize, reason: impl Display) -> Error {
        self.error(format!("line {line}: {reason}"))
    }

    pub(super) fn error(&self, reason: impl Display) -> Error {
        Error::file(&self.path, reason)
    }
}

impl Example {
    fn has_label(&self) -> bool {
        matches!(self, Self::Labelled { .. })
    }
}

fn example(line: &str) -> Result<Example, String> {
    const FORMS: &str =
        r#"each line must be one object: {"messages": [..]}, {"text": ".."} or {"text": "..", "label": ..}"#;
    if line.trim_start().starts_with('[') {
        return Err(format!("it starts a JSON array, but the file must be JSON Lines: {FORMS}"));
    }
    let own: Json = line.parse().map_err(|error: serde_json::Error| {
        let reason = error.to_string().replace("line 1 column", "column");
        format!("it is not JSON ({reason}); {FORMS}")
    })?;
    match (&own["messages"], &own["text"], own.get("label")) {
        (Json::Null, Json::String(text), _) if text.trim().is_empty() => Err("its text is empty".into()),
        (Json::Null, Json::String(text), None) => Ok(Example::Text(text.clone())),
        (Json::Null, Json::String(text), Some(label)) => {
            Ok(Example::Labelled { text: text.clone(), label: name_of(label)? })
        }
        (Json::Array(_), ..) => {
            let chat = Chat::from_json(&own).map_err(|error| error.to_string())?;
            let mut answers = chat.messages.iter().skip(1).filter(|own| own.role == "assistant");
            match answers.any(|own| !own.content.is_empty() || !own.tool_calls.is_empty()) {
                true => Ok(Example::Chat(chat)),
                false => Err(r#"it has nothing to learn: no message with the role "assistant" answers another"#.into()),
            }
        }
        _ => Err(FORMS.into()),
    }
}

fn name_of(label: &Json) -> Result<String, String> {
    match label {
        Json::String(name) if !name.trim().is_empty() => Ok(name.clone()),
        Json::Bool(flag) => Ok(flag.to_string()),
        // pandas writes 1 as 1.0.
        _ if let Some(number) = label.as_f64().filter(|own| own.fract() == 0.0) => {
            Ok(label.as_i64().unwrap_or(number as i64).to_string())
        }
        other => Err(format!("its label must be a name, a whole number or a bool, not {:.40}", other.to_string())),
    }
}
