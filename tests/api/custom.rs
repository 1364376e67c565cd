//! Users' own WGSL: formulas, whole kernels, and ONNX operators.

use tilewright::{Attention, CustomKernel, DType, Error, Formula, Graph, KernelCall, Tensor, Value};

use crate::{GPU, PORTABLE, evaluate, vector};

fn softsign() -> Formula {
    Formula::new("softsign", &["x", "scale"], "scale * x / (1.0 + abs(x)) // A comment may end it.").unwrap()
}

fn ramp(shape: &[usize]) -> Tensor {
    Tensor::new(
        shape,
        (0..shape.iter().product()).map(|at: usize| (at * 7 % 11) as f32 / 4.0 - 1.2).collect::<Vec<_>>(),
    )
    .unwrap()
}

#[track_caller]
fn assert_near(got: &Tensor, expected: &Tensor, tolerance: f32) {
    let [got, expected] = [got, expected].map(|own| own.cast(DType::F32).to_vec::<f32>().unwrap());
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance), "{got:?} is not {expected:?}");
}

type Softsign = for<'g> fn(Value<'g>) -> Value<'g>;

#[test]
fn a_formula_fuses_wherever_a_built_in_function_does() {
    let (own, spelled): (Softsign, Softsign) =
        (|x| x.formula(softsign(), &[3.0.into()]), |x| x * 3.0 / (x.abs() + 1.0));
    let hosts: [for<'g> fn(Value<'g>, Softsign) -> Value<'g>; 5] = [
        |x, f| f(f(x + 1.0).exp()),
        |x, f| f(x.matmul(x.transpose(0, 1))).relu(),
        |x, f| f(x.slice(0, ..1).matmul(x.transpose(0, 1))),
        |x, f| f(x.softmax(-1)),
        |x, f| f(x.matmul(x.transpose(0, 1))).softmax(-1).matmul(x),
    ];
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 2e-2)] {
        let x = ramp(&[9, 12]).cast(dtype);
        for host in hosts {
            let g = Graph::new();
            g.output("y", host(g.input("x", dtype, x.shape()), own));
            let mut session = GPU.compile(g).unwrap();
            assert_eq!(session.plan(&[("x", &x)]).unwrap().dispatch_count(), 1);
            let expected = evaluate(&GPU, &[&x], |_, x| host(x[0], spelled));
            assert_near(&session.run(&[("x", &x)]).unwrap()["y"], &expected, tolerance);
        }
    }
}

#[test]
fn a_formula_of_constants_runs_on_the_device_and_broadcasts() {
    let got = evaluate(&PORTABLE, &[], |g, _| {
        let scales = g.constant(Tensor::new([2, 1], [1.0_f32, 10.0]).unwrap());
        g.constant(vector([1.0_f32, -3.0])).formula(softsign(), &[scales.into()])
    });
    assert_near(&got, &vector([0.5_f32, -0.75, 5.0, -7.5]), 1e-5);
}

/// Its bindings are out of order, and it counts on `arrayLength`.
fn differences() -> CustomKernel {
    let source = "
        struct Sizes { width: u32, shift: i32, scale: f32 }
        @group(0) @binding(7) var<storage, read> b: array<f32>;
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<storage, read> a: array<f32>;
        @group(0) @binding(3) var<uniform> sizes: Sizes;
        @compute @workgroup_size(4, 1)
        fn differences(@builtin(global_invocation_id) id: vec3u) {
            let at = id.z * sizes.width + id.x;
            if id.x < sizes.width {
                y[at] = sizes.scale * (a[at] - b[at % arrayLength(&b)]) + f32(sizes.shift);
            }
        }";
    CustomKernel::new("differences", source).unwrap()
}

fn subtract<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    let call = KernelCall::new(a.shape(), [a.dim(1).div_ceil(4), 1, a.dim(0)]).set_size("width", a.dim(1));
    a.graph().kernel(&differences(), &[a, b], &call.set("shift", -2).set("scale", 0.5).zeroed(false))
}

