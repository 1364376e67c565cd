//! Copies between devices, collectives, and their faults.

use std::sync::LazyLock;

use tilewright::{DType, DeviceTensor, Error, Gpu, GpuOptions, Graph, Group, ReduceOp, Tensor};

use crate::app::App;
use crate::{GPU, PORTABLE, fresh_gpu, kept, vector};

/// The second is at WebGPU's limits. `TILEWRIGHT_OTHER_ADAPTER` puts it on another adapter.
pub static PAIR: LazyLock<Group> = LazyLock::new(|| {
    let other = |name| kept(|| Gpu::with_options(&GpuOptions::default().adapter(name)));
    Group::new([GPU.clone(), std::env::var("TILEWRIGHT_OTHER_ADAPTER").map_or_else(|_| PORTABLE.clone(), other)])
        .unwrap()
});
pub static TRIO: LazyLock<Group> = LazyLock::new(|| Group::new([PAIR.gpus(), &[fresh_gpu()]].concat()).unwrap());

fn spread(group: &Group, make: impl Fn(usize) -> Tensor) -> Vec<DeviceTensor> {
    group.gpus().iter().enumerate().map(|(rank, gpu)| gpu.upload(&make(rank)).unwrap()).collect()
}

fn floats(tensors: &[DeviceTensor]) -> Vec<Vec<f32>> {
    tensors.iter().map(|own| own.read().unwrap().cast(DType::F32).to_vec().unwrap()).collect()
}

#[test]
fn a_copy_has_the_same_elements_in_each_dtype_and_size() {
    use DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
    let dtypes = [F64, F32, F16, BF16, I8, U8, I32, U32, I64, Bool];
    // The last is several chunks, and past one binding at WebGPU's limits.
    for (dtype, len) in
        dtypes.into_iter().flat_map(|own| [(own, 0), (own, 1), (own, 1001)]).chain([(I32, (32 << 20) + 77)])
    {
        let tensor =
            vector(Vec::from_iter((0..len).map(|place| if len > 1001 { place } else { place % 101 }))).cast(dtype);
        let there = GPU.upload(&tensor).unwrap().copy_to(&PAIR.gpus()[1]).unwrap();
        for copy in [there.copy_to(&GPU).unwrap(), there].map(|own| own.read().unwrap()) {
            assert!(
                (copy.dtype(), copy.shape(), copy.as_bytes()) == (dtype, tensor.shape(), tensor.as_bytes()),
                "{tensor:?}"
            );
        }
    }
}

#[test]
fn a_queued_run_takes_another_devices_output_or_its_error() {
    let [mut first, mut second] = [0, 1].map(|rank| {
        let g = Graph::new();
        g.output("y", (g.arange(4) * 3).gather(0, g.input("x", DType::I32, [2])));
        PAIR.gpus()[rank].compile(g).unwrap()
    });
    for (x, expected) in [([1, 0], Some([9, 0])), ([7, 0], None), ([0, 1], Some([0, 9]))] {
        let before = first.queue(&[("x", &vector(x))]).unwrap();
        let after = second.queue_after(&[], &[("x", &before, "y")]).and_then(|own| own.wait());
        assert_eq!(after.ok().map(|own| own["y"].to_vec::<i32>().unwrap()), expected.map(Vec::from));
        assert_eq!(before.wait().is_ok(), expected.is_some());
    }
}

#[test]
fn staging_buffers_are_kept() {
    let [from, to] = [fresh_gpu(), fresh_gpu()];
    let tensor = from.upload(&vector(vec![1.0_f32; 6 << 20])).unwrap();
    let allocations =
        [(); 3].map(|()| tensor.copy_to(&to).map(|_| [&from, &to].map(|own| own.usage().allocations)).unwrap());
    assert_eq!(allocations[2], [allocations[0][0], allocations[0][1] + 2]);
}

