//! One model on the hub: when to believe the cache, and when to ask.

use std::path::{Path, PathBuf};

use super::cache::{Cache, Entry, is_hash};
use super::http::{Client, Failure};
use super::remote::{self, Remote};
use super::{HubOptions, Need, environment};
use crate::error::{Error, Result};
use crate::paths::stays_inside;
use crate::progress::Listener;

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
    /// Whether the hub has failed to answer such a question.
    is_silent: bool,
    /// Whether an answer has named a commit. Until one does, a 404 may be a proxy's.
    is_genuine: bool,
    /// The files that got a 404, and are not yet noted in the cache.
    absent: Vec<String>,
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
            is_silent: false,
            is_genuine: false,
            absent: Vec::new(),
        })
    }

    /// Another model, of which only settings are wanted. None if that is not the name of one.
    pub fn other(&self, model: &str) -> Option<Self> {
        let other = Self::open(Path::new(model), &HubOptions { revision: None, ..self.options.clone() }).ok()?;
        Some(Self { is_cached: self.is_cached, is_silent: self.is_silent, is_genuine: self.is_genuine, ..other })
    }

    /// None if the model has no such file.
    pub fn fetch(&mut self, name: &str, need: Need, listener: &mut Listener) -> Result<Option<PathBuf>> {
        let is_in_doubt = match self.commit.as_ref().map_or(Entry::Unknown, |commit| self.cache.entry(commit, name)) {
            Entry::At(path) => return self.settle().map(|()| Some(path)),
            Entry::Absent if !self.options.refresh => return Ok(None),
            _ if self.absent.iter().any(|own| own == name) => return Ok(None),
            Entry::Missing => false,
            Entry::Absent | Entry::Unknown => need != Need::Required,
        };
        let is_offline = self.options.offline.unwrap_or_else(environment::is_offline);
        let is_hasty = is_in_doubt && self.is_cached;
        if is_in_doubt && is_offline || is_hasty && self.is_silent {
            return Ok(None);
        }
        let url =
            remote::url(&self.client, &self.model, self.commit.as_deref().unwrap_or(self.options.revision()), name);
        let remote = match is_offline {
            true => Err(self.offline()),
            false => Remote::find(&Client { is_hasty, ..self.client.clone() }, &url),
        };
        let stored = match remote {
            Ok(remote) => self.store(&remote, name, listener),
            Err(Failure::Cancelled) => Err(Failure::Cancelled),
            Err(Failure::Refused(_)) if need == Need::IfAccessible => Ok(None),
            Err(_) if is_hasty => {
                self.is_silent = true;
                Ok(None)
            }
            Err(failure) => Err(failure),
        };
        let path = stored.map_err(|failure| match failure {
            Failure::Cancelled => Error::Cancelled,
            Failure::Passing(reason, _)
            | Failure::Unreachable(reason)
            | Failure::Refused(reason)
            | Failure::Lasting(reason) => Error::Download { url, reason },
        })?;
        self.settle().map(|()| path)
    }

    fn offline(&self) -> Failure {
        let lack = if self.options.refresh { "a refresh needs the hub" } else { "it is not in the cache" };
        let cause = match self.options.offline {
            Some(_) => "the repository is offline",
            None => "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set",
        };
        Failure::Lasting(format!("{lack}, and {cause}"))
    }

    fn store(&mut self, remote: &Remote, name: &str, listener: &mut Listener) -> Result<Option<PathBuf>, Failure> {
        let named = remote.commit.as_ref().filter(|commit| is_hash(commit));
        self.is_genuine |= named.is_some();
        self.commit = self.commit.take().or(named.cloned());
        match self.commit.as_ref().filter(|_| named.is_some()) {
            _ if !remote.exists => {
                self.absent.push(name.to_owned());
                Ok(None)
            }
            Some(commit) => self.cache.store(&self.client, remote, [commit, name], listener).map(Some),
            None => Err(Failure::Lasting(
                "the answer names no commit, so it may be a proxy's page and not the hub's".into(),
            )),
        }
    }

    /// Writes to the cache what the hub's answers have shown.
    fn settle(&mut self) -> Result<()> {
        let (Some(commit), revision) = (self.commit.as_ref().filter(|_| self.is_genuine), self.options.revision())
        else {
            return Ok(());
        };
        self.absent.drain(..).for_each(|name| self.cache.note_absence(commit, &name));
        match self.cache.commit(revision) {
            Some(old) if old == *commit => Ok(()),
            // If a refresh is interrupted, the model that worked is still the one in use.
            Some(old) if self.cache.has_weights(&old) && !self.cache.has_weights(commit) => Ok(()),
            _ => self.cache.set_commit(revision, commit),
        }
    }
}
