//! Fills the files of `shaders/`, which are in a small part of Jinja: see `docs/architecture.md`.
//!
//! A library for all of Jinja would be a fifth of the browser package.

mod expression;
mod fact;
mod files;
mod parse;

use self::expression::Expression;
pub(crate) use self::fact::{Fact, record};
use self::files::template;
use self::parse::{Macro, Node};

type Outcome<T> = Result<T, String>;

pub(super) fn render(name: &str, facts: Vec<(&'static str, Fact)>) -> Outcome<String> {
    let mut text = String::new();
    Scope { facts, macros: Vec::new() }.write(template(name)?, &mut text).map(|()| text)
}

/// What is defined so far. A later name hides an earlier one.
struct Scope {
    facts: Vec<(&'static str, Fact)>,
    /// Each with the name that it was imported under, if any, and its own.
    macros: Vec<([&'static str; 2], &'static Macro)>,
}

impl Scope {
    fn write(&mut self, nodes: &'static [Node], out: &mut String) -> Outcome<()> {
        nodes.iter().try_for_each(|node| self.write_node(node, out))
    }

    fn write_node(&mut self, node: &'static Node, out: &mut String) -> Outcome<()> {
        match node {
            Node::Text(text) => *out += text,
            Node::Print(value) => *out += &self.value(value)?.to_string(),
            Node::Set(name, value) => self.value(value).map(|value| self.facts.push((name, value)))?,
            Node::If(condition, taken, _) if self.value(condition)?.is_true() => self.write(taken, out)?,
            Node::If(.., otherwise) => self.write(otherwise, out)?,
            Node::For { name, list, filter, body } => {
                let Fact::List(all) = self.value(list)? else { return Err(format!("`{name}` is not from a list")) };
                let mut items = Vec::new();
                for item in all.iter() {
                    let is_kept = |filter| self.with(&[(name, item.clone())], &mut |scope| scope.value(filter));
                    items.extend(
                        filter.as_ref().map(is_kept).transpose()?.is_none_or(|kept| kept.is_true()).then_some(item),
                    );
                }
                for (index0, &item) in items.iter().enumerate() {
                    let place = record! { index0, index => index0 + 1, first => index0 == 0, last => index0 + 1 == items.len() };
                    self.with(&[(name, item.clone()), ("loop", place)], &mut |scope| scope.write(body, out))?;
                }
            }
            Node::Include(name) => self.value(name).and_then(|name| self.write(template(&name.to_string())?, out))?,
            Node::Import(name, alias) => {
                for node in template(&self.value(name)?.to_string())? {
                    self.macros.extend(if let Node::Define(name, own) = node {
                        Some(([*alias, name], own))
                    } else {
                        None
                    });
                }
            }
            Node::Define(name, own) => self.macros.push((["", name], own)),
            Node::Call(caller, call) => {
                self.macros.push((["", "caller"], caller));
                *out += &self.value(call)?.to_string();
                self.macros.pop();
            }
        }
        Ok(())
    }

    /// Afterwards, these facts and all that `inner` has set are gone.
    fn with<T>(&mut self, facts: &[(&'static str, Fact)], inner: &mut dyn FnMut(&mut Self) -> T) -> T {
        let known = self.facts.len();
        self.facts.extend_from_slice(facts);
        let result = inner(self);
        self.facts.truncate(known);
        result
    }

    fn value(&mut self, expression: &'static Expression) -> Outcome<Fact> {
        let find = |facts: &[(&str, Fact)], name| {
            let found = facts.iter().rfind(|(own, _)| own == name);
            found.map(|(_, fact)| fact.clone()).ok_or_else(|| format!("`{name}` is not defined"))
        };
        match expression {
            Expression::Literal(fact) => Ok(fact.clone()),
            Expression::Name(name) => find(&self.facts, name),
            Expression::List(items) => self.values(items).map(Fact::from_iter),
            Expression::Field(of, name) => {
                find(&if let Fact::Record(own) = self.value(of)? { own } else { [].into() }, name)
            }
            Expression::Call(callee, arguments) => self.values(arguments).and_then(|given| self.call(callee, given)),
            Expression::Apply(operator, operands) => {
                match (*operator, self.value(&operands[usize::from(*operator == "if")])?) {
                    ("if", condition) => self.value(&operands[if condition.is_true() { 0 } else { 2 }]),
                    ("not", fact) => Ok((!fact.is_true()).into()),
                    ("and" | "or", left) if left.is_true() == (*operator == "or") => Ok(left),
                    (_, left) => binary(operator, left, self.value(&operands[1])?)
                        .ok_or(format!("`{operator}` has wrong operands")),
                }
            }
        }
    }

    fn values(&mut self, expressions: &'static [Expression]) -> Outcome<Vec<Fact>> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    fn call(&mut self, callee: &Expression, arguments: Vec<Fact>) -> Outcome<Fact> {
        let name = match (callee, &arguments[..]) {
            (Expression::Name("range"), &[Fact::Int(end)]) => return Ok((0..end).map(Fact::Int).collect()),
            (Expression::Name(name), _) => ["", name],
            (Expression::Field(of, name), _) if let Expression::Name(alias) = **of => [alias, name],
            _ => return Err("only a macro can be called".into()),
        };
        // A bare name also finds an imported macro, so that those of one file can call each other.
        let fits = |([file, called], own): &&([&str; 2], &Macro)| {
            [*file, ""].contains(&name[0]) && *called == name[1] && own.parameters.len() == arguments.len()
        };
        let &(_, own) = self.macros.iter().rfind(fits).ok_or_else(|| format!("no macro `{}` takes that", name[1]))?;
        let (given, mut text) = (own.parameters.iter().copied().zip(arguments).collect::<Vec<_>>(), String::new());
        self.with(&given, &mut |scope| scope.write(&own.body, &mut text)).map(|()| text.into())
    }
}

fn binary(operator: &str, left: Fact, right: Fact) -> Option<Fact> {
    use Fact::{Bool, Int, List};

    Some(match (operator, left, right) {
        ("and" | "or", _, right) => right,
        ("~", left, right) => format!("{left}{right}").into(),
        ("==", left, right) => Bool(left == right),
        ("!=", left, right) => Bool(left != right),
        ("[", List(items), Int(index)) => items.get(usize::try_from(index).ok()?)?.clone(),
        ("<", Int(a), Int(b)) | (">", Int(b), Int(a)) => Bool(a < b),
        ("<=", Int(a), Int(b)) | (">=", Int(b), Int(a)) => Bool(a <= b),
        ("+", Int(a), Int(b)) => Int(a + b),
        ("-", Int(a), Int(b)) => Int(a - b),
        ("*", Int(a), Int(b)) => Int(a * b),
        ("//", Int(a), Int(b)) => Int(a.checked_div_euclid(b)?),
        ("%", Int(a), Int(b)) => Int(a.checked_rem_euclid(b)?),
        _ => return None,
    })
}
