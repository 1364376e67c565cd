//! One model on the hub: when to believe the cache, and when to ask.

use std::path::Path;
use std::sync::Arc;

use super::cache::{Cache, Entry, is_hash};
use super::download::into_memory;
use super::http::{Client, Failure};
use super::ranges::Ranges;
use super::remote::{self, Remote};
use super::{HubOptions, Need, environment};
use crate::error::{Error, Result};
use crate::io::formats::File;
use crate::support::paths::stays_inside;
use crate::support::progress::Listener;

pub(super) struct Hub {
    model: String,
    options: HubOptions,
    client: Client,
    cache: Cache,
    /// All of a model's files come from one commit.
    commit: Option<String>,
    /// Whether the cache had the weights from the start. Settings are fetched before those, so one that it has
    /// no record of is then most likely one that the model never had, and is not worth a failure or a long wait.
    is_cached: bool,
    /// Whether the hub answers, once that is known. If it does, nothing is assumed.
    is_up: Option<bool>,
    /// Whether an answer has named a commit. Until one does, a 404 may be a proxy's.
    is_genuine: bool,
    /// The files that got a 404, and are not yet noted in the cache.
    absent: Vec<String>,
    /// A file that was in the cache, so the hub has it too.
    witness: Option<String>,
    /// Whether a file was taken not to exist because the hub could not be asked.
    pub has_assumed: bool,
}

fn is_model_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            // The cache spells the slash so.
            && !part.contains("--")
    };
    name.splitn(2, '/').all(is_word)
}

impl Hub {
    pub fn open(place: &Path, options: &HubOptions) -> Result<Self> {
        let model = place.to_str().filter(|model| is_model_name(model)).ok_or_else(|| {
            Error::file(place, "there is no such folder, and it is not a name on the hub, such as owner/model")
        })?;
        if !stays_inside(options.revision()) {
            return Err(Error::file(place, format!("{:?} is not a revision", options.revision())));
        }
        let root = options.cache_folder.clone().or_else(environment::cache_folder);
        let root = root.ok_or_else(|| Error::file(place, "there is no home folder to download it to: set HF_HOME"))?;
        let (cache, token) = (Cache::new(&root, model), options.token.clone().or_else(environment::token));
        let commit = cache.commit(options.revision()).filter(|_| !options.refresh);
        Ok(Self {
            model: model.to_owned(),
            options: options.clone(),
            client: Client {
                endpoint: environment::endpoint(),
                token,
                cancel: options.cancel.clone(),
                is_hasty: false,
            },
            is_cached: commit.as_ref().is_some_and(|commit| cache.has_weights(commit)),
            cache,
            commit,
            is_up: None,
            is_genuine: false,
            absent: Vec::new(),
            witness: None,
            has_assumed: false,
        })
    }

    /// Another model, of which only settings are wanted. None if that is not the name of one.
    pub fn other(&self, model: &str) -> Option<Self> {
        let other = Self::open(Path::new(model), &HubOptions { revision: None, ..self.options.clone() }).ok()?;
        // The pooling file is the last of a model's settings to be fetched.
        let is_whole = |commit: &String| matches!(other.cache.entry(commit, "1_Pooling/config.json"), Entry::At(_));
        let is_cached = other.is_cached || other.commit.as_ref().map_or(self.is_cached, is_whole);
        Some(Self { is_cached, is_up: self.is_up, is_genuine: self.is_genuine, ..other })
    }

    /// None if the model has no such file.
    pub fn fetch(&mut self, name: &str, need: Need, listener: &mut Listener) -> Result<Option<File>> {
        let is_in_doubt = match self.commit.as_ref().map_or(Entry::Unknown, |commit| self.cache.entry(commit, name)) {
            Entry::At(path) => {
                self.witness = Some(name.to_owned());
                return File::open(&path).map(Some);
            }
            Entry::Absent if !self.options.refresh => return Ok(None),
            _ if self.absent.iter().any(|own| own == name) => return Ok(None),
            Entry::Missing => need == Need::Hint,
            Entry::Absent | Entry::Unknown => need != Need::Required,
        };
        let is_offline = self.options.offline.unwrap_or_else(environment::is_offline);
        let is_hasty = is_in_doubt && self.is_cached && self.is_up != Some(true);
        if is_in_doubt && is_offline || is_hasty && self.is_up == Some(false) {
            self.has_assumed = true;
            return Ok(None);
        }
        let url = self.url(name);
        let remote = if is_offline { Err(self.offline()) } else { self.ask(&url, is_hasty) };
        let found = match remote {
            Ok(remote) => self.take(&remote, name, need, listener),
            Err(Failure::Cancelled) => Err(Failure::Cancelled),
            Err(Failure::Refused(_)) if need == Need::IfAccessible => Ok(None),
            Err(_) if is_hasty => {
                (self.is_up, self.has_assumed) = (Some(false), true);
                Ok(None)
            }
            Err(failure) => Err(failure),
        };
        self.record();
        found.map_err(|failure| failure.into_error(url))
    }

