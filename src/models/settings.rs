//! Typed reading of a `config.json`, or of a GGUF file's metadata.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value as Json};

use crate::{Error, File, Graph, Repository, Result, Weights};

#[derive(Clone)]
pub(super) struct Settings<'a> {
    pub path: &'a Path,
    values: Option<&'a Map<String, Json>>,
    /// What every key starts with.
    prefix: String,
    pub is_gguf: bool,
    /// For the text part of a model that has other towers too: all of its `config.json`.
    whole: Option<&'a Map<String, Json>>,
}

impl<'a> Settings<'a> {
    pub fn new(path: &'a Path, values: Option<&'a Map<String, Json>>) -> Self {
        Self { path, values, prefix: String::new(), is_gguf: false, whole: None }
    }

    pub fn of_gguf(weights: &'a Weights) -> Self {
        Self { is_gguf: true, ..Self::new(weights.path(), Some(weights.metadata_json())) }
    }

    /// The keys that start with `prefix` and a dot.
    pub fn under(&self, prefix: &str) -> Self {
        Self { prefix: format!("{}{prefix}.", self.prefix), ..self.clone() }
    }

    /// The object at `key`, or an empty one.
    pub fn within(&self, key: &str) -> Self {
        Self::new(self.path, self.get(key).and_then(Json::as_object))
    }

    /// Those of the language model, in one that also sees or hears.
    pub fn text_part(&self) -> Self {
        Self { whole: self.values, ..self.within("text_config") }
    }

    /// What this is the [text part](Self::text_part) of, if it is one.
    pub fn whole(&self) -> Option<Self> {
        self.whole.map(|whole| Self::new(self.path, Some(whole)))
    }

    /// Of a setting's names in GGUF and in transformers, the one that this kind of file has.
    pub fn key<'k>(&self, [gguf, transformers]: [&'k str; 2]) -> &'k str {
        if self.is_gguf { gguf } else { transformers }
    }

    /// Those of an object.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.values.into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// Whether the key is there, even with a null.
    pub fn has(&self, key: &str) -> bool {
        self.values.is_some_and(|values| values.contains_key(&format!("{}{key}", self.prefix)))
    }

    /// A null counts as missing.
    pub fn get(&self, key: &str) -> Option<&'a Json> {
        self.values?.get(&format!("{}{key}", self.prefix)).filter(|value| !value.is_null())
    }

    pub fn invalid(&self, reason: impl Display) -> Error {
        Error::invalid_model(self.path.display(), reason)
    }

    pub fn unsupported(&self, what: impl Display, reason: &str) -> Error {
        Error::unsupported(format!("{}: {what}", self.path.display()), reason)
    }

    fn read<T>(&self, key: &str, kind: &str, convert: impl Fn(&'a Json) -> Option<T>) -> Result<Option<T>> {
        let refusal =
            |value: &Json| self.invalid(format!("{}{key} is {:.60}, not {kind}", self.prefix, value.to_string()));
        self.get(key).map(|value| convert(value).ok_or_else(|| refusal(value))).transpose()
    }

    /// What `read` finds at a key that must be there.
    pub fn required<T>(&self, key: &str, read: impl Fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| self.invalid(format!("it has no {}{key}", self.prefix)))
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        self.read(key, "a whole number below 2^31", whole)
    }

    /// A count from 1 to `most`, by default `default`.
    pub fn size(&self, key: &str, default: Option<usize>, most: usize) -> Result<usize> {
        match self.required(key, |settings, key| Ok(settings.count(key)?.or(default)))? {
            0 => Err(self.invalid(format!("its {key} is 0"))),
            size if size > most => Err(self.unsupported(format!("a {key} of {size}"), &format!("the limit is {most}"))),
            size => Ok(size),
        }
    }

    /// A [`size`](Self::size) for each layer. A GGUF file may list them, with a 0 for a layer that has no such part.
    pub fn sizes(&self, key: &str, default: Option<usize>, layers: usize) -> Result<Vec<usize>> {
        if !(self.is_gguf && self.get(key).is_some_and(Json::is_array)) {
            return Ok(vec![self.size(key, default, usize::MAX)?; layers]);
        }
        let list = |value: &Json| value.as_array()?.get(..layers)?.iter().map(whole).collect();
        self.required(key, |settings, key| settings.read(key, "a whole number for each layer", list))
    }

    /// One for each layer.
    pub fn flags(&self, key: &str, layers: usize) -> Result<Option<Vec<bool>>> {
        let flag = |value: &Json| value.as_bool().or(whole(value).map(|own| own > 0));
        self.read(key, "true or false for each layer", |value| {
            value.as_array()?.get(..layers)?.iter().map(flag).collect()
        })
    }

    /// False unless it is given.
    pub fn is_on(&self, key: &str) -> Result<bool> {
        Ok(self.flag(key)? == Some(true))
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number that is not negative", |value| value.as_f64().filter(|&x| x >= 0.0))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", Json::as_bool)
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.read(key, "text", Json::as_str)
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<&'a str>>> {
        self.read(key, "a list of texts", |value| value.as_array()?.iter().map(Json::as_str).collect())
    }

    /// One number counts as a list.
    pub fn numbers(&self, key: &str) -> Result<Option<Vec<f64>>> {
        let list = |value: &'a Json| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        self.read(key, "a list of numbers", |value| list(value).iter().map(Json::as_f64).collect())
    }
}

fn whole(value: &Json) -> Option<usize> {
    value.as_f64().filter(|x| x.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(x)).map(|x| x as usize)
}

/// A model's `config.json`.
pub(super) struct ConfigFile {
    path: PathBuf,
    pub json: Json,
}

impl ConfigFile {
    pub fn read(repository: &mut Repository) -> Result<Self> {
        Self::of(&repository.open("config.json")?)
    }

    pub fn of(file: &File) -> Result<Self> {
        Ok(Self { path: file.path().to_owned(), json: file.json()? })
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings::new(&self.path, self.json.as_object())
    }

    /// Gives a graph that was built by these settings, unless its weights had other shapes than they imply.
    pub fn checked(&self, g: Graph) -> Result<Graph> {
        g.validate().map_err(|error| self.settings().invalid(format!("its weights do not fit it: {error}")))?;
        Ok(g)
    }
}
