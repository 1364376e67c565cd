//! Gives a plan its pipelines, uniforms and weights.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use web_time::Instant;

use super::execute::{self, Delivery};
use super::pool::Pool;
use super::runner::Submit;
use super::surveys::{Survey, Surveys};
use super::{Call, State};
use crate::compile::{PASSES, Pass, Plan, Recipe, Weight, passes, plan};
use crate::error::Result;
use crate::kernels::{Capabilities, Feature, Schedule};
use crate::runtime::gpu::{BindGroup, Buffer, Gpu, Pipeline, Purpose, WeakBuffer, lock};
use crate::support::background::ensure_wanted;
use crate::support::order::sort_by_key;
use crate::support::progress::{Listener, Progress, Task};
use crate::tensor::WeightKey;

/// The largest alignment that WebGPU may ask of a uniform's offset.
const UNIFORM_ALIGNMENT: usize = 256;

pub(super) struct Prepared {
    pub plan: Plan,
    /// One for each dispatch.
    pub resources: Vec<Resources>,
    pub uniforms: Buffer,
    pub weights: Vec<Buffer>,
    _surveys: Vec<Arc<Survey>>,
}

pub(super) struct Resources {
    pub pipeline: Pipeline,
    pub uniforms: Range<u64>,
    pub bind_group: BindGroup,
}

/// What a session's plans have cost so far.
#[derive(Default)]
pub(crate) struct Spent {
    pub weight_bytes: u64,
    pub on_weights: Duration,
    pub on_shaders: Duration,
}

pub(crate) struct Preparer {
    gpu: Gpu,
    pub passes: Vec<Pass>,
    /// What to plan with, in place of the device's own, during a tuning.
    pub trial: Option<Capabilities>,
    pub listener: Arc<Mutex<Listener>>,
    pub spent: Spent,
    /// Where its plans are written, if anywhere.
    #[cfg_attr(target_family = "wasm", allow(dead_code, reason = "a browser has no folders"))]
    pub dump: Option<PathBuf>,
    /// A weight stays on the device for as long as a cached plan holds it.
    weights: HashMap<WeightKey, WeakBuffer>,
    /// The [edition](Gpu::edition) of the device that they are for. A weight may have been computed with a feature that
    /// is lost since, or lie in its form.
    edition: usize,
    surveys: Surveys,
}

impl Preparer {
    pub(super) fn new(gpu: &Gpu) -> Self {
        let ((spent, weights, surveys), dump) = (Default::default(), gpu.dump_folder().map(PathBuf::from));
        let (gpu, passes) = (gpu.clone(), PASSES.to_vec());
        Self {
            gpu,
            passes,
            trial: None,
            listener: Arc::new(Mutex::new(Box::new(|_| {}))),
            spent,
            dump,
            weights,
            edition: 0,
            surveys,
        }
    }

    /// `at_hand` is the device memory in use that a run can take its inputs, state and scratch from.
    pub(super) async fn prepare(&mut self, mut schedule: Schedule, at_hand: u64) -> Result<Prepared> {
        let surveys = self.surveys.apply(&mut schedule, self.gpu.capabilities()).await?;
        let are_current = std::mem::replace(&mut self.edition, self.gpu.edition()) == self.edition;
        self.weights.retain(|_, weight| are_current && weight.upgrade().is_some());
        let (plan, start) = (self.plan("plan", schedule, &self.passes)?, Instant::now());
        let missing = plan.weights.iter().filter(|weight| self.resident(weight).is_none());
        let missing: u64 = missing.map(|weight| weight.bytes).sum();
        let needed = self.gpu.usage().bytes + missing + plan.working_bytes().saturating_sub(at_hand);
        self.gpu.check_budget(plan.schedule.labels.0.first().map_or("the model", String::as_str), needed)?;

        // Derived weights come first, so that the room that their making takes is not on top of all the rest.
        let mut order: Vec<&Weight> = plan.weights.iter().filter(|weight| self.resident(weight).is_none()).collect();
        sort_by_key(&mut order, |weight| (matches!(weight.recipe, Recipe::Upload(..)), Reverse(weight.bytes)));
        let jobs = together(order);
        let derivations: Vec<_> = jobs.iter().map(|job| self.derivation(job[0])).collect::<Result<_>>()?;
        let dispatches = derivations.iter().flatten().chain([&plan]).flat_map(|plan| &plan.dispatches);
        let mut compiling = self.gpu.start_compiling(dispatches.map(|dispatch| &dispatch.shader));
        let (mut progress, mut held) = (self.begin(Task::Uploading, missing), Vec::new());
        for (job, derivation) in jobs.into_iter().zip(derivations) {
            match derivation {
                Some(derivation) => held.extend(self.derive(&job, derivation).await?),
                None => held.push(self.upload(job[0]).await?),
            }
            self.advance(&mut progress, job.iter().map(|weight| weight.bytes).sum());
        }
        let weights =
            plan.weights.iter().map(|weight| self.resident(weight).expect("a plan or `held` has it")).collect();
        self.spent.weight_bytes += progress.total;
        self.spent.on_weights += start.elapsed();

        let start = Instant::now();
        let mut progress = self.begin(Task::Compiling, compiling.shaders);
        while let Some(shaders) = compiling.one_more().await {
            if shaders? > 0 {
                self.advance(&mut progress, 1);
            }
            ensure_wanted()?;
        }
        self.spent.on_shaders += start.elapsed();
        Ok(Prepared { _surveys: surveys, ..self.compile(plan, weights).await? })
    }

