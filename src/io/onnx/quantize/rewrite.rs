//! A model's graph with other nodes: those that observe it, or that stand for its layers once they are quantised.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::super::proto;
use super::Quantization;
use super::calibration::Observed;
use super::document::Document;
use super::layers::{Kind, Layer};
use super::weights::{BLOCK, RoundedWeight, by_blocks, by_channels};
use crate::{DType, Result, Tensor};

pub(super) const MICROSOFT: &str = "com.microsoft";
/// From this opset on, ONNX's own operators take a scale for each channel.
const PER_CHANNEL_OPSET: i64 = 13;

/// The scale and the zero point of a tensor's 8 bits.
type Range = (f32, i8);

/// A layer, with all that its new nodes need.
pub(super) struct Rounded<'a> {
    layer: &'a Layer,
    pub weight: RoundedWeight,
    /// That of its input, if that gets 8 bits.
    range: Option<Range>,
}

impl<'a> Rounded<'a> {
    pub fn of(layer: &'a Layer, to: Quantization, input: &Observed) -> Result<Self> {
        let Layer { weight, name, .. } = layer;
        let squares = if let Observed::Squares(own) = input { Some(&own[..]) } else { None };
        let weight = match layer.kind {
            Kind::Linear(axis) if to == Quantization::Q4 => by_blocks(weight, name, axis, squares),
            Kind::Linear(axis) => by_channels(weight, name, axis),
            Kind::Conv | Kind::Table => by_channels(weight, name, 0),
        }?;
        Ok(Self {
            layer,
            weight,
            range: if let Observed::Range(scale, zero) = *input { Some((scale, zero)) } else { None },
        })
    }
}

/// The inputs of convolutions that get 8 bits, each with the numbers of those layers and its range.
struct Images<'a>(HashMap<&'a str, Vec<(usize, Range)>>);

impl<'a> Images<'a> {
    fn of(layers: impl IntoIterator<Item = &'a Rounded<'a>>) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for (number, own) in layers.into_iter().enumerate().filter(|(_, own)| own.layer.kind == Kind::Conv) {
            all.entry(own.layer.input.as_str()).or_default().extend(own.range.map(|range| (number, range)));
        }
        Self(all)
    }

    /// A residual sum reads the same 8 bits as the convolution beside it, so the image is never stored as floats.
    fn read_by(&self, node: &proto::Node, input: &str) -> &[(usize, Range)] {
        self.0.get(input).filter(|_| node.is("Add")).map_or(&[], Vec::as_slice)
    }
}

pub(super) struct Rewrite<'d> {
    document: &'d Document,
    pub graph: proto::Graph,
    /// For each node, the place of the one in the file that it is a copy of, but for its inputs and outputs.
    pub originals: Vec<Option<usize>>,
    /// The names of tensors that have been through 8 bits, by their own.
    through_bytes: HashMap<String, String>,
    /// What takes the place of the bias that an Add gives a MatMul, by the MatMul's output.
    biases: HashMap<String, String>,
    names: usize,
}

impl<'d> Rewrite<'d> {
    /// The operator whose nodes give an [observing](Self::observing) graph's outputs.
    pub const OBSERVE: &'static str = "tilewright.Observe";

    /// It has no nodes yet.
    fn new(document: &'d Document) -> Self {
        let graph = proto::Graph { nodes: Vec::new(), ..document.graph.clone() };
        Self { document, graph, originals: Vec::new(), through_bytes: HashMap::new(), biases: HashMap::new(), names: 0 }
    }

    /// With an output for each of `tensors`, and no other.
    pub fn observing(document: &'d Document, tensors: &[&str]) -> Self {
        let mut own = Self::new(document);
        (0..document.graph.nodes.len()).for_each(|place| own.copy(place, |_| {}));
        own.graph.outputs.clear();
        for (number, tensor) in tensors.iter().enumerate() {
            let name = own.node(Self::OBSERVE, &[tensor], &[("number", number)]);
            own.graph.outputs.push(proto::ValueInfo { name, kind: None });
        }
        own
    }

    /// With each layer in both forms. Gives the name of one more input: the number of the only layer that is quantised.
    pub fn switching(document: &'d Document, layers: &[Rounded]) -> (Self, String) {
        let mut own = Self::new(document);
        let switch = own.name();
        own.graph.inputs.push(proto::ValueInfo { name: switch.clone(), kind: None });
        own.add_nodes(&Vec::from_iter(layers), Some(&switch));
        (own, switch)
    }

    pub fn quantizing(document: &'d Document, layers: &[&Rounded]) -> Self {
        let mut own = Self::new(document);
        own.add_nodes(layers, None);
        own.drop_unread();
        own
    }

