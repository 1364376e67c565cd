//! ONNX files in, sources out.
//!
//! `compile` flattens a file into a `script`, once. For each set of input shapes, `trace` walks that
//! and has each of the `operators` add its mathematics to a graph.

mod call;
mod compile;
mod custom;
mod fault;
mod limits;
mod operators;
mod order;
mod proto;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod quantize;
mod script;
mod trace;
mod types;
mod values;
mod weights;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

pub use self::custom::OnnxNode;
use self::custom::Registry;
use self::script::Script;
use crate::error::{Error, Result};
use crate::io::formats::{File, what_starts_with};
use crate::ir::{Graph, Port, Value};
use crate::runtime::gpu::Gpu;
use crate::runtime::session::{Outputs, Session};
use crate::tensor::{Constant, Dim, Precision, TensorInfo};

/// An ONNX file that has been read, with no device. Large weights stay in the file until they are uploaded.
///
/// ```no_run
/// use tilewright::{Gpu, LoadOptions, OnnxModel, Precision};
///
/// let model = OnnxModel::open("model.onnx")?;
/// for input in model.inputs() {
///     println!("{}: {input}", input.name);
/// }
/// let session = Gpu::new()?.load_with(&model, &LoadOptions::default().precision(Precision::F16))?;
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct OnnxModel(Arc<Script>);

/// How to run a model.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    precision: Precision,
    operators: Registry,
    outputs: Option<Vec<String>>,
}

impl LoadOptions {
    /// See [`Precision`].
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// The only outputs that a run is to give. What only the others need is then not computed, and does not stand in the way
    /// of fusing.
    #[must_use]
    pub fn outputs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.outputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// What [`precision`](Self::precision) has set.
    pub fn chosen_precision(&self) -> Precision {
        self.precision
    }

    /// Defines an operator, or replaces a built-in one. Outside ONNX's own domain, `name` starts with the domain
    /// and a dot.
    ///
    /// `body` builds a node's outputs, for each set of input shapes. An [`Error::custom`] from it gets the node's name.
    ///
    /// ```
    /// use tilewright::{Formula, LoadOptions};
    ///
    /// let snake = Formula::new("snake", &["x", "a"], "x + sin(a * x) * sin(a * x) / a")?;
    /// let options = LoadOptions::default().operator("audio.Snake", move |node| {
    ///     let alpha = node.float("alpha")?.unwrap_or(1.0);
    ///     Ok(vec![node.input(0)?.formula(snake, &[alpha.into()])])
    /// });
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[must_use]
    pub fn operator(
        mut self,
        name: &str,
        body: impl for<'g> Fn(&OnnxNode<'_, 'g>) -> Result<Vec<Value<'g>>> + Send + Sync + 'static,
    ) -> Self {
        self.operators.insert(name, Arc::new(body));
        self
    }

    fn wants(&self, output: &str) -> bool {
        self.outputs.as_ref().is_none_or(|names| names.iter().any(|own| own == output))
    }
}

impl Gpu {
    /// A session for an ONNX file. Its first run, or a [warm-up](Session::warm_up), uploads the weights.
    ///
    /// ```no_run
    /// use tilewright::{Gpu, Tensor};
    ///
    /// let mut model = Gpu::new()?.load("model.onnx")?;
    /// let outputs = model.run(&[("x", &Tensor::new([1, 3], [0.5_f32, 1.0, 2.0])?)])?;
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Session> {
        self.load_with(&OnnxModel::open(path)?, &LoadOptions::default())
    }

    /// A session for a model that has been read, if it [can run](OnnxModel::validate).
    pub fn load_with(&self, model: &OnnxModel, options: &LoadOptions) -> Result<Session> {
        let has = |name: &&String| model.outputs().iter().any(|own| own.name == **name);
        if let Some(unknown) = options.outputs.iter().flatten().find(|name| !has(name)) {
            let known = Vec::from_iter(model.outputs().iter().map(|own| &own.name));
            return Err(Error::input("outputs", format!("the model has no {unknown:?}. Its outputs are {known:?}")));
        }
        model.validate_with(options)?;
        let outputs = model.outputs().iter().filter(|own| options.wants(&own.name)).cloned().collect();
        Ok(Session::new(self, trace::source(Arc::clone(&model.0), options.clone()), model.inputs().to_vec(), outputs))
    }
}

