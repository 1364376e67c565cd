//! Writes out each trip of an `@unroll for`, and gives each element of an `@unroll var` array a variable of its own.
//!
//! With runtime checks on, a short loop costs up to twenty times as much. A driver may also run an array slower than
//! its elements, even where every index is a constant.

use std::collections::HashMap;

use minijinja::{Error, ErrorKind};

use super::ENVIRONMENT;

pub(super) fn unroll(source: &str) -> Result<String, Error> {
    let definitions = |keyword| {
        source
            .lines()
            .filter_map(|line| line.trim_start().strip_prefix(keyword)?.strip_suffix(';')?.split_once(" = "))
            .collect()
    };
    let mut unroller =
        Unroller { constants: definitions("const "), aliases: definitions("alias "), known: HashMap::new() };
    let mut flat = String::new();
    unroller.write_loops(source, &mut flat)?;
    // An array's name holds until the end of its function.
    flat.split_inclusive("\n}\n").map(|function| unroller.split_arrays(function)).collect()
}

fn malformed(text: &str) -> Error {
    Error::new(ErrorKind::SyntaxError, format!("cannot unroll `{:.80}`", text.trim()))
}

/// `@unroll for (var counter = start; counter < end; counter++) { body }`
struct Loop<'a> {
    counter: &'a str,
    start: &'a str,
    end: &'a str,
    body: &'a str,
}

impl<'a> Loop<'a> {
    /// From the text after `@unroll for`. The loop ends at the brace with its own indent. Also gives what follows that.
    fn parse(text: &'a str, indent: &str) -> Option<(Self, &'a str)> {
        let (counter, text) = text.strip_prefix("(var ")?.split_once(" = ")?;
        let (start, text) = text.split_once(&format!("; {counter} < "))?;
        let (end, text) = text.split_once(&format!("; {counter}++) {{\n"))?;
        let (body, rest) = text.split_once(&format!("\n{indent}}}\n"))?;
        Some((Self { counter, start, end, body }, rest))
    }

    /// The text of a trip, cut at each use of the counter. It keeps its braces only if it declares something.
    fn pieces(&self, indent: &str) -> Vec<String> {
        let declares = |line: &str| {
            let statement = line.strip_prefix(indent).and_then(|line| line.strip_prefix("    ")).unwrap_or_default();
            ["let ", "var ", "const ", "@unroll var "].iter().any(|keyword| statement.starts_with(keyword))
        };
        let code = self.body.lines().filter(|line| !line.trim_start().starts_with("//"));
        let text = match self.body.lines().any(declares) {
            true => format!("{indent}{{\n{}\n{indent}}}\n", Vec::from_iter(code).join("\n")),
            false => code.flat_map(|line| [line.strip_prefix("    ").unwrap_or(line), "\n"]).collect(),
        };
        Vec::from_iter(words(&text)).split(|&word| word == self.counter).map(<[&str]>::concat).collect()
    }
}

/// Cuts text into names, numbers and what lies between them. A field stays with its dot, so it is no name.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let runs = text.as_bytes().chunk_by(move |a, b| (is_word(a) || *a == b'.') && is_word(b));
    runs.map(|run| str::from_utf8(run).expect("a character's bytes stay together"))
}

struct Unroller<'a> {
    /// The definition of each, by its name.
    constants: HashMap<&'a str, &'a str>,
    aliases: HashMap<&'a str, &'a str>,
    /// The value of each expression that has been seen.
    known: HashMap<String, u32>,
}

