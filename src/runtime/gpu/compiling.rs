//! Compiles a plan's new shaders and proves their features, side by side, while its weights are uploaded.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use futures_channel::oneshot;

use super::{Gpu, lock};
use crate::error::Result;
use crate::kernels::{Feature, Shader};

enum Task {
    Prove(Feature),
    Compile(Box<Shader>),
}

/// It sends the number of the plan's shaders that it compiled.
struct Job(Task, oneshot::Sender<Result<u64>>);

type Waiting = Arc<Mutex<VecDeque<Job>>>;

pub(crate) struct Compiling {
    pub shaders: u64,
    gpu: Gpu,
    waiting: Waiting,
    /// Those that have not been taken.
    outcomes: VecDeque<oneshot::Receiver<Result<u64>>>,
    workers: Vec<JoinHandle<()>>,
}

impl Job {
    async fn run(self, gpu: Gpu) {
        _ = self.1.send(match self.0 {
            Task::Prove(feature) => gpu.prove(feature).await.map(|()| 0),
            Task::Compile(shader) => gpu.pipeline(&shader).await.map(|_| 1),
        });
    }
}

impl Gpu {
    pub(crate) fn start_compiling<'a>(&self, shaders: impl Iterator<Item = &'a Shader>) -> Compiling {
        let mut seen = HashSet::new();
        let shaders = Vec::from_iter(shaders.filter(|&own| seen.insert(own)));
        let is_doubtful = |&feature: &Feature| self.is_unproved(feature) && shaders.iter().any(|own| own.uses(feature));
        let mut tasks = Vec::from_iter(Feature::ALL.into_iter().filter(is_doubtful).map(Task::Prove));
        let (proofs, missing) = (tasks.len(), shaders.into_iter().filter(|own| !self.has_pipeline(own)));
        tasks.extend(missing.map(|own| Task::Compile(Box::new(own.clone()))));
        let (senders, outcomes): (Vec<_>, VecDeque<_>) = tasks.iter().map(|_| oneshot::channel()).unzip();
        let waiting =
            Arc::new(Mutex::new(tasks.into_iter().zip(senders).map(|(task, done)| Job(task, done)).collect()));
        let workers = self.spawn_compilers(&waiting);
        Compiling { shaders: (outcomes.len() - proofs) as u64, gpu: self.clone(), waiting, outcomes, workers }
    }

    #[cfg(not(target_family = "wasm"))]
    fn spawn_compilers(&self, waiting: &Waiting) -> Vec<JoinHandle<()>> {
        use crate::support::background::STACK_BYTES;

        /// A driver's compiler can take a hundred megabytes for each.
        const MOST_THREADS: usize = 16;
        let spawn = |_| {
            let (gpu, waiting) = (self.clone(), Arc::clone(waiting));
            let work = move || {
                std::iter::from_fn(|| lock(&waiting).pop_front()).for_each(|job| crate::block_on(job.run(gpu.clone())));
            };
            std::thread::Builder::new().name("tilewright compiler".into()).stack_size(STACK_BYTES).spawn(work).ok()
        };
        // The caller's own thread is one of them.
        let (threads, jobs) = (std::thread::available_parallelism().map_or(1, usize::from), lock(waiting).len());
        (1..threads.min(MOST_THREADS)).take(jobs).map_while(spawn).collect()
    }

    /// The threads are the browser's own: see `web/src/pipelines.ts`.
    #[cfg(target_family = "wasm")]
    fn spawn_compilers(&self, waiting: &Waiting) -> Vec<JoinHandle<()>> {
        lock(waiting).drain(..).for_each(|job| wasm_bindgen_futures::spawn_local(job.run(self.clone())));
        Vec::new()
    }
}

impl Compiling {
    /// Waits for the next job, and meanwhile does those that no worker has begun. Gives the shaders that it adds, or None
    /// after the last.
    pub async fn one_more(&mut self) -> Option<Result<u64>> {
        let mut next = self.outcomes.pop_front()?;
        loop {
            if let Ok(Some(outcome)) = next.try_recv() {
                return Some(outcome);
            }
            let Some(job) = lock(&self.waiting).pop_front() else { break };
            job.run(self.gpu.clone()).await;
        }
        // What a worker has panicked over is compiled again when it is bound.
        Some(next.await.unwrap_or(Ok(0)))
    }
}

/// No thread may be in the driver when the process ends.
impl Drop for Compiling {
    fn drop(&mut self) {
        lock(&self.waiting).clear();
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}