#[test]
fn a_kernel_takes_views_weights_and_what_the_passes_have_changed() {
    type Inputs = for<'g> fn(&'g Graph, Value<'g>) -> [Value<'g>; 2];
    let cases: [Inputs; 5] = [
        |_, x| [x, x.slice(0, ..1).slice(1, ..3)],
        |_, x| [x.transpose(0, 1).exp(), x.slice(0, 2..3).slice(1, ..3)],
        |g, _| [g.constant(ramp(&[5, 6])), g.constant(ramp(&[1, 3]))],
        // Siblings become views of one matmul.
        |g, x| [x.matmul(g.constant(ramp(&[9, 6]))), x.matmul(g.constant(ramp(&[9, 3]))).slice(0, ..1)],
        |g, x| {
            g.set_precision(tilewright::Precision::F16);
            let factor = x + 1.0;
            [factor, factor.matmul(g.constant(ramp(&[9, 3]))).slice(0, ..1)]
        },
    ];
    let x = ramp(&[6, 9]);
    for (gpu, inputs) in [&*GPU, &*PORTABLE].into_iter().flat_map(|gpu| cases.map(|own| (gpu, own))) {
        let [got, expected] = [true, false].map(|is_custom| {
            evaluate(gpu, &[&x], |g, x| {
                let [a, b] = inputs(g, x[0]);
                let tiled = b.broadcast_to([a.dim(1) / 3, 3]).reshape([a.dim(1)]);
                let y = if is_custom { subtract(a, b) } else { (a - tiled) * 0.5 - 2.0 };
                y.attention(y, y, &Attention::default()) + y
            })
        });
        assert_near(&got, &expected, 2e-2);
    }
}

#[test]
fn a_kernel_finds_zeros_each_run_and_cannot_leave_its_buffers() {
    let source = "
        @group(0) @binding(0) var<storage, read> at: array<u32>;
        @group(0) @binding(1) var<storage, read_write> counts: array<atomic<i32>>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            atomicAdd(&counts[at[id.x]], 1);
        }";
    let g = Graph::new();
    let (counter, at) = (CustomKernel::new("count", source).unwrap(), g.input("at", DType::U32, [4]));
    g.output("counts", g.kernel(&counter, &[at], &KernelCall::new([3], [4])));
    let mut session = GPU.compile(g).unwrap();
    let mut run = |at: [u32; 4]| session.run(&[("at", &vector(at))]).unwrap()["counts"].to_vec::<i32>().unwrap();
    assert_eq!(run([0, 0, 0, 2]), [3, 0, 1]);
    // Where a store that is out of bounds lands within the buffer is up to the device.
    assert!(run([1, 1, 1, 400_000_000])[1] >= 3);
    assert_eq!(run([1, 1, 2, 2]), [0, 2, 2]);
}

