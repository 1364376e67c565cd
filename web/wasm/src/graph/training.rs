//! The operations that only `tilewright/train` has: see `src/train/graph.ts`.

use tilewright::{Error, Forward, Result, Value};
use wasm_bindgen::JsCast;

use super::{Builder, Call};

impl Builder {
    pub fn forward(&mut self, forward: &mut Forward) -> Result<()> {
        let build = self.build.clone();
        let call = self.call(forward.graph(), None);
        Call { forward: Some(forward), ..call }.serve(&build)
    }
}

impl<'g> Call<'_, 'g> {
    /// None for any other operation.
    pub(super) fn training(&mut self, operation: &str) -> Result<Option<Vec<Value<'g>>>> {
        let g = self.g;
        Ok(Some(match operation {
            "stopGradient" => vec![self.value()?.stop_gradient()],
            "crossEntropy" => vec![self.value()?.cross_entropy(self.value()?)],
            "gradients" => g.gradients(self.value()?, &self.rest()?),
            "recompute" => g.recompute(|| self.next_build()).map(|()| Vec::new())?,
            "onnx" => {
                let named = (0..self.arguments.len() / 2).map(|_| Ok((self.text()?, self.value()?)));
                let named = named.collect::<Result<Vec<_>>>()?;
                let model = self.builder.onnx.as_ref().ok_or_else(|| Error::custom("no `onnx` was given"))?;
                let outputs = model.apply(g, &Vec::from_iter(named.iter().map(|(name, own)| (name.as_str(), *own))))?;
                outputs.into_iter().map(|(_, own)| own).collect()
            }
            // An evaluation may leave some out.
            "input" if self.forward.is_some() => {
                let name = self.text()?;
                self.forward()?.input(&name).into_iter().collect()
            }
            "parameter" => {
                let name = self.text()?;
                vec![self.forward()?.parameter(&name)?]
            }
            "dropout" => {
                let (x, rate) = (self.value()?, self.float()?);
                vec![self.forward()?.dropout(x, rate)]
            }
            "runningBatchNorm" => {
                let (name, x, momentum, epsilon) = (self.text()?, self.value()?, self.float()?, self.float()?);
                vec![self.forward()?.batch_norm(&name, x, momentum, epsilon)?]
            }
            _ => return Ok(None),
        }))
    }

    fn next_build(&mut self) -> Result<()> {
        let layers = self.next().unchecked_into();
        self.serve(&layers)
    }

    pub(super) fn forward(&mut self) -> Result<&mut Forward<'g>> {
        self.forward.as_deref_mut().ok_or_else(|| Error::custom("only a trainer's graph has that"))
    }
}
