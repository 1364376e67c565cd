//! Writes a changed model. All that is unchanged is copied from the file, with the fields that we do not read.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{self, DecodeContext, WireType};

use super::super::proto;
use super::document::Document;
use super::rewrite::{MICROSOFT, Rewrite};
use crate::{Error, Result};

/// Protobuf takes no larger message than 2 GiB.
pub(super) const MOST_IN_ONE_FILE: usize = 2_000_000_000;
/// A tensor with fewer bytes stays in the model's own file.
const SMALL: usize = 1024;
/// In older versions, each weight must be an input too.
const OLDEST_VERSION: u64 = 4;

/// The numbers of fields, which are a model's, a graph's and a node's.
const VERSION: u32 = 1;
const GRAPH: u32 = 7;
const OPSETS: u32 = 8;
const NODES: u32 = 1;
const INITIALIZERS: u32 = 5;
const INPUTS: u32 = 11;
const RAW_DATA: u32 = 9;
const LAST_PORT_OF_NODE: u32 = 2;

/// A message, in pieces that need not be copied together.
#[derive(Default)]
struct Pieces(Vec<Bytes>);

impl Pieces {
    fn of(message: &impl Message) -> Self {
        Self(vec![message.encode_to_vec().into()])
    }

    fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    fn push(&mut self, number: u32, inner: Self) {
        let mut head = Vec::new();
        encoding::encode_key(number, WireType::LengthDelimited, &mut head);
        encoding::encode_varint(inner.len() as u64, &mut head);
        self.0.extend([head.into()].into_iter().chain(inner.0));
    }

    /// It has no name until it is committed.
    fn write(&self, path: &Path) -> io::Result<AtomicWriteFile> {
        let mut file =
            BufWriter::new(AtomicWriteFile::open(if path.is_symlink() { path.canonicalize()? } else { path.into() })?);
        self.0.iter().try_for_each(|piece| file.write_all(piece))?;
        file.into_inner().map_err(io::IntoInnerError::into_error)
    }
}

struct Field {
    number: u32,
    whole: Bytes,
    body: Bytes,
}

/// Of a message that has been decoded before.
fn fields(mut message: Bytes) -> Vec<Field> {
    let next = || {
        let start = message.clone();
        let (number, kind) = encoding::decode_key(&mut message).ok()?;
        let mut body = message.clone();
        encoding::skip_field(kind, number, &mut message, DecodeContext::default()).ok()?;
        body.truncate(body.len() - message.remaining());
        if kind == WireType::LengthDelimited {
            encoding::decode_varint(&mut body).ok()?;
        }
        Some(Field { number, whole: start.slice(..start.len() - message.remaining()), body })
    };
    std::iter::from_fn(next).collect()
}

fn data_path(path: &Path) -> PathBuf {
    path.with_added_extension("data")
}

/// For a refusal before the work, rather than after it.
pub(super) fn check_path(document: &Document, path: &Path) -> Result<()> {
    let sources = document.data_files().into_iter().chain([document.path.clone()]);
    let sources = Vec::from_iter(sources.filter_map(|own| own.canonicalize().ok()));
    if [path, &data_path(path)].iter().any(|own| own.canonicalize().is_ok_and(|own| sources.contains(&own))) {
        return Err(Error::file(path, "the result would overwrite the model itself"));
    }
    if path.metadata().is_ok_and(|own| !own.is_file()) {
        return Err(Error::file(path, "it is not a plain file"));
    }
    let mut is_elsewhere = false;
    document.graph.visit(&mut |graph| {
        let own = if std::ptr::eq(graph, &document.graph) { graph.initializers.len() } else { 0 };
        is_elsewhere |= graph.tensors().skip(own).any(|tensor| tensor.is_external);
    });
    for function in &document.model.functions {
        let body = proto::Graph { nodes: function.nodes.clone(), ..Default::default() };
        body.visit(&mut |graph| is_elsewhere |= graph.tensors().any(|tensor| tensor.is_external));
    }
    if is_elsewhere {
        let reason = "a subgraph, a function or an attribute has external data. Save the model as one file first";
        return Err(Error::unsupported(format!("quantising {}", document.path.display()), reason));
    }
    Pieces::default()
        .write(path)
        .map(drop)
        .map_err(|error| Error::file(path, format!("it cannot be written: {}", error.kind())))
}

