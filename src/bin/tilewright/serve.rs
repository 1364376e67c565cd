//! `tilewright serve`.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use clap::Args;
use tilewright::{
    Embedder, GenerateOptions, Gpu, Group, LanguageModel, ModelKind, ModelOptions, Repository, Reranker, Server,
    ServerOptions, Transcriber,
};

use crate::devices::Devices;
use crate::language::{self, Extras, Loading};
use crate::model::{Running, Within, is_repository};
use crate::{Result, embed, with};

type GroupOf = Arc<dyn Fn(&Gpu) -> tilewright::Result<Group> + Send + Sync>;
type Load<T> = fn(&Gpu, &mut Repository, &ModelOptions) -> tilewright::Result<T>;

#[derive(Args)]
pub struct Serve {
    /// Language models, embedders, rerankers and transcribers: each a GGUF file, a folder, or a name on the hub
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// With 0, any that is free
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The address to listen at. Any but the loopback needs --api-key
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// What each request must give as its bearer token
    #[arg(long, value_name = "KEY", env = "TILEWRIGHT_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Let the pages of an origin such as http://localhost:5173 use it. It may be given several times
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// The most answers that a model decodes at once [default: 16]
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// The most that may wait beyond those [default: 256]
    #[arg(long, value_name = "N")]
    queue: Option<usize>,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

impl Serve {
    pub fn run(self, devices: Devices) -> Result {
        let mut options = with(ServerOptions::default(), self.api_key.as_ref(), ServerOptions::api_key);
        options = self.allow_origin.iter().map(String::as_str).fold(options, ServerOptions::allow_origin);
        options = with(with(options, self.parallel, ServerOptions::parallel), self.queue, ServerOptions::queue);
        options.validate(self.host).map_err(|error| format!("{error}. See tilewright serve --help"))?;
        let listener = TcpListener::bind((self.host, self.port));
        let listener =
            listener.map_err(|error| format!("cannot listen at port {} of {}: {error}", self.port, self.host))?;
        let kind = |model: &PathBuf| match self.within.job_kind(model) {
            None if self.within.is_weights(model) && !self.has_pooling(model) => ModelKind::LanguageModel,
            known => known.unwrap_or(ModelKind::Embedder),
        };
        let kinds = Vec::from_iter(self.models.iter().map(kind));
        if self.extras.is_given() && kinds.iter().filter(|&&own| own == ModelKind::LanguageModel).count() != 1 {
            return Err("--lora and --draft are for one language model".into());
        }
        if !kinds.contains(&ModelKind::LanguageModel) {
            devices.refuse_several()?;
        }
        let (first, current) = (devices.clone(), Mutex::new(None::<Group>));
        let mut server = Server::new(move || first.open_member(0), &options);
        // When any device is lost, the server opens the first again, and the others follow.
        let group_of: GroupOf = Arc::new(move |gpu| {
            let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
            let group =
                current.take().filter(|own| own.gpus()[0] == *gpu).map_or_else(|| devices.open_beside(gpu), Ok)?;
            Ok(current.insert(group).clone())
        });
        for (model, kind) in self.models.iter().zip(kinds) {
            match kind {
                ModelKind::LanguageModel => self.add_speaker(&mut server, model, Arc::clone(&group_of)),
                ModelKind::Reranker => self.add_reranker(&mut server, model),
                ModelKind::Transcriber => self.add_transcriber(&mut server, model),
                ModelKind::Embedder => self.add_embedder(&mut server, model),
                other => {
                    Err(format!("{}: the server has no path for it. Use `tilewright {other}`", model.display()).into())
                }
            }?;
        }
        note!("listening at http://{}/v1", listener.local_addr()?);
        Ok(server.serve(listener)?)
    }

    fn add_speaker(&self, server: &mut Server, path: &Path, group_of: GroupOf) -> Result {
        let (checkpoint, add_extras) = (language::checkpoint(path, &self.within)?, self.extras.open()?);
        let loading = self.loading.options(&checkpoint, self.running.precision, None);
        let load = move |gpu: &Gpu| {
            let (mut model, options) = add_extras(
                gpu,
                LanguageModel::split(&group_of(gpu)?, &checkpoint, &loading)?,
                GenerateOptions::default(),
            )?;
            let greeting = vec![0; model.context().min(32)];
            language::warm_up(&mut model, &greeting, &options).map(|_| (model, options))
        };
        Ok(server.language_model(&name(path), load)?)
    }

    /// Whether it is a GGUF file that embeds.
    fn has_pooling(&self, model: &Path) -> bool {
        let (mut repository, file) = self.within.locate(model);
        let weights = file.and_then(|name| repository.weights_file(&name).ok());
        weights.is_some_and(|own| {
            own.metadata_json().iter().any(|(key, kind)| key.ends_with(".pooling_type") && *kind != 0)
        })
    }

    fn add_reranker(&self, server: &mut Server, path: &Path) -> Result {
        Ok(server.reranker(&name(path), self.loader(path, Reranker::from_repository))?)
    }

    fn add_transcriber(&self, server: &mut Server, path: &Path) -> Result {
        Ok(server.transcriber(&name(path), self.loader(path, Transcriber::from_repository))?)
    }

    fn loader<T>(&self, path: &Path, load: Load<T>) -> impl Fn(&Gpu) -> tilewright::Result<T> + use<T> {
        let (within, options, path) =
            (self.within.clone(), self.within.for_job(path, &self.running).1, path.to_owned());
        move |gpu| load(gpu, &mut within.locate(&path).0, &options)
    }

    fn add_embedder(&self, server: &mut Server, path: &Path) -> Result {
        let (within, own) = (self.within.clone(), path.to_owned());
        let options = embed::locate(path, &within, &self.running).1;
        Ok(server
            .embedder(&name(path), move |gpu| Embedder::from_repository(gpu, &mut within.locate(&own).0, &options))?)
    }
}

/// Its name on the hub, or else that of its file or its folder.
fn name(model: &Path) -> String {
    let whole = std::path::absolute(model).unwrap_or(model.into());
    let own = match model.is_dir() {
        true => whole.file_name(),
        false if is_repository(model) => Some(model.as_os_str()),
        false => model.file_stem(),
    };
    own.unwrap_or_default().to_string_lossy().into()
}
