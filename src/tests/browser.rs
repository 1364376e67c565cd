//! The table of cases, for `web/tests/kernels.spec.ts` to run in a browser.

use wasm_bindgen::prelude::*;

use super::cases;
use super::devices::Profile;
use super::harness::Case;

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
#[wasm_bindgen]
pub async fn check(family: usize, report: js_sys::Function) -> Vec<String> {
    let gpu = Profile::Narrow.open().await;
    for case in FAMILIES[family].1().iter().filter(|case| !case.is_large) {
        let failure = case.check(&gpu).await.err();
        report.call2(&JsValue::NULL, &case.name.as_str().into(), &failure.into()).unwrap();
    }
    gpu.adapter().features.iter().map(|&name| name.to_owned()).collect()
}
