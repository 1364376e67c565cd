//! The ways in which models spell their tool calls. No text reads as two of them.

use serde_json::{Deserializer, Map, Value as Json};

use super::literal::Literals;
use super::{Tool, ToolCall};

/// The calls that all of `text` spells, with no ids yet.
pub(super) fn parse(text: &str, tools: &[Tool]) -> Option<Vec<ToolCall>> {
    let text = text.trim();
    let calls = json(text)
        .or_else(|| xml(text, tools))
        .or_else(|| named(text))
        .or_else(|| gemma(text))
        .or_else(|| python(text))?;
    Some(calls).filter(|calls| !calls.is_empty() && calls.iter().all(|call| call.arguments.is_object()))
}

/// `{"name": "f", "arguments": {"a": 1}}`, or several, in a list or not: Qwen, Llama, Granite, Phi, and Mistral at first.
fn json(text: &str) -> Option<Vec<ToolCall>> {
    let (mut rest, mut calls) = (text, Vec::new());
    while !rest.is_empty() {
        let mut values = Deserializer::from_str(rest).into_iter::<Json>();
        let value = values.next()?.ok()?;
        for call in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            calls.push(ToolCall::from_json(call)?);
        }
        rest = rest[values.byte_offset()..].trim_start_matches([';', ',', ' ', '\n']);
    }
    Some(calls)
}

/// `<function=f><parameter=a>1</parameter></function>`: Qwen 3.5. Only the tool's schema says which values are strings.
fn xml(text: &str, tools: &[Tool]) -> Option<Vec<ToolCall>> {
    let (name, mut rest) = text.strip_prefix("<function=")?.strip_suffix("</function>")?.split_once('>')?;
    let (tool, mut arguments) = (tools.iter().find(|tool| tool.name() == name), Map::new());
    while !rest.trim().is_empty() {
        let (key, after) = rest.trim_start().strip_prefix("<parameter=")?.split_once('>')?;
        let (value, after) = after.split_once("</parameter>")?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        let is_text = tool.is_some_and(|tool| may_be_text(&tool.parameters()["properties"][key]));
        let mut literals = Literals(value);
        let typed = value.parse().ok().or_else(|| literals.value(0).filter(|_| literals.0.trim().is_empty()));
        arguments.insert(key.into(), typed.filter(|_| !is_text).unwrap_or(value.into()));
        rest = after;
    }
    Some(vec![ToolCall::new("", name, arguments.into())])
}

fn may_be_text(schema: &Json) -> bool {
    let mut kinds = schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]);
    kinds.any(|kind| kind == "string") || schema["anyOf"].as_array().into_iter().flatten().any(may_be_text)
}

/// `f[ARGS]{"a": 1}`, where an id may follow the name: Mistral since its Small 3.2.
fn named(text: &str) -> Option<Vec<ToolCall>> {
    let (name, arguments) = text.split_once("[ARGS]")?;
    Some(vec![ToolCall::new("", name.split("[CALL_ID]").next()?.trim(), arguments.parse().ok()?)])
}

/// `call:f{a:1,b:<|"|>text<|"|>}`: Gemma 4.
fn gemma(text: &str) -> Option<Vec<ToolCall>> {
    let (name, arguments) = text.strip_prefix("call:")?.split_once('{')?;
    let mut rest = Literals(arguments);
    let arguments = rest.object(":", "}", 0).filter(|_| rest.0.is_empty())?;
    Some(vec![ToolCall::new("", name, arguments)])
}

/// `[f(a=1, b="text")]`: LFM2.
fn python(text: &str) -> Option<Vec<ToolCall>> {
    let mut rest = Literals(text.strip_prefix('[')?);
    let calls = rest.list("]", |own| {
        let name = own.word()?;
        own.takes("(").then(|| own.object("=", ")", 0))?.map(|arguments| ToolCall::new("", name, arguments))
    });
    calls.filter(|_| rest.0.is_empty())
}
