//! `tilewright inspect`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};
use tilewright::{Checkpoint, Dim, LanguageMemory, LanguageShare, Message, ModelKind, OnnxModel, TensorInfo, Weights};

use crate::Result;
use crate::devices::Devices;
use crate::language::{self, Loading};
use crate::model::{Running, Within, is_repository};

/// The characters of a metadata value that are shown. A vocabulary is such a value.
const SHOWN: usize = 80;
/// What memory is given for, if no context is.
const USUAL_CONTEXT: usize = 4096;

#[derive(Args)]
pub struct Inspect {
    /// An ONNX, GGUF or safetensors file, a folder, or a name on the hub
    model: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    within: Within,
    #[command(
        flatten,
        next_help_heading = "For a language model's memory, at a context of up to 4096 unless one is given"
    )]
    loading: Loading,
    #[command(flatten)]
    running: Running,
}

/// A title, its rows for people, and the same as JSON.
type Section = (&'static str, Vec<(String, String)>, Value);

impl Inspect {
    pub fn run(mut self, devices: &Devices, out: &mut impl Write) -> Result {
        self.within.headers_only = true;
        let kind = self.within.job_kind(&self.model).filter(|_| self.within.file.is_none());
        let (sections, problem) = if let Some(kind) = kind {
            self.job(kind)
        } else if self.within.is_weights(&self.model) {
            self.weights(devices)?
        } else {
            match self.within.open(&self.model) {
                Ok(model) => (of_onnx(&model), model.validate().err().map(|error| error.to_string())),
                // Nothing says which kind of model was meant.
                Err(error) if is_repository(&self.model) && self.within.file.is_none() => {
                    self.weights(devices).map_err(|_| match language::checkpoint(&self.model, &self.within) {
                        Err(other) => format!("{error}\nAs a language model: {other}").into(),
                        Ok(_) => error,
                    })?
                }
                Err(error) => self.weights(devices).map_err(|_| error)?,
            }
        };
        if self.json {
            let verdict = [("can_run", problem.is_none().into()), ("problem", problem.into())];
            let document: Value = sections.into_iter().map(|(title, _, json)| (title, json)).chain(verdict).collect();
            return Ok(writeln!(out, "{document:#}")?);
        }
        for (title, rows, _) in sections.iter().filter(|(_, rows, _)| !rows.is_empty()) {
            let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(48);
            writeln!(out, "{title}")?;
            rows.iter().try_for_each(|(name, detail)| writeln!(out, "  {name:<width$}  {detail}"))?;
        }
        let lacks_text =
            sections.iter().any(|(title, _, json)| *title == "model" && json["tokenizer_problem"].is_string());
        let yes = if lacks_text { "only on token ids" } else { "yes" };
        Ok(writeln!(out, "can run: {}", problem.map_or(yes.into(), |problem| format!("no. {problem}")))?)
    }

    /// A model that one of the commands takes whole.
    fn job(&self, kind: ModelKind) -> (Vec<Section>, Option<String>) {
        let (mut repository, mut sections) = (self.within.repository(&self.model), Vec::new());
        let export = if kind == ModelKind::Transcriber { None } else { repository.onnx().ok() };
        let outcome =
            export.as_ref().map_or_else(|| kind.check(&mut repository), |own| own.validate().map(|()| Vec::new()));
        match export {
            Some(model) => sections = of_onnx(&model),
            None => sections.extend(repository.weights().iter().flat_map(of_weights)),
        }
        let files = Vec::from_iter(outcome.iter().flatten().map(|own| own.display().to_string()));
        let rows =
            files.iter().map(|own| ("weights".into(), own.clone())).chain([("command".into(), kind.to_string())]);
        sections.push(("job", rows.collect(), json!({ "command": kind.to_string(), "weights": files })));
        (sections, outcome.err().map(|error| error.to_string()))
    }

    fn weights(&self, devices: &Devices) -> Result<(Vec<Section>, Option<String>)> {
        let checkpoint = language::checkpoint(&self.model, &self.within);
        let weights = match (&checkpoint, &self.within.file) {
            (Ok(checkpoint), _) => checkpoint.weights().clone(),
            _ if !is_repository(&self.model) => Weights::open(&self.model)?,
            (_, Some(file)) => self.within.repository(&self.model).weights_file(file)?,
            (_, None) => self.within.repository(&self.model).weights()?,
        };
        let mut sections = of_weights(&weights);
        sections.extend(checkpoint.iter().map(summary));
        let problem = checkpoint.and_then(|own| self.add_memory(&own, devices, &mut sections)).err();
        Ok((sections, problem.map(|error| error.to_string())))
    }

    /// Fails if a device lacks the room, once the figures have been added.
    fn add_memory(&self, checkpoint: &Checkpoint, devices: &Devices, sections: &mut Vec<Section>) -> Result {
        let context = self.loading.context.unwrap_or(USUAL_CONTEXT.min(checkpoint.context_limit()));
        let options = self.loading.options(checkpoint, self.running.precision, Some(context));
        let whole = checkpoint.memory(&options)?;
        let parts = parts_of(whole);
        let mut rows = vec![("context".to_owned(), format!("{context} tokens"))];
        rows.extend(parts.map(|(name, bytes)| (name.to_owned(), HumanBytes(bytes).to_string())));
        let json = parts.map(|(name, bytes)| (format!("{name}_bytes"), bytes));
        sections.push(("memory", rows, json.into_iter().chain([("context".into(), context as u64)]).collect()));
        let (names, room): (Vec<_>, Vec<_>) = match (&self.loading.split, devices.count()) {
            (None, 1) => return check_room("it", whole, devices.budget(0)?),
            // That is for a machine that need not be this one.
            (Some(shares), 1) => shares.iter().map(|_| (None, None)).unzip(),
            _ => devices.described()?.into_iter().map(|(name, room)| (Some(name), room)).unzip(),
        };
        let shares = checkpoint.split(&options, &room)?;
        sections.push(of_split(&shares, &names, &room));
        (0..shares.len()).try_for_each(|rank| check_room(&format!("device {rank}"), shares[rank].memory, room[rank]))
    }
}

fn check_room(who: &str, memory: LanguageMemory, room: Option<u64>) -> Result {
    let Some(room) = room.filter(|&room| room < memory.total()) else { return Ok(()) };
    let [total, least, room] = [memory.total(), memory.weights + memory.cache, room].map(HumanBytes);
    Err(format!("{who} needs up to {total}, of which {least} are its weights and a full cache, and has {room}").into())
}

fn of_split(shares: &[LanguageShare], names: &[Option<String>], room: &[Option<u64>]) -> Section {
    let describe = |(rank, LanguageShare { layers, memory, .. }): (usize, &LanguageShare)| {
        let mut json =
            json!({ "adapter": names[rank], "room_bytes": room[rank], "layers": [layers.start, layers.end] });
        parts_of(*memory).into_iter().for_each(|(name, bytes)| json[format!("{name}_bytes")] = bytes.into());
        let of = room[rank].map(|bytes| format!(" of {}", HumanBytes(bytes))).unwrap_or_default();
        let on = names[rank].as_ref().map(|name| format!(", on {name}")).unwrap_or_default();
        let text = format!("layers {} to {}: {}{of}{on}", layers.start, layers.end - 1, HumanBytes(memory.total()));
        ((format!("device {rank}"), text), json)
    };
    let (rows, json): (_, Vec<_>) = shares.iter().enumerate().map(describe).unzip();
    ("split", rows, json.into())
}

fn parts_of(memory: LanguageMemory) -> [(&'static str, u64); 4] {
    [
        ("weights", memory.weights),
        ("cache", memory.cache),
        ("activations", memory.activations),
        ("total", memory.total()),
    ]
}

fn of_weights(weights: &Weights) -> Vec<Section> {
    let tensors: Vec<TensorInfo> = weights.tensors().cloned().collect();
    vec![metadata(weights), listed("tensors", &tensors), totals(&tensors)]
}

fn of_onnx(model: &OnnxModel) -> Vec<Section> {
    let operators = model.operators().map(|(name, count)| (name.to_owned(), count.to_string())).collect();
    let operators = ("operators", operators, model.operators().collect());
    vec![listed("inputs", model.inputs()), listed("outputs", model.outputs()), operators, totals(model.weights())]
}

fn listed(title: &'static str, tensors: &[TensorInfo]) -> Section {
    let rows = tensors.iter().map(|tensor| (tensor.name.escape_debug().to_string(), tensor.to_string()));
    (title, rows.collect(), ports(tensors))
}

fn totals(weights: &[TensorInfo]) -> Section {
    let mut totals: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for weight in weights {
        let (tensors, elements) = totals.entry(weight.type_name()).or_default();
        let sizes = weight.shape.iter().flatten().map(|dim| if let Dim::Fixed(size) = dim { *size as u64 } else { 0 });
        (*tensors, *elements) = (*tensors + 1, elements.saturating_add(sizes.fold(1, u64::saturating_mul)));
    }
    let each = |(dtype, (tensors, elements))| {
        let row = format!("{} elements in {tensors} tensors", HumanCount(elements));
        let json = json!({ "dtype": dtype, "tensors": tensors, "elements": elements });
        ((dtype, row), json)
    };
    let (rows, json): (_, Vec<Value>) = totals.into_iter().map(each).unzip();
    ("weights", rows, json.into())
}

fn metadata(weights: &Weights) -> Section {
    let each = |(key, text): (&str, String)| {
        let cut = if text.chars().count() > SHOWN { "…" } else { "" };
        let row = (key.escape_debug().to_string(), format!("{text:.SHOWN$}{cut}"));
        (row, (key.to_owned(), text.parse().unwrap_or_default()))
    };
    let (rows, json) = weights.metadata().map(each).unzip();
    ("metadata", rows, Value::Object(json))
}

fn summary(checkpoint: &Checkpoint) -> Section {
    let tokenizer = checkpoint.tokenizer().and_then(|own| match own.has_chat_template() {
        true => own.chat(&[Message::user("Hello.")]).map(|_| own),
        false => Ok(own),
    });
    let facts = [
        ("architecture", json!(checkpoint.architecture())),
        ("context_limit", json!(checkpoint.context_limit())),
        ("vocabulary_len", json!(checkpoint.vocabulary_len())),
        ("experts", json!(checkpoint.experts().map(|[_, all]| all))),
        ("experts_per_token", json!(checkpoint.experts().map(|[picks, _]| picks))),
        ("has_chat_template", json!(tokenizer.as_ref().is_ok_and(|tokenizer| tokenizer.has_chat_template()))),
        ("tokenizer_problem", json!(tokenizer.err().map(|error| error.to_string()))),
    ];
    let row = |(name, value): &(&str, Value)| {
        (name.replace('_', " "), value.as_str().map_or(value.to_string(), str::to_owned))
    };
    ("model", facts.iter().filter(|(_, value)| !value.is_null()).map(row).collect(), facts.into_iter().collect())
}

fn ports(ports: &[TensorInfo]) -> Value {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        _ => Value::Null,
    };
    let shape = |port: &TensorInfo| port.shape.as_ref().map(|dims| dims.iter().map(dim).collect::<Value>());
    let each = |port: &TensorInfo| {
        let dtype = (port.dtype.is_some()).then(|| port.type_name());
        json!({ "name": port.name, "dtype": dtype, "shape": shape(port) })
    };
    ports.iter().map(each).collect()
}