impl OnnxModel {
    /// Reads a file, and finds its external data beside it. They stay open, and must not change, for as
    /// long as the model or a session of it lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::open_with(File::open(path)?, &mut |location| File::open(&path.with_file_name(location)))
    }

    pub(crate) fn open_with(file: File, locate: weights::Locate<'_>) -> Result<Self> {
        if !file.is_on_disk {
            return Self::parse(file.whole()?.into(), file, locate);
        }
        Self::parse(map(&file)?, file, locate)
    }

    /// Reads a file that is already in memory, as from `include_bytes!`. It cannot have external data.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        let bytes = Bytes::from_owner(bytes);
        let refuse =
            &mut |location: &str| Err(Error::file(Path::new(location), "it was given as bytes, not by its path"));
        Self::parse(bytes.clone(), File::in_memory("ONNX data", bytes), refuse)
    }

    fn parse(bytes: Bytes, file: File, locate: weights::Locate<'_>) -> Result<Self> {
        let unreadable = |error: Option<prost::DecodeError>| file.error(why_unreadable(&bytes, error));
        let (name, mut unread) = (file.path.display().to_string(), None);
        let census = limits::Census::of(&bytes).map_err(|fault| fault.at(&name))?;
        let model = proto::Model::decode(bytes.clone()).map_err(|error| unreadable(Some(error)))?;
        let graph = model.graph.as_ref().ok_or_else(|| unreadable(None))?;
        let weights = weights::Reader::new(file, &bytes, locate, &mut unread);
        let script = compile::compile(name, &model, graph, &census, weights)?;
        unread.map_or(Ok(Self(Arc::new(script))), Err)
    }

    /// The inputs that a run must be given.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.0.inputs
    }

    /// The outputs that a run gives.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.outputs
    }

    /// How many nodes have each operator, in subgraphs and functions too.
    pub fn operators(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.operators.iter().map(|(name, count)| (name.as_str(), *count))
    }

    /// The tensors that the file stores. The value of a Constant node may have no name.
    pub fn weights(&self) -> &[TensorInfo] {
        &self.0.weights
    }

    /// Its initializers, by their names. The exporter gives a linear layer's matrix a name of no meaning, so one that a MatMul
    /// takes is also listed by that node's.
    pub fn constants(&self) -> impl Iterator<Item = (&str, &Constant)> {
        self.0.names.iter().filter_map(|(name, slot)| Some((name.as_str(), self.0.constants.get(slot)?)))
    }

    /// What a [trainer](crate::Trainer) can take: each of those that is of floats, once, by the last name that is its alone.
    pub fn parameters(&self) -> Vec<(String, Constant)> {
        let (mut uses, mut names) = (HashMap::<&str, usize>::new(), HashMap::new());
        self.0.names.iter().for_each(|(name, _)| *uses.entry(name).or_default() += 1);
        for (place, (name, slot)) in self.0.names.iter().enumerate() {
            if !names.contains_key(slot) || !name.is_empty() && uses[name.as_str()] == 1 {
                names.insert(*slot, place);
            }
        }
        let chosen = self.0.names.iter().enumerate().filter(|(place, (_, slot))| names[slot] == *place);
        let found = chosen.filter_map(|(_, (name, slot))| Some((name.clone(), self.0.constants.get(slot)?.clone())));
        found.filter(|(_, own)| own.dtype().is_float()).collect()
    }

    /// Adds the model to a graph, for these inputs, and gives its outputs. So it can be a part of something larger, be
    /// [differentiated](Graph::gradients) by its inputs or its [constants](Self::constants), or be [trained](crate::Trainer).
    ///
    /// A model in which a shape or a branch depends on data is refused.
    #[track_caller]
    pub fn apply<'g>(&self, g: &'g Graph, inputs: &[(&str, Value<'g>)]) -> Result<Outputs<Value<'g>>> {
        self.check_operators(&LoadOptions::default())?;
        trace::apply(&self.0, g, inputs).map(Outputs)
    }

    /// Whether the model can run, as far as that can be told without inputs or a device.
    ///
    /// [`Error::Unsupported`] names every operator, attribute and dtype that is missing. If all input
    /// shapes are fixed, [`Error::InvalidModel`] names the first node that cannot take them.
    pub fn validate(&self) -> Result<()> {
        self.validate_with(&LoadOptions::default())
    }

    fn check_operators(&self, options: &LoadOptions) -> Result<()> {
        let Script { name, missing, suppliable, .. } = &*self.0;
        let suppliable =
            suppliable.iter().filter(|(_, operator)| !options.operators.has(operator)).map(|(what, _)| what);
        let mut missing = missing.clone();
        missing.extend(suppliable.cloned());
        if !missing.is_empty() {
            let all = Vec::from_iter(missing).join(", ");
            return Err(fault::Fault::Unsupported(all).at(name));
        }
        Ok(())
    }

    fn validate_with(&self, options: &LoadOptions) -> Result<()> {
        self.check_operators(options)?;
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
        let port = |input: &TensorInfo| {
            Some(Port {
                name: input.name.clone(),
                dtype: input.dtype?,
                shape: input.shape.as_ref()?.iter().map(size).collect::<Option<_>>()?,
            })
        };
        let Some(ports) = self.inputs().iter().map(port).collect::<Option<Vec<Port>>>() else { return Ok(()) };
        let stage = trace::source(Arc::clone(&self.0), options.clone())(&ports, None)?;
        // The fuzzer has no device, and should still reach the passes and the planner.
        if cfg!(fuzzing) {
            use crate::compile::{PASSES, plan};
            plan(stage.schedule, &PASSES, &crate::kernels::Capabilities::PORTABLE)?;
        }
        Ok(())
    }
}

impl fmt::Debug for OnnxModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OnnxModel({})", self.0.name)
    }
}

/// The bytes of a file on disk.
fn map(file: &File) -> Result<Bytes> {
    // SAFETY: the map is only read. It is sound unless the file is changed meanwhile, which its callers' docs rule out.
    let map = std::fs::File::open(&file.path).and_then(|own| unsafe { memmap2::Mmap::map(&own) });
    map.map(Bytes::from_owner).map_err(|error| file.error(error))
}

fn why_unreadable(bytes: &[u8], error: Option<prost::DecodeError>) -> String {
    // A model starts with the version of its format, which is field 1.
    match (bytes, error) {
        ([8, ..], Some(error)) => format!("the file is cut short or damaged: {error}"),
        ([8, ..], None) => "the file is cut short: it has no graph".into(),
        _ => format!("not an ONNX file: {}", what_starts_with(bytes)),
    }
}
