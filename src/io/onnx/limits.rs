//! Refuses a model that is past a limit, before it has cost much time or memory.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::fault::{Outcome, invalid};

/// Of subgraphs and function calls together. The protobuf parser stops just past this.
pub(super) const DEEPEST: usize = 30;
/// Weights count too.
pub(super) const MOST_NODES: usize = 1_000_000;
/// Names, attributes and the like, each of which takes far more memory than its least size in a file.
const MOST_FIELDS: usize = 10_000_000;
pub(super) const MOST_INLINED_BYTES: usize = 1 << 30;
/// Of a model's inputs, and of its outputs.
pub(super) const MOST_PORTS: usize = 4096;
/// Of all of a run's loops together.
pub(super) const MOST_TRIPS: usize = 100_000;
/// A loop that never ends is stopped within seconds.
pub(super) const MOST_WAITS: usize = 5000;
pub(super) const MOST_OPERATIONS: usize = 4_000_000;

pub(super) fn at_most(count: usize, limit: usize, what: &str) -> Outcome<()> {
    match count <= limit {
        true => Ok(()),
        false => invalid(format!("it is past the limit of {limit} {what}")),
    }
}

pub(super) fn check_nodes(count: usize, depth: usize) -> Outcome<()> {
    at_most(depth, DEEPEST, "nested functions and subgraphs")?;
    at_most(count, MOST_NODES, "nodes and weights")
}

/// What a file holds, counted without building any of it.
#[derive(Default)]
pub(super) struct Census {
    nodes: usize,
    fields: usize,
    /// The size in the file of each of its functions.
    pub function_bytes: Vec<usize>,
}

/// The messages of `proto` that hold others.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Model,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    SparseTensor,
    Port,
    Type,
    TensorType,
    Shape,
}

impl Part {
    fn field(self, tag: u32) -> Option<Self> {
        use Part::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph | Attribute, 5) | (SparseTensor, 1 | 2) => Tensor,
            (Graph, 15) => SparseTensor,
            (Graph, 11 | 12) => Port,
            (Port, 2) => Type,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            _ => return None,
        })
    }
}

impl Census {
    pub fn of(model: &[u8]) -> Outcome<Self> {
        let mut census = Self::default();
        census.count(Part::Model, model, 0).map(|()| census)
    }

    /// It stops at any damage, which the parser then reports.
    fn count(&mut self, part: Part, mut bytes: &[u8], depth: usize) -> Outcome<()> {
        while let Some((tag, field)) = next_field(&mut bytes) {
            self.fields += 1;
            at_most(self.fields, MOST_FIELDS, "names, attributes and other fields")?;
            let Some(inner) = part.field(tag) else { continue };
            let depth = depth + usize::from((part, inner) == (Part::Attribute, Part::Graph));
            self.nodes += usize::from(matches!((part, inner), (_, Part::Node) | (Part::Graph, Part::Tensor)));
            self.function_bytes.extend((inner == Part::Function).then_some(field.len()));
            check_nodes(self.nodes, depth)?;
            self.count(inner, field, depth)?;
        }
        Ok(())
    }
}

/// The next field that is not a number.
fn next_field<'b>(bytes: &mut &'b [u8]) -> Option<(u32, &'b [u8])> {
    loop {
        let (tag, wire_type) = decode_key(bytes).ok()?;
        let len = match wire_type {
            WireType::LengthDelimited => usize::try_from(decode_varint(bytes).ok()?).ok()?,
            WireType::Varint => decode_varint(bytes).map(|_| 0).ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        let field = bytes.split_off(..len)?;
        if wire_type == WireType::LengthDelimited {
            return Some((tag, field));
        }
    }
}