#[test]
fn mistakes_point_at_the_users_line() {
    let formulas =
        [(&["x"][..], "x +\n  y * 2.0"), (&["x"], "vec2f(x)"), (&["x"], "x +"), (&["fn"], "1.0"), (&[], "1.0")];
    let formulas =
        formulas.into_iter().chain([(&["x"][..], "x)); } fn other() -> f32 { return ((1.0"), (&["x"], "// Nothing.")]);
    let mut messages: Vec<Error> =
        formulas.map(|(names, text)| Formula::new("own", names, text).unwrap_err()).collect();

    let (y, main) =
        ("@group(0) @binding(0) var<storage, read_write> y: array<f32>;\n", "@compute @workgroup_size(1) fn main()");
    let kernels = [
        format!("\u{feff}{y}{main} {{\r\n\ty[0] = 1u;\r\n}}"),
        format!("{y}{main} {{ y[0] = sin(1.0 }}"),
        format!("{y}@group(1) @binding(0) var<storage> x: array<f32>;\n{main} {{}}"),
        format!("{y}@group(0) @binding(1) var<storage> x: array<vec3f>;\n{main} {{}}"),
        format!("{y}@group(0) @binding(1) var<storage, read_write> z: array<f32>;\n{main} {{}}"),
        format!("{y}@group(0) @binding(1) var<uniform> p: vec4f;\n{main} {{}}"),
        format!("{main} {{}}"),
        y.to_owned(),
    ];
    messages.extend(kernels.map(|source| CustomKernel::new("own.wgsl", &source).unwrap_err()));

    let sound = || KernelCall::new([4], [1]).set("width", 4).set("shift", 0).set("scale", 1);
    let many = KernelCall::new([4], [70_000]).set("width", 4).set("shift", 0).set("scale", 1);
    let calls = [KernelCall::new([4], [1]), sound().set("widht", 4), sound().set("width", -1), many];
    let calls =
        calls.map(|call| (call, DType::F32, 2)).into_iter().chain([(sound(), DType::I32, 2), (sound(), DType::F32, 1)]);
    for (call, dtype, count) in calls {
        let g = Graph::new();
        g.output("y", g.kernel(&differences(), &[g.input("x", dtype, [4]); 2][..count], &call));
        let x = vector([0.0_f32; 4]).cast(dtype);
        messages.push(PORTABLE.compile(g).and_then(|mut session| session.run(&[("x", &x)])).unwrap_err());
    }
    let text = messages.iter().map(Error::to_string).collect::<Vec<_>>().join("\n");
    let lines =
        text.split("custom.rs:").map(|part| part.trim_start_matches(|own: char| own.is_ascii_digit() || own == ':'));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("custom.rs"));
}

#[test]
fn a_kernel_that_the_device_refuses_leaves_it_usable() {
    let source = "
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(512) fn main() { y[0] = 1.0; }";
    let g = Graph::new();
    g.output("y", g.kernel(&CustomKernel::new("wide", source).unwrap(), &[], &KernelCall::new([1], [1])));
    let error = PORTABLE.compile(g).unwrap().run(&[]).unwrap_err();
    assert!(
        matches!(&error, Error::Shader { kernel, reason, .. } if kernel == "wide" && reason.contains("512")),
        "{error}"
    );
    assert_eq!(evaluate(&PORTABLE, &[&vector([2])], |_, x| x[0] + 1), vector([3]));
}

#[cfg(feature = "onnx")]
#[test]
fn a_model_with_unknown_operators_runs_once_they_are_registered() {
    use tilewright::{LoadOptions, OnnxModel};

    use crate::writer::{model, node};

    let nodes = [
        node("a = Squash x").with(7, "own").attribute("scale", 3),
        node("b = Less a x").with(7, "own"),
        node("c = Relu b").attribute("leak", 1),
        node("y = Neg c"),
    ];
    let model = OnnxModel::from_bytes(model(&["x 1 2"], &[], &nodes, "y 1 2")).unwrap();
    let options = LoadOptions::default().operator("own.Squash", |node| {
        let scale = node.int("scale")?.unwrap_or(1) as f32;
        Ok(vec![node.input(0)?.formula(softsign(), &[scale.into()])])
    });
    let refusal = |options: &LoadOptions| GPU.load_with(&model, options).unwrap_err().to_string();
    assert_eq!(refusal(&options), "ONNX data is not supported: it needs Relu with leak, own.Less");

    let options = options
        .operator("own.Less", |node| Ok(vec![subtract(node.input(0)?, node.input(1)?)]))
        .operator("Relu", |node| Ok(vec![node.input(0)?]))
        .operator("Neg", |node| Ok(vec![node.input(0)? * -10.0]));
    let x = Tensor::new([1, 2], [1.0_f32, -3.0]).unwrap();
    assert_near(
        &GPU.load_with(&model, &options).unwrap().run(&[("x", &x)]).unwrap()["y"],
        &vector([17.5_f32, 16.25]),
        1e-4,
    );

    let mistaken =
        options.operator("own.Squash", |node| Ok(vec![node.input(0)? * node.float("scale")?.unwrap_or(1.0)]));
    assert_eq!(refusal(&mistaken), r#"ONNX data: Squash node "/a" is invalid: its attribute scale must be a float"#);
}
