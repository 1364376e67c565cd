//! Models that are past a limit, or damaged. `benches/limits.py` measures how soon they are refused.

use tilewright::{DType, Error, Gpu, GpuOptions, Graph, OnnxModel, Tensor};

use crate::mutation::mutate;
use crate::writer::{Message, header, model, node, weight};
use crate::{GPU, vector};

fn check(bytes: Vec<u8>) -> tilewright::Result<OnnxModel> {
    OnnxModel::from_bytes(bytes).and_then(|model| model.validate().map(|()| model))
}

/// A model that calls the first of `count` functions, each of which calls the next twice.
fn doubling(count: usize, last: &str) -> Vec<u8> {
    let function = |number: usize| {
        let next = if number + 1 < count { format!("F{}", number + 1) } else { last.to_owned() };
        let nodes = [node(&format!("t = {next} x")), node(&format!("y = {next} t"))];
        Message::default().with(1, format!("F{number}")).with(4, "x").with(5, "y").all(7, nodes)
    };
    [model(&["x 2"], &[], &[node("y = F0 x")], "y 2"), Message::default().all(25, (0..count).map(function)).0].concat()
}

fn looping(trips: i64) -> Vec<u8> {
    let body = [node("again = Identity goes"), node("next = Neg last")];
    let nodes = [node("y = Loop trips yes x").subgraph("body", "trip goes last", &body, "again next")];
    model(&["x 2"], &[weight("trips", &Tensor::scalar(trips)), weight("yes", &Tensor::scalar(true))], &nodes, "y 2")
}

fn nested(depth: usize) -> Vec<u8> {
    let nest = |inner: Message, level: usize| {
        let branches = node(&format!("y{} = If yes", level + 1)).subgraph("else_branch", "", &[], "x");
        branches.subgraph("then_branch", "", &[inner], &format!("y{level}"))
    };
    let nodes = [(0..depth).fold(node("y0 = Neg x"), nest)];
    model(&["x 2"], &[weight("yes", &Tensor::scalar(true))], &nodes, &format!("y{depth} 2"))
}

#[test]
fn what_is_past_a_limit_is_refused_by_that_limit() {
    let relu = || model(&["x 2"], &[], &[node("y = Relu x")], "y 2");
    let with_empty =
        |field: u32, count: usize| Message::default().with(7, Message::default().with(field, "").0.repeat(count)).0;
    let sized =
        |operator: &str, shape: &[i64]| model(&["x 1"], &[weight("s", &vector(shape))], &[node(operator)], "y n");
    let (huge, inputs) =
        (header("w", &Tensor::scalar(0.0_f32)).int(1, 1 << 62), Vec::from_iter((0..4097).map(|n| format!("x{n} 1"))));
    let files = [
        model(&["x 1"], &[huge], &[node("y = Add x w")], "y 1"),
        sized("y = ConstantOfShape s", &[1 << 62]),
        sized("y = Expand x s", &[1 << 30, 1 << 30, 4]),
        sized("y = Reshape x s", &[1; 17]),
        [relu(), with_empty(1, 1_000_000)].concat(),
        [relu(), with_empty(11, 10_000_000)].concat(),
        model(&Vec::from_iter(inputs.iter().map(String::as_str)), &[], &[node("y = Relu x0")], "y 1"),
        doubling(29, "Neg"),
        doubling(2, "F0"),
        nested(31),
        looping(1 << 62),
    ];
    let errors = files.map(|file| check(file).unwrap_err());
    assert!(errors.iter().all(|error| matches!(error, Error::Unsupported { .. })), "{errors:#?}");
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));

    for (file, sign) in [(doubling(5, "Neg"), 1.0), (nested(30), -1.0), (looping(1001), -1.0)] {
        let mut session = GPU.load_with(&check(file).unwrap(), &Default::default()).unwrap();
        let outputs = session.run(&[("x", &vector([1.0_f32, 2.0]))]).unwrap();
        assert_eq!(outputs.into_iter().next().unwrap().1, vector([sign, 2.0 * sign]));
    }
}

