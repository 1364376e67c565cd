//! From a model's messages to its script: resolves names, inlines functions, and notes what is missing.

mod control;
mod functions;

use std::collections::{HashMap, HashSet};

use self::functions::Functions;
use super::call::{Attribute, Attributes};
use super::fault::{Fault, Outcome, invalid, unsupported};
use super::limits::{Census, MOST_PORTS, at_most, check_nodes};
use super::script::{Action, Script, Slot, Statement};
use super::types::Narrow;
use super::{operators, order, proto, types, weights};
use crate::error::Result;
use crate::tensor::{Constant, TensorInfo};

const OPSETS: std::ops::RangeInclusive<i64> = 7..=29;
/// The operators that give elements of their first input as they are.
const MOVING: &str =
    "Concat DepthToSpace Expand Flatten Gather Identity MaxPool Reshape Slice Split Squeeze Tile Transpose Unsqueeze";

struct Compiler<'m, 'r> {
    script: Script,
    labels: Vec<String>,
    functions: Functions<'m>,
    weights: weights::Reader<'r>,
    /// The element type of each slot that has a [narrow](Narrow) one. No arithmetic takes those, since it would not wrap.
    narrow: HashMap<Slot, i64>,
}

/// What the nodes of a graph or a function see.
struct Scope<'m, 's> {
    /// None for an optional input that a function's caller left out.
    names: HashMap<&'m str, Option<Slot>>,
    outer: Option<&'s Scope<'m, 's>>,
    opsets: &'m [proto::Opset],
    /// The attributes that a function was called with.
    arguments: &'s Given<'m>,
    depth: usize,
}

type Given<'m> = HashMap<&'m str, &'m proto::Attribute>;

/// A node, with its names resolved.
struct Site<'m> {
    label: usize,
    inputs: Vec<Option<Slot>>,
    outputs: Vec<Option<Slot>>,
    attributes: Given<'m>,
}

pub(super) fn compile(
    name: String,
    model: &proto::Model,
    graph: &proto::Graph,
    census: &Census,
    weights: weights::Reader<'_>,
) -> Result<Script> {
    let functions = Functions::of(model);
    functions.check_size(graph, &census.function_bytes).map_err(|fault| fault.at(&name))?;
    let script = Script { name: name.clone(), ..Script::default() };
    let mut compiler = Compiler { script, labels: vec![name.clone()], functions, weights, narrow: HashMap::new() };
    let mut scope =
        Scope { names: HashMap::new(), outer: None, opsets: &model.opsets, arguments: &Given::new(), depth: 0 };

    for input in graph.given_inputs() {
        scope.define(&input.name, Some(compiler.slot())).map_err(|fault| fault.at(&name))?;
        compiler.script.inputs.push(types::info(input));
    }
    let ports = compiler.script.inputs.len().max(graph.outputs.len());
    at_most(ports, MOST_PORTS, "inputs or outputs").map_err(|fault| fault.at(&name))?;
    let slots = compiler.graph(graph, &mut scope, 0)?;
    let (mut script, mut seen) = (compiler.script, HashSet::new());
    for (output, slot) in graph.outputs.iter().zip(slots).filter(|(output, _)| seen.insert(&output.name)) {
        script.last_needed[slot] = usize::MAX;
        script.output_slots.push(slot);
        script.outputs.push(types::info(output));
    }
    if script.outputs.is_empty() {
        return Err(Fault::Invalid("it has no output".into()).at(&name));
    }
    script.missing.extend(script.inputs.iter().chain(&script.outputs).filter_map(types::missing_for));
    Ok(Script { labels: compiler.labels.into(), ..script })
}

impl<'m> Scope<'m, '_> {
    fn define(&mut self, name: &'m str, slot: Option<Slot>) -> Outcome<()> {
        match self.names.insert(name, slot) {
            Some(_) => invalid(format!("{name:?} is defined twice")),
            None => Ok(()),
        }
    }

    fn find(&self, name: &str) -> Outcome<Option<Slot>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(slot), _) => Ok(*slot),
            (None, Some(outer)) => outer.find(name),
            (None, None) => invalid(format!("nothing defines {name:?}")),
        }
    }

    fn inner(&self) -> Scope<'m, '_> {
        Scope { names: HashMap::new(), outer: Some(self), depth: self.depth + 1, ..*self }
    }

    fn opset(&self, domain: &str) -> Option<i64> {
        self.opsets.iter().find(|opset| proto::plain(&opset.domain) == domain).map(|opset| opset.version)
    }
}

