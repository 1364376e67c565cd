//! The `tojson` filter, which in transformers is Python's `json.dumps`. Models were trained on its exact spelling.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value};

use super::{PRIVATE_PLANES, failure, margin};

const DEEPEST: usize = 100;

struct Writer<'a> {
    text: String,
    /// Takes fuel for the work, since a small template can build a huge value.
    charge: &'a dyn Fn(usize) -> Result<(), Error>,
    ensure_ascii: bool,
    indent: Option<String>,
    item_separator: String,
    key_separator: String,
    sort_keys: bool,
}

pub(super) fn dumps(
    state: &State,
    value: &Value,
    ensure_ascii: Option<Value>,
    indent: Option<Value>,
    named: Kwargs,
) -> Result<String, Error> {
    let option = |name| named.get::<Option<Value>>(name);
    let indent = indent.or(option("indent")?).as_ref().map(margin);
    let separators = option("separators")?;
    let separator = |place, usual: &str| {
        separators.as_ref().map_or(Ok(usual.to_owned()), |own| own.get_item_by_index(place).map(|own| own.to_string()))
    };
    let mut writer = Writer {
        text: String::new(),
        charge: &|bytes| state.consume_fuel(1 + bytes as u64 / 64),
        ensure_ascii: ensure_ascii.or(option("ensure_ascii")?).is_some_and(|own| own.is_true()),
        item_separator: separator(0, if indent.is_some() { "," } else { ", " })?,
        key_separator: separator(1, ": ")?,
        sort_keys: option("sort_keys")?.is_some_and(|own| own.is_true()),
        indent,
    };
    named.assert_all_used()?;
    writer.value(value, 0)?;
    Ok(writer.text)
}

impl Writer<'_> {
    fn push(&mut self, text: &str) -> Result<(), Error> {
        self.text += text;
        (self.charge)(text.len())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let brackets = match value.kind() {
            _ if depth > DEEPEST => return Err(failure("a value for tojson is nested too deeply")),
            ValueKind::Seq | ValueKind::Iterable => ["[", "]"],
            ValueKind::Map => ["{", "}"],
            ValueKind::String => return self.string(&value.to_string()),
            _ => return self.push(&scalar(value)?),
        };
        let mut items: Vec<Value> = value.try_iter()?.collect();
        let is_map = value.kind() == ValueKind::Map;
        if is_map && self.sort_keys {
            items.sort();
        }
        self.push(brackets[0])?;
        for (place, item) in items.iter().enumerate() {
            self.push(&if place > 0 { self.item_separator.clone() } else { String::new() })?;
            self.new_line(depth + 1)?;
            if is_map {
                self.string(&item.as_str().map_or_else(|| scalar(item), |key| Ok(key.to_owned()))?)?;
                self.push(&self.key_separator.clone())?;
            }
            self.value(&if is_map { value.get_item(item)? } else { item.clone() }, depth + 1)?;
        }
        if !items.is_empty() {
            self.new_line(depth)?;
        }
        self.push(brackets[1])
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        self.push(&self.indent.as_ref().map_or(String::new(), |indent| format!("\n{}", indent.repeat(depth))))
    }

    fn string(&mut self, text: &str) -> Result<(), Error> {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return self.push(&quoted);
        }
        let escaped = |c: char| match c < '\x7f' || PRIVATE_PLANES.contains(&c) {
            true => c.to_string(),
            false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        self.push(&quoted.chars().map(escaped).collect::<String>())
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if value.is_integer() => Ok(value.to_string()),
        ValueKind::Number => f64::try_from(value.clone()).map(float),
        other => Err(failure(format!("tojson cannot spell a value that is {other}"))),
    }
}

/// As Python's `repr`, which has an exponent of two digits or more, and only for the very small and the very large.
fn float(x: f64) -> String {
    let scientific = format!("{x:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..16)) => format!("{x:?}"),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.replace("inf", "Infinity"),
    }
}
