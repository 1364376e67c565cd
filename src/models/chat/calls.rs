//! The ways in which models spell their tool calls. No text reads as two of them.

use std::slice::from_ref;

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

/// Whether an answer that starts so is a call with no marker. None if it is too early to say.
pub(super) fn starts_as_one(text: &str, tools: &[Tool]) -> Option<bool> {
    let text = String::from_iter(text.split_whitespace());
    let text = text.strip_prefix('[').unwrap_or(&text);
    let usual = ["functools[", r#"{"type":"function""#, r#"{"arguments":"#].map(String::from);
    let starts =
        Vec::from_iter(tools.iter().map(|tool| format!(r#"{{"name":{}"#, Json::from(tool.name()))).chain(usual));
    let is_one = starts.iter().any(|start| text.starts_with(start));
    (is_one || !starts.iter().any(|start| start.starts_with(text))).then_some(is_one)
}

/// `{"name": "f", "arguments": {"a": 1}}`, or several, in a list or not: Qwen, Llama, Granite, Phi, and Mistral at first.
fn json(text: &str) -> Option<Vec<ToolCall>> {
    let (mut rest, mut calls) = (text.trim_start_matches("functools"), Vec::new());
    while !rest.is_empty() {
        let mut values = Deserializer::from_str(rest).into_iter::<Json>();
        let value = values.next()?.ok()?;
        for call in value.as_array().map_or(from_ref(&value), Vec::as_slice) {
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
        let may_be = |kind| tool.is_some_and(|tool| allows(tool.parameters(), key, kind));
        let is_text = may_be("string") && !(may_be("null") && ["null", "None"].contains(&value));
        let mut literals = Literals(value);
        let typed = value.parse().ok().or_else(|| literals.value(0).filter(|_| literals.0.trim().is_empty()));
        arguments.insert(key.into(), typed.filter(|_| !is_text).unwrap_or(value.into()));
        rest = after;
    }
    Some(vec![ToolCall::new("", name, arguments.into())])
}

/// Whether the schema of some `parameters` lets one be a `string`, or `null`.
fn allows(parameters: &Json, name: &str, kind: &str) -> bool {
    let mut schemas = vec![&parameters["properties"][name]];
    // References may form a cycle.
    for place in 0..64 {
        let Some(&schema) = schemas.get(place) else { break };
        let each =
            |key| schema.get(key).into_iter().flat_map(|own| own.as_array().map_or(from_ref(own), Vec::as_slice));
        let is_of_kind = |value: &Json| if kind == "null" { value.is_null() } else { value.is_string() };
        if each("type").any(|own| own == kind) || each("enum").chain(each("const")).any(is_of_kind) {
            return true;
        }
        let target = schema["$ref"].as_str().and_then(|own| parameters.pointer(own.strip_prefix('#')?));
        schemas.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(each).chain(target));
    }
    false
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
