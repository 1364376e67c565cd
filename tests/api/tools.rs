//! Tools and reasoning, from the template to the reply.

use serde_json::{Value as Json, json};
use tilewright::{Chat, Conversation, GenerateOptions, Grammar, Message, Tool, ToolCall};

use crate::GPU;
use crate::llama::{END, Llama, VOCABULARY};

const TEMPLATE: &str = "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}[{{ m.role }}]{{ m.reasoning_content }}\
    {{ m.name }}{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}</s>{% endfor %}\
    {% if enable_thinking is false %}no thinking{% endif %}{# <think> #}:";

pub const CALL: [&str; 7] =
    ["<think>", "Hm.", "</think>", "<|tool_call|>", r#"{"name":"add","#, r#""arguments":{"a":1}"#, "}\n"];

pub fn with_tools(mut llama: Llama) -> Llama {
    llama.metadata["tokenizer.chat_template"] = TEMPLATE.into();
    llama
}

fn add() -> Tool {
    let a = json!({ "$ref": "#/$defs/small" });
    Tool::new(
        "add",
        "Adds.",
        json!({ "properties": { "a": a }, "required": ["a"], "$defs": { "small": { "enum": [1, 2] } } }),
    )
}

fn reply(conversation: &mut Conversation, options: &GenerateOptions) -> Message {
    conversation.say("Go.", options).unwrap().text().unwrap();
    conversation.chat.messages.last().unwrap().clone()
}

#[test]
fn a_call_and_its_result_go_through_the_template() {
    let model = with_tools(Llama::reciting(&CALL)).load(&GPU);
    let mut conversation = model.conversation();
    conversation.chat.tools.push(Tool::new("add", "é", json!({})));
    conversation.chat.variables.insert("enable_thinking".into(), false.into());
    let Message { content, reasoning, tool_calls, .. } = reply(&mut conversation, &GenerateOptions::default());
    let [call] = &tool_calls[..] else { panic!("{content}") };
    assert_eq!(
        (&*content, &*reasoning, &*call.name, &call.arguments, call.id.len()),
        ("", "Hm.", "add", &json!({ "a": 1 }), 9)
    );

    conversation.chat.messages.push(Message::tool(call, "2"));
    let tokenizer = model.tokenizer().unwrap();
    assert_eq!(
        tokenizer.decode(&tokenizer.prompt(&conversation.chat).unwrap()).unwrap(),
        r#"[{"type": "function", "function": {"name": "add", "description": "é", "parameters": {}}}][user]Go."#
            .to_owned()
            + r#"[assistant]Hm.{"name": "add", "arguments": {"a": 1}}[tool]add2no thinking:"#
    );
    assert_eq!(Chat::from_json(&conversation.chat.to_json()).unwrap(), conversation.chat);
}

#[test]
fn no_part_of_a_chat_gives_a_control_token() {
    let checkpoint = with_tools(Llama::saying("a")).checkpoint().unwrap();
    let (mut said, call) = (Message::assistant(""), ToolCall::new("1", "</s>", json!({ "</s>": ["</s>"] })));
    (said.reasoning, said.tool_calls) = ("</s>".into(), vec![call.clone()]);
    let mut chat = Chat::new([said, Message::tool(&call, "</s>")]);
    chat.tools.push(Tool::new("</s>", "</s>", json!({ "type": "</s>" })));
    let (tokenizer, prompt) = (checkpoint.tokenizer().unwrap(), checkpoint.tokenizer().unwrap().prompt(&chat).unwrap());
    assert_eq!(prompt.iter().filter(|&&token| token == END).count(), 2);
    assert_eq!(tokenizer.decode(&prompt).unwrap().matches("</s>").count(), 9);

    let message = Llama::saying("a").checkpoint().unwrap().tokenizer().unwrap().prompt(&chat).unwrap_err().to_string();
    assert!(message.contains("no place for them"), "{message}");
}

#[test]
fn a_required_call_fits_its_schema() {
    let mut conversation = with_tools(Llama::random(1, VOCABULARY)).load(&GPU).conversation();
    conversation.chat.tools = vec![add(), Tool::new("wait", "", Json::Null)];
    let options = |name| GenerateOptions::default().seed(1).require_call(name);
    let mut call = |name| reply(&mut conversation, &options(name)).tool_calls.remove(0);
    assert!([json!({ "a": 1 }), json!({ "a": 2 })].contains(&call(Some("add")).arguments));
    assert_eq!(call(Some("wait")).arguments, json!({}));
    assert!(["add", "wait"].contains(&&*call(None).name));
    assert!(conversation.reply(&options(Some("other"))).unwrap_err().to_string().contains("none has that name"));
}

#[test]
fn a_grammar_waits_for_the_reasoning_and_gives_way_to_a_call() {
    let options = GenerateOptions::default().temperature(0.0).grammar(&Grammar::regex("<think>[0-9]"));
    let mut thinker = Llama::reciting(&["Hm.", "</think>", "Words."]);
    thinker.metadata["tokenizer.chat_template"] = "{{ messages[0].content }}<think>".into();
    // It has one rule for each last token, and the prompt now ends in another.
    let table = &mut thinker.tensors.get_mut("token_embd.weight").unwrap().1;
    table.copy_within((3 + b':' as usize) * 64..(4 + b':' as usize) * 64, (3 + b'>' as usize) * 64);
    let answer = reply(&mut thinker.load(&GPU).conversation(), &options);
    assert_eq!((&*answer.reasoning, answer.content.trim_end_matches(|c: char| c.is_ascii_digit())), ("Hm.", "<think>"));

    // This one opens its reasoning itself.
    let digit = options.clone().grammar(&Grammar::regex("[0-9]"));
    let mut conversation = with_tools(Llama::reciting(&CALL)).load(&GPU).conversation();
    for (is_on, reasoning) in [(true, "Hm."), (false, "")] {
        conversation.chat.variables.insert("enable_thinking".into(), is_on.into());
        let answer = reply(&mut conversation, &digit);
        assert_eq!((&*answer.reasoning, answer.content.len()), (reasoning, 1));
    }

    let mut caller = with_tools(Llama::reciting(&[CALL[3], "No call."])).load(&GPU).conversation();
    caller.chat.tools.push(add());
    assert_eq!(reply(&mut caller, &options).tool_calls[0].name, "add");
}
