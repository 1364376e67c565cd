//! The files of `shaders/`, as templates.

use std::sync::OnceLock;

use super::Outcome;
use super::parse::{Node, parse};

macro_rules! files {
    ($($name:literal,)*) => {
        [$(($name, {
            const WHOLE: &str = include_str!(concat!("../../../shaders/", $name, ".wgsl"));
            // A browser has no cooperative matrices, and nobody reads its shaders.
            const LEAN: &[u8] = if is_cooperative($name) { &[] } else { &lean::<{ copy_code(WHOLE, &mut []) }>(WHOLE) };
            match str::from_utf8(LEAN) {
                Ok(lean) if cfg!(target_family = "wasm") => lean,
                _ => WHOLE,
            }
        }),)*]
    };
}

const fn is_cooperative(name: &str) -> bool {
    matches!(name.as_bytes(), [.., b'a', b't', b'i', b'v', b'e'])
}

const fn lean<const N: usize>(text: &str) -> [u8; N] {
    let mut code = [0; N];
    copy_code(text, &mut code);
    code
}

/// Copies as much as fits of `text`, without its indents and its lines of comment. Gives the length of all of that.
const fn copy_code(text: &str, code: &mut [u8]) -> usize {
    let (mut rest, mut len) = (text.as_bytes(), 0);
    let (mut is_indent, mut is_comment) = (true, false);
    while let [byte, after @ ..] = rest {
        is_comment |= is_indent && matches!(rest, [b'/', b'/', ..]);
        is_indent &= *byte == b' ';
        if !is_indent && !is_comment {
            if len < code.len() {
                code[len] = *byte;
            }
            len += 1;
        }
        if *byte == b'\n' {
            (is_indent, is_comment) = (true, false);
        }
        rest = after;
    }
    len
}

const FILES: &[(&str, &str)] = &files![
    "attention",
    "attention_cooperative",
    "attention_merge",
    "attention_row",
    "concat",
    "fourier",
    "gather",
    "map",
    "matmul_cooperative",
    "matmul_tiled",
    "matvec",
    "normalize",
    "pool",
    "reduce",
    "scatter",
    "sort",
    "sparse",
    "split_sum",
    "texture_read",
    "texture_write",
    "update",
    "formats/f8_e4m3",
    "formats/f8_e5m2",
    "formats/f8_scaled",
    "formats/iq4_nl",
    "formats/mxfp4",
    "formats/q2_k",
    "formats/q3_k",
    "formats/q4_0",
    "formats/q4_1",
    "formats/q4_k",
    "formats/q5_0",
    "formats/q5_1",
    "formats/q5_k",
    "formats/q6_k",
    "formats/q8_0",
    "library/activations",
    "library/casts",
    "library/double",
    "library/float",
    "library/integer",
    "library/long",
    "library/random",
    "library/runs",
    "library/trigonometry",
    "parts/attention",
    "parts/bindings",
    "parts/blocks",
    "parts/butterflies",
    "parts/cooperative",
    "parts/epilogue",
    "parts/image",
    "parts/loaders",
    "parts/matmul",
    "parts/position",
    "parts/ragged",
    "parts/team",
    "parts/walk",
    "parts/window",
];

/// Each is parsed when it is first needed.
pub(super) fn template(name: &str) -> Outcome<&'static [Node]> {
    static PARSED: [OnceLock<Outcome<Vec<Node>>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
    let index = FILES.iter().position(|file| file.0 == name).ok_or_else(|| format!("there is no file {name}"))?;
    PARSED[index].get_or_init(|| parse(FILES[index].1)).as_deref().map_err(|reason| format!("{name}: {reason}"))
}
