//! What happens at a device's limits, and when it fails.

use pollster::block_on;

use super::devices::Profile;
use super::harness::{poisoned, read};
use crate::{DType, Error, Gpu, GpuOptions, Graph, Tensor};

fn scaling(gpu: &Gpu, dtype: DType) -> impl FnMut() -> crate::Result<()> + use<> {
    let g = Graph::new();
    g.output("y", g.input("x", dtype, []) * g.constant(Tensor::new([2], [2.0_f32, 4.0]).unwrap().cast(dtype)));
    let mut session = gpu.compile(g).unwrap();
    move || {
        let outputs = session.run(&[("x", &Tensor::scalar(1.5_f32).cast(dtype))])?;
        assert_eq!(outputs["y"].cast(DType::F32), Tensor::new([2], [3.0_f32, 6.0])?);
        Ok(())
    }
}

#[test]
fn a_lost_device_is_an_error_and_a_new_one_works() {
    let gpu = Gpu::new().unwrap();
    let (mut warm, x) = (scaling(&gpu, DType::F32), gpu.upload(&Tensor::scalar(1)).unwrap());
    warm().unwrap();
    gpu.lose();
    for outcome in
        [warm(), warm(), scaling(&gpu, DType::F16)(), x.read().map(drop), gpu.zeros(DType::I32, []).map(drop)]
    {
        assert!(matches!(outcome, Err(Error::DeviceLost { .. })), "{outcome:?}");
    }
    scaling(&Gpu::new().unwrap(), DType::F32)().unwrap();
}

#[test]
fn a_shader_that_the_device_rejects_is_an_error_and_others_still_run() {
    let gpu = Gpu::with_options(&GpuOptions::default().portable(true)).unwrap();
    gpu.tamper(|_, text| if text.contains("fit_bf16") { "broken".into() } else { text });
    let mut rejected = scaling(&gpu, DType::BF16);
    for outcome in [rejected(), rejected()] {
        assert!(matches!(&outcome, Err(Error::Shader { kernel, .. }) if kernel == "map"), "{outcome:?}");
    }
    scaling(&gpu, DType::F32)().unwrap();
}

#[test]
fn what_cannot_be_split_is_refused_by_name() {
    let refusal = |build: fn(&Graph)| {
        let g = Graph::new();
        build(&g);
        let error = Profile::Cramped.gpu().compile(g).unwrap().run(&[]).unwrap_err();
        assert!(matches!(error, Error::Unsupported { .. }), "{error}");
        error.to_string()
    };
    let sorted = |g: &Graph| g.output("y", g.state("s", DType::F32, [5000]).argsort(0));
    assert!(refusal(sorted).contains("which holds 4096 elements here"));
    let long = |g: &Graph| g.output("y", g.constant(Tensor::new([5000], vec![0; 5000]).unwrap()).argmax(0));
    assert!(refusal(long).contains("an input of shape [5000] must fit"));
}

#[test]
fn a_tensor_in_several_buffers_stays_on_the_device() {
    let (gpu, g) = (Profile::Cramped.gpu(), Graph::new());
    g.output("y", g.input("x", DType::I64, [3, 3001]) + 1);
    let mut session = gpu.compile(g).unwrap();
    let x = gpu.upload(&Tensor::new([3, 3001], Vec::from_iter(0..9003_i64)).unwrap()).unwrap();
    let once = session.run_on_device(&[("x", &x)]).unwrap();
    let twice = session.run_on_device(&[("x", &once["y"])]).unwrap();
    assert_eq!(twice["y"].read().unwrap().as_slice::<i64>().unwrap(), Vec::from_iter(2..9005));
}

#[test]
fn a_bad_index_is_found_in_a_table_of_several_buffers() {
    let g = Graph::new();
    let table = g.constant(Tensor::new([9000], vec![1.0_f32; 9000]).unwrap());
    g.output("y", table.gather(0, g.input("at", DType::I32, [])));
    let mut session = Profile::Cramped.gpu().compile(g).unwrap();
    assert!(session.run(&[("at", &Tensor::scalar(8999))]).is_ok());
    assert!(matches!(session.run(&[("at", &Tensor::scalar(9000))]), Err(Error::Data { .. })));
}

#[test]
fn an_update_in_place_stays_inside_its_state() {
    let (gpu, g) = (Profile::Wide.gpu(), Graph::new());
    let block = g.constant(Tensor::new([2, 2], [1, 2, 3, 4]).unwrap());
    g.assign("s", g.state("s", DType::I32, [2, 3]).update(1, g.input("at", DType::I64, []), block));
    let (mut session, state) = (gpu.compile(g).unwrap(), block_on(poisoned(gpu, 24)));
    session.state().set("s", Tensor::new([2, 3], [0; 6]).unwrap()).unwrap();
    session.state().replace_buffer("s", state.clone());
    for at in [1_i64, 2, 5, -1, 1 << 32] {
        assert_eq!(session.run(&[("at", &Tensor::scalar(at))]).is_ok(), at == 1);
        let words: Vec<i32> = bytemuck::pod_collect_to_vec(&block_on(read(gpu, &state)));
        assert!(words[..6] == [-1, 1, 2, -1, 3, 4] && words[6..].iter().all(|&word| word == -1), "{at}: {words:?}");
    }
}

#[test]
fn half_precision_leaves_a_state_in_its_own_dtype() {
    let g = Graph::new();
    g.set_precision(crate::Precision::F16);
    let row = |value: f32| g.constant(Tensor::new([1, 2], [value; 2]).unwrap());
    let at = g.input("at", DType::I32, []);
    let half_filled = g.state("s", DType::F32, [2, 2]).update(0, at, row(1.0));
    g.output("y", g.input("x", DType::F32, [1, 2]).matmul(half_filled));
    g.assign("s", half_filled.update(0, at + 1, row(3.0)));
    let (mut session, x) = (Profile::Wide.gpu().compile(g).unwrap(), Tensor::new([1, 2], [1.0_f32; 2]).unwrap());
    for sum in [1.0, 4.0] {
        let outputs = session.run(&[("at", &Tensor::scalar(0)), ("x", &x)]).unwrap();
        assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [sum; 2]);
    }
}
