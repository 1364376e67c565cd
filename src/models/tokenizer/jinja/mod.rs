//! Jinja as transformers sets it up. minijinja does the work, and this closes the gaps to Python.

mod json;
mod methods;
mod source;

use std::fmt::Write;
use std::ops::RangeInclusive;

use minijinja::formatting::{FormatStyle, format};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, tests};

/// No filter changes these characters, so they can stand in for others.
pub(super) const PRIVATE_PLANES: RangeInclusive<char> = '\u{f0000}'..='\u{10fffd}';

/// `fuel` is the most steps that it may take.
pub(super) fn render(source: &str, variables: Value, fuel: u64) -> Result<String, Error> {
    let mut environment = environment();
    environment.set_fuel(Some(fuel));
    environment.render_str(&source::adapted(source)?, variables)
}

fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().expect("it has the usual delimiters")
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_syntax(syntax());
    environment.set_unknown_method_callback(methods::call);
    environment.add_filter("tojson", json::dumps);
    environment.add_filter("indent", indent);
    environment.add_filter("e", escape);
    environment.add_filter("escape", escape);
    environment.add_test("iterable", |value: &Value| !value.is_none() && tests::is_iterable(value));
    // In Jinja, that is whatever has a length and can be indexed.
    environment.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::String | ValueKind::Map) || tests::is_sequence(value)
    });
    environment.add_function(source::PERCENT, percent);
    environment.add_function("raise_exception", |reason: String| Err::<Value, _>(failure(reason)));
    environment.add_function("strftime_now", strftime_now);
    environment
}

fn failure(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.into())
}

/// Python's `%`: printf for a string, and otherwise the remainder.
fn percent(state: &State, left: Value, right: Value) -> Result<Value, Error> {
    let Some(text) = left.as_str() else {
        return state.env().compile_expression("left % right")?.eval(context! { left, right });
    };
    let arguments = if right.is_tuple() { right.try_iter()?.collect() } else { vec![right] };
    format(FormatStyle::Printf, text, &arguments).map(Value::from)
}

/// An indent is given as a count of spaces, or as itself.
fn margin(given: &Value) -> String {
    given.as_i64().map_or_else(|| given.to_string(), |spaces| " ".repeat(spaces.clamp(0, 1024) as usize))
}

/// minijinja's own drops the last line end.
fn indent(text: String, width: Option<Value>, first: Option<bool>, named: Kwargs) -> Result<String, Error> {
    let margin = margin(&width.or(named.get("width")?).unwrap_or(4.into()));
    let (first, blank) =
        (first.or(named.get("first")?) == Some(true), named.get::<Option<bool>>("blank")? == Some(true));
    let line = |(number, line): (usize, &str)| {
        let is_indented = if number == 0 { first } else { blank || !line.is_empty() };
        [if is_indented { &margin } else { "" }, line].concat()
    };
    Ok(Vec::from_iter(methods::lines(&(text + "\n"), false).into_iter().enumerate().map(line)).join("\n"))
}

/// minijinja's own spells quotes otherwise.
fn escape(value: Value) -> Value {
    if value.is_safe() {
        return value;
    }
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    Value::from_safe_string(entities.into_iter().fold(value.to_string(), |text, (c, entity)| text.replace(c, entity)))
}

fn strftime_now(pattern: &str) -> Result<String, Error> {
    let mut text = String::new();
    let written = write!(text, "{}", chrono::Local::now().format(pattern));
    written.map(|()| text).map_err(|_| failure(format!("{pattern:?} is not a format of a time")))
}
