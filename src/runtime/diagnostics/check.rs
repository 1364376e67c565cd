//! Compares each dispatch of a run with the host's reference.

use std::mem::take;
use std::time::Duration;

use super::compare;
use crate::compile::{DispatchInfo, Job, Place};
use crate::error::Result;
use crate::ir::NodeId;
use crate::kernels::{FlashAttention, Gemm, Node, Op, storage};
use crate::runtime::gpu::{Command, Recording};
use crate::runtime::session::{Delivery, Executor, Input, Run, Runner, Session, readable};
use crate::support::background::ensure_wanted;
use crate::tensor::Tensor;

/// What [`Session::check`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Check {
    /// The dispatches that agree with the reference, before any that does not.
    pub agreed: usize,
    /// Those that were passed over, because they have custom WGSL.
    pub skipped: usize,
    /// The first that differs.
    pub mismatch: Option<Mismatch>,
}

/// A dispatch whose result is not the reference's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its number in the run. Where an operation takes several dispatches, this is the first of them.
    pub dispatch: usize,
    /// What it does.
    pub info: DispatchInfo,
    /// How many elements the result has.
    pub len: usize,
    /// How many of them are wrong.
    pub wrong: usize,
    /// The place of the first that is.
    pub element: usize,
    /// The device's value there.
    pub got: f64,
    /// The reference's.
    pub expected: f64,
}

