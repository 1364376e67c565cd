//! Conversations, and the Jinja templates that spell them.

use std::path::PathBuf;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{Environment, ErrorKind, Value, context};

use crate::error::{Error, Result};

/// The steps that a template may take for each message, so that none runs for ever.
const FUEL: u64 = 1_000_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user`, `assistant`, or another role that the template knows.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl Message {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }

    /// Instructions, which come first.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// What the model has answered.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }
}

pub(super) struct Template {
    pub source: String,
    pub path: PathBuf,
}

impl Template {
    pub fn render(&self, messages: &[Message], [begin, end]: &[Option<String>; 2]) -> Result<String> {
        let mut environment = as_in_transformers();
        let bytes: usize = messages.iter().map(|message| message.content.len()).sum();
        environment.set_fuel(Some(FUEL * (messages.len() as u64 + 1) + 100 * bytes as u64));
        let message = |Message { role, content }: &Message| context! { role => role, content => content };
        let variables = context! {
            messages => messages.iter().map(message).collect::<Value>(),
            add_generation_prompt => true,
            bos_token => begin.as_deref().unwrap_or_default(),
            eos_token => end.as_deref().unwrap_or_default(),
            tools => (),
            documents => (),
        };
        let rendered = environment.render_str(&self.plain_source(), variables);
        rendered.map_err(|error| Error::file(&self.path, format!("its chat template failed: {error}")))
    }

    /// Jinja reads every line ending as one. The `generation` tag only marks text for training.
    fn plain_source(&self) -> String {
        let tags = ["{%", "{%-"].map(|open| [(open, "generation", "if true"), (open, "endgeneration", "endif")]);
        tags.as_flattened()
            .iter()
            .fold(self.source.replace("\r\n", "\n").replace('\r', "\n"), |source, (open, tag, plain)| {
                source.replace(&format!("{open} {tag} "), &format!("{open} {plain} "))
            })
    }
}

fn as_in_transformers() -> Environment<'static> {
    let failure = |reason: String| minijinja::Error::new(ErrorKind::InvalidOperation, reason);
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().expect("it has the usual delimiters"),
    );
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    // The built-in filter spells a text's quotes and angle brackets for HTML.
    environment.add_filter("tojson", |value: &Value, indent: Option<Value>, options: Kwargs| match value.as_str() {
        Some(text) => Ok(Value::from(serde_json::Value::from(text).to_string())),
        None => minijinja::filters::tojson(value, indent, options),
    });
    environment.add_function("raise_exception", move |reason: String| Err::<Value, _>(failure(reason)));
    environment.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, jiff::Timestamp::now()).map_err(|error| failure(error.to_string()))
    });
    environment
}