/// Small models with many kinds of size, axis and index in them.
fn seeds() -> Vec<Vec<u8>> {
    let lists: [(&str, &[i64]); 5] =
        [("zero", &[0]), ("two", &[2]), ("last", &[-1]), ("flat", &[6, -1]), ("four", &[1, 1, 2, 1])];
    let mut weights = Vec::from(lists.map(|(name, values)| weight(name, &vector(values))));
    weights.push(weight("w", &Tensor::new([2, 2, 3, 3], [0.5_f32; 36]).unwrap()));
    let window = |text| node(text).ints("strides", &[2, 1]).ints("pads", &[1, 0, 1, 1]).ints("dilations", &[1, 1]);
    let nodes = [
        window("y = Conv x w").attribute("group", 1),
        window("y = ConvTranspose x w").ints("output_padding", &[1, 0]),
        window("y = MaxPool x").ints("kernel_shape", &[2, 3]).attribute("ceil_mode", 1),
        window("y = AveragePool x").ints("kernel_shape", &[2, 3]),
        node("y = Slice x zero two last two"),
        node("y = Reshape x flat"),
        node("y = Tile x four"),
        node("y = Resize x   four"),
        node("y = Gather x four").attribute("axis", 2),
        node("y = Transpose x").ints("perm", &[3, 0, 2, 1]),
        node("y z = TopK x two").attribute("axis", 2),
        node("y z = Split x").attribute("axis", 3).attribute("num_outputs", 2),
        node("y = ReduceMean x last").attribute("keepdims", 0),
        node("y = SpaceToDepth x").attribute("blocksize", 3),
        node("y = MatMul x x"),
    ];
    let singles = nodes.map(|node| model(&["x 1 2 3 3"], &weights, &[node], "y a b c d"));
    [singles.to_vec(), vec![doubling(3, "Neg"), nested(2), looping(3)]].concat()
}

#[test]
fn a_damaged_model_never_panics() {
    let mut rng = fastrand::Rng::with_seed(0);
    for seed in seeds() {
        check(seed.clone()).unwrap();
        let damaged = |_| (0..rng.u8(1..4)).fold(seed.clone(), |bytes, _| mutate(&bytes, &mut rng));
        let sound = (0..1000).map(damaged).filter(|bytes| check(bytes.clone()).is_ok()).count();
        assert!((10..990).contains(&sound), "{sound}");
        assert!((0..seed.len() - 4).all(|len| check(seed[..len].to_vec()).is_err()));
    }
}

#[test]
fn no_name_from_a_model_reaches_a_shader() {
    let folder = tempfile::tempdir().unwrap();
    let gpu = crate::kept(|| Gpu::with_options(&GpuOptions::default().dump_folder(folder.path())));
    let names = ["x", "w", "p", "at", "y"].map(|name| format!("{name}*/}}MARK\n#include{{{{"));
    let [x, w, p, at, y] = &names;
    let nodes = [format!("{p} = MatMul {x} {w}"), format!("{at} = ArgMax {p}"), format!("{y} = Gather {p} {at}")];
    let weights = [weight(w, &Tensor::new([2, 2], [1.0_f32; 4]).unwrap())];
    let file = model(&[&format!("{x} MARK 2")], &weights, &nodes.map(|own| node(&own)), &format!("{y} a b c"));
    let mut session = gpu.load_with(&check(file).unwrap(), &Default::default()).unwrap();
    let outputs = session.run(&[(x, &Tensor::new([1, 2], [1.0_f32, 2.0]).unwrap())]).unwrap();
    assert_eq!(outputs[y].as_slice::<f32>().unwrap(), [3.0; 4]);

    let paths = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let (shaders, plans): (Vec<_>, Vec<_>) = paths.partition(|path| path.extension().unwrap() == "wgsl");
    let is_marked = |path: &std::path::PathBuf| std::fs::read_to_string(path).unwrap().contains("MARK");
    assert!(shaders.len() >= 3 && !shaders.iter().any(is_marked) && plans.iter().all(is_marked));
}

