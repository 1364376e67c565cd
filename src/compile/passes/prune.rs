//! Removes the nodes that no result depends on.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule) {
    let live = schedule.needed_by(schedule.results().map(|result| result.node));
    if live.contains(&false) {
        schedule.retain(&live);
    }
}
