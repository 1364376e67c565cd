//! Values as Python and Gemma spell them, where JSON would have others.

use serde_json::{Map, Value as Json};

const DEEPEST: usize = 100;
/// Gemma's quotation mark, within which nothing is escaped.
const RAW_QUOTE: &str = "<|\"|>";

/// What is left of a text.
pub(super) struct Literals<'a>(pub &'a str);

impl<'a> Literals<'a> {
    /// Passes over `mark`, if that comes next.
    pub fn takes(&mut self, mark: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    /// A name or a number.
    pub fn word(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_-+.$".contains(c)).unwrap_or(text.len()));
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    /// What `item` reads, between commas and up to `end`.
    pub fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.takes(end) {
            items.push(item(self)?);
            if !self.takes(",") {
                return self.takes(end).then_some(items);
            }
        }
        Some(items)
    }

    /// Keys, with or without quotes, and their values. It is within `depth` others.
    pub fn object(&mut self, equals: &str, end: &str, depth: usize) -> Option<Json> {
        let entries = self.list(end, |own| {
            let key = own.string().or_else(|| own.word().map(str::to_owned))?;
            own.takes(equals).then(|| own.value(depth + 1))?.map(|value| (key, value))
        });
        Some(Map::from_iter(entries?).into())
    }

    pub fn value(&mut self, depth: usize) -> Option<Json> {
        if depth > DEEPEST {
            return None;
        }
        if self.takes("{") {
            return self.object(":", "}", depth);
        }
        if let Some((_, end)) = [("[", "]"), ("(", ")")].into_iter().find(|(start, _)| self.takes(start)) {
            return self.list(end, |own| own.value(depth + 1)).map(Json::from);
        }
        self.string().map(Json::from).or_else(|| self.word()?.to_lowercase().replace("none", "null").parse().ok())
    }

    fn string(&mut self) -> Option<String> {
        let quote = [RAW_QUOTE, "\"", "'"].into_iter().find(|quote| self.takes(quote))?;
        let mut text = String::new();
        while !self.0.starts_with(quote) {
            let mut rest = self.0.chars();
            match rest.next()? {
                '\\' if quote != RAW_QUOTE => match rest.next()? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    'u' => text.push(char::from_u32(
                        u32::from_str_radix(&String::from_iter(rest.by_ref().take(4)), 16).ok()?,
                    )?),
                    own @ ('\\' | '"' | '\'') => text.push(own),
                    other => text.extend(['\\', other]),
                },
                own => text.push(own),
            }
            self.0 = rest.as_str();
        }
        self.0 = &self.0[quote.len()..];
        Some(text)
    }
}
