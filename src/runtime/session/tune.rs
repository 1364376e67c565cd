//! Times the other ways to run each kernel of a run, and keeps the fastest.

use std::collections::BTreeMap;
use std::mem::{swap, take};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cache::Cache;
use super::{Delivery, Executor, Input, Run, Runner, Session};
use crate::compile::MOST_WORK;
use crate::error::Result;
use crate::ir::{Attention, Graph};
use crate::kernels::{Capabilities, Choices};
use crate::runtime::gpu::{Gpu, Recording, SORT_OF_DEVICE};
use crate::tensor::{DType, Tensor};

/// A GPU takes about this long to reach its working clock rate.
const WARM_UP: Duration = Duration::from_millis(1500);
/// How often each trial runs: the most, unless that takes longer than the warm-up.
const FEWEST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 15;
/// The share of the rule's time that another way must stay under. Less of a gain may be noise.
const WORTH_IT: f64 = 0.97;

/// What a search for the fastest kernels found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The problems that it timed.
    pub problems: Vec<TunedProblem>,
    /// Where it is stored, if the device has a [folder](crate::GpuOptions::tuning_folder) for that.
    pub file: Option<PathBuf>,
}

/// A matmul, a convolution or an attention of one size, or else the device as a whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TunedProblem {
    /// Its name, for a person to read.
    pub name: String,
    /// The way that was kept, for a person to read.
    pub choice: String,
    /// What all of its dispatches in a run take without tuning.
    pub before: Duration,
    /// What they take now.
    pub after: Duration,
}

/// For each problem of a run: the way that was taken, and its nanoseconds.
type Times = BTreeMap<String, (String, u64)>;

impl Session {
    /// Times other tiles for each matmul, convolution and attention of this run, and keeps the fastest. All
    /// sessions of the device use those in the plans that they make from then on, for sizes like these.
    ///
    /// It takes from seconds to minutes, and needs the `timestamps` feature of [`AdapterInfo`](crate::AdapterInfo).
    /// It is many whole runs, so it moves any state on. Results may then differ in their last digits.
    pub fn tune(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Tuning> {
        let device = self.gpu().tuned_capabilities();
        let trial = |place: usize, most_ways: usize| {
            (place < most_ways.max(1)).then(|| Capabilities { choices: Choices::Trial(place), ..device.clone() })
        };
        let trials = self.race(inputs, trial)?;
        let ways = |problem: &String| trials.iter().filter_map(|times| times.get(problem).cloned()).collect();
        self.gpu().keep(trials[0].keys().map(|problem| fastest(problem, ways(problem))).collect())
    }

    /// Plans with what `trial` gives, for each number and the most ways that a problem has had. Then runs those
    /// plans in turn, and gives the median times of each.
    fn race(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        trial: impl Fn(usize, usize) -> Option<Capabilities>,
    ) -> Result<Vec<Times>> {
        self.gpu().check_timestamps()?;
        let (call, executor) = (self.call(inputs)?, crate::block_on(self.executor.get()));
        let run = |executor: &mut Executor, (capabilities, cache): &mut (Capabilities, Cache)| {
            let mut timer = Timer::default();
            executor.preparer.trial = Some(capabilities.clone());
            swap(&mut executor.cache, cache);
            let outcome = crate::block_on(executor.execute(call.clone(), Delivery::Device, &mut timer));
            swap(&mut executor.cache, cache);
            executor.preparer.trial = None;
            outcome.map(|_| timer)
        };
        // Everything is compiled first, because a GPU that waits for the compiler slows down.
        let (mut entrants, mut most_ways) = (Vec::new(), 0);
        while let Some(capabilities) = trial(entrants.len(), most_ways) {
            most_ways = run(executor, entrants.push_mut((capabilities, Cache::default())))?.most_ways;
        }
        let (mut rounds, start) = (vec![Vec::new(); entrants.len()], Instant::now());
        while start.elapsed() < WARM_UP {
            run(executor, &mut entrants[0])?;
        }
        for _ in (0..MOST_ROUNDS).take_while(|&round| round < FEWEST_ROUNDS || start.elapsed() < 2 * WARM_UP) {
            for (entrant, own) in entrants.iter_mut().zip(&mut rounds) {
                own.push(run(executor, entrant)?.times);
            }
        }
        executor.cache = Cache::default();
        Ok(rounds.iter().map(|own| medians(own)).collect())
    }
}

fn medians(rounds: &[Times]) -> Times {
    let median = |(problem, (way, _)): (&String, &(String, u64))| {
        let mut times: Vec<u64> = rounds.iter().filter_map(|round| Some(round.get(problem)?.1)).collect();
        times.sort_unstable();
        (problem.clone(), (way.clone(), times[times.len() / 2]))
    };
    rounds[0].iter().map(median).collect()
}

/// `ways` start with the rule's own.
fn fastest(problem: &str, ways: Vec<(String, u64)>) -> TunedProblem {
    log::debug!("{problem}: {ways:?}");
    let (rule, before) = ways[0].clone();
    let better = ways.into_iter().filter(|(way, time)| *way != rule && (*time as f64) < WORTH_IT * before as f64);
    let (choice, after) = better.min_by_key(|(_, time)| *time).unwrap_or((rule, before));
    let [before, after] = [before, after].map(Duration::from_nanos);
    TunedProblem { name: problem.to_owned(), choice, before, after }
}

impl Gpu {
    /// Finds how much work the device does at once, and how large its tiles may be. No graphics API says, so
    /// until then the kind of adapter decides. What it finds serves every model: see also [`Session::tune`].
    pub fn tune(&self) -> Result<Tuning> {
        let own = self.capabilities();
        let sorts: Vec<Capabilities> =
            [own.clone()].into_iter().chain(own.sorts().filter(|sort| sort != own)).collect();
        let one = Tensor::scalar(1.0_f32);
        let trials = self.compile(assortment())?.race(&[("one", &one)], |place, _| sorts.get(place).cloned())?;
        // Each problem counts alike, however long it takes.
        let mean = |times: &Times| {
            (times.values().map(|&(_, time)| (time.max(1) as f64).ln()).sum::<f64>() / times.len() as f64).exp() as u64
        };
        let ways = sorts.iter().zip(&trials).map(|(sort, times)| (sort.sort_name(), mean(times)));
        self.keep(vec![fastest(SORT_OF_DEVICE, ways.collect())])
    }

