//! A model's files, which JavaScript holds as blobs: see `src/loading/files.ts`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use futures_channel::oneshot;
use tilewright::{Contents, Repository};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type Files;
    #[wasm_bindgen(method, getter)]
    fn name(this: &Files) -> String;
    /// Throws for a file that has not been fetched yet.
    #[wasm_bindgen(method, catch)]
    fn find(this: &Files, path: &str, other_model: Option<&str>) -> Result<Option<File>, JsValue>;
    #[wasm_bindgen(method, getter, js_name = isOnHub)]
    fn is_on_hub(this: &Files) -> bool;

    type File;
    #[wasm_bindgen(method, getter)]
    fn size(this: &File) -> f64;
    #[wasm_bindgen(method)]
    fn read(this: &File, offset: f64, bytes: &mut [u8]) -> bool;
    #[wasm_bindgen(method)]
    fn arrival(this: &File, then: JsValue);
}

impl Files {
    pub fn repository(&self) -> Repository {
        let (own, files) = (self.of_model(None), self.clone());
        if self.is_on_hub() { own.with_other_models(move |name| files.of_model(Some(name.to_owned()))) } else { own }
    }

    fn of_model(&self, other: Option<String>) -> Repository {
        let (files, name) = (self.clone(), other.clone().unwrap_or_else(|| self.name()));
        Repository::with_files(&name, move |path| match files.find(path, other.as_deref()) {
            Ok(file) => Ok(file.map(|file| Arc::new(file) as _)),
            Err(_) => Err(io::ErrorKind::WouldBlock.into()),
        })
    }
}

impl Contents for File {
    fn size(&self) -> u64 {
        Self::size(self) as u64
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        Self::read(self, offset as f64, bytes).then_some(()).ok_or(io::ErrorKind::WouldBlock.into())
    }

    fn arrival(&self) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        let (sender, came) = oneshot::channel();
        Self::arrival(self, Closure::once_into_js(move |any: bool| _ = sender.send(any)));
        Box::pin(async { came.await == Ok(true) })
    }
}
