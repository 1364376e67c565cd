//! `tilewright run`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use tilewright::{DType, Gpu, LoadOptions, Tensor};

use crate::model::{Running, Within, progress_bar};
use crate::tensors::{self, Inputs};
use crate::{Result, files, with};

#[derive(Args)]
pub struct Run {
    /// An ONNX file, a folder, or a name on the hub
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Save the outputs as safetensors, rather than print a summary of each
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compute only this output. It may be given several times
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

impl Run {
    pub fn run(self, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
        if let Some(path) =
            self.output.as_ref().filter(|path| files::has_extension(path, &["npy", "npz", "onnx", "gguf"]))
        {
            return Err(
                format!("{}: outputs are saved as safetensors, so give it that extension", path.display()).into()
            );
        }
        self.output.as_deref().map_or(Ok(()), files::check_folder)?;
        let model = self.within.open(&self.model)?;
        model.validate()?;
        let inputs = self.inputs.read(model.inputs())?;
        let options = with(self.running.options(), Some(self.only).filter(|own| !own.is_empty()), LoadOptions::outputs);
        let mut session = open()?.load_with(&model, &options)?;
        session.on_progress(progress_bar());
        let outputs = session.run(&tensors::borrowed(&inputs))?;
        match &self.output {
            Some(path) => tensors::write_safetensors(path, &outputs),
            None => outputs.iter().try_for_each(|(name, tensor)| summarise(name, tensor, out)),
        }
    }
}

fn summarise(name: &str, tensor: &Tensor, out: &mut impl Write) -> Result {
    writeln!(out, "{}: {tensor:?}", name.escape_debug())?;
    let floats = tensor.cast(DType::F64);
    let (numbers, nans): (Vec<f64>, Vec<f64>) = floats.as_f64_slice()?.iter().partition(|x| !x.is_nan());
    if let Some((least, most)) = numbers.iter().copied().reduce(f64::min).zip(numbers.iter().copied().reduce(f64::max))
    {
        let shown = |x: f64| if tensor.dtype() == DType::F64 { x.to_string() } else { (x as f32).to_string() };
        let mean = shown(numbers.iter().sum::<f64>() / numbers.len() as f64);
        let integers =
            (!tensors::is_float(tensor.dtype())).then(|| tensor.cast(DType::I64).to_vec::<i64>()).transpose()?;
        let exact =
            integers.as_ref().and_then(|all| Some([all.iter().min()?.to_string(), all.iter().max()?.to_string()]));
        let [least, most] = exact.unwrap_or([least, most].map(shown));
        let nans = if nans.is_empty() { String::new() } else { format!(", {} NaN", nans.len()) };
        writeln!(out, "    min {least}, mean {mean}, max {most}{nans}")?;
    }
    Ok(())
}
