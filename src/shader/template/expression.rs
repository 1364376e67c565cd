//! Reads the expressions of a template.

use super::{Fact, Outcome};

pub(super) enum Expression {
    Literal(Fact),
    Name(&'static str),
    List(Vec<Self>),
    Field(Box<Self>, &'static str),
    Call(Box<Self>, Vec<Self>),
    /// An operator and its operands. Indexing is `[`, and a choice is `if`, with its condition second.
    Apply(&'static str, Vec<Self>),
}

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 7] =
    [&["or"], &["and"], &["not"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["~"], &["*", "//", "%"]];

/// The text that is left of a directive or of a `{{ }}`.
pub(super) struct Tokens(pub &'static str);

impl Tokens {
    fn peek(&self) -> &'static str {
        let (rest, is_word) = (self.0.trim_start(), |c: char| c.is_ascii_alphanumeric() || c == '_');
        let len = match rest.as_bytes() {
            [] => 0,
            [b'"', ..] => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
            [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'/', b'/', ..] => 2,
            _ => rest.find(|c| !is_word(c)).unwrap_or(rest.len()).max(1),
        };
        &rest[..len]
    }

    pub fn next(&mut self) -> &'static str {
        let token = self.peek();
        self.0 = &self.0.trim_start()[token.len()..];
        token
    }

    pub fn skips(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    /// The end of the text is `""`.
    pub fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.skips(token) { Ok(()) } else { Err(format!("expected `{token}` before `{}`", self.0)) }
    }

    /// Items between commas, up to `end`.
    pub fn list<T>(&mut self, end: &str, item: fn(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        while !self.skips(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expression(&mut self) -> Outcome<Expression> {
        let first = self.operation(0)?;
        if !self.skips("if") {
            return Ok(first);
        }
        let condition = self.operation(0)?;
        self.expect("else")?;
        Ok(Expression::Apply("if", vec![first, condition, self.expression()?]))
    }

    /// An expression with no operator that is looser than `OPERATORS[level]`.
    pub fn operation(&mut self, level: usize) -> Outcome<Expression> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        if operators[0] == "not" && self.skips("not") {
            return Ok(Expression::Apply("not", vec![self.operation(level)?]));
        }
        let mut left = self.operation(level + 1)?;
        while operators.contains(&self.peek()) {
            left = Expression::Apply(self.next(), vec![left, self.operation(level + 1)?]);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Outcome<Expression> {
        let mut operand = match self.next() {
            "(" => self.expression().and_then(|inner| self.expect(")").map(|()| inner))?,
            "[" => Expression::List(self.list("]", Self::expression)?),
            quoted if quoted.starts_with('"') => Expression::Literal(quoted.trim_matches('"').into()),
            word => word.parse().map_or(Expression::Name(word), |number| Expression::Literal(Fact::Int(number))),
        };
        while [".", "[", "("].contains(&self.peek()) {
            operand = match self.next() {
                "." => Expression::Field(operand.into(), self.next()),
                "(" => Expression::Call(operand.into(), self.list(")", Self::expression)?),
                _ => Expression::Apply("[", [operand].into_iter().chain(self.list("]", Self::expression)?).collect()),
            };
        }
        Ok(operand)
    }
}
