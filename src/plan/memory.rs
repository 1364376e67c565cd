//! Shares scratch buffers between values that are never alive together.
//!
//! Buffers are reused whole, and not cut from an arena: wgpu tracks hazards by buffer, and refuses
//! one buffer as both an input and the output of a dispatch.

use std::cmp::Reverse;

#[derive(Default)]
pub(super) struct Slots {
    sizes: Vec<u64>,
    free: Vec<usize>,
}

impl Slots {
    /// The smallest free slot that is large enough, or else the largest free one, grown.
    pub fn take(&mut self, bytes: u64) -> usize {
        let misfit = |&place: &usize| {
            let size = self.sizes[self.free[place]];
            (size < bytes, size.abs_diff(bytes))
        };
        let Some(place) = (0..self.free.len()).min_by_key(misfit) else {
            self.sizes.push(bytes);
            return self.sizes.len() - 1;
        };
        let slot = self.free.swap_remove(place);
        self.sizes[slot] = self.sizes[slot].max(bytes);
        slot
    }

    pub fn release(&mut self, slot: usize) {
        self.free.push(slot);
    }

    /// The sizes from the largest down, so that different plans fit the same pool, and each
    /// slot's place among them.
    pub fn sorted(self) -> (Vec<u64>, Vec<usize>) {
        let mut order: Vec<usize> = (0..self.sizes.len()).collect();
        order.sort_by_key(|&slot| Reverse(self.sizes[slot]));
        let mut places = vec![0; order.len()];
        for (place, &slot) in order.iter().enumerate() {
            places[slot] = place;
        }
        (order.iter().map(|&slot| self.sizes[slot]).collect(), places)
    }
}