impl Session {
    /// Runs a dispatch at a time, and compares each result with what the host computes in f64 from the same
    /// operands. That finds the kernel that an adapter gets wrong.
    ///
    /// It is a whole run, so it moves any state on, and the host takes some seconds for each GFLOP. Weights are the
    /// host's own, so a fault in their upload shows in the first dispatch that reads them.
    #[cfg(not(target_family = "wasm"))]
    pub fn check(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Check> {
        crate::block_on(self.check_async(inputs))
    }

    /// The async form of [`check`](Self::check).
    pub async fn check_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Check> {
        inputs.iter().try_for_each(|(_, input)| readable(*input))?;
        let (call, mut check) = (self.call(inputs)?, Check::default());
        let run = async move |executor: &mut Executor| {
            let outcome = executor.execute(call, Delivery::Host, &mut check).await;
            // A wrong result may well lead to a bad index or shape.
            if check.mismatch.is_some() { Ok(check) } else { outcome.map(|_| check) }
        };
        self.executor.lend(run).await
    }
}

impl Runner for Check {
    async fn run(&mut self, mut run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let (writes, commands) = (take(&mut run.recording.writes), take(&mut run.recording.commands));
        run.gpu.submit(Recording { writes, ..Recording::default() }, |_, _| {}).await?;
        let arrays = vec![None; run.plan.schedule.nodes.len()];
        let mut checker = Checker { run: &run, commands: commands.into_iter(), next: 0, arrays, check: self };
        if checker.check.mismatch.is_none() {
            checker.all().await?;
        }
        let commands = checker.commands.collect();
        run.gpu.submit(Recording { commands, pace: None, ..run.recording }, receive).await
    }
}

/// One stage, node by node.
struct Checker<'r, 'a> {
    run: &'r Run<'a>,
    commands: std::vec::IntoIter<Command<'a>>,
    /// The plan's number for the next of them.
    next: usize,
    /// What each node holds on the device, for as long as another needs it.
    arrays: Vec<Option<Tensor>>,
    check: &'r mut Check,
}

impl Checker<'_, '_> {
    async fn all(&mut self) -> Result<()> {
        let (plan, schedule) = (self.run.plan, &self.run.plan.schedule);
        let mut uses = schedule.use_counts();
        // An update in place changes a state, so each is read before anything runs.
        for (id, node) in schedule.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::State { .. })) {
            self.arrays[id] = self.read(plan.places[id], node).await?;
        }
        for (id, node) in schedule.nodes.iter().enumerate().filter(|(_, node)| !matches!(node.op, Op::State { .. })) {
            if plan.states.is_empty() {
                ensure_wanted()?;
            }
            self.arrays[id] = self.array(id, node).await?;
            if self.check.mismatch.is_some() {
                return Ok(());
            }
            for operand in node.operands() {
                uses[operand.node] -= 1;
                self.arrays[operand.node].take_if(|_| uses[operand.node] == 0);
            }
        }
        for (number, assignment) in schedule.assignments.iter().enumerate() {
            let (node, count) = (&schedule.nodes[assignment.value.node], self.launch(Job::Assign(number)).await?);
            let got = self.read(Some(Place::State { index: assignment.state, piece: assignment.piece }), node).await?;
            let expected = self.arrays[assignment.value.node].clone();
            self.judge(node, &[], count, got.as_ref(), expected.as_ref());
        }
        Ok(())
    }

    async fn array(&mut self, id: NodeId, node: &Node) -> Result<Option<Tensor>> {
        let place = self.run.plan.places[id];
        match &node.op {
            Op::Constant(constant) => return constant.read().map(Some),
            Op::Derived(derived) if !derived.schedule.nodes.iter().any(Node::is_custom) => {
                return derived
                    .schedule
                    .extract(&[derived.schedule.outputs[derived.output].pieces[0].node])
                    .evaluate_last();
            }
            _ if !node.is_computed() => return self.read(place, node).await,
            _ => {}
        }
        let count = self.launch(Job::Compute(id)).await?;
        let operands: Option<Vec<Tensor>> = node.operands().map(|operand| self.arrays[operand.node].clone()).collect();
        let evaluate = |arrays| self.run.plan.schedule.evaluate(node, arrays);
        // The device reports a bad index itself, as the run ends.
        let expected = operands.as_deref().filter(|_| !node.is_custom()).and_then(|arrays| evaluate(arrays).ok());
        let got = self.read(place, node).await?;
        self.judge(node, &operands.unwrap_or_default(), count, got.as_ref(), expected.as_ref());
        Ok(got.or(expected))
    }

    /// Runs a job's dispatches, and gives their number.
    async fn launch(&mut self, job: Job) -> Result<usize> {
        let count = self.run.plan.dispatches[self.next..].iter().take_while(|dispatch| dispatch.job == job).count();
        let commands = self.commands.by_ref().take(count).collect();
        self.next += count;
        self.run.gpu.submit(Recording { commands, ..Recording::default() }, |_, _| {}).await?;
        Ok(count)
    }

    /// A block that is stored straight into a state has no place. It is compared as a part of its update.
    async fn read(&self, place: Option<Place>, node: &Node) -> Result<Option<Tensor>> {
        let Some(place) = place else { return Ok(None) };
        let (gpu, len) = (self.run.gpu, node.stored_len());
        let (storage, mut tensor) = (storage(node, gpu.capabilities()), None);
        let decode = |bytes: &[u8]| tensor = Some(storage.decode(&[len], bytes));
        gpu.read(self.run.buffers.get(place), storage.data_bytes(len), decode).await?;
        tensor.transpose()
    }

    /// Of the last `count` dispatches. An update that has none of its own stands for the one before.
    fn judge(
        &mut self,
        node: &Node,
        operands: &[Tensor],
        count: usize,
        got: Option<&Tensor>,
        expected: Option<&Tensor>,
    ) {
        let (check, plan) = (&mut *self.check, self.run.plan);
        if check.mismatch.is_some() {
            return;
        }
        let Some(expected) = expected else { return check.skipped += count };
        let is_half_attention = plan.schedule.half_precision && matches!(node.op, Op::Attention(_));
        let rounds = Gemm::rounds_to_bytes(node)
            || is_half_attention && FlashAttention::suits_tensor_cores(node, self.run.gpu.capabilities());
        let wrong = got.map(|got| (got, compare::wrong(node, operands, rounds, got, expected)));
        let Some((got, wrong)) = wrong.filter(|(_, wrong)| !wrong.is_empty()) else { return check.agreed += count };
        let (back, element) = (usize::from(count == 0), wrong[0]);
        check.agreed = check.agreed.saturating_sub(back);
        check.mismatch = Some(Mismatch {
            dispatch: check.agreed + check.skipped,
            info: plan.describe((self.next - count).saturating_sub(back)),
            len: node.stored_len(),
            wrong: wrong.len(),
            element,
            got: got.get(element).float(),
            expected: expected.get(element).float(),
        });
    }
}
