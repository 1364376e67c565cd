//! Rewrites the parts of a template that minijinja has no hook for.

use std::ops::Range;

use minijinja::Error;
use minijinja::machinery::{Token, parse, tokenize};
use serde_json::Value as Json;

use super::{failure, syntax};

/// The function that stands for the `%` operator.
pub(super) const PERCENT: &str = "__percent";

type Edit = (Range<usize>, String);

pub(super) fn adapted(source: &str) -> Result<String, Error> {
    // Jinja reads every line ending as one.
    with_percent_calls(&without_generation_tags(&source.replace("\r\n", "\n").replace('\r', "\n"))?)
}

fn tokens(source: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Error> {
    let all = tokenize(source, false, syntax());
    all.map(|own| own.map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize))).collect()
}

/// transformers' `generation` tag only marks text for training.
fn without_generation_tags(source: &str) -> Result<String, Error> {
    let edit = |pair: &[(Token<'_>, Range<usize>)]| match pair {
        [(Token::BlockStart, _), (Token::Ident("generation"), place)] => Some((place.clone(), "if true".into())),
        [(Token::BlockStart, _), (Token::Ident("endgeneration"), place)] => Some((place.clone(), "endif".into())),
        _ => None,
    };
    Ok(edited(source, tokens(source)?.windows(2).filter_map(edit).collect()))
}

/// Turns each `a % b` into a call.
fn with_percent_calls(source: &str) -> Result<String, Error> {
    let operators = tokens(source)?.into_iter().filter(|(token, _)| matches!(token, Token::Mod));
    let mut edits: Vec<Edit> = operators.map(|(_, place)| (place, ",".into())).collect();
    if !edits.is_empty() {
        let tree =
            serde_json::to_value(parse(source, "template", syntax())?).map_err(|own| failure(own.to_string()))?;
        wrap_remainders(&tree, &mut edits);
    }
    Ok(edited(source, edits))
}

/// In this form of the syntax tree, a node is a pair of its fields and its span.
fn wrap_remainders(tree: &Json, edits: &mut Vec<Edit>) {
    if tree[0]["op"] == "Rem" {
        let [start, end] = ["start_offset", "end_offset"].map(|key| tree[1][key].as_u64().unwrap_or(0) as usize);
        edits.extend([(start..start, format!(" {PERCENT}(")), (end..end, ")".into())]);
    }
    let children =
        tree.as_array().into_iter().flatten().chain(tree.as_object().into_iter().flat_map(|own| own.values()));
    children.for_each(|child| wrap_remainders(child, edits));
}

fn edited(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let (mut text, mut copied) = (String::new(), 0);
    for (place, new) in edits {
        text.extend([&source[copied..place.start], &new]);
        copied = place.end;
    }
    text + &source[copied..]
}