/// Gives the bytes of all that it wrote.
pub(super) fn write(document: &Document, rewrite: &Rewrite, path: &Path, most_in_one_file: usize) -> Result<u64> {
    let of_model = fields(document.whole.clone());
    let of_graph =
        Vec::from_iter(of_model.iter().filter(|own| own.number == GRAPH).flat_map(|own| fields(own.body.clone())));
    let (mut graph, mut data) = (Pieces::default(), Pieces::default());
    nodes(rewrite, &of_graph, &mut graph);

    let tensors = with_bytes(document, &rewrite.graph.initializers)?;
    let is_too_large = graph.len() + tensors.iter().map(|(head, raw)| head.encoded_len() + raw.len()).sum::<usize>()
        > most_in_one_file;
    let (location, mut offset) = (data_path(path).file_name().unwrap_or_default().to_string_lossy().into_owned(), 0);
    for (mut head, raw) in tensors {
        if is_too_large && raw.len() >= SMALL {
            let entries =
                [("location", location.clone()), ("offset", offset.to_string()), ("length", raw.len().to_string())];
            (head.is_external, head.external) =
                (true, entries.map(|(key, value)| proto::Entry { key: key.into(), value }).into());
            offset += raw.len();
            data.0.push(raw);
            graph.push(INITIALIZERS, Pieces::of(&head));
        } else {
            let mut tensor = Pieces::of(&head);
            (!raw.is_empty()).then(|| tensor.push(RAW_DATA, Pieces(vec![raw])));
            graph.push(INITIALIZERS, tensor);
        }
    }
    let (kept, mut inputs) =
        (HashSet::<_>::from_iter(rewrite.graph.inputs.iter().map(|own| &own.name)), document.graph.inputs.iter());
    let is_kept = |field: &&Field| match field.number {
        INPUTS => inputs.next().is_some_and(|own| kept.contains(&own.name)),
        number => ![NODES, INITIALIZERS].contains(&number),
    };
    graph.0.extend(of_graph.iter().filter(is_kept).map(|own| own.whole.clone()));

    let model = model(document, rewrite, &of_model, graph);
    let save = || {
        let (model, data) = (model.write(path)?, is_too_large.then(|| data.write(&data_path(path))).transpose()?);
        data.into_iter().chain([model]).try_for_each(AtomicWriteFile::commit)
    };
    save().map_err(|error| Error::file(path, format!("it cannot be written: {}", error.kind())))?;
    Ok((model.len() + data.len()) as u64)
}

fn nodes(rewrite: &Rewrite, of_graph: &[Field], graph: &mut Pieces) {
    let in_file = Vec::from_iter(of_graph.iter().filter(|own| own.number == NODES));
    for (node, original) in rewrite.graph.nodes.iter().zip(&rewrite.originals) {
        let Some(original) = *original else {
            graph.push(NODES, Pieces::of(node));
            continue;
        };
        let mut own = Pieces::of(&proto::Node {
            inputs: node.inputs.clone(),
            outputs: node.outputs.clone(),
            ..Default::default()
        });
        own.0.extend(
            fields(in_file[original].body.clone())
                .into_iter()
                .filter(|own| own.number > LAST_PORT_OF_NODE)
                .map(|own| own.whole),
        );
        graph.push(NODES, own);
    }
}

/// Each tensor without its raw bytes, and those, wherever they were.
fn with_bytes(document: &Document, tensors: &[proto::Tensor]) -> Result<Vec<(proto::Tensor, Bytes)>> {
    let mut elsewhere = document.constants(tensors.iter().filter(|own| own.is_external))?.into_iter();
    let split = |tensor: &proto::Tensor| {
        let head = proto::Tensor { raw: Bytes::new(), external: Vec::new(), is_external: false, ..tensor.clone() };
        let stored = tensor.is_external.then(|| elsewhere.next()).flatten();
        Ok((
            head,
            stored.map_or(Ok(tensor.raw.clone()), |own| own.bytes(0..own.len()).map(|all| all.into_owned().into()))?,
        ))
    };
    tensors.iter().map(split).collect()
}

fn model(document: &Document, rewrite: &Rewrite, of_model: &[Field], graph: Pieces) -> Pieces {
    let version = of_model
        .iter()
        .rfind(|own| own.number == VERSION)
        .and_then(|own| encoding::decode_varint(&mut own.body.clone()).ok());
    let mut head = Vec::new();
    encoding::uint64::encode(VERSION, &version.unwrap_or(0).max(OLDEST_VERSION), &mut head);
    let others = of_model.iter().filter(|own| ![VERSION, GRAPH].contains(&own.number)).map(|own| own.whole.clone());
    let mut model = Pieces([head.into()].into_iter().chain(others).collect());
    model.push(GRAPH, graph);
    if rewrite.graph.nodes.iter().any(|own| own.domain == MICROSOFT)
        && document.model.opsets.iter().all(|own| own.domain != MICROSOFT)
    {
        model.push(OPSETS, Pieces::of(&proto::Opset { domain: MICROSOFT.into(), version: 1 }));
    }
    model
}

#[test]
fn the_weights_of_a_large_model_lie_beside_it() {
    let values = Vec::from_iter((0..2000).map(|own| own as f32));
    let weight = |(name, values): (&str, &[f32])| proto::Tensor {
        name: name.into(),
        dims: vec![values.len() as i64],
        element: 1,
        raw: bytemuck::cast_slice(values).to_vec().into(),
        ..Default::default()
    };
    let weights = [("a", &values[..1000]), ("b", &values[..1]), ("c", &values[1000..])];
    let (inputs, outputs) = (weights.map(|own| own.0.into()).into(), vec!["y".into()]);
    let graph = proto::Graph {
        nodes: vec![proto::Node { operator: "Sum".into(), inputs, outputs, ..Default::default() }],
        initializers: weights.map(weight).into(),
        outputs: vec![proto::ValueInfo { name: "y".into(), kind: None }],
        ..Default::default()
    };
    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from.onnx", "to.onnx"].map(|name| folder.path().join(name));
    std::fs::write(&from, proto::Model { graph: Some(graph), ..Default::default() }.encode_to_vec()).unwrap();

    let document = Document::open(&from).unwrap();
    let bytes = write(&document, &Rewrite::quantizing(&document, &[]), &to, 5000).unwrap();
    let written = Document::open(&to).unwrap();
    assert_eq!((data_path(&to).metadata().unwrap().len(), written.bytes()), (8000, bytes));
    let stored = written.constants(&written.graph.initializers).unwrap();
    let stored = Vec::from_iter(stored.iter().map(|own| own.bytes(0..own.len()).unwrap().into_owned()));
    assert_eq!(stored, weights.map(|own| bytemuck::cast_slice::<f32, u8>(own.1)));
}
