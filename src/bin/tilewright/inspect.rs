//! `tilewright inspect`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use indicatif::HumanCount;
use serde_json::{Value, json};
use tilewright::{Dim, TensorInfo};

use crate::Result;
use crate::model::Within;

#[derive(Args)]
pub struct Inspect {
    /// An ONNX file, a folder, or a name on the hub
    model: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    within: Within,
}

impl Inspect {
    pub fn run(self, out: &mut impl Write) -> Result {
        let model = self.within.open(&self.model)?;
        let problem = model.check().err().map(|error| error.to_string());
        let mut weights: BTreeMap<String, (u64, u64)> = BTreeMap::new();
        for weight in model.weights() {
            let (tensors, elements) = weights.entry(weight.type_name()).or_default();
            let sizes =
                weight.shape.iter().flatten().map(|dim| if let Dim::Fixed(size) = dim { *size as u64 } else { 0 });
            (*tensors, *elements) = (*tensors + 1, *elements + sizes.product::<u64>());
        }
        if self.json {
            let weights = weights.iter().map(
                |(dtype, (tensors, elements))| json!({ "dtype": dtype, "tensors": tensors, "elements": elements }),
            );
            let document = json!({
                "inputs": ports(model.inputs()),
                "outputs": ports(model.outputs()),
                "operators": model.operators().collect::<Value>(),
                "weights": weights.collect::<Value>(),
                "can_run": problem.is_none(),
                "problem": problem,
            });
            return Ok(writeln!(out, "{document:#}")?);
        }
        let listed = |ports: &[TensorInfo]| {
            ports.iter().map(|port| (port.name.escape_debug().to_string(), port.to_string())).collect()
        };
        let counted =
            |(tensors, elements): (u64, u64)| format!("{} elements in {tensors} tensors", HumanCount(elements));
        let sections: [(&str, Vec<(String, String)>); 4] = [
            ("inputs", listed(model.inputs())),
            ("outputs", listed(model.outputs())),
            ("operators", model.operators().map(|(name, count)| (name.to_owned(), count.to_string())).collect()),
            ("weights", weights.into_iter().map(|(dtype, counts)| (dtype, counted(counts))).collect()),
        ];
        for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(48);
            writeln!(out, "{title}")?;
            rows.iter().try_for_each(|(name, detail)| writeln!(out, "  {name:<width$}  {detail}"))?;
        }
        Ok(writeln!(out, "can run: {}", problem.map_or("yes".into(), |problem| format!("no. {problem}")))?)
    }
}

fn ports(ports: &[TensorInfo]) -> Value {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        _ => Value::Null,
    };
    let shape = |port: &TensorInfo| port.shape.as_ref().map(|dims| dims.iter().map(dim).collect::<Value>());
    ports.iter().map(|port| json!({ "name": port.name, "dtype": port.dtype.map(|dtype| dtype.to_string()), "shape": shape(port) })).collect()
}
