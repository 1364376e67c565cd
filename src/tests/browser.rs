//! The table of cases, for `web/tests/kernels.spec.ts` to run in a browser.

use std::collections::HashSet;

use wasm_bindgen::prelude::*;

use super::cases;
use super::devices::Profile;
use super::harness::Case;
use crate::compile::{PASSES, plan};
use crate::kernels::Feature;
use crate::{Gpu, GpuOptions};

type Family = (&'static str, fn() -> Vec<Case>);

macro_rules! named {
    ($($family:ident),*) => { &[$((stringify!($family), cases::$family)),*] };
}
const FAMILIES: &[Family] = cases::with_families!(named);

#[wasm_bindgen]
pub fn families() -> Vec<String> {
    FAMILIES.iter().map(|(name, _)| (*name).to_owned()).collect()
}

/// Calls `report` with each case's name and its failure, if any, and gives the features that were in use.
/// `briefly` runs only the cases that bring a new shader template.
#[wasm_bindgen]
pub async fn check(family: usize, briefly: bool, in_firefox: bool, report: js_sys::Function) -> Vec<String> {
    let pretend = |adapter| {
        let all = Profile::Narrow.capabilities(adapter);
        // It has no bitcast of f16 pairs. Nor does it name a vendor, so only this profile would give it them.
        if in_firefox { all.without(Feature::F16Arithmetic) } else { all }
    };
    let (gpu, mut seen) = (Gpu::pretending(&GpuOptions::default(), pretend).await.unwrap(), HashSet::new());
    let mut is_new = |case: &Case| {
        let (before, plan) = (seen.len(), plan(case.schedule(), &PASSES, gpu.capabilities()).unwrap());
        seen.extend(plan.dispatches.iter().map(|dispatch| dispatch.shader.template.name));
        seen.len() > before
    };
    for case in FAMILIES[family].1().iter().filter(|case| !case.is_large && (!briefly || is_new(case))) {
        let failure = case.check(&gpu).await.err();
        report.call2(&JsValue::NULL, &case.name.as_str().into(), &failure.into()).unwrap();
    }
    gpu.adapter().features.iter().map(|&name| name.to_owned()).collect()
}
