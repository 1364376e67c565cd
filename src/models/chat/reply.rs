//! Tells a reply's reasoning, answer and tool calls apart as it is written, by the markers that its model knows.

use super::{Tool, ToolCall, calls};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Answer,
    Reasoning,
    Call,
    /// In gpt-oss's harmony format, what says which of those a message is.
    Header,
}

/// A part, with the markers that open and close it.
type Section = (Part, &'static str, &'static str);

const SECTIONS: [Section; 11] = [
    (Part::Reasoning, "<think>", "</think>"),
    (Part::Reasoning, "[THINK]", "[/THINK]"),
    (Part::Reasoning, "<|channel>thought", "<channel|>"),
    (Part::Answer, "<response>", "</response>"),
    (Part::Call, "<tool_call>", "</tool_call>"),
    (Part::Call, "<|tool_call|>", "<|/tool_call|>"),
    (Part::Call, "<|tool_call>", "<tool_call|>"),
    (Part::Call, "<|tool_call_start|>", "<|tool_call_end|>"),
    (Part::Call, "[TOOL_CALLS]", "</s>"),
    (Part::Call, "<|python_tag|>", "<|eom_id|>"),
    HEADER,
];
const HEADER: Section = (Part::Header, "<|start|>assistant", "<|message|>");
const END_OF_MESSAGE: &str = "<|end|>";
/// Llama 3 and others may start a call with no marker, and then its answer is nothing else.
const BARE_CALL: Section = (Part::Call, "", "<|eom_id|>");

/// What some more of a reply has made known.
#[derive(Default)]
pub(in crate::models) struct Pieces {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
}

#[derive(Default)]
pub(in crate::models) struct ReplyParser {
    /// Those that may open.
    known: Vec<Section>,
    tools: Vec<Tool>,
    open: Option<Section>,
    /// What may still turn out to be a marker, and all of a call or a header.
    held: String,
    /// The function that a header has named.
    recipient: Option<String>,
    /// Reasoning comes only before the answer, so an answer may quote its marker.
    has_answered: bool,
    /// White space beside a marker belongs to no part.
    follows_marker: bool,
}

impl ReplyParser {
    /// `knows` says whether the model has a marker. Its template may have opened a part at the end of the prompt.
    pub fn new(knows: impl Fn(&str) -> bool, end_of_prompt: &str, tools: &[Tool]) -> Self {
        let is_known = |&(part, start, end): &Section| match part {
            Part::Call => !tools.is_empty() && knows(start),
            Part::Header => knows(end),
            _ => knows(start) || knows(end),
        };
        let known = Vec::from_iter(SECTIONS.into_iter().filter(is_known));
        let open = known.iter().copied().find(|(_, start, _)| end_of_prompt.trim_end().ends_with(start));
        Self { known, tools: tools.to_vec(), open, follows_marker: open.is_some(), ..Self::default() }
    }

