//! Adds to a shader the functions of `shaders/library` that it calls.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::template;

/// Each declaration with the comment above it, and where to find it by name.
struct Library {
    items: Vec<String>,
    by_name: HashMap<String, usize>,
}

fn read(int64: bool) -> Library {
    let files = ["float", "trigonometry", "activations", "integer", "long", "casts", "double", "random", "sub_blocks"];
    let render = |file| {
        let include = template::Template { name: "library", text: "#include file" };
        let parameters = vec![("file", format!("library/{file}").into()), ("int64", int64.into())];
        template::render(include, parameters, false).expect("that is all it takes")
    };
    let mut library = Library { items: Vec::new(), by_name: HashMap::new() };
    let mut comment = String::new();
    for line in files.map(render).join("\n\n").lines() {
        if let Some(declared) =
            line.strip_prefix("fn ").or(line.strip_prefix("alias ")).or(line.strip_prefix("struct "))
        {
            library.by_name.extend(identifiers(declared).next().map(|name| (name.to_owned(), library.items.len())));
            library.items.push(format!("{}{line}\n", std::mem::take(&mut comment)));
        } else if line.starts_with("//") {
            comment += &format!("{line}\n");
        } else if line.is_empty() {
            comment.clear();
        } else if let Some(item) = library.items.last_mut() {
            *item += &format!("{line}\n");
        }
    }
    library
}

fn identifiers(source: &str) -> impl Iterator<Item = &str> {
    let code = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
}

fn library(int64: bool) -> &'static Library {
    static LIBRARIES: [OnceLock<Library>; 2] = [const { OnceLock::new() }; 2];
    LIBRARIES[usize::from(int64)].get_or_init(|| read(int64))
}

pub(super) fn declares(name: &str) -> bool {
    library(false).by_name.contains_key(name)
}

pub(super) fn link(mut source: String, int64: bool) -> String {
    let library = library(int64);
    let named_in = |text| identifiers(text).filter_map(|name| library.by_name.get(name).copied());
    let mut waiting: Vec<usize> = named_in(&source).collect();
    let mut used = vec![false; library.items.len()];
    while let Some(item) = waiting.pop() {
        if !std::mem::replace(&mut used[item], true) {
            waiting.extend(named_in(&library.items[item]));
        }
    }
    for (item, _) in library.items.iter().zip(used).filter(|(_, is_used)| *is_used) {
        source.push('\n');
        source += item;
    }
    source
}
