//! Drivers whose optional features are broken, made by tampering with the shaders that they get.

use std::path::Path;
use std::sync::Mutex;

use pollster::block_on;

use crate::kernels::{Capabilities, Feature};
use crate::runtime::gpu::Tamper;
use crate::{DType, Gpu, GpuOptions, Graph, Tensor, Value};

/// One at a time, and none is closed: NVIDIA's driver can hang when threads do those at once.
fn open(options: &GpuOptions, change: fn(Capabilities) -> Capabilities) -> Gpu {
    static OPENED: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
    OPENED.lock().unwrap().push_mut(block_on(Gpu::pretending(options, change)).unwrap()).clone()
}

fn faulty(folder: &Path, tamper: Tamper) -> Gpu {
    let gpu = open(&GpuOptions::default().tuning_folder(folder), |own| own);
    gpu.tamper(tamper);
    gpu
}

/// Those that are off only because they need another are left out.
fn turned_off(gpu: &Gpu) -> Vec<String> {
    let own = gpu.adapter().turned_off.iter().filter(|(_, reason)| !reason.starts_with("it needs"));
    own.map(|(feature, reason)| format!("{feature}: {reason}")).collect()
}

fn run(gpu: &Gpu, x: &Tensor, build: fn(Value<'_>) -> Value<'_>) -> Tensor {
    let g = Graph::new();
    g.output("y", build(g.input("x", x.dtype(), x.shape())).cast(DType::F32));
    gpu.compile(g).unwrap().run(&[("x", x)]).unwrap()["y"].clone()
}

/// It takes f16 and subgroups.
fn sums_rightly(gpu: &Gpu) {
    let x = Tensor::new([64], Vec::from_iter((0..64_u8).map(f32::from))).unwrap().cast(DType::F16);
    assert_eq!(run(gpu, &x, |x| x.sum(0)), Tensor::scalar(2016.0_f32));
}

/// It takes cooperative matrices.
fn multiplies_rightly(gpu: &Gpu) {
    let x = Tensor::new([64, 64], vec![0.5_f32; 4096]).unwrap().cast(DType::F16);
    assert_eq!(run(gpu, &x, |x| x.matmul(x)).as_slice::<f32>().unwrap(), [16.0; 4096]);
}

/// A wrong answer turns the feature off before any result has it, and the next process needs no test.
fn is_found_out(feature: Feature, tamper: Tamper, work: fn(&Gpu)) {
    let (folder, verdict) = (tempfile::tempdir().unwrap(), [format!("{feature}: its test gave a wrong answer")]);
    let gpu = faulty(folder.path(), tamper);
    assert!(gpu.capabilities().has(feature), "{:?}", gpu.adapter());
    work(&gpu);
    assert_eq!(turned_off(&gpu), verdict);
    assert!(!gpu.adapter().features.contains(&feature.name()));
    assert_eq!(turned_off(&faulty(folder.path(), |_, text| text)), verdict);
}

#[test]
fn subgroups_in_another_order_are_found_out() {
    is_found_out(Feature::Subgroups, |_, text| text.replace("subgroupShuffleXor", "subgroupShuffle"), sums_rightly);
}

#[test]
fn wrong_f16_is_found_out() {
    let tamper: Tamper = |shader, text| match shader.uses(Feature::F16) {
        true => text.replace("return f32(", "return 1.0 + f32("),
        false => text,
    };
    is_found_out(Feature::F16, tamper, sums_rightly);
}

#[test]
fn f16_arithmetic_that_hides_an_overflow_is_found_out() {
    let gpu = open(&GpuOptions::default(), |own| Capabilities { f16_arithmetic: true, cooperative: None, ..own });
    gpu.tamper(|_, text| text.replace("f32(pair.x + pair.y)", "min(65504.0, f32(pair.x + pair.y))"));
    let sums = run(&gpu, &Tensor::new([64, 64], vec![300.0_f32; 4096]).unwrap(), |x| {
        x.graph().set_precision(crate::Precision::F16);
        x.matmul(x)
    });
    assert_eq!(sums.as_slice::<f32>().unwrap(), [300.0 * 300.0 * 64.0; 4096]);
    assert_eq!(turned_off(&gpu), ["f16-arithmetic: its test gave a wrong answer"]);
}

#[test]
fn wrong_integer_dots_are_found_out() {
    let gpu = open(&GpuOptions::default(), |own| Capabilities { integer_dots: true, cooperative: None, ..own });
    gpu.tamper(|_, text| text.replace("dot4I8Packed(", "1 + dot4I8Packed("));
    let sums = run(&gpu, &Tensor::new([5, 32], vec![2.0_f32; 160]).unwrap(), |x| {
        let weight = crate::Constant::from(Tensor::new([8, 32], vec![127.0_f32; 256]).unwrap());
        x.graph().set_precision(crate::Precision::F16);
        x.matmul(x.graph().constant(weight.pack(crate::Format::Q8_0).unwrap()).transpose(0, 1))
    });
    assert_eq!(sums.as_slice::<f32>().unwrap(), [2.0 * 127.0 * 32.0; 40]);
    assert_eq!(turned_off(&gpu), ["integer-dots: its test gave a wrong answer"]);
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn wrong_cooperative_matrices_are_found_out() {
    is_found_out(
        Feature::Cooperative,
        |_, text| text.replace("coopLoadT<MatrixA>", "coopLoad<MatrixA>"),
        multiplies_rightly,
    );
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn cooperative_matrices_that_do_not_compile_are_given_up() {
    let folder = tempfile::tempdir().unwrap();
    let gpu =
        faulty(folder.path(), |own, text| if own.template.name == "matmul_cooperative" { "?".into() } else { text });
    multiplies_rightly(&gpu);
    assert_eq!(turned_off(&gpu), ["cooperative-matrix: the matmul_cooperative shader did not compile with it"]);
}

#[test]
fn a_feature_that_the_driver_refuses_is_given_up() {
    let gpu = open(&GpuOptions::default().portable(true), |own| Capabilities { f16: true, int64: true, ..own });
    sums_rightly(&gpu);
    let noise = |gpu| run(gpu, &Tensor::scalar(0.0_f32), |x| x + x.graph().random(7).uniform([8]));
    assert_eq!(noise(&gpu), noise(super::devices::Profile::Wide.gpu()));
    assert_eq!(turned_off(&gpu), ["f16: its test did not compile", "int64: the map shader did not compile with it"]);
}

#[test]
fn a_shader_that_is_refused_in_any_form_costs_no_feature() {
    let (folder, g) = (tempfile::tempdir().unwrap(), Graph::new());
    let gpu = faulty(folder.path(), |own, text| if own.template.name == "reduce" { "?".into() } else { text });
    g.output("y", g.state("x", DType::F16, [64]).sum(0));
    assert!(matches!(gpu.compile(g).unwrap().run(&[]), Err(crate::Error::Shader { .. })));
    assert_eq!(gpu.adapter().turned_off, []);
}

#[test]
fn tensors_and_state_outlive_the_loss_of_f16() {
    let folder = tempfile::tempdir().unwrap();
    let gpu =
        faulty(
            folder.path(),
            |own, text| {
                if own.template.name == "reduce" && own.uses(Feature::F16) { "?".into() } else { text }
            },
        );
    let (g, half) = (Graph::new(), |values: [f32; 3]| Tensor::new([3], values).unwrap().cast(DType::F16));
    g.assign("total", g.state("total", DType::F16, [3]) + g.input("x", DType::F16, [3]));
    let (mut session, x) = (gpu.compile(g).unwrap(), gpu.upload(&half([1.0, 2.0, 3.0])).unwrap());
    session.run(&[("x", &x)]).unwrap();
    sums_rightly(&gpu);
    assert_eq!(turned_off(&gpu), ["f16: the reduce shader did not compile with it"]);
    let widened = gpu.upload(&half([1.0, 2.0, 3.0])).unwrap();
    assert!(crate::wgpu31::buffer(&widened).is_err(), "an app would read it as f16");
    session.run(&[("x", &x)]).unwrap();
    assert_eq!(session.state().get("total").unwrap(), half([2.0, 4.0, 6.0]));
}

#[test]
fn a_verdict_holds_for_one_driver_and_spares_the_tunings_of_another() {
    let folder = tempfile::tempdir().unwrap();
    faulty(folder.path(), |_, text| text).prove_features().unwrap();
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let (kept, text) = (std::fs::read_to_string(&file).unwrap(), || std::fs::read_to_string(&file).unwrap());
    assert!(kept.contains("feature f16\tworks\n"), "{kept}");
    let prove_with = |stored: &str, tamper: Tamper| {
        std::fs::write(&file, stored).unwrap();
        let gpu = faulty(folder.path(), tamper);
        gpu.prove_features().unwrap();
        assert_eq!(gpu.adapter().turned_off, []);
        gpu
    };
    let driver = format!("{:?}", prove_with(&kept, |_, _| panic!("it was tested again")).adapter().driver);
    let older = kept.replace(&driver, "\"an older driver\"").replace("works", "broken");
    prove_with(&older, |_, text| text);
    assert_eq!(text(), kept);
    let tuned = older.replace("end\n", "device\t8 units, small tiles\nend\n");
    prove_with(&tuned, |_, text| text);
    assert_eq!(text(), tuned);
}
