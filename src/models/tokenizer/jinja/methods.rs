//! The methods of Python's strings and lists that minijinja's `pycompat` lacks, or has in part.

use minijinja::value::{Kwargs, Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback as pycompat;

use super::failure;

pub(super) fn call(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let own = match (value.as_str(), value.kind(), method) {
        (Some(text), ..) => of_string(state, text, method, arguments)?,
        (_, ValueKind::Seq | ValueKind::Map, "copy") => Some(value.clone()),
        (_, ValueKind::Seq, "index") => {
            let (item,): (Value,) = from_args(arguments)?;
            let place = value.try_iter()?.position(|own| own == item);
            Some(place.ok_or_else(|| failure(format!("{item} is not in the list")))?.into())
        }
        _ => None,
    };
    own.map_or_else(|| pycompat(state, value, method, arguments), Ok)
}

/// None for a method that `pycompat` has.
fn of_string(state: &mut State, text: &str, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    let part = || from_args(arguments).map(|(part,): (&str,)| part);
    Ok(Some(match method {
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "partition" | "rpartition" => {
            let (separator, is_forward) = (part()?, method == "partition");
            let parts = match if is_forward { text.split_once(separator) } else { text.rsplit_once(separator) } {
                Some((before, after)) => [before, separator, after],
                None if is_forward => [text, "", ""],
                None => ["", "", text],
            };
            Tuple::from(parts.map(Value::from)).into()
        }
        "split" | "rsplit" => split(text, method == "rsplit", arguments)?,
        "splitlines" => {
            let (keeps_ends, named): (Option<Value>, Kwargs) = from_args(arguments)?;
            lines(text, keeps_ends.or(named.get("keepends")?).is_some_and(|own| own.is_true()))
                .into_iter()
                .map(Value::from)
                .collect()
        }
        "find" | "rfind" | "index" | "rindex" | "count" | "startswith" | "endswith" => {
            search(state, text, method, arguments)?
        }
        "ljust" | "rjust" | "center" | "zfill" => pad(state, text, method, arguments)?.into(),
        "title" => title(text).into(),
        "istitle" => (text.chars().any(is_cased) && title(text) == text).into(),
        "swapcase" => {
            let swap =
                |c: char| if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() };
            text.chars().map(swap).collect::<String>().into()
        }
        "casefold" => text.to_uppercase().chars().flat_map(char::to_lowercase).collect::<String>().into(),
        "isdecimal" => pycompat(state, &text.into(), "isdigit", arguments)?,
        "isidentifier" => {
            let is_word = text.chars().all(|c| c.is_alphanumeric() || c == '_');
            (is_word && text.starts_with(|c: char| !c.is_numeric())).into()
        }
        "isprintable" => text.chars().all(|c| c == ' ' || !c.is_control() && !c.is_whitespace()).into(),
        "expandtabs" => expand_tabs(text, from_args(arguments).map(|(size,): (Option<u8>,)| size.unwrap_or(8))?).into(),
        "format_map" => {
            let (map,): (Value,) = from_args(arguments)?;
            let named: Result<Kwargs, Error> =
                map.try_iter()?.map(|key| Ok((key.to_string(), map.get_item(&key)?))).collect();
            pycompat(state, &text.into(), "format", &[named?.into()])?
        }
        _ => return Ok(None),
    }))
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

/// Unlike Jinja's filter, it starts a word after whatever is not a letter.
fn title(text: &str) -> String {
    let after_letter = std::iter::once(false).chain(text.chars().map(is_cased));
    let case = |(c, is_inside): (char, bool)| {
        if is_inside { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
    };
    text.chars().zip(after_letter).map(case).collect()
}

fn split(text: &str, from_the_end: bool, arguments: &[Value]) -> Result<Value, Error> {
    let (separator, most, named): (Option<&str>, Option<i64>, Kwargs) = from_args(arguments)?;
    let separator = separator.or(named.get("sep")?);
    let most = most.or(named.get("maxsplit")?).and_then(|most| usize::try_from(most).ok()).unwrap_or(text.len());
    if separator == Some("") {
        return Err(failure("a string cannot be split at an empty separator"));
    }
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        let cut = match (separator, from_the_end) {
            (Some(separator), false) => rest.split_once(separator),
            (Some(separator), true) => rest.rsplit_once(separator).map(|(before, last)| (last, before)),
            (None, false) => {
                rest = rest.trim_start();
                rest.split_once(char::is_whitespace)
            }
            (None, true) => {
                rest = rest.trim_end();
                rest.rsplit_once(char::is_whitespace).map(|(before, last)| (last, before))
            }
        };
        let Some((part, others)) = cut.filter(|_| parts.len() < most) else { break };
        parts.push(part);
        rest = others;
    }
    parts.extend((separator.is_some() || !rest.is_empty()).then_some(rest));
    if from_the_end {
        parts.reverse();
    }
    Ok(parts.into_iter().map(Value::from).collect())
}

pub(super) fn lines(text: &str, keeps_ends: bool) -> Vec<&str> {
    const ENDS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some(line) = rest.split_inclusive(ENDS).next() {
        let len = line.len() + usize::from(line.ends_with('\r') && rest[line.len()..].starts_with('\n'));
        lines.push(if keeps_ends { &rest[..len] } else { line.trim_end_matches(ENDS) });
        rest = &rest[len..];
    }
    lines
}

fn expand_tabs(text: &str, size: u8) -> String {
    let (mut expanded, mut column, size) = (String::new(), 0, usize::from(size));
    for c in text.chars() {
        let (own, count) = if c == '\t' { (' ', size - column % size.max(1)) } else { (c, 1) };
        expanded.extend(std::iter::repeat_n(own, count));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + count };
    }
    expanded
}

/// Each of these may be given a start and an end, which count characters.
fn search(state: &mut State, text: &str, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (wanted, start, end): (Value, Option<i64>, Option<i64>) = from_args(arguments)?;
    let len = text.chars().count() as i64;
    let [start, end] =
        [start.unwrap_or(0), end.unwrap_or(len)].map(|at| if at < 0 { len + at } else { at }.clamp(0, len));
    let part: String = text.chars().take(end as usize).skip(start as usize).collect();
    let found = pycompat(state, &part.into(), &method.replace("index", "find"), &[wanted])?;
    match (method, found.as_i64()) {
        ("index" | "rindex", Some(-1)) => Err(failure("the substring was not found")),
        ("find" | "rfind" | "index" | "rindex", Some(place @ 0..)) => Ok((start + place).into()),
        _ => Ok(found),
    }
}

fn pad(state: &State, text: &str, method: &str, arguments: &[Value]) -> Result<String, Error> {
    let (width, fill): (i32, Option<char>) = from_args(arguments)?;
    let missing = (width.max(0) as usize).saturating_sub(text.chars().count());
    state.consume_fuel(missing as u64)?;
    let fill = |count| fill.unwrap_or(if method == "zfill" { '0' } else { ' ' }).to_string().repeat(count);
    let before = match method {
        "ljust" => 0,
        "center" => missing / 2 + (missing & width as usize & 1),
        _ => missing,
    };
    let (sign, rest) = text.split_at(usize::from(method == "zfill" && text.starts_with(['+', '-'])));
    Ok([sign, &fill(before), rest, &fill(missing - before)].concat())
}
