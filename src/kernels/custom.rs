//! A user's own kernel.

use super::builder::Exact;
use super::{Kernel, Site};
use crate::error::{Error, Result};
use crate::ir::custom::CustomKernel;
use crate::kernels::storage::Form;

pub(super) fn lower(site: &Site, custom: &CustomKernel, grid: [usize; 3], uniform: &[u32]) -> Result<Kernel> {
    let (name, most) = (&custom.0.name, site.capabilities.workgroups_per_axis);
    if grid.iter().any(|&count| count > most) {
        return Err(site.unsupported(format!("{name} has {grid:?} workgroups, and the limit on each axis is {most}")));
    }
    let views: Vec<_> = (0..site.node.inputs.len()).map(|input| site.input(input)).chain([site.output()]).collect();
    if views.iter().any(|view| view.storage.form != Form::Native) {
        return Err(site.unsupported(format!("{name} binds f16, which this device's shaders cannot store")));
    }
    for view in &views {
        let limit = site.capabilities.binding_elements(view.dtype());
        if view.layout.len() > limit {
            return Err(Error::past_binding(
                site.program.name(site.node.origin),
                "an input",
                &view.layout.shape,
                limit,
            ));
        }
    }
    let summary = format!("{name} {} {:?}", site.node.dtype, site.node.shape);
    let mut kernel = Kernel::new("custom", summary, 1, site.node.len(), views.len());
    views[..views.len() - 1].iter().for_each(|view| kernel.read("", view, 1));
    kernel.write(&site.output(), 1);
    (kernel.shader.custom, kernel.params) = (Some(custom.clone()), uniform.to_vec());
    let bytes = views.iter().map(|view| view.storage.data_bytes(view.layout.len()).next_multiple_of(4));
    kernel.exact = Some(Exact { grid: grid.map(|count| count as u32), bytes: bytes.collect() });
    Ok(kernel)
}
