//! Compiles a plan's new shaders and proves their features, on every core, while its weights are uploaded.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use super::{Gpu, lock};
use crate::error::Result;
use crate::kernels::{Feature, Shader};

enum Job {
    Prove(Feature),
    Compile(Box<Shader>),
}

type Waiting = Arc<Mutex<VecDeque<Job>>>;
type Done = mpsc::Sender<Result<u64>>;

pub(crate) struct Compiling {
    pub shaders: u64,
    /// The jobs whose outcome has not been taken.
    left: usize,
    gpu: Gpu,
    waiting: Waiting,
    done: mpsc::Receiver<Result<u64>>,
    workers: Vec<JoinHandle<()>>,
}

impl Job {
    /// Gives the number of the plan's shaders that it compiled.
    async fn run(self, gpu: &Gpu) -> Result<u64> {
        match self {
            Self::Prove(feature) => gpu.prove(feature).await.map(|()| 0),
            Self::Compile(shader) => gpu.pipeline(&shader).await.map(|_| 1),
        }
    }
}

impl Gpu {
    pub(crate) fn start_compiling<'a>(&self, shaders: impl Iterator<Item = &'a Shader>) -> Compiling {
        let mut seen = HashSet::new();
        let shaders = Vec::from_iter(shaders.filter(|&own| seen.insert(own)));
        let is_doubtful = |&feature: &Feature| self.is_unproved(feature) && shaders.iter().any(|own| own.uses(feature));
        let mut jobs = VecDeque::from_iter(Feature::ALL.into_iter().filter(is_doubtful).map(Job::Prove));
        let (proofs, missing) = (jobs.len(), shaders.into_iter().filter(|own| !self.has_pipeline(own)));
        jobs.extend(missing.map(|own| Job::Compile(Box::new(own.clone()))));
        let (left, waiting, (sender, done)) = (jobs.len(), Arc::new(Mutex::new(jobs)), mpsc::channel());
        let workers = self.spawn_compilers(left, &waiting, &sender);
        Compiling { shaders: (left - proofs) as u64, left, gpu: self.clone(), waiting, done, workers }
    }

    #[cfg(not(target_family = "wasm"))]
    fn spawn_compilers(&self, count: usize, waiting: &Waiting, done: &Done) -> Vec<JoinHandle<()>> {
        use crate::support::background::STACK_BYTES;

        /// A driver's compiler can take a hundred megabytes for each.
        const MOST_THREADS: usize = 16;
        let spawn = |_| {
            let (gpu, waiting, done) = (self.clone(), Arc::clone(waiting), done.clone());
            let work = move || {
                for job in std::iter::from_fn(|| lock(&waiting).pop_front()) {
                    _ = done.send(crate::block_on(job.run(&gpu)));
                }
            };
            std::thread::Builder::new().name("tilewright compiler".into()).stack_size(STACK_BYTES).spawn(work).ok()
        };
        // The caller's own thread is one of them.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        (1..threads).take(count).map_while(spawn).collect()
    }

    #[cfg(target_family = "wasm")]
    fn spawn_compilers(&self, _: usize, _: &Waiting, _: &Done) -> Vec<JoinHandle<()>> {
        Vec::new()
    }
}

impl Compiling {
    /// Does a job that no worker has begun, or else blocks until one of theirs is done. A browser has no workers.
    /// Gives the shaders that this adds, or None after the last job.
    pub async fn one_more(&mut self) -> Option<Result<u64>> {
        self.left = self.left.checked_sub(1)?;
        if let Ok(outcome) = self.done.try_recv() {
            return Some(outcome);
        }
        let own = lock(&self.waiting).pop_front();
        Some(match own {
            Some(job) => job.run(&self.gpu).await,
            // What a worker has panicked over is compiled again when it is bound.
            None => self.done.recv().unwrap_or(Ok(0)),
        })
    }
}

/// No thread may be in the driver when the process ends.
impl Drop for Compiling {
    fn drop(&mut self) {
        lock(&self.waiting).clear();
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}
