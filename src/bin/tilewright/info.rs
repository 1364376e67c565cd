//! `tilewright info`.

use std::io::Write;

use serde_json::{Map, Value, json};
use tilewright::{AdapterInfo, Gpu, GpuOptions};

use crate::Result;

/// Each with the features that pass their tests. One that cannot be opened is listed as it describes itself.
pub fn adapters(options: &GpuOptions) -> Result<Vec<AdapterInfo>> {
    let mut adapters = Gpu::adapters(options)?;
    for (number, adapter) in adapters.iter_mut().enumerate() {
        let prove = |gpu: Gpu| gpu.prove_features().map(|()| gpu.adapter().clone());
        match Gpu::with_options(&options.clone().adapter(number.to_string())).and_then(prove) {
            Ok(mut proved) => {
                proved.selected = adapter.selected;
                *adapter = proved;
            }
            Err(error) => note!("warning: {error}"),
        }
    }
    Ok(adapters)
}

pub fn table(adapters: &[AdapterInfo], out: &mut impl Write) -> Result {
    for (number, adapter) in adapters.iter().enumerate() {
        let gap = if number == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{number}: {adapter}{}", if adapter.selected { " (selected)" } else { "" })?;
        let features = if adapter.features.is_empty() { "none".into() } else { adapter.features.join(", ") };
        let facts = [("kind", adapter.kind.to_string()), ("driver", adapter.driver.clone()), ("features", features)];
        let off = adapter.turned_off.iter().map(|(name, reason)| ("turned off", format!("{name}: {reason}")));
        let limits = adapter.limits.iter().map(|(name, value)| (*name, value.to_string()));
        for (name, value) in facts.into_iter().chain(off).chain(limits).chain(adapter.kernels.iter().cloned()) {
            writeln!(out, "   {:<21}{value}", name.replace('_', " "))?;
        }
    }
    Ok(())
}

pub fn json(adapters: &[AdapterInfo], portable: bool, out: &mut impl Write) -> Result {
    let describe = |(number, adapter): (usize, &AdapterInfo)| {
        json!({
            "number": number,
            "name": adapter.name,
            "backend": adapter.backend,
            "kind": adapter.kind.to_string(),
            "driver": adapter.driver,
            "selected": adapter.selected,
            "features": adapter.features,
            "turned_off": object(&adapter.turned_off),
            "limits": object(&adapter.limits),
            "kernels": object(&adapter.kernels),
        })
    };
    let adapters: Vec<Value> = adapters.iter().enumerate().map(describe).collect();
    Ok(writeln!(
        out,
        "{:#}",
        json!({ "version": env!("CARGO_PKG_VERSION"), "portable": portable, "adapters": adapters })
    )?)
}

fn object<T: Clone + Into<Value>>(pairs: &[(&str, T)]) -> Map<String, Value> {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), value.clone().into())).collect()
}
