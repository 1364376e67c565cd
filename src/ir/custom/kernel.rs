//! A whole WGSL kernel, and what it binds.

use std::fmt;
use std::sync::Arc;

use crate::tensor::DType;

/// A WGSL compute shader, which [`Graph::kernel`](crate::Graph::kernel) makes a node of. It runs with every check on.
///
/// It has one entry point, and its bindings are in group 0:
///
/// - each `var<storage, read>` is an input, in the order of their bindings;
/// - its one `var<storage, read_write>` is the result, which starts as zeros;
/// - a `var<uniform>` may hold a struct of scalars, which a [`KernelCall`](crate::KernelCall) sets by name.
///
/// A tensor is an `array` of f32, i32, u32 or f16, or of their `vec2`, `vec4` or atomics. Its elements are in row-major
/// order, and the array ends where they do.
///
/// ```
/// use tilewright::{CustomKernel, DType, Gpu, Graph, KernelCall, Tensor};
///
/// let histogram = CustomKernel::new("histogram", "
///     @group(0) @binding(0) var<storage, read> x: array<f32>;
///     @group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
///     struct Bins { width: f32 }
///     @group(0) @binding(2) var<uniform> bins: Bins;
///
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&x) {
///             atomicAdd(&counts[u32(x[id.x] / bins.width)], 1u);
///         }
///     }
/// ")?;
/// let g = Graph::new();
/// let x = g.input("x", DType::F32, [4]);
/// let call = KernelCall::new([3], [x.dim(0).div_ceil(64)]).set("width", 0.5);
/// g.output("counts", g.kernel(&histogram, &[x], &call));
///
/// let outputs = Gpu::new()?.compile(g)?.run(&[("x", &Tensor::new([4], [0.1_f32, 1.2, 0.3, 0.4])?)])?;
/// assert_eq!(outputs["counts"].as_slice::<u32>()?, [3, 0, 1]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CustomKernel(pub(crate) Arc<Reflected>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Reflected {
    pub name: String,
    pub source: String,
    pub inputs: Vec<Slot>,
    pub output: Slot,
    pub uniform: Option<Uniform>,
}

/// The binding of a tensor.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub name: String,
    pub binding: u32,
    pub dtype: DType,
    /// The tensor's elements in one of the array's.
    pub lanes: usize,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Uniform {
    pub binding: u32,
    pub words: usize,
    /// Each with its dtype and its word.
    pub members: Vec<(String, DType, usize)>,
}

#[cfg(not(target_family = "wasm"))]
impl CustomKernel {
    /// Reads the shader's bindings. `name` is for plans and messages, and a mistake is an
    /// [`Error::Shader`](crate::Error::Shader) that points at its line.
    pub fn new(name: &str, source: &str) -> crate::Result<Self> {
        // An editor's byte order mark is not WGSL.
        super::reflect::kernel(name, source.trim_start_matches('\u{feff}')).map(Arc::new).map(Self)
    }
}

impl fmt::Debug for CustomKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CustomKernel({:?})", self.0.name)
    }
}
