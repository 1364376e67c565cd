//! The files of `shaders/`, as templates.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value};

macro_rules! files {
    ($($name:literal,)*) => {
        [$(($name, include_str!(concat!("../../shaders/", $name, ".wgsl"))),)*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "attention",
    "attention_merge",
    "attention_row",
    "concat",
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
    "parts/epilogue",
    "parts/loaders",
    "parts/matmul",
    "parts/position",
    "parts/ragged",
    "parts/team",
    "parts/walk",
    "parts/window",
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    let syntax = SyntaxConfig::builder().line_statement_prefix("#").keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the prefix clashes with no delimiter"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // minijinja's own `range` comes with all of its builtins, which are a large part of a wasm build.
    environment.add_function("range", |end: usize| (0..end).collect::<Vec<usize>>());
    environment
        .set_loader(|name| Ok(FILES.iter().find(|file| file.0 == name).map(|file| file.1.replace("\r\n", "\n"))));
    environment
});

pub(super) fn render(name: &str, facts: Value) -> Result<String, minijinja::Error> {
    ENVIRONMENT.get_template(name)?.render(facts)
}
