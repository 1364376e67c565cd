//! A mirror of the hub, which the tests serve themselves. As many mirrors do, it names no commit in a 404.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest;

use crate::command::COMMAND;

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Well,
    /// It answers 503.
    Busy,
    /// It answers 503 for files whose names end so.
    BusyWith(&'static str),
    /// It never answers.
    Mute,
    /// It stops sending a file after this many bytes.
    Stalling(usize),
    /// It gives a file's hash only as its `ETag`.
    Terse,
    /// A login page stands in its way.
    Captive,
}

#[derive(Default)]
struct State {
    models: BTreeMap<String, Files>,
    mood: Mood,
    /// Each one's method, path and headers, in small letters.
    requests: Vec<String>,
}

pub struct Mirror {
    pub address: String,
    pub home: tempfile::TempDir,
    state: Arc<Mutex<State>>,
}

pub fn sha256(bytes: &[u8]) -> String {
    digest::digest(&digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn commit(files: &Files) -> String {
    sha256(format!("{files:?}").as_bytes())[..40].to_owned()
}

/// A client that sees none of this machine's settings.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    let is_setting = |name: &str| {
        ["HF_", "HUGGING", "TRANSFORMERS_"].iter().any(|own| name.starts_with(own))
            || name.to_lowercase().ends_with("_proxy")
    };
    std::env::vars().filter(|(name, _)| is_setting(name)).for_each(|(name, _)| _ = command.env_remove(name));
    command
}

impl Mirror {
    pub fn serve() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let (address, shared) = (format!("http://{}", listener.local_addr().unwrap()), state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        Self { address, home: tempfile::tempdir().unwrap(), state }
    }

    pub fn publish(&self, model: &str, files: Files) {
        self.state.lock().unwrap().models.insert(model.to_owned(), files);
    }

    pub fn set_mood(&self, mood: Mood) {
        self.state.lock().unwrap().mood = mood;
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn client(&self) -> Command {
        let mut command = isolated(COMMAND);
        command.env("HF_ENDPOINT", &self.address).env("HF_HOME", self.home.path());
        command
    }

    pub fn cache(&self, model: &str) -> PathBuf {
        self.home.path().join(format!("hub/models--{}", model.replace('/', "--")))
    }

    /// As another tool would, with no record of what the model lacks.
    pub fn fill_cache(&self, model: &str, files: &Files) {
        crate::embedding::write(&self.cache(model), "refs/main", commit(files).as_bytes());
        let snapshot = self.cache(model).join("snapshots").join(commit(files));
        files.iter().for_each(|(name, bytes)| crate::embedding::write(&snapshot, name, bytes));
    }
}

/// It is a proxy too, of either kind, for whatever host is asked for.
fn answer(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut first = [0];
    if stream.peek(&mut first).is_ok() && first == [5] {
        let mut bytes = [0; 300];
        _ = stream.read(&mut bytes)?;
        stream.write_all(&[5, 0])?;
        stream.read_exact(&mut bytes[..5])?;
        let len = usize::from(bytes[4]);
        stream.read_exact(&mut bytes[..len + 2])?;
        state.lock().unwrap().requests.push(format!("socks {}", String::from_utf8_lossy(&bytes[..len])));
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    }
    let request =
        Vec::from_iter(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()))
            .join(" ");
    let (mood, models) = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.to_lowercase());
        (state.mood, state.models.clone())
    };
    if request.starts_with("CONNECT") {
        stream.write_all(b"HTTP/1.1 200 X\r\n\r\n")?;
        return answer(stream, state);
    }
    let path = request.split(' ').nth(1).and_then(|path| path.strip_prefix('/')?.split_once("/resolve/"));
    let (model, name) = path.and_then(|(model, rest)| Some((model, rest.split_once('/')?.1))).unwrap_or_default();
    let from = request.to_lowercase().split_once("range: bytes=").and_then(|own| own.1.split('-').next()?.parse().ok());
    let (head, body) = match models.get(model).map(|files| (commit(files), files.get(name))) {
        _ if mood == Mood::Mute => return stream.read(&mut first).map(drop),
        _ if mood == Mood::Busy || matches!(mood, Mood::BusyWith(end) if name.ends_with(end)) => {
            ("503 X".to_owned(), &[][..])
        }
        _ if mood == Mood::Captive => ("200 X".into(), &b"<html>"[..]),
        None => ("401 X".into(), &[][..]),
        Some((_, None)) => ("404 X".into(), &[][..]),
        Some((commit, Some(bytes))) => {
            let status = from.map_or("200 X".into(), |from| format!("206 X\r\ncontent-range: bytes {from}-"));
            let etag = if mood == Mood::Terse { "etag" } else { "x-linked-etag" };
            (format!("{status}\r\nx-repo-commit: {commit}\r\n{etag}: {}", sha256(bytes)), &bytes[from.unwrap_or(0)..])
        }
    };
    write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())?;
    match mood {
        _ if request.starts_with("HEAD") => Ok(()),
        Mood::Stalling(len) if len < body.len() => {
            stream.write_all(&body[..len]).and(stream.read(&mut first).map(drop))
        }
        _ => stream.write_all(body),
    }
}