    /// Whether the next text is a part of the answer, unless it is a marker.
    pub fn is_answering(&self) -> bool {
        self.open.is_none_or(|(part, ..)| part == Part::Answer)
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.open, Some((Part::Reasoning, ..)))
    }

    pub fn is_calling(&self) -> bool {
        matches!(self.open, Some((Part::Call, ..)))
    }

    /// The markers that would open a call now.
    pub fn starts_of_calls(&self) -> impl Iterator<Item = &'static str> {
        self.known.iter().filter(|own| own.0 == Part::Call).map(|own| own.1)
    }

    /// Those that would open the reasoning.
    pub fn starts_of_reasoning(&self) -> impl Iterator<Item = &'static str> {
        self.known.iter().filter(|own| own.0 == Part::Reasoning).map(|own| own.1)
    }

    /// Takes all that follows for the answer, or for a call.
    pub fn expect_no_markers(&mut self, is_call: bool) {
        let open = is_call.then_some((Part::Call, "", ""));
        *self = Self { open, has_answered: true, tools: std::mem::take(&mut self.tools), ..Self::default() };
    }

    /// A special token has no text of its own, so it counts only as a marker or within a call.
    pub fn push_special(&mut self, spelling: &str) -> Pieces {
        let is_kept = self.open.is_some_and(|(part, ..)| matches!(part, Part::Call | Part::Header));
        let counts = is_kept || self.expected().iter().any(|(marker, _)| marker.starts_with(spelling));
        self.push(if counts { spelling } else { "" })
    }

    pub fn push(&mut self, text: &str) -> Pieces {
        let mut pieces = Pieces::default();
        self.held += text;
        while let Some((at, marker, next)) = self.first_marker() {
            let rest = self.held.split_off(at)[marker.len()..].to_owned();
            self.held.truncate(self.held.trim_end().len());
            let next = self.close(&mut pieces).or(next);
            (self.open, self.held, self.follows_marker) = (next, rest, true);
        }
        if self.open.is_none() && !self.has_answered && !self.tools.is_empty() {
            let Some(is_call) = calls::starts_as_one(&self.held, &self.tools) else { return pieces };
            self.open = is_call.then_some(BARE_CALL);
        }
        if self.open.is_none_or(|(part, ..)| matches!(part, Part::Answer | Part::Reasoning)) {
            let markers = Vec::from_iter(self.expected().into_iter().map(|(marker, _)| marker));
            let sure = &self.held[..start_of_partial(&self.held, &markers)];
            let rest = self.held.split_off(if markers.is_empty() { sure } else { sure.trim_end() }.len());
            self.give(&mut pieces);
            self.held = rest;
        }
        pieces
    }

    /// Adds all that is still held, once the reply has ended.
    pub fn finish(&mut self, pieces: &mut Pieces) {
        self.close(pieces);
    }

    /// Each marker that counts now, and what it opens.
    fn expected(&self) -> Vec<(&'static str, Option<Section>)> {
        let is_harmony = self.known.contains(&HEADER);
        let end = self.open.filter(|own| !own.2.is_empty()).map(|(.., end)| (end, is_harmony.then_some(HEADER)));
        let may_open = |&&own: &&Section| match (self.open, own.0) {
            (None | Some((Part::Answer, ..)), Part::Call) => true,
            // Mistral ends a call only by starting the next.
            (Some(open), _) => open == own && own.0 == Part::Call,
            (None, _) => !self.has_answered,
        };
        end.into_iter().chain(self.known.iter().filter(may_open).map(|&own| (own.1, Some(own)))).collect()
    }

    fn first_marker(&self) -> Option<(usize, &'static str, Option<Section>)> {
        let found = self.expected().into_iter().filter_map(|(marker, next)| {
            let at = self.held.find(marker)?;
            let is_late = self.open.is_none()
                && next.is_some_and(|own| own.0 != Part::Call)
                && !self.held[..at].trim().is_empty();
            (!is_late).then_some((at, marker, next))
        });
        found.min_by_key(|own| own.0)
    }

    /// Ends the open part with all that is held. A header gives the part that follows it.
    fn close(&mut self, pieces: &mut Pieces) -> Option<Section> {
        match self.open {
            Some(HEADER) => return Some((self.read_header(), "", END_OF_MESSAGE)),
            Some(section @ (Part::Call, ..)) => {
                let spelled =
                    self.recipient.take().map_or(self.held.clone(), |name| format!("{name}[ARGS]{}", self.held));
                let is_tool = |call: &ToolCall| self.tools.iter().any(|tool| tool.name() == call.name);
                match calls::parse(&spelled, &self.tools).filter(|all| section != BARE_CALL || all.iter().all(is_tool))
                {
                    Some(calls) => pieces.calls.extend(calls),
                    // Nothing that the model wrote is lost.
                    None => pieces.text += &self.held,
                }
                self.held.clear();
            }
            _ => self.give(pieces),
        }
        None
    }

    fn read_header(&mut self) -> Part {
        let header = std::mem::take(&mut self.held);
        let name = header.split_once("to=").and_then(|(_, rest)| rest.split([' ', '<']).next());
        self.recipient = name.map(|name| name.trim_start_matches("functions.").to_owned());
        match name {
            Some(_) => Part::Call,
            None if header.contains("analysis") => Part::Reasoning,
            None => Part::Answer,
        }
    }

    /// Hands on all that is held, as the reasoning or as the answer.
    fn give(&mut self, pieces: &mut Pieces) {
        let held = std::mem::take(&mut self.held);
        let text = if self.follows_marker { held.trim_start() } else { &held };
        self.follows_marker &= text.is_empty();
        if self.is_answering() {
            self.has_answered |= !text.is_empty();
            pieces.text += text;
        } else {
            pieces.reasoning += text;
        }
    }
}

/// Where the longest end of `text` starts that one of `wanted` starts with.
pub(in crate::models) fn start_of_partial(text: &str, wanted: &[impl AsRef<str>]) -> usize {
    let longest = wanted.iter().map(|own| own.as_ref().len()).max().unwrap_or(0);
    let is_partial = |rest: &str| wanted.iter().any(|own| own.as_ref().starts_with(rest));
    (text.len().saturating_sub(longest)..text.len())
        .find(|&at| text.get(at..).is_some_and(is_partial))
        .unwrap_or(text.len())
}
