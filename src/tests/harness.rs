//! Runs a graph on a device and on the reference, and compares them.

use crate::compile::{PASSES, Pass, Place, plan};
use crate::ir::Program;
use crate::kernels::{Capabilities, Choices, Feature, Schedule, lower};
use crate::runtime::gpu::{Buffer, Purpose, Recording};
use crate::tensor::Scalar;
use crate::{Constant, DType, Format, Gpu, Graph, Input, Tensor, Value};

/// How to make one argument of a case.
#[derive(Clone)]
pub(super) struct Argument {
    dtype: DType,
    shape: Vec<usize>,
    values: Values,
    is_weight: bool,
    format: Option<Format>,
}

#[derive(Clone)]
enum Values {
    Between(f64, f64),
    /// From -2 to 2.
    Whole,
    Listed(Vec<Scalar>),
}

/// Random values around zero.
pub(super) fn random(dtype: DType, shape: impl AsRef<[usize]>) -> Argument {
    let values = match dtype {
        _ if dtype.is_float() => Values::Between(-2.0, 2.0),
        DType::Bool => Values::Between(0.0, 2.0),
        DType::U8 => Values::Between(0.0, 256.0),
        DType::U32 => Values::Between(0.0, 100.0),
        _ => Values::Between(-100.0, 100.0),
    };
    Argument { dtype, shape: shape.as_ref().to_vec(), values, is_weight: false, format: None }
}

/// A vector of exactly these values.
pub(super) fn listed(dtype: DType, values: impl IntoIterator<Item = Scalar>) -> Argument {
    let values: Vec<Scalar> = values.into_iter().collect();
    Argument { dtype, shape: vec![values.len()], values: Values::Listed(values), is_weight: false, format: None }
}

/// A weight of random bytes, in blocks whose largest value is near 1.
pub(super) fn packed(format: Format, shape: impl AsRef<[usize]>) -> Argument {
    Argument { format: Some(format), ..random(DType::F32, shape).weight() }
}

fn random_blocks(format: Format, shape: &[usize], rng: &mut fastrand::Rng) -> Constant {
    let blocks = std::iter::repeat_with(|| (0..format.block_bytes()).map(|_| rng.u8(..)).collect::<Vec<u8>>());
    let is_tame = |block: &Vec<u8>| {
        let values = format.decode(block);
        values.iter().all(|value| value.abs() < 4.0) && values.iter().any(|value| value.abs() > 0.25)
    };
    // Tame blocks are rare, so a few are used again, in an order that does not repeat.
    let (tame, count): (Vec<_>, usize) = (blocks.filter(is_tame).take(200).collect(), shape.iter().product());
    let bytes: Vec<u8> = (0..count / format.block_len()).flat_map(|_| &tame[rng.usize(..200)]).copied().collect();
    Constant::from_blocks(format, shape, bytes).unwrap()
}

impl Argument {
    pub fn between(self, low: f64, high: f64) -> Self {
        Self { values: Values::Between(low, high), ..self }
    }

    /// Small whole numbers, so that many tie.
    pub fn whole(self) -> Self {
        Self { values: Values::Whole, ..self }
    }

    /// Makes it a constant of the graph, rather than an input.
    pub fn weight(self) -> Self {
        Self { is_weight: true, ..self }
    }

    fn tensor(&self, rng: &mut fastrand::Rng) -> Tensor {
        let value = |index: usize| match &self.values {
            Values::Listed(values) => values[index],
            Values::Whole => Scalar::Float(rng.i8(-2..=2).into()),
            Values::Between(low, high) if self.dtype.is_float() => Scalar::Float(low + (high - low) * rng.f64()),
            Values::Between(low, high) => Scalar::Int(rng.i64(*low as i64..*high as i64)),
        };
        Tensor::from_scalars(self.dtype, &self.shape, (0..self.shape.iter().product()).map(value))
    }
}

