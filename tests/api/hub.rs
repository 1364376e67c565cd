//! Downloads, from a hub that the test serves itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use crate::command::{COMMAND, outcome};
use crate::mirror::{isolated, sha256};
use crate::writer::{external, layer, weight};

const COMMIT: &str = "0123456789012345678901234567890123456789";

struct Hub {
    address: String,
    /// Each request's method, path and headers, in small letters.
    requests: mpsc::Receiver<String>,
    home: tempfile::TempDir,
}

impl Hub {
    fn serve() -> Self {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let (port, mut data, mut busy) = (listener.local_addr().unwrap().port(), Vec::new(), [503, 429].into_iter());
        let apart = layer(|w| {
            data = w.as_bytes().to_vec();
            external("w", w, "model data", 0)
        });
        let (whole, hash) = (layer(|w| weight("w", w)), sha256(&apart));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = Vec::from_iter(lines).join(" ").to_lowercase();
                let (is_get, path) = (request.starts_with("get"), request.split(' ').nth(1).unwrap());
                let path = path.replace(COMMIT, "main").replace("/resolve/main/onnx", "").replace("/model.onnx", "");
                let from = request
                    .split_once("range: bytes=")
                    .map_or(0, |(_, rest)| rest.split('-').next().unwrap().parse().unwrap());
                let (len, elsewhere) =
                    (whole.len(), format!("location: http://localhost:{port}/stored\r\nx-linked-etag: \"{hash}\""));
                let other_hash = format!("x-linked-etag: {}", "0".repeat(64));
                let rest = format!("content-range: bytes {from}-{}/{len}", len - 1);
                let (status, headers, body, promised): (_, &str, &[u8], _) = match path.as_str() {
                    "/team/layer" => (302, &elsewhere, b"", 0),
                    "/stored" => (200, "etag: \"other\"", &apart, apart.len()),
                    "/team/layer/model%20data" => (200, "etag: W/\"bb\"", &data, data.len()),
                    "/team/renamed" => (307, "location: /team/whole/resolve/main/onnx/model.onnx", b"", 0),
                    "/team/busy" if let Some(status) = busy.next() => (status, "retry-after: 1", b"", 0),
                    "/team/deaf" if from > 0 => (200, "etag: \"cc\"", &whole, len),
                    "/team/altered" => (200, &other_hash, &whole, len),
                    "/team/shaky" if from > 0 => (206, &rest, &whole[from..len.min(from + 5000)], len - from),
                    "/team/shaky" | "/team/deaf" | "/team/stalled" | "/team/cut" => {
                        (200, "etag: \"cc\"", &whole[..5000], len)
                    }
                    "/team/whole" | "/team/busy" => (200, "etag: \"cc\"", &whole, len),
                    "/team/long" => (200, "x-linked-size: 9", &whole, len),
                    "/team/gated" => (403, "x-error-code: GatedRepo", b"", 0),
                    _ if path.contains("/v9/") => (404, "x-error-code: RevisionNotFound", b"", 0),
                    _ => (404, "x-error-code: EntryNotFound", b"", 0),
                };
                let head = format!(
                    "HTTP/1.1 {status} X\r\nconnection: close\r\nx-repo-commit: {COMMIT}\r\ncontent-length: {promised}\r\n{headers}\r\n\r\n"
                );
                _ = sender.send(request.clone());
                _ = stream.write_all(&[head.as_bytes(), if is_get { body } else { b"" }].concat());
                if is_get && path == "/team/stalled" {
                    _ = stream.read(&mut [0]);
                }
            }
        });
        Self { address: format!("http://127.0.0.1:{port}"), requests, home: tempfile::tempdir().unwrap() }
    }

    fn client(&self, program: &str) -> Command {
        let mut command = isolated(program);
        command.env("HF_ENDPOINT", &self.address).env("HF_HOME", self.home.path()).env("HF_TOKEN", "secret");
        command
    }

    fn inspect(&self, arguments: &str) -> Result<(), String> {
        match outcome(self.client(COMMAND).arg("inspect").args(arguments.split(' '))) {
            (0, stdout, _) if stdout.contains("8,192 elements") && stdout.ends_with("can run: yes\n") => Ok(()),
            (1, _, stderr) => Err(stderr),
            other => panic!("{arguments}: {other:?}"),
        }
    }

    fn cache(&self, model: &str) -> PathBuf {
        self.home.path().join(format!("hub/models--team--{model}"))
    }
}

