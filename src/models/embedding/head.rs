//! The modules of a sentence encoder that follow its pooling.

use crate::models::parameters::{Activation, Parameters};
use crate::{Error, Repository, Result, Value, Weights};

/// As `modules.json` lists it.
pub(super) struct Listed {
    pub kind: String,
    pub folder: String,
}

pub(super) enum Module {
    Dense(Weights, Activation),
    Normalize,
}

impl Listed {
    /// From the first of the `sources` that has it.
    pub fn load(&self, sources: &mut [&mut Repository]) -> Result<Module> {
        let refusal = |reason: String| Error::unsupported("this sentence encoder", reason);
        match self.kind.as_str() {
            "Normalize" => return Ok(Module::Normalize),
            "Dense" => {}
            other => {
                return Err(refusal(format!(
                    "it has a module {other:?}, which needs an export with the output \"sentence_embedding\""
                )));
            }
        }
        let [config, weights] = ["config.json", "model.safetensors"].map(|name| format!("{}/{name}", self.folder));
        let mut place = 0;
        while place + 1 < sources.len() && sources[place].optional_file(&weights)?.is_none() {
            place += 1;
        }
        let config = sources[place].open(&config)?.json()?;
        let activation: Activation = match config["activation_function"].as_str().and_then(|own| own.rsplit('.').next())
        {
            None | Some("Tanh") => |x| x.tanh(),
            Some("Identity") => |x| x,
            Some("ReLU") => |x| x.relu(),
            Some("GELU") => |x| x.gelu(),
            Some(other) => return Err(refusal(format!("its Dense module has the activation {other:?}"))),
        };
        if config["use_residual"] == true {
            return Err(refusal("its Dense module has a residual".into()));
        }
        Ok(Module::Dense(sources[place].weights_file(&weights)?, activation))
    }
}

impl Module {
    pub fn forward<'g>(&'g self, x: Value<'g>) -> Result<Value<'g>> {
        match self {
            Self::Dense(weights, activation) => Parameters::new(x.graph(), weights).linear("linear", x).map(activation),
            Self::Normalize => Ok(normalized(x)),
        }
    }
}

/// Each row gets a length of 1.
pub(super) fn normalized(x: Value<'_>) -> Value<'_> {
    x / (x * x).sum(1).sqrt().maximum(1e-12).unsqueeze(1)
}
