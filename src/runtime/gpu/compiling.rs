//! Compiles a plan's new shaders on every core, while its weights are uploaded.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use super::{Gpu, lock};
use crate::error::Result;
use crate::kernels::Shader;

type Waiting = Arc<Mutex<VecDeque<Shader>>>;
type Done = mpsc::Sender<Result<()>>;

pub(crate) struct Compiling {
    pub count: usize,
    gpu: Gpu,
    waiting: Waiting,
    done: mpsc::Receiver<Result<()>>,
    workers: Vec<JoinHandle<()>>,
}

impl Gpu {
    pub(crate) fn start_compiling<'a>(&self, shaders: impl Iterator<Item = &'a Shader>) -> Compiling {
        let mut seen = HashSet::new();
        let missing: VecDeque<Shader> =
            shaders.filter(|&own| seen.insert(own) && !self.has_pipeline(own)).cloned().collect();
        let (count, waiting, (sender, done)) = (missing.len(), Arc::new(Mutex::new(missing)), mpsc::channel());
        let workers = self.spawn_compilers(count, &waiting, &sender);
        Compiling { count, gpu: self.clone(), waiting, done, workers }
    }

    #[cfg(not(target_family = "wasm"))]
    fn spawn_compilers(&self, count: usize, waiting: &Waiting, done: &Done) -> Vec<JoinHandle<()>> {
        /// A driver's compiler can take a hundred megabytes for each.
        const MOST_THREADS: usize = 16;
        let spawn = |_| {
            let (gpu, waiting, done) = (self.clone(), Arc::clone(waiting), done.clone());
            let work = move || {
                for shader in std::iter::from_fn(|| lock(&waiting).pop_front()) {
                    _ = done.send(pollster::block_on(gpu.pipeline(&shader)).map(drop));
                }
            };
            let stack = crate::support::background::STACK_BYTES;
            std::thread::Builder::new().name("tilewright compiler".into()).stack_size(stack).spawn(work).ok()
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
    /// Compiles one that no worker has begun, or else blocks until one of theirs is done. A browser has none.
    pub async fn one_more(&mut self) -> Result<()> {
        if let Ok(outcome) = self.done.try_recv() {
            return outcome;
        }
        let own = lock(&self.waiting).pop_front();
        match own {
            Some(shader) => self.gpu.pipeline(&shader).await.map(drop),
            // What a worker has panicked over is compiled again when it is bound.
            None => self.done.recv().unwrap_or(Ok(())),
        }
    }
}

/// No thread may be in the driver when the process ends.
impl Drop for Compiling {
    fn drop(&mut self) {
        lock(&self.waiting).clear();
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}
