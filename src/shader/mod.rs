//! Fills the templates in `shaders/`.

mod binding;
mod expression;
mod library;
mod template;

pub(crate) use binding::{Binding, register};
pub(crate) use expression::{Finish, Spread, calls};
pub(crate) use template::{Fact, record};

use crate::error::{Error, Result};

/// All that a shader's text depends on, and so the key of its pipeline.
///
/// Sizes, strides and scalars are not here: they reach it as the values of `params`. No text of a
/// user's is here either, which is what lets the shader run without runtime checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    pub template: &'static str,
    /// The template's own variables.
    pub facts: Vec<(&'static str, Fact)>,
    /// The fields of the uniform `p`, each a u32.
    pub params: Vec<String>,
    /// The storage buffers, from binding 1 on.
    pub bindings: Vec<Binding>,
    /// The name and rank of each `locate_` function.
    pub locators: Vec<(String, usize)>,
    pub finish: Option<Finish>,
    /// Whether a last binding holds the status word.
    pub reports: bool,
    /// How many neighbouring threads can trade values with no barrier, if the shader does that.
    pub subgroup: Option<usize>,
}

impl Shader {
    /// For each storage buffer in order, whether the shader writes it.
    pub fn writes(&self) -> impl Iterator<Item = bool> {
        self.bindings.iter().map(|binding| binding.writes).chain(self.reports.then_some(true))
    }

    pub fn source(&self) -> Result<String> {
        let locator = |(name, rank): &(String, usize)| record! { name => name.as_str(), rank => *rank };
        let mut facts = self.facts.clone();
        facts.extend([
            ("params", self.params.iter().map(String::as_str).collect()),
            ("bindings", self.bindings.iter().map(Binding::facts).collect()),
            ("locators", self.locators.iter().map(locator).collect()),
            ("finish", self.finish.as_ref().map(Finish::facts).into()),
            ("reports", self.reports.into()),
            ("subgroup", self.subgroup.into()),
            // Browsers need the directive, and naga refuses it.
            ("enables_subgroups", (self.subgroup.is_some() && cfg!(target_family = "wasm")).into()),
            ("stores_f16", self.bindings.iter().any(|binding| binding.stored() == "f16").into()),
        ]);
        let text = template::render(self.template, facts).map_err(|reason| self.error(reason))?;
        Ok(library::link(text))
    }

    /// Parses and validates the source, so that a fault is reported with its line.
    #[cfg(not(target_family = "wasm"))]
    pub fn validate(&self, source: &str) -> Result<(naga::Module, naga::valid::ModuleInfo)> {
        use naga::valid::{Capabilities, ValidationFlags, Validator};

        let module = naga::front::wgsl::parse_str(source).map_err(|error| self.error(error.emit_to_string(source)))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        Ok((module, info.map_err(|error| self.error(error.emit_to_string(source)))?))
    }

    pub fn error(&self, reason: String) -> Error {
        Error::Shader { kernel: self.template.to_owned(), reason }
    }
}
