//! Writes small ONNX files. The numbers are those of the format's fields.

use prost::encoding::{bytes, int64};
use tilewright::{DType, Tensor};

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn int(mut self, field: u32, value: i64) -> Self {
        int64::encode(field, &value, &mut self.0);
        self
    }

    pub fn with(mut self, field: u32, value: impl AsRef<[u8]>) -> Self {
        bytes::encode(field, &value.as_ref().to_vec(), &mut self.0);
        self
    }

    pub fn all<T: AsRef<[u8]>>(self, field: u32, values: impl IntoIterator<Item = T>) -> Self {
        values.into_iter().fold(self, |message, value| message.with(field, value))
    }

    /// For a node.
    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        let attribute = values.iter().fold(Self::default().with(1, name), |own, &value| own.int(8, value));
        self.with(5, attribute.int(20, 7))
    }

    /// For a node. The graph's inputs and outputs have no types.
    pub fn subgraph(self, name: &str, inputs: &str, nodes: &[Self], outputs: &str) -> Self {
        let ports = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| Self::default().with(1, name)));
        let graph = Self::default().all(1, nodes).all(11, ports(inputs)).all(12, ports(outputs));
        self.with(5, Self::default().with(1, name).with(6, graph).int(20, 5))
    }

    /// For a node.
    pub fn attribute(self, name: &str, value: i64) -> Self {
        self.with(5, Self::default().with(1, name).int(3, value).int(20, 2))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// From `outputs = Operator inputs`. The node is named after its outputs.
pub fn node(text: &str) -> Message {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let (mut words, name) = (call.split(' '), format!("/{outputs}"));
    Message::default().with(4, words.next().unwrap()).all(1, words).all(2, outputs.split(' ')).with(3, name)
}

/// An f32 input or output, from its name and its sizes or their names.
pub fn port(text: &str) -> Message {
    let mut words = text.split(' ');
    let dim =
        |word: &str| word.parse().map_or(Message::default().with(2, word), |size| Message::default().int(1, size));
    let port = Message::default().with(1, words.next().unwrap());
    port.with(
        2,
        Message::default().with(1, Message::default().int(1, 1).with(2, Message::default().all(1, words.map(dim)))),
    )
}

/// A weight with no data yet.
pub fn header(name: &str, tensor: &Tensor) -> Message {
    let element = match tensor.dtype() {
        DType::I64 => 7,
        DType::Bool => 9,
        _ => 1,
    };
    tensor
        .shape()
        .iter()
        .fold(Message::default(), |message, &size| message.int(1, size as i64))
        .int(2, element)
        .with(8, name)
}

pub fn weight(name: &str, tensor: &Tensor) -> Message {
    header(name, tensor).with(9, tensor.as_bytes())
}

pub fn external(name: &str, tensor: &Tensor, location: &str, offset: usize) -> Message {
    let entry = |key: &str, value: &str| Message::default().with(1, key).with(2, value);
    header(name, tensor).all(13, [entry("location", location), entry("offset", &offset.to_string())]).int(14, 1)
}

pub fn model(inputs: &[&str], weights: &[Message], nodes: &[Message], output: &str) -> Vec<u8> {
    let graph = Message::default()
        .all(1, nodes)
        .all(5, weights)
        .all(11, inputs.iter().copied().map(port))
        .with(12, port(output));
    Message::default().int(1, 9).with(7, graph).with(8, Message::default().int(2, 18)).0
}

/// `relu(x @ w)`, for any number of rows. Each weight is 1 / 128.
pub fn layer(store: impl FnOnce(&Tensor) -> Message) -> Vec<u8> {
    let w = Tensor::new([128, 64], vec![1.0_f32 / 128.0; 128 * 64]).unwrap();
    model(&["x rows 128"], &[store(&w)], &[node("p = MatMul x w"), node("y = Relu p")], "y rows 64")
}
