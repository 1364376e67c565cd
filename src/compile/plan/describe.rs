//! A dispatch, as users are told of it.

use super::{Job, Plan};
use crate::ir::Origin;
use crate::support::order::sort_by_key;

/// What a dispatch does, and for which nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DispatchInfo {
    /// The operation at its heart, such as `matmul`, `conv`, `softmax` or `map`, or a custom kernel's name.
    pub kernel: String,
    /// Its shader, dtypes, sizes and fused functions, for a person to read.
    pub summary: String,
    /// The nodes of the model, or the calls that built the graph, whose work it does. A view does none.
    pub nodes: Vec<String>,
}

impl Plan {
    pub(crate) fn describe(&self, index: usize) -> DispatchInfo {
        let (dispatch, schedule) = (&self.dispatches[index], &self.schedule);
        let node = &schedule.nodes[match dispatch.job {
            Job::Compute(id) => id,
            Job::Assign(number) => schedule.assignments[number].value.node,
        }];
        let mut origins: Vec<Origin> = node.origins().collect();
        sort_by_key(&mut origins, |origin| if let Origin::Label(label) = origin { *label } else { 0 });
        let (file, mut nodes) =
            (schedule.labels.0.first().map(|file| format!("{file}: ")).unwrap_or_default(), Vec::new());
        for name in origins.into_iter().map(|origin| schedule.labels.name(origin)) {
            let name = name.strip_prefix(&file).unwrap_or(&name).to_owned();
            if !nodes.contains(&name) {
                nodes.push(name);
            }
        }
        let summary = format!("{} {}", dispatch.shader.template.name, dispatch.summary);
        DispatchInfo { kernel: dispatch.name.clone(), summary, nodes }
    }
}