impl Unroller<'_> {
    fn write_loops(&mut self, mut text: &str, out: &mut String) -> Result<(), Error> {
        while let Some((before, rest)) = text.split_once("@unroll for ") {
            let (before, indent) = before.split_at(before.trim_end_matches(' ').len());
            let (found, rest) = Loop::parse(rest, indent).ok_or_else(|| malformed(rest))?;
            let pieces = found.pieces(indent);
            *out += before;
            for number in self.value(found.start)?..self.value(found.end)? {
                self.write_loops(&pieces.join(&format!("{number}u")), out)?;
            }
            text = rest;
        }
        *out += text;
        Ok(())
    }

    /// Turns `x[1][2]` into `x_1_2`.
    fn split_arrays(&mut self, function: &str) -> Result<String, Error> {
        let (mut ranks, mut out) = (HashMap::new(), String::new());
        for line in function.split_inclusive('\n') {
            if let Some((indent, declaration)) = line.split_once("@unroll var ") {
                let (name, kind) =
                    declaration.trim_end_matches([';', '\n']).split_once(": ").ok_or_else(|| malformed(line))?;
                ranks.insert(name, self.declare(&format!("{indent}var {name}"), kind, &mut out)?);
                continue;
            }
            let mut rest = line;
            while let Some((before, after)) = rest.split_once('[').filter(|_| !ranks.is_empty()) {
                out += before;
                let Some(&rank) = words(before).last().and_then(|name| ranks.get(name)) else {
                    (out, rest) = (out + "[", after);
                    continue;
                };
                rest = &rest[before.len()..];
                for _ in 0..rank {
                    let index;
                    (index, rest) =
                        rest.strip_prefix('[').and_then(|own| own.split_once(']')).ok_or_else(|| malformed(line))?;
                    out += &format!("_{}", self.value(index)?);
                }
            }
            out += rest;
        }
        Ok(out)
    }

    /// Writes a line for each element, and gives the array's rank.
    fn declare(&mut self, start: &str, kind: &str, out: &mut String) -> Result<usize, Error> {
        let Some((element, len)) = kind.strip_prefix("array<").and_then(|own| own.strip_suffix('>')?.rsplit_once(", "))
        else {
            // naga's HLSL defines a helper twice for `Alias()` beside `vec4f()`.
            *out += &format!("{start} = {}();\n", self.aliases.get(kind).unwrap_or(&kind));
            return Ok(0);
        };
        (0..self.value(len)?).try_fold(0, |_, index| Ok(1 + self.declare(&format!("{start}_{index}"), element, out)?))
    }

    /// Of arithmetic on numbers and the shader's constants, which Jinja spells nearly as WGSL does.
    fn value(&mut self, expression: &str) -> Result<u32, Error> {
        let literal = |word: &str| word.trim_end_matches('u').parse().ok();
        if let Some(value) = literal(expression).or_else(|| self.known.get(expression).copied()) {
            return Ok(value);
        }
        let mut jinja = String::new();
        for word in words(expression) {
            match (literal(word), self.constants.get(word)) {
                (Some(number), _) => jinja += &number.to_string(),
                (_, Some(definition)) => jinja += &self.value(definition)?.to_string(),
                _ => jinja += if word == "/" { "//" } else { word },
            }
        }
        let value = ENVIRONMENT.compile_expression_owned(jinja).and_then(|own| own.eval(())?.try_into());
        let value = value.map_err(|error| Error::new(error.kind(), format!("`{expression}` is not a constant")))?;
        self.known.insert(expression.to_owned(), value);
        Ok(value)
    }
}

#[test]
fn nested_loops_take_their_bounds_from_constants_and_outer_counters() {
    let source = "\
const N = (K + 1u) / 2u;
const K = 4u;
@unroll for (var i = 0u; i < N; i++) {
    let x = p.i + i;
    @unroll for (var j = i; j < min(N, 9u); j++) {
        // Each i and j.
        y[j] += x * ij;
    }
}
";
    let trips = "{\n    let x = p.i + 0u;\n    y[0u] += x * ij;\n    y[1u] += x * ij;\n}\n\
        {\n    let x = p.i + 1u;\n    y[1u] += x * ij;\n}\n";
    assert_eq!(unroll(source).unwrap(), format!("const N = (K + 1u) / 2u;\nconst K = 4u;\n{trips}"));
    let error = unroll(&source.replace("i < N", "i < p.len")).unwrap_err().to_string();
    assert!(error.contains("`p.len` is not a constant"), "{error}");
}

#[test]
fn an_array_becomes_variables_within_its_function() {
    let source =
        "const N = 2u;\nfn f() {\n  @unroll var x: array<array<vec4f, N>, 1>;\n  y[x[0][N - 1u][3]] = p.x[0];\n}\nx[0]";
    let split = "fn f() {\n  var x_0_0 = vec4f();\n  var x_0_1 = vec4f();\n  y[x_0_1[3]] = p.x[0];\n}\nx[0]";
    assert_eq!(unroll(source).unwrap(), format!("const N = 2u;\n{split}"));
}
