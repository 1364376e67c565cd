//! stdin and stderr.

use std::io::{self, Read};

use crate::Result;

/// A line on stderr. `eprintln!` would panic if that is closed or full, and no note is worth that.
macro_rules! note {
    ($($arguments:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($arguments)*);
    }};
}

/// All of stdin, with no mark before it and no line ends.
pub fn piped_lines() -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.lines().map(str::to_owned).collect()),
        (text, ..) => {
            let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
            Err(format!("line {line} on stdin is not UTF-8 text").into())
        }
    }
}

/// Each `-` stands for the lines of stdin.
pub fn texts_of(arguments: Vec<String>) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for text in arguments {
        texts.extend(if text == "-" { piped_lines()? } else { vec![text] });
    }
    Ok(texts)
}
