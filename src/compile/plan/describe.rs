//! A dispatch, as users are told of it.

use super::{Job, Plan};
use crate::graph::{Op, Origin};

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
        let (dispatch, program) = (&self.dispatches[index], &self.program);
        let node = &program.nodes[match dispatch.job {
            Job::Compute(id) => id,
            Job::Assign(number) => program.assignments[number].value.node,
        }];
        let kernel = match &node.op {
            _ if matches!(dispatch.job, Job::Assign(_)) => "assign",
            Op::MatMul | Op::Conv(_) if ["reduce", "split_sum"].contains(&dispatch.shader.template) => "split_k_sum",
            Op::MatMul | Op::NormedMatMul { .. } => "matmul",
            Op::Conv(_) => "conv",
            Op::Sparse(_) => "sparse_matmul",
            Op::Fourier(_) => "fft",
            Op::Attention { .. } if dispatch.shader.template != "attention_merge" => "attention",
            Op::Reduce(reduction) => reduction.name(),
            Op::Normalize(normalizer) => normalizer.name(),
            Op::Custom { kernel, .. } if dispatch.shader.custom.is_some() => &kernel.0.name,
            _ => dispatch.shader.template,
        };
        let mut origins: Vec<Origin> = node.origins().collect();
        origins.sort_by_key(|origin| if let Origin::Label(label) = origin { *label } else { 0 });
        // A model's first label is its file, which every other begins with.
        let (file, mut nodes) =
            (program.labels.first().map(|file| format!("{file}: ")).unwrap_or_default(), Vec::new());
        for name in origins.into_iter().map(|origin| program.name(origin)) {
            let name = name.strip_prefix(&file).unwrap_or(&name).to_owned();
            if !nodes.contains(&name) {
                nodes.push(name);
            }
        }
        DispatchInfo {
            kernel: kernel.to_owned(),
            summary: format!("{} {}", dispatch.shader.template, dispatch.summary),
            nodes,
        }
    }
}
