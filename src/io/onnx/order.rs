//! Puts nodes after those that they read. The format asks for that, but not every tool obeys.

use std::collections::{HashMap, HashSet};

use super::proto;

/// The nodes in an order that can run, as near to their own as may be, or a node that is in a cycle.
pub(super) fn sorted(nodes: &[proto::Node]) -> Result<Vec<&proto::Node>, &proto::Node> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Placed,
    }
    let outputs =
        nodes.iter().enumerate().flat_map(|(index, node)| node.outputs.iter().map(move |name| (name.as_str(), index)));
    let makers: HashMap<&str, usize> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut marks, mut order) = (vec![Mark::New; nodes.len()], Vec::with_capacity(nodes.len()));
    let mut waiting: Vec<(usize, Mark)> = (0..nodes.len()).rev().map(|index| (index, Mark::Open)).collect();
    while let Some((index, mark)) = waiting.pop() {
        match (marks[index], mark) {
            (Mark::Placed, _) => continue,
            (Mark::Open, Mark::Open) => return Err(&nodes[index]),
            (Mark::Open, _) => order.push(&nodes[index]),
            (Mark::New, _) => {
                waiting.push((index, Mark::Placed));
                waiting
                    .extend(reads(&nodes[index]).into_iter().filter_map(|name| Some((*makers.get(name)?, Mark::Open))));
            }
        }
        marks[index] = mark;
    }
    Ok(order)
}

/// A node's inputs, and what its subgraphs take from around it.
fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<&str> = node.inputs.iter().map(String::as_str).collect();
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref()) {
        let given = graph.inputs.iter().map(|input| &input.name).chain(graph.weight_names());
        let own: HashSet<&str> =
            given.chain(graph.nodes.iter().flat_map(|node| &node.outputs)).map(String::as_str).collect();
        let read = graph.nodes.iter().flat_map(reads).chain(graph.outputs.iter().map(|output| output.name.as_str()));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names
}
