//! Reads a template into a tree.

use super::Outcome;
use super::expression::{Expression, Tokens};

pub(super) enum Node {
    Text(&'static str),
    Print(Expression),
    Set(&'static str, Expression),
    If(Expression, Vec<Node>, Vec<Node>),
    For {
        name: &'static str,
        list: Expression,
        filter: Option<Expression>,
        body: Vec<Node>,
    },
    Include(Expression),
    Import(Expression, &'static str),
    Define(&'static str, Macro),
    /// A call, within which the macro is `caller`.
    Call(Macro, Expression),
}

pub(super) struct Macro {
    pub parameters: Vec<&'static str>,
    pub body: Vec<Node>,
}

pub(super) fn parse(source: &'static str) -> Outcome<Vec<Node>> {
    Parser(source).closed_by("")
}

/// The lines that are left.
struct Parser(&'static str);

impl Parser {
    /// The nodes up to a directive that starts none, and that directive.
    fn block(&mut self) -> Outcome<(Vec<Node>, Tokens)> {
        let mut nodes = Vec::new();
        loop {
            let plain = self.0.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('#'));
            let (text, rest) = self.0.split_at(plain.map(str::len).sum());
            add_text(text, &mut nodes)?;
            let line;
            (line, self.0) = rest.split_once('\n').unwrap_or((rest, ""));
            let mut tokens = Tokens(line.trim_start().trim_start_matches('#'));
            match self.directive(&mut tokens)? {
                Some(node) => nodes.push(tokens.expect("").map(|()| node)?),
                None => return Ok((nodes, tokens)),
            }
        }
    }

    fn closed_by(&mut self, end: &str) -> Outcome<Vec<Node>> {
        let (nodes, mut tokens) = self.block()?;
        tokens.expect(end).map(|()| nodes)
    }

    fn directive(&mut self, tokens: &mut Tokens) -> Outcome<Option<Node>> {
        Ok(Some(if tokens.skips("if") {
            self.branches(tokens)?
        } else if tokens.skips("for") {
            let (name, list) = (tokens.next(), tokens.expect("in").and_then(|()| tokens.operation(0))?);
            let filter = tokens.skips("if").then(|| tokens.expression()).transpose()?;
            Node::For { name, list, filter, body: self.closed_by("endfor")? }
        } else if tokens.skips("set") {
            Node::Set(tokens.next(), tokens.expect("=").and_then(|()| tokens.expression())?)
        } else if tokens.skips("include") {
            Node::Include(tokens.expression()?)
        } else if tokens.skips("import") {
            Node::Import(tokens.expression()?, tokens.expect("as").map(|()| tokens.next())?)
        } else if tokens.skips("macro") {
            Node::Define(tokens.next(), self.macro_until("endmacro", tokens)?)
        } else if tokens.skips("call") {
            Node::Call(self.macro_until("endcall", tokens)?, tokens.expression()?)
        } else {
            return Ok(None);
        }))
    }

    fn branches(&mut self, tokens: &mut Tokens) -> Outcome<Node> {
        let (condition, (taken, mut end)) = (tokens.expression()?, self.block()?);
        let otherwise = if end.skips("elif") {
            vec![self.branches(&mut end)?]
        } else if end.skips("else") {
            self.closed_by("endif")?
        } else {
            end.expect("endif").map(|()| Vec::new())?
        };
        end.expect("").map(|()| Node::If(condition, taken, otherwise))
    }

    fn macro_until(&mut self, end: &str, tokens: &mut Tokens) -> Outcome<Macro> {
        let parameters = if tokens.skips("(") { tokens.list(")", |tokens| Ok(tokens.next()))? } else { Vec::new() };
        Ok(Macro { parameters, body: self.closed_by(end)? })
    }
}

/// Text with `{{ values }}` and `{# comments #}`. A `-` just inside a bracket drops the white space outside it.
fn add_text(mut text: &'static str, nodes: &mut Vec<Node>) -> Outcome<()> {
    while let Some(start) = text.as_bytes().windows(2).position(|pair| pair == b"{{" || pair == b"{#") {
        let (before, is_value) = (&text[..start], text[start..].starts_with("{{"));
        let (inside, after) =
            text[start + 2..].split_once(if is_value { "}}" } else { "#}" }).ok_or("a bracket is not closed")?;
        nodes.push(Node::Text(if inside.starts_with('-') { before.trim_end() } else { before }));
        if is_value {
            let mut tokens = Tokens(inside.trim_matches('-'));
            nodes.push(Node::Print(tokens.expression()?));
            tokens.expect("")?;
        }
        text = if inside.ends_with('-') { after.trim_start() } else { after };
    }
    nodes.push(Node::Text(text));
    Ok(())
}
