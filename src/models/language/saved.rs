//! A conversation as a file: safetensors, whose metadata names the format, its version and the model.
//!
//! The chat and the tokens are what must last. The cache is taken only where it lies as it would here, and is otherwise read again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::Xxh3;

use super::cursor::Cursor;
use super::engine::Engine;
use super::{Conversation, LanguageModel};
use crate::models::chat::Chat;
use crate::models::layers::Kind;
use crate::{DType, Error, Result, Tensor};

const FORMAT: &str = "tilewright-conversation";
const VERSION: u32 = 1;
/// Raise this whenever a layer changes what it keeps, or the order or names of its tensors.
const CACHE_LAYOUT: u32 = 1;

const DTYPES: [(DType, Dtype); 3] = [(DType::F32, Dtype::F32), (DType::F16, Dtype::F16), (DType::U32, Dtype::U32)];

impl Conversation {
    /// Writes its chat, its tokens and its cache to a file, whole or not at all. See [`LanguageModel::restore`].
    #[cfg(not(target_family = "wasm"))]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::models::saving::write(path.as_ref(), &crate::block_on(self.to_bytes_async())?)
    }

    /// What [`save`](Self::save) writes.
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        let (sequence, rules) = (&self.sequence, self.sequence.rules);
        let (cursor, cached) = sequence.trimmed(sequence.tokens.len());
        let vector = |tokens: &[u32]| Tensor::new([tokens.len()], tokens);
        let mut all = BTreeMap::new();
        all.insert("tokens".into(), vector(&self.text)?);
        all.insert("cached".into(), vector(&sequence.tokens[..cached])?);
        for (name, kind) in sequence.cache.tensors() {
            if let [used @ 1..=usize::MAX, _] = cursor.rows(rules, kind, cached) {
                let whole = sequence.cache.get(&name).await?;
                let bytes = &whole.as_bytes()[..whole.as_bytes().len() / whole.shape()[0] * used];
                all.insert(name, Tensor::from_bytes(whole.dtype(), [&[used], &whole.shape()[1..]].concat(), bytes)?);
            }
        }
        let metadata = [
            ("format", FORMAT.to_owned()),
            ("version", VERSION.to_string()),
            ("model", self.engine.identity()?),
            ("model_name", self.engine.name()),
            ("chat", self.chat.to_json().to_string()),
            ("cache_layout", self.engine.cache_layout()),
            ("cursor", json!(cursor.numbers()).to_string()),
        ];
        let mut metadata = BTreeMap::from(metadata.map(|(key, value)| (key.to_owned(), value)));
        metadata.insert(
            "checksum".into(),
            checksum(&metadata, all.iter().map(|(name, own)| (name.as_str(), own.as_bytes()))),
        );
        let views = all.iter().map(|(name, own)| {
            let (_, dtype) = DTYPES.into_iter().find(|both| both.0 == own.dtype()).expect("a cache has no other");
            (name, TensorView::new(dtype, own.shape().to_vec(), own.as_bytes()).expect("it has the bytes of its shape"))
        });
        safetensors::serialize(views, Some(metadata.into_iter().collect()))
            .map_err(|error| Error::input("conversation", error.to_string()))
    }
}

impl LanguageModel {
    /// Opens a conversation that was [saved](Conversation::save) with this model. Another model's is refused.
    ///
    /// If this one was loaded with options that change the cache, the conversation's next call reads its text again.
    #[cfg(not(target_family = "wasm"))]
    pub fn restore(&self, path: impl AsRef<Path>) -> Result<Conversation> {
        let path = path.as_ref();
        crate::block_on(restore(
            &self.conversation.engine,
            &std::fs::read(path).map_err(|error| Error::file(path, error))?,
            path,
        ))
    }

    /// The same, for the [bytes](Conversation::to_bytes_async) of one.
    pub async fn restore_async(&self, bytes: &[u8]) -> Result<Conversation> {
        restore(&self.conversation.engine, bytes, Path::new("the saved conversation")).await
    }
}

