//! Fills the files of `shaders/`, which are Jinja templates: see `docs/architecture.md`.

mod embed;
mod files;
mod parameter;
mod unroll;

use std::error::Error as _;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, UndefinedBehavior, Value};

#[cfg(target_family = "wasm")]
pub(crate) use self::embed::uncommented;
pub(crate) use self::embed::wgsl;
pub(crate) use self::parameter::{Parameter, record};

/// It has none of Jinja's built-in functions, which would add 70 KB to the browser package.
static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    let syntax = SyntaxConfig::builder().line_statement_prefix("#").keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("it has the usual delimiters"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_loader(|name| Ok(files::find(name)));
    environment.add_filter("replace", |text: String, old: String, new: String| text.replace(&old, &new));
    environment.add_function("range", |end: u32| Value::from_iter(0..end));
    // These two are WGSL's, for the bounds of unrolled loops.
    environment.add_function("min", u32::min);
    environment.add_function("select", |no: u32, yes: u32, condition: bool| if condition { yes } else { no });
    environment
});

/// A kernel's own file in `shaders/`.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub(crate) struct Template {
    pub name: &'static str,
    pub text: &'static str,
}

/// The [`Template`] of this name. The browser package leaves out the text of a `native` one, whose feature no browser has.
macro_rules! template {
    (native $name:literal) => {
        if cfg!(target_family = "wasm") { $crate::kernels::shader::Template::default() } else { template!($name) }
    };
    ($name:literal) => {
        $crate::kernels::shader::Template { name: $name, text: $crate::kernels::shader::wgsl!($name) }
    };
}
pub(crate) use template;

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for Template {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

pub(super) fn render(
    Template { name, text }: Template,
    values: Vec<(&'static str, Parameter)>,
    is_rolled: bool,
) -> Result<String, String> {
    let filled = ENVIRONMENT
        .template_from_named_str(name, text)
        .and_then(|template| template.render(&Parameter::Record(values.into())));
    filled
        .and_then(|text| unroll::unroll(&text.replace("@rollable ", if is_rolled { "" } else { "@unroll " })))
        .map_err(|error| innermost(&error).to_string())
}

/// The one that names the file and the line, within any includes.
fn innermost(error: &Error) -> &Error {
    error.source().and_then(|source| source.downcast_ref()).map_or(error, innermost)
}

#[test]
fn an_error_names_its_file_and_line() {
    let error = render(template!("sort"), Vec::new(), false).unwrap_err();
    assert!(error.ends_with("(in parts/bindings:1)"), "{error}");
}
