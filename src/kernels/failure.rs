//! Reads the run's status word into a tensor.

use crate::ir::HasFailed;
use crate::kernels::prelude::*;

impl Kernel for HasFailed {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Fixed,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let mut launch = Launch::new(template!("has_failed"), "the status word".into(), 1, 1, 2);
        launch.shader.reports = true;
        launch.read("awaited", &site.input(0), 1);
        launch.epilogue(site.epilogue(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[own]| own)
    }

    fn cut(&self, _: &Node, _: usize, _: usize) -> Cut {
        Cut::Never
    }

    fn part(&self, _: &Node, _: Axis, _: Range<usize>) -> Option<Node> {
        None
    }
}
