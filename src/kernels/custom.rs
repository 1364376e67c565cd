//! A user's own kernel, which is dispatched as it is.

use super::Form;
use super::prelude::*;
use crate::ir::Custom;

impl Kernel for Custom {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::Declared,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let Self { kernel: custom, grid, uniform, .. } = self;
        let (name, most) = (&custom.0.name, site.capabilities.workgroups_per_axis);
        if grid.iter().any(|&count| count > most) {
            return Err(
                site.unsupported(format!("{name} has {grid:?} workgroups, and the limit on each axis is {most}"))
            );
        }
        let views: Vec<_> = (0..site.node.inputs.len()).map(|input| site.input(input)).chain([site.output()]).collect();
        if views.iter().any(|view| view.storage.form != Form::Native) {
            return Err(site.unsupported(format!("{name} binds f16, which this device's shaders cannot store")));
        }
        for view in &views {
            let limit = site.capabilities.binding_elements(view.dtype());
            if view.layout.len() > limit {
                return Err(site.schedule.past_binding(site.node, "an input", &view.layout.shape, limit));
            }
        }
        let summary = format!("{name} {} {:?}", site.node.dtype, site.node.shape);
        let mut launch =
            Launch::new(Template { name: "custom", text: "" }, summary, 1, site.node.len(), views.len()).named(name);
        views[..views.len() - 1].iter().for_each(|view| launch.read("", view, 1));
        launch.write(&site.output(), 1);
        (launch.shader.custom, launch.uniforms) = (Some(custom.clone()), uniform.to_vec());
        let bytes = views.iter().map(|view| view.storage.data_bytes(view.layout.len()).next_multiple_of(4));
        launch.exact = Some(Exact { grid: grid.map(|count| count as u32), bytes: bytes.collect() });
        Ok(self.is_zeroed.then(|| super::map::zeros(site)).into_iter().chain([launch]).into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[result]| result)
    }

    fn cut(&self, _: &Node, _: usize, _: usize) -> Cut {
        Cut::Never
    }

    fn part(&self, _: &Node, _: Axis, _: Range<usize>) -> Option<Node> {
        None
    }
}