    fn capabilities(&self) -> Capabilities {
        let lost = Feature::ALL.into_iter().filter(|&feature| !self.gpu.capabilities().has(feature));
        lost.fold(self.trial.clone().unwrap_or_else(|| self.gpu.tuned_capabilities()), |own, lost| own.without(lost))
    }

    /// `kind` starts the name of its dump.
    fn plan(&self, kind: &str, schedule: Schedule, passes: &[Pass]) -> Result<Plan> {
        let plan = plan(schedule, passes, &self.capabilities())?;
        log::debug!("{kind}: {plan}");
        #[cfg(not(target_family = "wasm"))]
        if let Some(folder) = &self.dump {
            super::dump::write(&plan, kind, folder)?;
        }
        Ok(plan)
    }

    fn begin(&mut self, task: Task, total: u64) -> Progress {
        let mut progress = Progress { task, done: 0, total };
        if total > 0 {
            self.advance(&mut progress, 0);
        }
        progress
    }

    fn advance(&mut self, progress: &mut Progress, by: u64) {
        progress.done += by;
        lock(&self.listener)(*progress);
    }

    fn resident(&self, weight: &Weight) -> Option<Buffer> {
        self.weights.get(&weight.key)?.upgrade()
    }

    /// A weight that is on the device already, or only has to be copied there.
    async fn upload(&mut self, weight: &Weight) -> Result<Buffer> {
        let buffer = match (self.resident(weight), &weight.recipe) {
            (Some(buffer), _) => return Ok(buffer),
            (None, Recipe::Upload(constant, storage)) => self.gpu.store(constant, *storage).await?,
            (None, Recipe::Derive(_)) => unreachable!("a derived weight's own schedule derives none"),
        };
        self.weights.insert(weight.key, buffer.downgrade());
        Ok(buffer)
    }

    fn derivation(&self, weight: &Weight) -> Result<Option<Plan>> {
        let Recipe::Derive(derived) = &weight.recipe else { return Ok(None) };
        self.plan("weight", Schedule::clone(&derived.schedule), &passes::for_derived(&self.passes)).map(Some)
    }

    /// Runs the plan of some weights. What it reads is freed afterwards, unless a plan holds that too.
    async fn derive(&mut self, weights: &[&Weight], plan: Plan) -> Result<Vec<Buffer>> {
        let mut sources = Vec::new();
        for source in &plan.weights {
            sources.push(self.upload(source).await?);
        }
        let mut prepared = self.compile(plan, sources).await?;
        let call = Call { inputs: Vec::new(), state: State::new(&self.gpu) };
        let finished =
            execute::run(&mut prepared, &mut Pool::new(&self.gpu), &call, Delivery::Device, &mut Submit).await?;
        let keep = |weight: &&Weight| {
            let Recipe::Derive(derived) = &weight.recipe else { unreachable!("an upload has no plan") };
            let buffer = finished.device.0[derived.output].1.buffers[0].clone();
            self.weights.insert(weight.key, buffer.downgrade());
            buffer
        };
        Ok(weights.iter().map(keep).collect())
    }

    async fn compile(&mut self, plan: Plan, weights: Vec<Buffer>) -> Result<Prepared> {
        let (mut resources, mut bytes) = (Vec::new(), Vec::<u8>::new());
        for dispatch in &plan.dispatches {
            let start = bytes.len() as u64;
            bytes.extend_from_slice(bytemuck::cast_slice(&dispatch.uniforms));
            bytes.resize(bytes.len().next_multiple_of(UNIFORM_ALIGNMENT), 0);
            let pipeline = self.gpu.pipeline(&dispatch.shader).await?;
            let uniforms = start..bytes.len() as u64;
            resources.push(Resources { pipeline, uniforms, bind_group: BindGroup::default() });
        }
        let uniforms = self.gpu.allocate(bytes.len().max(UNIFORM_ALIGNMENT) as u64, Purpose::Uniforms).await?;
        self.gpu.write_later(&uniforms, &bytes).await?;
        Ok(Prepared { plan, resources, uniforms, weights, _surveys: Vec::new() })
    }
}

/// In the same order, but each derived weight joins the first that has its schedule.
fn together(weights: Vec<&Weight>) -> Vec<Vec<&Weight>> {
    let (mut jobs, mut places) = (Vec::<Vec<_>>::new(), HashMap::<usize, usize>::new());
    for weight in weights {
        let place = match &weight.recipe {
            Recipe::Derive(derived) => *places.entry(Arc::as_ptr(&derived.schedule).addr()).or_insert(jobs.len()),
            Recipe::Upload(..) => jobs.len(),
        };
        jobs.resize(jobs.len().max(place + 1), Vec::new());
        jobs[place].push(weight);
    }
    jobs
}