    fn url(&self, name: &str) -> String {
        remote::url(&self.client, &self.model, self.commit.as_deref().unwrap_or(self.options.revision()), name)
    }

    fn ask(&mut self, url: &str, is_hasty: bool) -> Result<Remote, Failure> {
        let remote = Remote::find(&Client { is_hasty, ..self.client.clone() }, url)?;
        let named = remote.commit.as_ref().filter(|commit| is_hash(commit));
        if remote.exists && named.is_none() {
            let reason = "the answer names no commit, so it may be a proxy's page and not the hub's";
            return Err(Failure::Lasting(reason.into()));
        }
        self.is_up = Some(true);
        self.is_genuine |= named.is_some();
        self.commit = self.commit.take().or(named.cloned());
        Ok(remote)
    }

    fn offline(&self) -> Failure {
        let lack = if self.options.refresh { "a refresh needs the hub" } else { "it is not in the cache" };
        let cause = match self.options.offline {
            Some(_) => "the repository is offline",
            None => "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set",
        };
        Failure::Lasting(format!("{lack}, and {cause}"))
    }

    fn take(
        &mut self,
        remote: &Remote,
        name: &str,
        need: Need,
        listener: &mut Listener,
    ) -> Result<Option<File>, Failure> {
        let Some(commit) = self.commit.as_ref().filter(|_| remote.exists) else {
            self.absent.push(name.to_owned());
            return Ok(None);
        };
        self.record_new_revision(commit);
        let is_weights = [".safetensors", ".gguf"].iter().any(|end| name.to_lowercase().ends_with(end));
        if let Some(size) = remote.size.filter(|_| self.options.headers_only && is_weights) {
            let ranges = Ranges { client: self.client.clone(), remote: remote.clone(), size };
            let mut file = File::of(format!("{}/{name}", self.model), Arc::new(ranges));
            file.is_remote = true;
            return Ok(Some(file));
        }
        match self.cache.store(&self.client, remote, [commit, name], listener) {
            Ok(path) => File::open(&path).map(Some).map_err(|error| Failure::Disk(error.to_string())),
            // A model in a read-only cache still gets the settings that are not there.
            Err(Failure::Disk(_)) if need != Need::Required && self.is_cached => {
                let bytes = into_memory(&self.client, remote)?;
                Ok(Some(File::in_memory(&format!("{}/{name}", self.model), bytes)))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Writes to the cache what the hub's answers have shown.
    fn record(&mut self) {
        if let Some(commit) = self.commit.as_ref().filter(|_| self.is_genuine) {
            self.absent.drain(..).for_each(|name| self.cache.note_absence(commit, &name));
            self.record_new_revision(commit);
        }
    }

    /// A revision that has weights stays as it is until the newer ones are [whole](Self::finish).
    fn record_new_revision(&self, commit: &str) {
        let revision = self.options.revision();
        if self.cache.commit(revision).is_none_or(|old| old != commit && !self.cache.has_weights(&old)) {
            self.cache.set_commit(revision, commit);
        }
    }

    /// All that was asked for has come, so after a refresh, later loads may use it.
    pub fn finish(&mut self) {
        // A mirror's 404 names no commit. Its answer for a file that it has shows whether to believe it.
        if let Some(name) = self.witness.take().filter(|_| !self.is_genuine && !self.absent.is_empty()) {
            _ = self.ask(&self.url(&name), true);
            self.record();
        }
        if let Some(commit) =
            self.commit.as_ref().filter(|commit| self.options.refresh && self.cache.has_weights(commit))
        {
            self.cache.set_commit(self.options.revision(), commit);
        }
    }
}
