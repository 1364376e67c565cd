//! The files of `shaders/`, as templates.

use std::sync::OnceLock;

use super::Outcome;
use super::parse::{Node, parse};

macro_rules! files {
    ($($name:literal,)*) => {
        [$(($name, include_str!(concat!("../../../shaders/", $name, ".wgsl"))),)*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "attention",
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
