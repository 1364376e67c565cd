//! What tuning and the tests of features have found on an adapter, and the file that keeps it.
//!
//! The file is text: a line that names the format, the release, the adapter and its driver; then a line
//! for each finding, as a name, a tab and a value; then `end`. Any other file counts as empty.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::AdapterInfo;
use crate::error::Result;
use crate::kernels::{Capabilities, Choices, Feature};
use crate::support::saving::save;

const FORMAT: u32 = 1;
const END: &str = "end\n";
/// No tuning is near this, so a larger file is not read.
const MOST_BYTES: u64 = 16 << 20;

/// The finding that says what sort of device the rules should plan for.
pub(crate) const SORT_OF_DEVICE: &str = "device";
/// A feature's verdict is named by this and the feature. It is `works`, or else why not.
const VERDICT: &str = "feature ";
const WORKS: &str = "works";

#[derive(Default)]
pub(crate) struct Findings {
    found: Arc<HashMap<String, String>>,
    /// The file, and its first line.
    file: Option<(PathBuf, String)>,
}

impl Findings {
    pub(super) fn open(folder: &Path, adapter: &AdapterInfo) -> Self {
        let AdapterInfo { name, backend, driver, features, .. } = adapter;
        // These follow from the adapter and the other features, and the format's names and headings are without them.
        let implied = [Feature::IntegerDots, Feature::F16Arithmetic].map(Feature::name);
        let features = Vec::from_iter(features.iter().filter(|own| !implied.contains(own)));
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let stem: String = format!("{backend} {name:.60} {}", features.len()).chars().map(plain).collect();
        let release = env!("CARGO_PKG_VERSION");
        let heading = format!("tilewright {release}, tuning format {FORMAT}, {name:?} {driver:?} {features:?}\n");
        let path = folder.join(stem + ".txt");
        Self { found: Arc::new(read(&path, &heading).unwrap_or_default()), file: Some((path, heading)) }
    }

    /// Keeps these, beside what this or any other process has found before. None leaves a problem to the rule.
    pub fn add(&mut self, found: impl IntoIterator<Item = (String, Option<String>)>) -> Result<()> {
        let all = Arc::make_mut(&mut self.found);
        all.extend(self.file.as_ref().and_then(|(path, heading)| read(path, heading)).unwrap_or_default());
        for (name, value) in found {
            all.remove(&name);
            all.extend(value.map(|value| (name, value)));
        }
        let Some((path, heading)) = &self.file else { return Ok(()) };
        let mut lines: Vec<String> = all.iter().map(|(name, value)| format!("{name}\t{value}\n")).collect();
        lines.sort();
        save(path, [heading, &lines.concat(), END].concat())
    }

    pub fn verdict(&self, feature: Feature) -> Option<Result<(), &str>> {
        self.found.get(&format!("{VERDICT}{feature}")).map(|own| if own == WORKS { Ok(()) } else { Err(own.as_str()) })
    }

    /// Any run may call this, so it replaces no tuning of another release or driver, and a folder that cannot be
    /// written only means that the next process tests again.
    pub fn keep_verdict(&mut self, feature: Feature, verdict: Result<(), &str>) {
        let Some((path, heading)) = &self.file else { return };
        let has_only_verdicts =
            |text: String| text.lines().skip(1).all(|line| line.starts_with(VERDICT) || line == "end");
        if !path.exists() || read(path, heading).is_some() || text(path).is_some_and(has_only_verdicts) {
            let finding = (format!("{VERDICT}{feature}"), Some(verdict.err().unwrap_or(WORKS).to_owned()));
            _ = self.add([finding]).inspect_err(|error| log::debug!("{error}"));
        }
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|(path, _)| path.clone())
    }

    pub fn applied_to(&self, capabilities: &Capabilities) -> Capabilities {
        let named = self.found.get(SORT_OF_DEVICE);
        let sort = named.and_then(|name| capabilities.sorts().find(|sort| sort.sort_name() == *name));
        Capabilities {
            choices: Choices::Tuned(Arc::clone(&self.found)),
            ..sort.unwrap_or_else(|| capabilities.clone())
        }
    }
}

fn text(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MOST_BYTES)?;
    fs::read_to_string(path).ok()
}

fn read(path: &Path, heading: &str) -> Option<HashMap<String, String>> {
    let finding = |line: &str| line.split_once('\t').map(|(name, value)| (name.to_owned(), value.to_owned()));
    text(path)?.strip_prefix(heading)?.strip_suffix(END)?.lines().map(finding).collect()
}