#[test]
fn the_trips_of_a_loop_with_a_condition_share_their_plans_and_buffers() {
    let body = [
        "row = Gather rows trip",
        "next = Add last row",
        "each = Neg next",
        "top = ReduceMax next",
        "again = Less top bound",
    ];
    let nodes =
        [node("last_one y = Loop trips yes x").subgraph("body", "trip goes last", &body.map(node), "again next each")];
    let rows = Tensor::new([2000, 1], Vec::from_iter((0..2000).map(|row| (row % 2 * 2) as f32))).unwrap();
    let weights =
        [weight("trips", &Tensor::scalar(2000_i64)), weight("yes", &Tensor::scalar(true)), weight("rows", &rows)];
    let file = OnnxModel::from_bytes(model(&["x 1", "bound"], &weights, &nodes, "y n 1")).unwrap();
    let gpu = crate::fresh_gpu();
    let mut session = gpu.load_with(&file, &Default::default()).unwrap();
    let outputs = session.run(&[("x", &vector([0.0_f32])), ("bound", &Tensor::scalar(1000.0_f32))]).unwrap();
    let expected = Vec::from_iter((0..1000_u32).map(|trip| -((trip.div_ceil(2) * 2) as f32)));
    assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), expected);
    assert!(gpu.usage().allocations < 150, "{:?}", gpu.usage());
}

#[test]
fn each_link_of_a_chain_of_constants_is_computed_once() {
    let (gpu, g) = (crate::fresh_gpu(), Graph::new());
    let (x, step) = (g.input("x", DType::F32, [5000]), g.constant(vector(vec![1.0_f32; 5000])));
    let links = std::iter::successors(Some(step), |&link| Some(link + step));
    g.output("y", links.take(100).fold(x, |sum, link| sum + x * (link * 2.0)));
    let outputs = gpu.compile(g).unwrap().run(&[("x", &vector(vec![1.0_f32; 5000]))]).unwrap();
    assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [10_101.0; 5000]);
    // A plan for each link would have uniforms and an upload of its own.
    assert!(gpu.usage().allocations < 150, "{:?}", gpu.usage());
}

#[test]
fn old_plans_give_up_the_weights_that_only_they_hold() {
    let gpu = crate::fresh_gpu();
    let mut session = gpu.compile_source(|request| {
        let (g, shape) = (Graph::new(), request.shape("x")?);
        let table = g.constant(vector(vec![shape[0] as f32; 4 << 20]));
        g.output("y", table.gather(0, g.input("x", DType::I32, shape)));
        Ok(g)
    });
    for len in 1..=16 {
        assert_eq!(session.run(&[("x", &vector(vec![7; len]))]).unwrap()["y"], vector(vec![len as f32; len]));
    }
    assert!(gpu.usage().bytes < 7 * (16 << 20), "{:?}", gpu.usage());
}

#[test]
fn weights_that_share_some_work_are_not_all_made_at_once() {
    let (gpu, g, len) = (crate::fresh_gpu(), Graph::new(), 1 << 20);
    let (x, scale) = (g.input("x", DType::F32, [len]), g.constant(vector(vec![0.0_f32; len])).exp());
    g.output("y", (0..12).fold(x, |sum, _| sum + x * (g.constant(vector(vec![1.0_f32; len])) * scale)));
    let outputs = gpu.compile(g).unwrap().run(&[("x", &vector(vec![1.0_f32; len]))]).unwrap();
    assert!(outputs["y"] == vector(vec![13.0_f32; len]));
    assert!(gpu.usage().peak_bytes < 20 * 4 * len as u64, "{:?}", gpu.usage());
}