async fn restore(engine: &Arc<Engine>, bytes: &[u8], path: &Path) -> Result<Conversation> {
    let unreadable = |error| Error::file(path, format!("it is no saved conversation, or it is cut short: {error}"));
    let (file, (_, header)) =
        (SafeTensors::deserialize(bytes).map_err(unreadable)?, SafeTensors::read_metadata(bytes).map_err(unreadable)?);
    let mut metadata = BTreeMap::from_iter(header.metadata().clone().unwrap_or_default());
    let (stated, mut views) = (metadata.remove("checksum"), BTreeMap::new());
    views.extend(file.iter());
    let field = |key: &str| metadata.get(key).map_or("", String::as_str);
    if field("format") != FORMAT {
        return Err(Error::file(path, "it is no saved conversation"));
    }
    if field("version") != VERSION.to_string() {
        return Err(Error::file(
            path,
            format!("its format has the version {:.9}, and this release reads {VERSION}", field("version")),
        ));
    }
    let damaged = || Error::file(path, "it is damaged");
    if stated != Some(checksum(&metadata, views.iter().map(|(name, own)| (*name, own.data())))) {
        return Err(damaged());
    }
    if field("model") != engine.identity()? {
        let reason = format!(
            "it was saved with another model: {:.200}, whose weights are not those of {}",
            field("model_name"),
            engine.name()
        );
        return Err(Error::file(path, reason));
    }
    let tensor = |name: &str| {
        let view = views.get(name).ok_or_else(damaged)?;
        let (dtype, _) = DTYPES.into_iter().find(|both| both.1 == view.dtype()).ok_or_else(damaged)?;
        Tensor::from_bytes(dtype, view.shape(), view.data())
    };
    let mut conversation = Conversation::new(engine);
    conversation.chat = Chat::from_json(&field("chat").parse::<Json>().map_err(|_| damaged())?)?;
    conversation.text = tensor("tokens")?.to_vec()?;
    let mut cached = tensor("cached")?.to_vec()?;
    if field("cache_layout") == engine.cache_layout() && engine.validate(&cached).is_ok() {
        let (sequence, numbers) =
            (&mut conversation.sequence, serde_json::from_str(field("cursor")).map_err(|_| damaged())?);
        for name in views.keys().filter(|name| Kind::of(name).is_some()) {
            sequence.cache.set(name, tensor(name)?).await?;
        }
        let (cursor, len) = Cursor::from_numbers(numbers).trimmed(sequence.rules, cached.len());
        cached.truncate(len);
        (sequence.cursor, sequence.tokens) = (cursor, cached);
    }
    Ok(conversation)
}

fn checksum<'a>(metadata: &'a BTreeMap<String, String>, tensors: impl Iterator<Item = (&'a str, &'a [u8])>) -> String {
    let fields = metadata.iter().map(|(key, value)| (key.as_str(), value.as_bytes()));
    hash(fields.chain(tensors).flat_map(|(name, bytes)| [name.as_bytes(), bytes]))
}

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = Xxh3::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    format!("{:016x}", hasher.digest())
}

impl Engine {
    /// Of its weights, and of any LoRA.
    fn identity(&self) -> Result<String> {
        let lora = self.lora.as_ref().map(|lora| format!("+{}", hash(lora.bytes())));
        Ok(format!("{:016x}{}", self.checkpoint.fingerprint()?, lora.unwrap_or_default()))
    }

    /// For messages. A file may be passed on, so it names no folder.
    fn name(&self) -> String {
        let (path, lora) = (self.checkpoint.weights().path(), if self.lora.is_some() { ", with a LoRA" } else { "" });
        format!("{} ({}{lora})", path.file_name().unwrap_or_default().display(), self.checkpoint.architecture())
    }

    /// All else that the numbers in a cache depend on, or their places.
    fn cache_layout(&self) -> String {
        let (setup, config) = (self.setup, self.checkpoint.architecture.config());
        let window_rows = setup.rules.window.map(|_| setup.rules.window_rows());
        let has_long_rope = setup.rules.context > self.checkpoint.usual_context();
        let parts =
            (setup.form.dtype, setup.form.is_packed, setup.placement.quantize, window_rows, has_long_rope, config);
        format!("{CACHE_LAYOUT}-{}", hash([format!("{parts:?}").as_bytes()]))
    }
}
