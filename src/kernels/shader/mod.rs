//! Fills the templates in `shaders/`.

mod binding;
mod expression;
mod library;
mod template;

pub(crate) use binding::{Binding, register};
pub(crate) use expression::{EpilogueForm, Spread, calls};
#[cfg(target_family = "wasm")]
pub(crate) use template::uncommented;
pub(crate) use template::{Parameter, Template, record, template, wgsl};

use crate::error::{Error, Result};
use crate::ir::custom::{CustomKernel, Formula};
use crate::kernels::{Feature, Form};

/// All that a shader's text depends on, and so the key of its pipeline.
///
/// Sizes, strides and scalars are not here: they reach it as the values of `uniforms`. A user's text
/// is only in `formulas` and `custom`, so a shader that has neither can run without runtime checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    pub template: Template,
    /// The template's own variables.
    pub parameters: Vec<(&'static str, Parameter)>,
    /// The fields of the uniform `p`, each a u32.
    pub uniforms: Vec<String>,
    /// The storage buffers, from binding 1 on.
    pub bindings: Vec<Binding>,
    /// The name and rank of each `locate_` function.
    pub locators: Vec<(String, usize)>,
    pub epilogue: Option<EpilogueForm>,
    /// Whether a last binding holds the status word.
    pub reports: bool,
    /// How many neighbouring threads can trade values with no barrier, if the shader does that.
    pub subgroup: Option<usize>,
    /// The feature that it is built around. Without that, its work goes to another kernel.
    pub needs: Option<Feature>,
    /// Whether the library may use u64.
    pub int64: bool,
    /// Whether a store leaves the rounding to f16 to the device.
    pub rounds_to_f16: bool,
    /// Whether its `@rollable` loops stay loops.
    pub is_rolled: bool,
    /// Those that its expressions call.
    pub formulas: Vec<Formula>,
    /// What it is, in place of a template.
    pub custom: Option<CustomKernel>,
}

impl Shader {
    /// For each storage buffer in order, whether the shader writes it.
    pub fn writes(&self) -> impl Iterator<Item = bool> {
        self.bindings.iter().map(|binding| binding.writes).chain(self.reports.then_some(true))
    }

    /// The binding of the uniform, if there is one, and those of the storage buffers.
    pub fn binding_numbers(&self) -> (Option<u32>, Vec<u32>) {
        let Some(CustomKernel(own)) = &self.custom else {
            return (Some(0), (1..).take(self.writes().count()).collect());
        };
        let tensors = own.inputs.iter().chain([&own.output]);
        (own.uniform.as_ref().map(|uniform| uniform.binding), tensors.map(|slot| slot.binding).collect())
    }

    pub fn has_users_text(&self) -> bool {
        self.custom.is_some() || !self.formulas.is_empty()
    }

    pub fn uses(&self, feature: Feature) -> bool {
        match feature {
            Feature::Cooperative | Feature::IntegerDots | Feature::F16Arithmetic => self.needs == Some(feature),
            Feature::Subgroups => self.uses(Feature::Cooperative) || self.subgroup.is_some(),
            // Only a few of the library's functions have it.
            Feature::Int64 => self.int64 && self.source().is_ok_and(|source| source.contains("u64(")),
            Feature::F16 => {
                matches!(self.needs, Some(Feature::Cooperative | Feature::F16Arithmetic))
                    || self.bindings.iter().any(|binding| binding.stored() == "f16")
            }
        }
    }

    /// As a device without that feature would get it, unless it [`needs`](Self::needs) that.
    pub fn without(mut self, feature: Feature) -> Self {
        match feature {
            Feature::Cooperative | Feature::IntegerDots | Feature::F16Arithmetic => {}
            Feature::Subgroups => self.subgroup = None,
            Feature::Int64 => self.int64 = false,
            Feature::F16 => {
                let halves = self.bindings.iter_mut().filter(|binding| binding.stored() == "f16");
                halves.for_each(|binding| binding.storage.form = Form::Wide);
            }
        }
        self
    }

    pub fn source(&self) -> Result<String> {
        if let Some(custom) = &self.custom {
            return Ok(custom.0.source.clone());
        }
        let locator = |(name, rank): &(String, usize)| record! { name => name.as_str(), rank => *rank };
        let mut parameters = self.parameters.clone();
        parameters.extend([
            ("uniforms", self.uniforms.iter().map(String::as_str).collect()),
            ("bindings", self.bindings.iter().map(|own| own.parameters(self.rounds_to_f16)).collect()),
            ("locators", self.locators.iter().map(locator).collect()),
            ("epilogue", self.epilogue.as_ref().map(EpilogueForm::parameters).into()),
            ("is_rolled", self.is_rolled.into()),
            ("reports", self.reports.into()),
            ("subgroup", self.subgroup.into()),
            // Browsers need the directive, and naga refuses it.
            ("enables_subgroups", (self.subgroup.is_some() && cfg!(target_family = "wasm")).into()),
            ("uses_f16", self.uses(Feature::F16).into()),
        ]);
        let text = template::render(self.template, parameters, self.is_rolled).map_err(|reason| self.error(reason))?;
        Ok(self.formulas.iter().fold(library::link(text, self.int64), |text, formula| text + &formula.source()))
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
        Error::Shader { kernel: self.custom.as_ref().map_or(self.template.name, |own| &own.0.name).to_owned(), reason }
    }
}
