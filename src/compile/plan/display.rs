//! A plan as text.

use std::fmt;

use super::{Dispatch, Place, Plan, Transfer};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "dispatches: {}", self.dispatch_count())?;
        for (index, dispatch) in self.dispatches.iter().enumerate() {
            let Dispatch { shader, summary, grid: [width, height, depth], repeats, .. } = dispatch;
            let (reads, writes) = (self.names(dispatch, false), self.names(dispatch, true));
            writeln!(f, "{index:>4}  {} {summary}", shader.template.name)?;
            let depth = if *depth == 1 { String::new() } else { format!("x{depth}") };
            let times = if *repeats == 1 { String::new() } else { format!(", {repeats} times") };
            writeln!(f, "        {reads} -> {writes}, grid {width}x{height}{depth}{times}")?;
        }
        write!(f, "memory: {}", Bytes(self.device_bytes()))?;
        for (purpose, sizes) in self.memory().iter().filter(|(_, sizes)| !sizes.is_empty()) {
            let (total, plural) = (Bytes(sizes.iter().sum()), if sizes.len() == 1 { "" } else { "s" });
            write!(f, "\n      {purpose:<8} {total} in {} buffer{plural}", sizes.len())?;
        }
        Ok(())
    }
}

impl Plan {
    /// The buffers that a dispatch writes, or those that it only reads.
    fn names(&self, dispatch: &Dispatch, written: bool) -> String {
        let piece_of = |transfer: &Transfer, piece: usize| match transfer.pieces.len() {
            1 => format!("{:?}", transfer.port.name),
            _ => format!("{:?}[{piece}]", transfer.port.name),
        };
        let name = |place: &Place| match *place {
            Place::Scratch(slot) => format!("scratch{slot}"),
            Place::Input { index, piece } => piece_of(&self.inputs[index], piece),
            Place::Output { index, piece } => piece_of(&self.outputs[index], piece),
            Place::State { index, piece } => format!("state {}", piece_of(&self.states[index], piece)),
            Place::Weight(index) => format!("weight{index}"),
            Place::Status => "status".into(),
        };
        let places = dispatch.places.iter().zip(dispatch.shader.writes()).filter(|&(_, writes)| writes == written);
        places.map(|(place, _)| name(place)).collect::<Vec<_>>().join(" ")
    }
}

struct Bytes(u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match [("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter().find(|(_, bits)| self.0 >> bits > 0) {
            Some((unit, bits)) => write!(f, "{:.1} {unit}", self.0 as f64 / f64::from(1 << bits)),
            None => write!(f, "{} B", self.0),
        }
    }
}