    /// Copies the file's nodes, with `layers` quantised: all of them, or the one that a `switch` names.
    fn add_nodes(&mut self, layers: &[&Rounded], switch: Option<&str>) {
        let numbers = HashMap::<_, _>::from_iter(layers.iter().map(|own| own.layer.node).zip(0..));
        let images = Images::of(layers.iter().copied());
        for (place, node) in self.document.graph.nodes.iter().enumerate() {
            match (numbers.get(&place), switch) {
                (Some(&number), None) => self.layer(layers[number], &node.outputs[0]),
                (Some(&number), Some(switch)) => {
                    let (plain, quantized) = (self.name(), self.name());
                    self.copy(place, |node| node.outputs[0].clone_from(&plain));
                    self.layer(layers[number], &quantized);
                    self.either(switch, number, [&quantized, &plain]);
                    self.rename_last(&node.outputs[0]);
                }
                (None, _) => {
                    let input = |name: &String| self.residual(name, images.read_by(node, name), switch);
                    let mut inputs = Vec::from_iter(node.inputs.iter().map(input));
                    for (side, name) in node.inputs.iter().enumerate() {
                        self.biases.remove(name).into_iter().for_each(|bias| inputs[1 - side] = bias);
                    }
                    self.copy(place, |node| node.inputs = inputs);
                }
            }
        }
    }

    /// What stands for a tensor that these convolutions read in 8 bits.
    fn residual(&mut self, tensor: &str, readers: &[(usize, Range)], switch: Option<&str>) -> String {
        let Some(switch) = switch else {
            return readers.first().map_or(tensor.to_owned(), |&(_, range)| self.in_bytes(tensor, range));
        };
        readers.iter().fold(tensor.to_owned(), |plain, &(number, range)| {
            let quantized = self.in_bytes(tensor, range);
            self.either(switch, number, [&quantized, &plain])
        })
    }

    /// The first if `switch` is that number.
    fn either(&mut self, switch: &str, number: usize, [quantized, plain]: [&str; 2]) -> String {
        let number = self.weight(&Tensor::scalar(number as i32));
        let is_chosen = self.node("Equal", &[switch, &number], &[]);
        self.node("Where", &[&is_chosen, quantized, plain], &[])
    }

    /// Adds the nodes of a quantised layer.
    fn layer(&mut self, Rounded { layer, weight, range }: &Rounded, output: &str) {
        let (original, shape) = (&self.document.graph.nodes[layer.node], layer.weight.shape());
        let (codes, scales, input) = (self.weight(&weight.codes), self.weight(&weight.scales), &layer.input);
        match (layer.kind, &weight.zeros) {
            (Kind::Table, _) => {
                self.graph.initializers.last_mut().expect("the scales were just added").dims.push(1);
                let (rows, scales) =
                    (self.node("Gather", &[&codes, input], &[]), self.node("Gather", &[&scales, input], &[]));
                let rows = self.node("Cast", &[&rows], &[("to", element(weight.scales.dtype()) as usize)]);
                self.node("Mul", &[&rows, &scales], &[]);
            }
            (Kind::Linear(axis), Some(zeros)) => {
                let sizes = [("K", shape[1 - axis]), ("N", shape[axis]), ("bits", 4), ("block_size", BLOCK)];
                let zeros = self.weight(zeros);
                let product = self.node("com.microsoft.MatMulNBits", &[input, &codes, &scales, &zeros], &sizes);
                original
                    .inputs
                    .iter()
                    .skip(2)
                    .filter(|bias| !bias.is_empty())
                    .for_each(|bias| _ = self.node("Add", &[&product, bias], &[]));
            }
            (kind, _) => {
                let input = range.map_or(input.clone(), |range| self.in_bytes(input, range));
                let (axis, zeros) = (if kind == Kind::Linear(1) { 1 } else { 0 }, vec![0_i8; weight.scales.shape()[0]]);
                let zeros = self.weight(&Tensor::new([zeros.len()], zeros).expect("that is its length"));
                let real = self.node(&self.linear("DequantizeLinear"), &[&codes, &scales, &zeros], &[("axis", axis)]);
                let mut bias = range.and_then(|range| self.integer_bias(layer, range.0, &weight.scales));
                self.biases.extend(bias.take_if(|_| original.is("MatMul")).map(|own| (output.to_owned(), own)));
                let inputs = Vec::from_iter([input, real].into_iter().chain(bias));
                self.copy(layer.node, |node| node.inputs[..inputs.len()].clone_from_slice(&inputs));
            }
        }
        self.rename_last(output);
    }