/// Those that are whole.
fn count_files(folder: &Path) -> usize {
    folder.read_dir().into_iter().flatten().filter(|own| own.as_ref().unwrap().path().extension().is_none()).count()
}

#[test]
fn a_model_is_downloaded_once_and_its_token_goes_only_to_the_hub() {
    let hub = Hub::serve();
    // Only the first request, for config.json, names the branch.
    for asked in [(8, 1), (0, 0)] {
        hub.inspect("team/layer").unwrap();
        let requests: Vec<String> = hub.requests.try_iter().collect();
        assert_eq!((requests.len(), requests.iter().filter(|own| own.contains("/main/")).count()), asked);
        assert!(requests.iter().all(|own| own.contains("bearer secret") != own.contains("/stored")), "{requests:?}");
    }
    assert_eq!(std::fs::read_to_string(hub.cache("layer").join("refs/main")).unwrap(), COMMIT);
    assert!(hub.cache("layer").join(format!("snapshots/{COMMIT}/onnx/model data")).is_file());
}

#[test]
fn a_download_outlasts_a_new_name_a_busy_hub_and_a_shaky_line() {
    let hub = Hub::serve();
    for model in ["renamed", "busy", "shaky", "deaf"] {
        hub.inspect(&format!("team/{model}")).unwrap();
        assert_eq!(
            std::fs::read(hub.cache(model).join(format!("snapshots/{COMMIT}/onnx/model.onnx"))).unwrap(),
            layer(|w| weight("w", w))
        );
    }
}

#[test]
fn a_download_that_fails_names_the_cause_and_gives_no_file() {
    let hub = Hub::serve();
    let failures = [
        ("team/cut --file onnx/model.onnx", "it broke off after 5000 bytes"),
        ("team/altered", "it is damaged: its SHA-256 is"),
        ("team/long", "more than its 9 bytes"),
        ("team/none", "no onnx/model.onnx or model.onnx"),
        ("team/gated", "accept its terms"),
        ("team/layer --revision v9", "no such branch, tag or commit"),
        ("team/layer --file other.onnx", "no file \"other.onnx\""),
        ("team/layer --file ../../x", "not the path of a file inside it"),
        ("team/layer --revision ../x", "not a revision"),
        ("team/a--b", "not a name on the hub"),
        ("../nonesuch", "../nonesuch: "),
    ];
    for (arguments, cause) in failures {
        let message = hub.inspect(arguments).unwrap_err();
        assert!(message.contains(cause), "{arguments}: {message}");
    }
    assert_eq!(count_files(&hub.cache("cut").join("blobs")), 0);
    assert_eq!(hub.cache("altered").join("blobs").read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_or_a_killed_process_leaves_no_part_under_a_files_name() {
    let hub = Hub::serve();
    let cramped = ["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" inspect team/whole", COMMAND];
    let (status, _, stderr) = outcome(hub.client("sh").args(cramped));
    assert!(status == 1 && stderr.contains("blobs/cc.incomplete: File too large"), "{stderr}");
    assert_eq!(count_files(&hub.cache("whole").join("blobs")), 0);
    hub.inspect("team/whole").unwrap();

    let mut stalled = hub.client(COMMAND).args(["inspect", "team/stalled"]).spawn().unwrap();
    assert!(hub.requests.iter().any(|request| request.starts_with("get /team/stalled")));
    stalled.kill().and_then(|()| stalled.wait()).unwrap();
    assert_eq!(count_files(&hub.cache("stalled").join("blobs")), 0);
}