    fn keep(&self, problems: Vec<TunedProblem>) -> Result<Tuning> {
        let mut findings = self.findings();
        findings
            .add(problems.iter().map(|own| (own.name.clone(), (own.after < own.before).then(|| own.choice.clone()))))?;
        Ok(Tuning { problems, file: findings.path() })
    }
}

/// Matmuls and attention of the sizes at which the sort of device changes the tile.
fn assortment() -> Graph {
    let g = Graph::new();
    let (one, mut random) = (g.input("one", DType::F32, []), g.random(0));
    let mut noise = |shape: &[usize]| random.normal(shape) * one;
    let sizes =
        [[1, 2048, 2048], [16, 1024, 1024], [49, 2304, 256], [128, 384, 1536], [500, 500, 500], [1536, 256, 1536]];
    for [m, k, n] in sizes {
        g.output(&format!("{m}x{k}x{n}"), noise(&[m, k]).matmul(noise(&[k, n])));
    }
    let x = noise(&[12, 256, 64]);
    g.output("attention", x.attention(x, x, &Attention::default()));
    g
}

#[derive(Default)]
struct Timer {
    times: Times,
    most_ways: usize,
}

impl Runner for Timer {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let Run { gpu, plan, mut recording, .. } = run;
        gpu.submit(Recording { writes: take(&mut recording.writes), ..Recording::default() }, |_, _| {}).await?;
        // A pass costs more than a dispatch, so the sum of the splits of k shares one with its matmul.
        let passes = || plan.dispatches.chunk_by(|a, b| a.job == b.job && a.work + b.work < MOST_WORK / 2);
        let mut commands = take(&mut recording.commands);
        let mut rest = &mut commands[..];
        let mut groups: Vec<_> = passes().filter_map(|pass| rest.split_off_mut(..pass.len())).collect();
        for (pass, span) in passes().zip(gpu.time_each(&mut groups).await?) {
            if let Some(decision) = &pass[0].decision {
                self.times.entry(decision.problem.clone()).or_insert((decision.way.clone(), 0)).1 +=
                    span.end - span.start;
                self.most_ways = self.most_ways.max(decision.ways);
            }
        }
        gpu.submit(recording, receive).await
    }
}

#[test]
fn the_rule_is_kept_unless_another_way_is_clearly_faster() {
    let kept = |ways: &[(&str, u64)]| {
        let found = fastest("matmul", ways.iter().map(|&(way, time)| (way.to_owned(), time)).collect());
        format!("{} {:?} {:?}", found.choice, found.before, found.after)
    };
    assert_eq!(kept(&[("rule", 100), ("a", 90), ("b", 70), ("c", 300)]), "b 100ns 70ns");
    assert_eq!(kept(&[("rule", 100), ("a", 98), ("b", 300)]), "rule 100ns 100ns");
    assert_eq!(kept(&[("rule", 100), ("rule", 50)]), "rule 100ns 100ns");
}
