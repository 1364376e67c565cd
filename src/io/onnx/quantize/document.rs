//! A model's messages, open for changes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::super::weights::Reader;
use super::super::{compile, limits, map, proto};
use super::rewrite::Rewrite;
use crate::io::formats::File;
use crate::{Constant, Error, OnnxModel, Result};

pub(super) struct Document {
    pub path: PathBuf,
    /// The whole file, which a large tensor's bytes are a slice of.
    pub whole: Bytes,
    pub model: proto::Model,
    pub graph: proto::Graph,
    /// No name in the file starts with this.
    pub prefix: String,
}

impl Document {
    /// For a file that has been read as a model, and so is within the limits.
    pub fn open(path: &Path) -> Result<Self> {
        let whole = map(&File::open(path)?)?;
        let mut model = proto::Model::decode(whole.clone()).map_err(|error| Error::file(path, error))?;
        let graph = model.graph.take().unwrap_or_default();
        let mut names = HashSet::new();
        graph.visit(&mut |own| {
            let ports = own.inputs.iter().map(|port| &port.name).chain(own.weight_names());
            names.extend(
                ports
                    .chain(own.nodes.iter().flat_map(|node| &node.outputs))
                    .filter_map(|name| Some(name.split_once('/')?.0)),
            );
        });
        let prefix =
            (0..).map(|number| format!("q{number}")).find(|own| !names.contains(own.as_str())).unwrap_or_default()
                + "/";
        Ok(Self { path: path.to_owned(), whole, model, graph, prefix })
    }

    pub fn opset(&self) -> i64 {
        self.model.opsets.iter().find(|own| proto::plain(&own.domain).is_empty()).map_or(0, |own| own.version)
    }

    /// The files that its weights are in, beside its own.
    pub fn data_files(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        self.graph.visit(&mut |graph| {
            let entries = graph.tensors().flat_map(|tensor| &tensor.external).filter(|entry| entry.key == "location");
            files.extend(entries.map(|entry| self.path.with_file_name(&entry.value)));
        });
        files
    }

    pub fn bytes(&self) -> u64 {
        self.whole.len() as u64
            + self.data_files().iter().filter_map(|path| path.metadata().ok()).map(|own| own.len()).sum::<u64>()
    }

    /// What `work` makes with a reader of its tensors.
    pub fn reading<T>(&self, work: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        let (locate, mut unread) = (&mut |location: &str| File::open(&self.path.with_file_name(location)), None);
        let made = work(Reader::new(File::open(&self.path)?, &self.whole, locate, &mut unread))?;
        unread.map_or(Ok(made), Err)
    }

    pub fn constants<'t>(&self, tensors: impl IntoIterator<Item = &'t proto::Tensor>) -> Result<Vec<Constant>> {
        let name = self.path.display().to_string();
        self.reading(|mut reader| {
            tensors.into_iter().map(|own| reader.bytes(own).map_err(|fault| fault.at(&name))).collect()
        })
    }

    pub fn model_of(&self, rewrite: &Rewrite) -> Result<OnnxModel> {
        let name = self.path.display().to_string();
        let census = limits::Census::of(&self.whole).map_err(|fault| fault.at(&name))?;
        let script = self.reading(|reader| compile::compile(name, &self.model, &rewrite.graph, &census, reader))?;
        Ok(super::super::OnnxModel(Arc::new(script)))
    }
}

impl proto::Graph {
    /// Calls `each` for this and for every graph within it.
    pub(super) fn visit<'a>(&'a self, each: &mut dyn FnMut(&'a Self)) {
        each(self);
        let attributes = self.nodes.iter().flat_map(|node| &node.attributes);
        attributes.filter_map(|own| own.graph.as_ref()).for_each(|inner| inner.visit(each));
    }

    /// Its initializers, and those of its nodes' attributes.
    pub(super) fn tensors(&self) -> impl Iterator<Item = &proto::Tensor> {
        let attributes = self.nodes.iter().flat_map(|node| &node.attributes);
        self.initializers.iter().chain(attributes.filter_map(|own| own.tensor.as_deref()))
    }

    /// Each name as often as it is read, here or within.
    pub(super) fn reads(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.visit(&mut |graph| {
            let inputs = graph.nodes.iter().flat_map(|node| &node.inputs);
            names.extend(inputs.chain(graph.outputs.iter().map(|port| &port.name)).map(String::as_str));
        });
        names
    }
}