#[test]
fn each_collective_gives_what_the_host_does() {
    let rows = |rank: usize| Vec::from_iter((0..8).map(|place| ((place * 7 + rank * 3) % 5) as f32 - 2.0));
    let all = spread(&TRIO, |rank| Tensor::new([4, 2], rows(rank)).unwrap());
    type Join = fn(f32, f32) -> f32;
    let ops: [(_, Join); 3] = [(ReduceOp::Sum, |a, b| a + b), (ReduceOp::Max, f32::max), (ReduceOp::Min, f32::min)];
    for (op, join) in ops {
        let expected = Vec::from_iter((0..8).map(|place| (0..3).map(|rank| rows(rank)[place]).reduce(join).unwrap()));
        assert_eq!(floats(&TRIO.all_reduce(&all, op).unwrap()), [&expected[..]; 3]);
        assert_eq!(floats(&[TRIO.reduce(&all, op, 2).unwrap()]), [&expected[..]]);
        assert_eq!(floats(&TRIO.reduce_scatter(&all, op).unwrap()), [&expected[..4], &expected[4..6], &expected[6..]]);
    }
    assert_eq!(floats(&TRIO.broadcast(&all[1]).unwrap()), [&rows(1)[..]; 3]);
    assert_eq!(floats(&TRIO.all_gather(&all).unwrap()), [&[0, 1, 2].map(rows).concat()[..]; 3]);
    for tensor in [all[2].clone(), GPU.upload(&vector([5_i64, 6])).unwrap()] {
        let again = TRIO.gather(&TRIO.scatter(&tensor).unwrap(), 1).unwrap();
        assert_eq!((again.shape().to_vec(), floats(&[again])), (tensor.shape().to_vec(), floats(&[tensor])));
    }
    // Their sum is past the range of f16.
    let halves = spread(&TRIO, |rank| vector([30_000.0 + 96.0 * rank as f32]).cast(DType::F16));
    assert_eq!(floats(&TRIO.all_reduce(&halves, ReduceOp::Mean).unwrap()), [[30_096.0]; 3]);
    assert!(TRIO.traffic().bytes > 0);
}

#[test]
fn a_sum_is_in_the_order_of_the_ranks_on_every_member() {
    let term = |rank: usize, place: usize| (place as f32 + 0.1).powi(rank as i32 + 1) * [1e-3, -7.0, 1e-2][rank];
    let all = spread(&TRIO, |rank| vector(Vec::from_iter((0..3001).map(|place| term(rank, place)))));
    let expected = Vec::from_iter((0..3001).map(|place| term(0, place) + term(1, place) + term(2, place)));
    assert!(floats(&TRIO.all_reduce(&all, ReduceOp::Sum).unwrap()) == [&expected[..]; 3]);
}

#[test]
fn mistakes_and_faults_are_named() {
    let (all, sum) = (spread(&PAIR, |rank| vector(vec![1; rank + 1])), ReduceOp::Sum);
    let (scalars, stranger) = (spread(&PAIR, |_| Tensor::scalar(1)), TRIO.gpus()[2].upload(&vector([1])).unwrap());
    let mistakes = [
        (Group::new([GPU.clone(), GPU.clone()]).unwrap_err(), "each only once"),
        (PAIR.all_reduce(&all, sum).unwrap_err(), "[2]) does not go with"),
        (PAIR.all_reduce(&[all[1].clone(), all[0].clone()], sum).unwrap_err(), "in their order"),
        (PAIR.all_reduce(&scalars, ReduceOp::Mean).unwrap_err(), "takes floats"),
        (PAIR.gather(&all, 2).unwrap_err(), "has 2 members"),
        (PAIR.all_gather(&scalars).unwrap_err(), "no axis"),
        (PAIR.scatter(&scalars[0]).unwrap_err(), "no axis"),
        (PAIR.broadcast(&stranger).unwrap_err(), "not of this group"),
    ];
    for (error, cause) in mistakes {
        assert!(matches!(error, Error::Input { .. }) && error.to_string().contains(cause), "{error}");
    }

    let (app, small) = (App::plain(), kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(1 << 16))));
    let group = Group::new([GPU.clone(), small, app.gpu.clone()]).unwrap();
    let error = group.broadcast(&GPU.upload(&vector(vec![0; 1 << 16])).unwrap()).unwrap_err();
    assert!(matches!(error, Error::OverBudget { .. }) && error.to_string().contains("device 1 ("), "{error}");
    let all = spread(&group, |_| vector([1]));
    group.all_reduce(&all, sum).unwrap();
    app.device.destroy();
    for error in [group.all_reduce(&all, sum).unwrap_err(), group.broadcast(&all[0]).unwrap_err()] {
        assert!(error.to_string().contains("device 2 ("), "{error}");
    }
}
