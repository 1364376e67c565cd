//! Where the parameters lie in the state.
//!
//! They are joined into a few flat *buckets*, so that an update takes a few dispatches however many there are. Their moments and
//! accumulated gradients lie alike.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::error::{Error, Result};
use crate::ir::{Graph, Value};
use crate::runtime::session::State;
use crate::tensor::{Constant, DType, Tensor};

/// A bucket takes no further parameter once that would make it longer than this.
const BUCKET_LEN: usize = 1 << 21;
/// Each parameter starts at a whole vector.
const ALIGNMENT: usize = 4;

/// What there is one of for each element of the parameters.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Weights,
    FirstMoments,
    SecondMoments,
    Gradients,
}

impl Part {
    pub fn name(self) -> &'static str {
        ["weights", "first_moments", "second_moments", "gradients"][self as usize]
    }
}

pub(super) struct Parameter {
    pub name: String,
    pub initial: Constant,
    pub elements: Range<usize>,
}

#[derive(Default)]
pub(super) struct Bucket {
    pub number: usize,
    pub members: Vec<Parameter>,
    pub len: usize,
    /// Whether it holds one of a batch norm's running statistics, which no gradient changes.
    pub is_statistic: bool,
}

pub(super) struct Parameters {
    pub buckets: Vec<Bucket>,
}

impl Bucket {
    pub fn state_name(&self, part: Part) -> String {
        format!("{} {}", part.name(), self.number)
    }

    pub fn state<'g>(&self, g: &'g Graph, part: Part) -> Value<'g> {
        g.state(&self.state_name(part), DType::F32, [self.len])
    }

    /// Puts a value for each member where that lies. None is zeros.
    pub fn joined<'g>(&self, g: &'g Graph, values: impl Iterator<Item = Option<Value<'g>>>) -> Value<'g> {
        let padded = |(Parameter { elements, .. }, value): (&Parameter, Option<Value<'g>>)| {
            let (len, zeros) = (elements.len(), |len: usize| g.zeros(DType::F32, [len]));
            [value.map_or_else(|| zeros(len), |own| own.reshape([len])), zeros(len.next_multiple_of(ALIGNMENT) - len)]
        };
        g.concat(0, self.members.iter().zip(values).flat_map(padded).filter(|own| own.len() > 0))
    }
}

impl Parameters {
    pub fn new(tensors: impl Iterator<Item = (String, Constant)>) -> Result<Self> {
        let (mut buckets, mut names) = (Vec::<Bucket>::new(), HashSet::new());
        let (statistics, trained): (Vec<_>, Vec<_>) = tensors.partition(|(name, _)| is_statistic(name));
        if trained.is_empty() {
            return Err(Error::input("parameters", "there are none to train"));
        }
        for (name, initial) in trained.into_iter().chain(statistics) {
            let (len, is_statistic) = (initial.len(), is_statistic(&name));
            if !initial.dtype().is_float() || len == 0 {
                return Err(Error::input(&name, format!("a parameter is one or more floats, not {initial:?}")));
            }
            if !names.insert(name.clone()) {
                return Err(Error::input(&name, "two parameters have that name"));
            }
            if is_statistic || buckets.last().is_none_or(|last| last.len + len > BUCKET_LEN) {
                buckets.push(Bucket { number: buckets.len(), is_statistic, ..Bucket::default() });
            }
            let bucket = buckets.last_mut().expect("there is one now");
            bucket.members.push(Parameter { name, initial, elements: bucket.len..bucket.len + len });
            bucket.len += len.next_multiple_of(ALIGNMENT);
        }
        Ok(Self { buckets })
    }

    /// Those that have such a part.
    pub fn buckets_with(&self, part: Part) -> impl Iterator<Item = &Bucket> {
        self.buckets.iter().filter(move |own| part == Part::Weights || !own.is_statistic)
    }

    /// Declares the weights. Gives each bucket, and each parameter by its name. The graph's constants stand for those too.
    pub fn declare<'g>(&self, g: &'g Graph) -> (Vec<Value<'g>>, HashMap<&str, Value<'g>>) {
        let (buckets, mut values) =
            (Vec::from_iter(self.buckets.iter().map(|own| own.state(g, Part::Weights))), HashMap::new());
        // Backwards, so that of two names for one weight, the first counts.
        for (bucket, whole) in self.buckets.iter().zip(&buckets).rev() {
            for Parameter { name, initial, elements } in bucket.members.iter().rev() {
                let value = whole.slice(0, elements.clone()).reshape(initial.shape());
                g.substitute(initial, value);
                values.insert(name.as_str(), value);
            }
        }
        (buckets, values)
    }

    /// Gives the weights their initial values, unless they have some.
    pub async fn upload(&self, state: &State) -> Result<()> {
        match self.buckets.last().and_then(|last| state.tensor(&last.state_name(Part::Weights))) {
            Some(_) => Ok(()),
            None => self.write(state, Part::Weights, |own| Ok(own.initial.clone())).await,
        }
    }

    /// Uploads one part of each parameter, as `find` gives it.
    pub async fn write(&self, state: &State, part: Part, find: impl Fn(&Parameter) -> Result<Constant>) -> Result<()> {
        for bucket in self.buckets_with(part) {
            let mut all = vec![0.0_f32; bucket.len];
            for member in &bucket.members {
                let found = find(member)?;
                let tensor = found.patiently(|| found.read()).await?.cast(DType::F32);
                all[member.elements.clone()].copy_from_slice(tensor.as_slice()?);
            }
            state.set_async(&bucket.state_name(part), Tensor::new([bucket.len], all)?).await?;
        }
        Ok(())
    }

    pub async fn read(&self, state: &State, part: Part) -> Result<Vec<(String, Tensor)>> {
        let mut tensors = Vec::new();
        for bucket in self.buckets_with(part) {
            let all = state.get_async(&bucket.state_name(part)).await?;
            for Parameter { name, initial, elements } in &bucket.members {
                tensors.push((name.clone(), Tensor::new(initial.shape(), &all.as_slice::<f32>()?[elements.clone()])?));
            }
        }
        Ok(tensors)
    }
}

/// By PyTorch's names.
fn is_statistic(name: &str) -> bool {
    name.ends_with("running_mean") || name.ends_with("running_var")
}