    /// ONNX Runtime makes this of a float bias as it loads, with nodes that an old opset does not have.
    fn integer_bias(&mut self, layer: &Layer, input_scale: f32, scales: &Tensor) -> Option<String> {
        let bias = layer.bias.as_ref().filter(|_| self.document.opset() < PER_CHANNEL_OPSET)?;
        let bias = self.document.constants([bias]).ok()?.pop()?;
        let (bias, scales) = (bias.floats(0..bias.len()).ok()?, scales.as_slice::<f32>().ok()?);
        let step = |(bias, scale): (&f32, &f32)| (input_scale * scale).max(bias.abs() / 1e9).max(f32::MIN_POSITIVE);
        let steps = Vec::from_iter(bias.iter().zip(scales).map(step));
        let codes = Vec::from_iter(bias.iter().zip(&steps).map(|(bias, step)| (bias / step).round() as i32));
        let (codes, steps) = (Tensor::new([bias.len()], codes).ok()?, Tensor::new([scales.len()], steps).ok()?);
        let (codes, steps) = (self.weight(&codes), self.weight(&steps));
        Some(self.node(&self.linear("DequantizeLinear"), &[&codes, &steps], &[("axis", 0)]))
    }

    fn in_bytes(&mut self, tensor: &str, (scale, zero): Range) -> String {
        if !self.through_bytes.contains_key(tensor) {
            let (scale, zero) = (self.weight(&Tensor::scalar(scale)), self.weight(&Tensor::scalar(zero)));
            let codes = self.node(&self.linear("QuantizeLinear"), &[tensor, &scale, &zero], &[]);
            let real = self.node(&self.linear("DequantizeLinear"), &[&codes, &scale, &zero], &[]);
            self.through_bytes.insert(tensor.to_owned(), real);
        }
        self.through_bytes[tensor].clone()
    }

    fn linear(&self, operator: &str) -> String {
        if self.document.opset() < PER_CHANNEL_OPSET { format!("{MICROSOFT}.{operator}") } else { operator.to_owned() }
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("{}{}", self.document.prefix, self.names)
    }

    fn weight(&mut self, tensor: &Tensor) -> String {
        let (name, dims) = (self.name(), tensor.shape().iter().map(|&size| size as i64).collect());
        let (element, raw) = (element(tensor.dtype()), Bytes::from_owner(Shared(tensor.clone())));
        self.graph.initializers.push(proto::Tensor { name: name.clone(), dims, element, raw, ..Default::default() });
        name
    }

    /// Gives the name of its output. Outside ONNX's own domain, `operator` starts with the domain and a dot.
    fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, usize)]) -> String {
        let (name, (domain, operator)) = (self.name(), operator.rsplit_once('.').unwrap_or(("", operator)));
        let attribute = |&(name, int): &(&str, usize)| proto::Attribute {
            name: name.into(),
            int: int as i64,
            kind: 2,
            ..Default::default()
        };
        self.originals.push(None);
        self.graph.nodes.push(proto::Node {
            inputs: inputs.iter().map(|&own| own.into()).collect(),
            outputs: vec![name.clone()],
            name: name.clone(),
            operator: operator.into(),
            attributes: attributes.iter().map(attribute).collect(),
            domain: domain.into(),
            overload: String::new(),
        });
        name
    }

    fn copy(&mut self, place: usize, change: impl FnOnce(&mut proto::Node)) {
        let mut node = self.document.graph.nodes[place].clone();
        change(&mut node);
        self.graph.nodes.push(node);
        self.originals.push(Some(place));
    }

    fn rename_last(&mut self, output: &str) {
        self.graph.nodes.last_mut().expect("a node was just added").outputs[0] = output.into();
    }

    /// Leaves out the weights that have been replaced. Older files list those among their inputs too.
    fn drop_unread(&mut self) {
        let read = HashSet::<String>::from_iter(self.graph.reads().into_iter().map(str::to_owned));
        let unread =
            HashSet::<String>::from_iter(self.graph.weight_names().filter(|own| !read.contains(*own)).cloned());
        self.graph.initializers.retain(|own| !unread.contains(&own.name));
        self.graph.inputs.retain(|own| !unread.contains(&own.name));
        let nodes = std::mem::take(&mut self.graph.nodes).into_iter().zip(std::mem::take(&mut self.originals));
        (self.graph.nodes, self.originals) =
            nodes.filter(|(node, _)| !node.is("Constant") || node.outputs.iter().any(|own| read.contains(own))).unzip();
    }
}

/// ONNX's number for it.
fn element(dtype: DType) -> i32 {
    (1..32)
        .find(|&own| super::super::types::dtype(own.into()).is_ok_and(|own| own == dtype))
        .expect("ONNX has every dtype")
}

struct Shared(Tensor);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