type Build = dyn for<'g> Fn(&'g Graph, &[Value<'g>]) -> Vec<Value<'g>> + Send + Sync;

pub(super) struct Case {
    pub name: String,
    arguments: Vec<Argument>,
    build: Box<Build>,
    /// The error allowed in an f32, as a share of its size plus the floor.
    tolerance: f64,
    /// The same, if it is more, on a device with cooperative matrices.
    tolerance_on_tensor_cores: f64,
    /// None for the root mean square of the output, which is what a sum's rounding follows.
    floor: Option<f64>,
    /// Whether it is too large to run with bindings of a few kilobytes.
    pub is_large: bool,
}

impl Case {
    pub fn with_outputs(
        name: impl Into<String>,
        arguments: impl Into<Vec<Argument>>,
        build: impl for<'g> Fn(&'g Graph, &[Value<'g>]) -> Vec<Value<'g>> + Send + Sync + 'static,
    ) -> Self {
        let (name, arguments) = (name.into(), arguments.into());
        let is_large = arguments.iter().any(|argument| argument.shape.iter().product::<usize>() > 120_000);
        Self {
            name,
            arguments,
            build: Box::new(build),
            tolerance: 1e-5,
            tolerance_on_tensor_cores: 0.0,
            floor: None,
            is_large,
        }
    }

    /// Holds each element to its own size, down to `floor`.
    pub fn down_to(self, floor: f64) -> Self {
        Self { floor: Some(floor), ..self }
    }

    pub fn large(self) -> Self {
        Self { is_large: true, ..self }
    }

    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    pub fn within_on_tensor_cores(self, tolerance_on_tensor_cores: f64) -> Self {
        Self { tolerance_on_tensor_cores, ..self }
    }

    pub fn exact(self) -> Self {
        self.within(0.0)
    }

    /// The graph, and its inputs by name.
    pub fn graph(&self) -> (Graph, Vec<(String, Tensor)>) {
        let (g, mut rng, mut inputs) = (Graph::new(), fastrand::Rng::with_seed(7), Vec::new());
        let mut values = Vec::new();
        for (index, argument) in self.arguments.iter().enumerate() {
            let (name, tensor) = (format!("x{index}"), argument.tensor(&mut rng));
            values.push(if let Some(format) = argument.format {
                g.constant(random_blocks(format, &argument.shape, &mut rng))
            } else if argument.is_weight {
                g.constant(&tensor)
            } else {
                g.input(&name, tensor.dtype(), tensor.shape())
            });
            inputs.extend((!argument.is_weight).then_some((name, tensor)));
        }
        for (index, value) in (self.build)(&g, &values).into_iter().enumerate() {
            g.output(&format!("y{index}"), value);
        }
        (g, inputs)
    }

    fn program(&self) -> Program {
        self.graph().0.finish().unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    pub fn schedule(&self) -> Schedule {
        lower(&self.program()).unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    pub async fn check(&self, gpu: &Gpu) -> Result<(), String> {
        self.check_with(gpu, &PASSES, None).await
    }

    /// The device's capabilities, with each choice that a tuning can make for this case.
    pub fn trials(&self, device: &Capabilities) -> impl Iterator<Item = Capabilities> {
        let dispatches = plan(self.schedule(), &PASSES, device).unwrap().dispatches;
        let ways = dispatches.iter().filter_map(|dispatch| Some(dispatch.decision.as_ref()?.ways)).max().unwrap();
        (0..ways).map(|place| Capabilities { choices: Choices::Trial(place), ..device.clone() })
    }

    pub async fn check_with(&self, gpu: &Gpu, passes: &[Pass], trial: Option<Capabilities>) -> Result<(), String> {
        let (graph, tensors) = self.graph();
        let failed = |reason: String| format!("{}: {reason}", self.name);
        let inputs: Vec<(&str, &dyn Input)> =
            tensors.iter().map(|(name, tensor)| (name.as_str(), tensor as _)).collect();
        let mut session = gpu.compile(graph).map_err(|error| failed(error.to_string()))?;
        let preparer = &mut session.executor.get().await.preparer;
        (preparer.passes, preparer.trial) = (passes.to_vec(), trial);
        let plan = session.plan_async(&inputs).await.map_err(|error| failed(error.to_string()))?.clone();

        let mut needs: Vec<(Place, u64)> =
            plan.scratch.iter().enumerate().map(|(slot, &bytes)| (Place::Scratch(slot), bytes)).collect();
        for (index, input) in plan.inputs.iter().enumerate() {
            let pieces = input.data_bytes().enumerate();
            needs.extend(pieces.map(|(piece, bytes)| (Place::Input { index, piece }, bytes.next_multiple_of(4))));
        }
        for (index, output) in plan.outputs.iter().enumerate() {
            needs.extend(output.data_bytes().enumerate().map(|(piece, bytes)| (Place::Output { index, piece }, bytes)));
        }
        let mut guarded = Vec::new();
        for &(_, bytes) in &needs {
            guarded.push(poisoned(gpu, bytes).await);
        }
        session
            .executor
            .get()
            .await
            .pool
            .tensors
            .extend(needs.iter().map(|&(place, _)| place).zip(guarded.iter().cloned()));
        let outputs = session.run_async(&inputs).await.map_err(|error| failed(error.to_string()))?;
        // That would hide a fault of our own.
        if let [(feature, reason), ..] = &gpu.adapter().turned_off[..] {
            return Err(failed(format!("{feature} is turned off: {reason}")));
        }
        for ((place, bytes), buffer) in needs.iter().zip(&guarded) {
            if read(gpu, buffer).await[*bytes as usize..].iter().any(|&byte| byte != POISON) {
                return Err(failed(format!("{place:?} was written past its {bytes} bytes\n{plan}")));
            }
        }
        let has = |dtype| self.tolerance > 0.0 && self.arguments.iter().any(|argument| argument.dtype == dtype);
        let sums_in_f16 = plan.dispatches.iter().any(|dispatch| dispatch.shader.uses(Feature::F16Arithmetic));
        let input = |name: &str| tensors.iter().find(|own| own.0 == name).unwrap().1.clone();
        for ((name, got), want) in outputs.iter().zip(self.program().interpret(input).unwrap()) {
            // An f16 has eleven bits and a bf16 eight, and the reference rounds to them after every step.
            let tolerance = [(DType::BF16, 1e-2), (DType::F16, 3e-3)]
                .into_iter()
                .find(|(dtype, _)| has(*dtype))
                .map_or(self.tolerance, |(_, own)| own)
                .max(gpu.capabilities().cooperative.map_or(0.0, |_| self.tolerance_on_tensor_cores))
                .max(if sums_in_f16 && self.tolerance > 0.0 { F16_SUMS } else { 0.0 });
            compare(got, &want, tolerance, self.floor).map_err(|reason| failed(format!("{name}: {reason}\n{plan}")))?;
        }
        Ok(())
    }
}

pub(super) fn case(
    name: impl Into<String>,
    arguments: impl Into<Vec<Argument>>,
    build: impl for<'g> Fn(&[Value<'g>]) -> Value<'g> + Send + Sync + 'static,
) -> Case {
    Case::with_outputs(name, arguments, move |_, arguments| vec![build(arguments)])
}

/// Rounding each of 32 partial sums to f16 gives a standard error of 7e-4, and a table has millions of results.
const F16_SUMS: f64 = 7.0 * 7e-4;

/// Every float of these bytes is a NaN.
const POISON: u8 = 0xff;
const CANARY_BYTES: u64 = 1024;

/// A buffer that is full of NaN and longer than `bytes`. A kernel that reads what nothing wrote
/// then spoils its result, and one that writes too far leaves a mark.
pub(super) async fn poisoned(gpu: &Gpu, bytes: u64) -> Buffer {
    let size = (bytes + CANARY_BYTES).next_multiple_of(16);
    let buffer = gpu.allocate(size, Purpose::Tensor).await.unwrap();
    let writes = vec![(&buffer, 0, vec![POISON; size as usize].into())];
    gpu.submit(Recording { writes, ..Recording::default() }, |_, _| {}).await.unwrap();
    buffer
}

pub(super) async fn read(gpu: &Gpu, buffer: &Buffer) -> Vec<u8> {
    let mut all = Vec::new();
    gpu.read(buffer, buffer.size(), |bytes| all = bytes.to_vec()).await.unwrap();
    all
}

fn compare(got: &Tensor, want: &Tensor, tolerance: f64, floor: Option<f64>) -> Result<(), String> {
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Err(format!("got {got:?}, but expected {want:?}"));
    }
    let finite = || want.scalars().map(Scalar::float).filter(|x| x.is_finite());
    let floor = floor.unwrap_or_else(|| (finite().map(|x| x * x).sum::<f64>() / finite().count().max(1) as f64).sqrt());
    let agrees = |pair: &(usize, (Scalar, Scalar))| match pair.1 {
        (Scalar::Float(got), Scalar::Float(want)) if want.is_finite() => {
            (got - want).abs() <= tolerance * (want.abs() + floor)
        }
        (Scalar::Float(got), Scalar::Float(want)) if want.is_nan() => got.is_nan(),
        (got, want) => got == want,
    };
    let mut wrong = got.scalars().zip(want.scalars()).enumerate().filter(|pair| !agrees(pair));
    match wrong.next() {
        None => Ok(()),
        Some((index, (got, want))) => {
            Err(format!("element {index} is {got:?}, not {want:?}, and {} more are wrong", wrong.count()))
        }
    }
}