impl<'m> Compiler<'m, '_> {
    fn slot(&mut self) -> Slot {
        self.script.last_needed.push(0);
        self.script.last_needed.len() - 1
    }

    fn constant(&mut self, constant: impl Into<Constant>) -> Slot {
        let slot = self.slot();
        self.script.constants.insert(slot, constant.into());
        slot
    }

    /// Gives the step's number.
    fn emit(&mut self, label: usize, action: Action, inputs: Vec<Option<Slot>>, outputs: Vec<Option<Slot>>) -> usize {
        let number = self.script.steps.len();
        inputs.iter().flatten().for_each(|&slot| self.script.last_needed[slot] = number);
        if let Action::Move = action {
            let moved =
                inputs.iter().zip(&outputs).filter_map(|(from, to)| Some(((*to)?, *self.narrow.get(&(*from)?)?)));
            self.narrow.extend(Vec::from_iter(moved));
        }
        self.script.steps.push(Statement { label, action, inputs, outputs });
        number
    }

    /// A step that the model does not have itself.
    fn emit_own(&mut self, label: usize, operator: &str, inputs: &[Slot], attributes: &[(&str, Attribute)]) -> Slot {
        let operator = Some(operators::find(operator).expect("the compiler's own operators exist"));
        let attributes = attributes.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let action = Action::Apply { name: None, operator, opset: *OPSETS.end(), attributes };
        let output = self.slot();
        self.emit(label, action, inputs.iter().copied().map(Some).collect(), vec![Some(output)]);
        output
    }

    fn label(&mut self, part: String) -> usize {
        self.labels.push(format!("{}: {part}", self.script.name));
        self.labels.len() - 1
    }

    /// What is missing is noted, so that all of it can be named at once. Any other fault ends the load.
    fn settle(&mut self, label: usize, outcome: Outcome<()>) -> Result<()> {
        match outcome {
            Err(Fault::Unsupported(what)) => _ = self.script.missing.insert(what),
            other => other.map_err(|fault| fault.at(&self.labels[label]))?,
        }
        Ok(())
    }

    /// Gives the slots of the outputs. The inputs are in `scope` already.
    fn graph(&mut self, graph: &'m proto::Graph, scope: &mut Scope<'m, '_>, label: usize) -> Result<Vec<Slot>> {
        for tensor in &graph.sparse_initializers {
            let name = tensor.values.as_ref().map_or("", |values| &values.name);
            let label = self.label(format!("sparse weight {name:?}"));
            scope.names.insert(name, Some(self.slot()));
            let outcome = self.weights.sparse(tensor).map(|constant| {
                self.script.weights.push(TensorInfo::fixed(name, constant.dtype(), constant.shape()));
                scope.names.insert(name, Some(self.constant(constant)));
            });
            self.settle(label, outcome)?;
        }
        for tensor in &graph.initializers {
            let label = self.label(format!("weight {:?}", tensor.name));
            scope.names.insert(&tensor.name, Some(self.slot()));
            let outcome = self.weight(tensor).map(|slot| _ = scope.names.insert(&tensor.name, Some(slot)));
            self.settle(label, outcome)?;
        }
        self.nodes(&graph.nodes, scope)?;
        let output =
            |output: &proto::ValueInfo| scope.find(&output.name)?.map_or_else(|| invalid("an output has no name"), Ok);
        graph.outputs.iter().map(output).collect::<Outcome<_>>().map_err(|fault| fault.at(&self.labels[label]))
    }

    fn weight(&mut self, tensor: &proto::Tensor) -> Outcome<Slot> {
        let (constant, element) = (self.weights.constant(tensor)?, tensor.element.into());
        let mut info = TensorInfo::fixed(&tensor.name, constant.dtype(), constant.shape());
        let slot = self.constant(constant);
        if Narrow::of(element).is_some() {
            (info.dtype, info.other_type) = (None, types::name(element).into());
            self.narrow.insert(slot, element);
        } else {
            self.script.names.push((tensor.name.clone(), slot));
        }
        self.script.weights.push(info);
        Ok(slot)
    }

    /// The narrow type that a node works on, if any. Its results of that type are noted.
    fn narrow_type(&mut self, name: &str, site: &Site<'m>) -> Outcome<Option<i64>> {
        let (plain, mut inputs) = (name.trim_start_matches("com.microsoft."), site.inputs.iter().flatten());
        let asked = site.attributes.get("output_dtype").map(|own| own.int).filter(|&own| Narrow::of(own).is_some());
        let found = inputs.find_map(|slot| self.narrow.get(slot).copied()).or(asked);
        let Some(element) = found else { return Ok(None) };
        let results = match plain {
            "DequantizeLinear" | "GatherBlockQuantized" | "Shape" if asked.is_none() => 0,
            "QuantizeLinear" | "MaxPool" => 1,
            _ if MOVING.split(' ').any(|own| own == plain) => site.outputs.len(),
            _ => return unsupported(format!("{name} on {} tensors", types::name(element))),
        };
        self.narrow.extend(site.outputs.iter().take(results).flatten().map(|&slot| (slot, element)));
        Ok(found)
    }

    fn nodes(&mut self, nodes: &'m [proto::Node], scope: &mut Scope<'m, '_>) -> Result<()> {
        let describe = |node: &proto::Node| match (node.name.as_str(), node.outputs.first()) {
            ("", Some(output)) => format!("the {} node that makes {output:?}", node.operator.escape_debug()),
            (name, _) => format!("{} node {name:?}", node.operator.escape_debug()),
        };
        let cyclic = |node| {
            Fault::Invalid("it depends on its own result".into()).at(&format!(
                "{}: {}",
                self.script.name,
                describe(node)
            ))
        };
        for node in order::sorted(nodes).map_err(cyclic)? {
            let label = self.label(describe(node));
            // A subgraph that is handed to a function may be used more often than was foreseen.
            check_nodes(label, scope.depth).map_err(|fault| fault.at(&self.script.name))?;
            let outcome = self.node(node, label, scope);
            self.settle(label, outcome)?;
        }
        Ok(())
    }

    fn node(&mut self, node: &'m proto::Node, label: usize, scope: &mut Scope<'m, '_>) -> Outcome<()> {
        let inputs = node.inputs.iter().map(|name| scope.find(name)).collect::<Outcome<_>>()?;
        let outputs: Vec<Option<Slot>> =
            node.outputs.iter().map(|name| (!name.is_empty()).then(|| self.slot())).collect();
        for (name, slot) in node.outputs.iter().zip(&outputs).filter(|(_, slot)| slot.is_some()) {
            scope.define(name, *slot)?;
        }
        let resolved = |attribute: &'m proto::Attribute| match attribute.reference.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            reference => Some((attribute.name.as_str(), *scope.arguments.get(reference)?)),
        };
        let site = Site { label, inputs, outputs, attributes: node.attributes.iter().filter_map(resolved).collect() };

        if let ("MatMul", &[_, Some(matrix)]) = (node.operator.as_str(), &site.inputs[..]) {
            self.script.names.push((node.name.clone(), matrix));
        }
        if let Some(function) = self.functions.called_by(node) {
            return self.call(function, site, scope);
        }
        let (domain, (name, operator)) = (proto::plain(&node.domain), operators::named(&node.domain, &node.operator));
        let name = name.escape_debug().to_string();
        *self.script.operators.entry(name.clone()).or_default() += 1;
        let opset = match scope.opset(domain) {
            None if domain.is_empty() => return invalid("the model imports no version of the default operator set"),
            Some(opset) if domain.is_empty() && !OPSETS.contains(&opset) => {
                self.script.missing.insert(format!(
                    "opset {opset} (only {} to {} are read)",
                    OPSETS.start(),
                    OPSETS.end()
                ));
                opset
            }
            opset => opset.unwrap_or(1),
        };
        match (name.as_str(), operator) {
            ("If", _) => self.branch(&site, scope),
            ("Loop", _) => self.repeat(&site, scope),
            ("Scan", _) if opset < 9 => unsupported("Scan before opset 9"),
            ("Scan", _) => self.scan(&site, scope),
            _ => self.apply(name, operator, opset, site),
        }
    }

    fn apply(
        &mut self,
        name: String,
        mut operator: Option<&'static operators::Operator>,
        opset: i64,
        site: Site<'m>,
    ) -> Outcome<()> {
        let narrow = self.narrow_type(&name, &site)?;
        if let ("Constant", Some(tensor)) =
            (name.as_str(), site.attributes.get("value").and_then(|a| a.tensor.as_ref()))
        {
            let weight = self.weight(tensor)?;
            self.emit(site.label, Action::Move, vec![Some(weight)], site.outputs);
            return Ok(());
        }
        let mut attributes: Attributes =
            narrow.map(|own| (operators::NARROW.to_owned(), Attribute::Int(own))).into_iter().collect();
        if operator.is_none() {
            self.script.suppliable.push((name.clone(), name.clone()));
        }
        // An attribute whose name starts so is a tool's own note.
        for (&key, attribute) in site.attributes.iter().filter(|(key, _)| !key.starts_with("__")) {
            if operator.take_if(|own| !own.attributes.split(' ').any(|known| known == key)).is_some() {
                self.script.suppliable.push((format!("{name} with {}", key.escape_debug()), name.clone()));
            }
            if operator.is_some()
                && matches!(key, "to" | "dtype" | "output_dtype" | "output_datatype")
                && attribute.int != 0
                && Some(attribute.int) != narrow
            {
                types::dtype(attribute.int)?;
            }
            attributes.insert(key.to_owned(), self.attribute(attribute)?);
        }
        let action = Action::Apply { name: Some(name), operator, opset, attributes };
        self.emit(site.label, action, site.inputs, site.outputs);
        Ok(())
    }

    fn attribute(&mut self, attribute: &proto::Attribute) -> Outcome<Attribute> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(match (attribute.kind, &attribute.tensor) {
            (1, _) => Attribute::Float(attribute.float),
            (2, _) => Attribute::Int(attribute.int),
            (3, _) => Attribute::Text(text(&attribute.text)),
            (4, Some(tensor)) => {
                types::dtype(tensor.element.into())?;
                Attribute::Tensor(self.weights.constant(tensor)?)
            }
            (6, _) => Attribute::Floats(attribute.floats.clone()),
            (7, _) => Attribute::Ints(attribute.ints.clone()),
            (8, _) => Attribute::Texts(attribute.texts.iter().map(text).collect()),
            _ => Attribute::Other,
        })
    }

    fn call(&mut self, function: &'m proto::Function, site: Site<'m>, caller: &Scope<'m, '_>) -> Outcome<()> {
        if site.inputs.len() > function.inputs.len() || site.outputs.len() > function.outputs.len() {
            return invalid(format!(
                "its function has only {} inputs and {} outputs",
                function.inputs.len(),
                function.outputs.len()
            ));
        }
        let defaults = function.defaults.iter().map(|attribute| (attribute.name.as_str(), attribute));
        let arguments: Given = defaults.chain(site.attributes).collect();
        let inputs = site.inputs.into_iter().chain(std::iter::repeat(None));
        let mut scope = Scope {
            names: function.inputs.iter().map(String::as_str).zip(inputs).collect(),
            outer: None,
            opsets: if function.opsets.is_empty() { caller.opsets } else { &function.opsets },
            arguments: &arguments,
            depth: caller.depth + 1,
        };
        self.nodes(&function.nodes, &mut scope)?;
        let results = function.outputs.iter().map(|name| scope.find(name)).collect::<Outcome<_>>()?;
        self.emit(site.label, Action::Move, results, site.outputs);
        Ok(())
    }
}
