//! The nodes whose weights can be quantised.

use std::collections::HashMap;

use super::super::proto;
use super::Quantization;
use super::document::Document;
use crate::{Constant, DType, Error, Result};

/// A smaller weight saves less than its scales and its nodes take.
const FEWEST_ELEMENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A MatMul or a Gemm, whose weight has its outputs along this axis.
    Linear(usize),
    Conv,
    /// A Gather of rows.
    Table,
}

pub(super) struct Layer {
    pub name: String,
    /// Its place among the graph's nodes.
    pub node: usize,
    pub kind: Kind,
    pub weight: Constant,
    /// Its third input, or what its only reader adds to it, if that is a stored vector.
    pub bias: Option<proto::Tensor>,
    /// What the weight multiplies, or the indices.
    pub input: String,
}

impl proto::Node {
    pub(super) fn is(&self, operator: &str) -> bool {
        self.operator == operator && proto::plain(&self.domain).is_empty()
    }

    fn attribute(&self, name: &str) -> Option<&proto::Attribute> {
        self.attributes.iter().find(|own| own.name == name)
    }

    fn int(&self, name: &str) -> i64 {
        self.attribute(name).map_or(0, |own| own.int)
    }

    /// Its kind, and which input is its weight.
    fn kind(&self, rank: impl Fn(usize) -> Option<usize>) -> Option<(Kind, usize)> {
        let is_plain = ["alpha", "beta"].iter().all(|name| self.attribute(name).is_none_or(|own| own.float == 1.0));
        let is_linear = self.is("MatMul") || self.is("Gemm") && is_plain && self.int("transA") == 0;
        match [0, 1].map(rank) {
            [None, Some(2)] if is_linear => Some((Kind::Linear(usize::from(self.int("transB") == 0)), 1)),
            [None, Some(3..)] if self.is("Conv") => Some((Kind::Conv, 1)),
            [Some(2), None] if self.is("Gather") && self.int("axis") == 0 => Some((Kind::Table, 0)),
            _ => None,
        }
    }
}

/// Whether a table hides scores by huge numbers, beside which its others would round to nothing.
fn is_mask(table: &Constant) -> Result<bool> {
    let (numbers, mut kept, mut lost) = (table.floats(0..table.len())?, 0, 0);
    for row in numbers.chunks(table.shape()[1]) {
        let step = row.iter().fold(0.0_f32, |peak, own| peak.max(own.abs())) / 127.0;
        kept += row.iter().filter(|own| own.abs() > step / 2.0).count();
        lost += row.iter().filter(|own| **own != 0.0 && own.abs() <= step / 2.0).count();
    }
    Ok(3 * lost > kept || numbers.iter().any(|own| own.abs() >= 1e3))
}

pub(super) fn find(document: &Document, to: Quantization) -> Result<Vec<Layer>> {
    let graph = &document.graph;
    let of_nodes = graph.nodes.iter().filter(|node| node.is("Constant"));
    let of_nodes =
        of_nodes.filter_map(|node| Some((node.outputs.first()?, &**node.attribute("value")?.tensor.as_ref()?)));
    let stored = HashMap::<_, _>::from_iter(graph.initializers.iter().map(|own| (&own.name, own)).chain(of_nodes));
    let mut readers = HashMap::<&str, usize>::new();
    graph.reads().into_iter().for_each(|name| *readers.entry(name).or_default() += 1);

    let sums = graph.nodes.iter().filter(|node| node.is("Add") && node.inputs.len() == 2);
    let addends =
        HashMap::<_, _>::from_iter(sums.flat_map(|sum| [0, 1].map(|own| (&sum.inputs[own], &sum.inputs[1 - own]))));

    let mut found = Vec::new();
    for (place, node) in
        graph.nodes.iter().enumerate().filter(|(_, own)| own.inputs.len() >= 2 && own.outputs.len() == 1)
    {
        let Some((kind, input)) = node.kind(|input| Some(stored.get(&node.inputs[input])?.dims.len())) else {
            continue;
        };
        let tensor = stored[&node.inputs[input]];
        // Each channel of a depthwise filter has a few numbers, and a shared weight would be in the file twice.
        let is_depthwise = kind == Kind::Conv && tensor.dims[1] == 1 && node.int("group") > 1;
        if !is_depthwise && readers[node.inputs[input].as_str()] == 1 {
            found.push((place, node, kind, tensor, &node.inputs[1 - input]));
        }
    }
    let (weights, mut layers) = (document.constants(found.iter().map(|own| own.3))?, Vec::new());
    for ((place, node, kind, _, input), weight) in found.into_iter().zip(weights) {
        // Before opset 19, only f32 is dequantised.
        let takes_f16 = to == Quantization::Q4 && kind != Kind::Conv;
        if weight.len() >= FEWEST_ELEMENTS
            && (weight.dtype() == DType::F32 || weight.dtype() == DType::F16 && takes_f16)
            && (kind != Kind::Table || !is_mask(&weight)?)
        {
            let name = if node.name.is_empty() { &node.outputs[0] } else { &node.name }.clone();
            let addend =
                addends.get(&node.outputs[0]).filter(|_| node.is("MatMul") && readers[node.outputs[0].as_str()] == 1);
            let bias = node.inputs.get(2).or(addend.copied()).and_then(|name| stored.get(name).copied());
            let bias = bias.filter(|own| own.dims.len() == 1).cloned();
            layers.push(Layer { name, node: place, kind, weight, bias, input: input.clone() });
        }
    }
    let is_quantized =
        |own: &proto::Node| ["Quantize", "Dequantize", "NBits"].iter().any(|word| own.operator.contains(word));
    if layers.is_empty() && graph.nodes.iter().any(is_quantized) {
        return Err(Error::file(&document.path, "it is quantised already"));
    }
    if layers.is_empty() {
        let reason = format!(
            "it has no MatMul, Gemm, Conv or Gather with a weight of its own of {FEWEST_ELEMENTS} or more floats. \
            For int8 those must be f32, and the nodes of subgraphs and functions do not count"
        );
        return Err(Error::unsupported(format!("quantising {}", document.path.display()), reason));
    }
    Ok(layers)
}
