//! The KV cache, as one run sees it. Its tensors are states, so they belong to whichever conversation is being run.

use std::collections::HashMap;

use crate::{DType, Value};

#[derive(Clone, Copy)]
pub(in crate::models) struct CacheSize {
    /// The tokens that it has rows for.
    pub capacity: usize,
    /// See [`Placement::cache_width`](crate::models::loader::Placement::cache_width).
    pub width: usize,
    pub dtype: DType,
}

pub(in crate::models) struct KvCache<'g> {
    size: CacheSize,
    /// That of the run's first token.
    pub position: Value<'g>,
    /// The rows that attention may read.
    keys: usize,
    /// The tensors that layers have asked for so far. They ask in the same order in every run.
    tensors: usize,
    /// The cosines and sines for the run's tokens, by the address of each [`Rope`](super::Rope)'s table.
    pub(super) angles: HashMap<usize, [Value<'g>; 2]>,
    /// What their queries are multiplied by, once a layer with a [temperature](super::Temperature) has asked.
    pub(super) temperatures: Option<Value<'g>>,
}

impl<'g> KvCache<'g> {
    pub fn new(size: CacheSize, position: Value<'g>, keys: usize) -> Self {
        Self { size, position, keys, tensors: 0, angles: HashMap::new(), temperatures: None }
    }

    /// Stores `[tokens, parts, heads, head_dim]` in the next tensor. Gives all that it then holds, as
    /// `[parts, heads, keys, head_dim]`.
    pub fn append(&mut self, new: Value<'g>) -> Value<'g> {
        const BY_HEAD: [isize; 4] = [1, 2, 0, 3];
        let (g, CacheSize { capacity, width, dtype }, name) =
            (new.graph(), self.size, format!("cache {}", self.tensors));
        self.tensors += 1;
        let store = |axis: usize, new: Value<'g>| {
            let shape: [usize; 4] =
                std::array::from_fn(|own| if own == axis { capacity } else { new.dim(own as isize) });
            let cache = g.state(&name, dtype, shape).update(axis as isize, self.position, new.cast(dtype));
            g.assign(&name, cache);
            cache.slice(axis as isize, ..self.keys)
        };
        // A tensor past one binding is split along its first axes, and attention needs each head's keys in one piece.
        if new.dim(1) * new.dim(2) * new.dim(3) <= width {
            store(0, new).permute(BY_HEAD)
        } else {
            store(2, new.permute(BY_HEAD))
        }
    }
}
