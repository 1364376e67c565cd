//! Each family's replies, whole and a character at a time.

use serde_json::{Value as Json, json};

use super::{Pieces, ReplyParser, Tool};

/// The reasoning, the text and the calls. The model knows the markers in `known`.
fn parsed(known: &str, end_of_prompt: &str, reply: &str) -> Json {
    let properties = json!({
        "city": { "type": "string" },
        "zip": { "type": ["string", "null"] },
        "days": { "type": "integer" },
        "level": { "anyOf": [{ "$ref": "#/properties/level" }, { "$ref": "#/$defs/level" }] },
    });
    let definitions = json!({ "level": { "enum": ["1", "none"] } });
    let tools = [Tool::new("weather", "", json!({ "properties": properties, "$defs": definitions }))];
    let [whole, by_characters] = [vec![reply], reply.split_inclusive(|_| true).collect()].map(|parts| {
        let (mut parser, mut last) =
            (ReplyParser::new(|marker| known.contains(marker), end_of_prompt, &tools), Pieces::default());
        let mut all = Vec::from_iter(parts.into_iter().map(|part| parser.push(part)));
        parser.finish(&mut last);
        all.push(last);
        let calls: Json =
            all.iter().flat_map(|own| &own.calls).map(|call| json!([call.name, call.arguments])).collect();
        json!([
            String::from_iter(all.iter().map(|own| &*own.reasoning)),
            String::from_iter(all.iter().map(|own| &*own.text)),
            calls
        ])
    });
    assert_eq!(whole, by_characters, "{reply}");
    whole
}

#[test]
fn each_familys_calls_are_read() {
    let replies = [
        ("<tool_call>", "<tool_call>\n{\"name\": \"weather\", \"arguments\": ARGUMENTS}\n</tool_call>\n"),
        (
            "<tool_call>",
            "<tool_call>\n<function=weather>\n<parameter=city>\nKöln, \"DE\"\n</parameter>\n<parameter=zip>\n50667\n</parameter>\n\
             <parameter=days>\n2\n</parameter>\n<parameter=more>\n[True, {\"a\": null}]\n</parameter>\n</function>\n</tool_call>",
        ),
        ("", "{\"name\": \"weather\", \"parameters\": ARGUMENTS}; "),
        ("", "[{\"name\": \"weather\", \"arguments\": ARGUMENTS}]"),
        ("<|python_tag|>", "<|python_tag|>{\"type\": \"function\", \"name\": \"weather\", \"parameters\": ARGUMENTS}"),
        ("[TOOL_CALLS]", "[TOOL_CALLS] [{\"name\": \"weather\", \"arguments\": ARGUMENTS}]"),
        ("[TOOL_CALLS]", "[TOOL_CALLS]weather[ARGS]ARGUMENTS"),
        ("[TOOL_CALLS]", "[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]ARGUMENTS"),
        ("<|tool_call|>", "<|tool_call|>[{\"name\": \"weather\", \"arguments\": ARGUMENTS}]"),
        ("<|tool_call|>", "<|tool_call|>[{\"name\": \"weather\", \"arguments\": ARGUMENTS}]<|/tool_call|>"),
        (
            "<|tool_call_start|>",
            "<|tool_call_start|>[weather(city='Köln, \"DE\"', zip=\"5066\\u0037\", days=2, more=[True, {'a': None}])]<|tool_call_end|>",
        ),
        (
            "<|tool_call>",
            "<|tool_call>call:weather{city:<|\"|>Köln, \"DE\"<|\"|>,zip:<|\"|>50667<|\"|>,days:2,more:[true,{a:null}]}<tool_call|>",
        ),
    ];
    let arguments = json!({ "city": "Köln, \"DE\"", "zip": "50667", "days": 2, "more": [true, { "a": null }] });
    for (known, reply) in replies {
        let (reply, call) = (reply.replace("ARGUMENTS", &arguments.to_string()), json!(["weather", arguments]));
        assert_eq!(parsed(known, "", &reply), json!(["", "", [call]]), "{reply}");
        assert_eq!(parsed(known, "", &reply.repeat(2)), json!(["", "", [call, call]]), "{reply}");
    }
}

#[test]
fn a_value_in_xml_has_the_type_of_its_schema() {
    for (name, text, value) in
        [("zip", "null", json!(null)), ("city", "null", json!("null")), ("level", "1", json!("1"))]
    {
        let reply = format!("<tool_call><function=weather><parameter={name}>{text}</parameter></function></tool_call>");
        assert_eq!(parsed("<tool_call>", "", &reply)[2], json!([["weather", { name: value }]]));
    }
}

#[test]
fn an_answer_is_held_back_only_while_it_may_be_a_call() {
    let mut parser = ReplyParser::new(|_| false, "", &[Tool::new("weather", "", Json::Null)]);
    assert_eq!([r#"{"name": "w"#, "ax"].map(|part| parser.push(part).text), ["", r#"{"name": "wax"#]);
    assert_eq!(parsed("", "", r#"functools[{"name": "weather"}]"#), json!(["", "", [["weather", {}]]]));
}

#[test]
fn reasoning_comes_apart_from_the_answer() {
    let replies = [
        ("<think>", "", "<think>\nHm <b.\n</think>\n\nYes."),
        ("<think>", "assistant\n<think>\n", "Hm <b.\n</think>\n\nYes."),
        ("<think> <response>", "", "<think>Hm <b.</think><response>Yes.</response>"),
        ("[THINK]", "", "[THINK]Hm <b.[/THINK]Yes."),
        ("<channel|>", "", "<|channel>thought\nHm <b.<channel|>Yes."),
        (
            "<|message|>",
            "<|start|>assistant",
            "<|channel|>analysis<|message|>Hm <b.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        ),
    ];
    for (known, end_of_prompt, reply) in replies {
        assert_eq!(parsed(known, end_of_prompt, reply), json!(["Hm <b.", "Yes.", []]), "{reply}");
    }
    for header in [
        " to=functions.weather<|channel|>commentary json",
        "<|channel|>commentary to=functions.weather <|constrain|>json",
    ] {
        let reply =
            format!("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant{header}<|message|>{{\"days\":2}}");
        assert_eq!(
            parsed("<|message|>", "<|start|>assistant", &reply),
            json!(["Hm.", "", [["weather", { "days": 2 }]]])
        );
    }
}

#[test]
fn what_is_no_marker_and_no_call_stays_text() {
    let known = "<think> <tool_call>";
    for reply in [" Write <think> and </think>. ", "a <tool_", "{\"name\": \"Ada\"}", "{ not JSON", "\n"] {
        assert_eq!(parsed(known, "", reply), json!(["", reply, []]));
    }
    assert_eq!(parsed("", "", "<think>a</think>"), json!(["", "<think>a</think>", []]));
    assert_eq!(parsed(known, "", "<tool_call>{\"name\": \"wea"), json!(["", "{\"name\": \"wea", []]));
    let deep = format!("[f(a={})]", "[".repeat(5000));
    assert_eq!(parsed(known, "", &format!("<tool_call>{deep}</tool_call>")), json!(["", deep, []]));
    assert_eq!(
        parsed(known, "", "I look.\n<tool_call>{\"name\": \"f\"}</tool_call>"),
        json!(["", "I look.", [["f", {}]]])
    );
}
