//! Downloads, from a hub that the test serves itself.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::command::tilewright;
use crate::writer::{external, layer};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// Gives the hub's address, and the path of each request.
fn serve() -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = format!("http://{}", listener.local_addr().unwrap());
    let mut data = Vec::new();
    let model = layer(|w| {
        data = w.as_bytes().to_vec();
        external("w", w, "model data", 0)
    });
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let pinned = path.replace(COMMIT, "COMMIT").replace("/main/", "/COMMIT/");
            let (status, headers, body, promised): (_, _, &[u8], _) = match pinned.as_str() {
                "/team/layer/resolve/COMMIT/onnx/model.onnx" => {
                    (302, "location: /stored\r\nx-linked-etag: \"aa\"", b"", 0)
                }
                "/stored" => (200, "etag: \"other\"", &model, model.len()),
                "/team/layer/resolve/COMMIT/onnx/model%20data" => (200, "etag: W/\"bb\"", &data, data.len()),
                "/team/cut/resolve/COMMIT/onnx/model.onnx" => (200, "etag: \"cc\"", &model[..9], model.len()),
                "/team/short/resolve/COMMIT/onnx/model.onnx" => {
                    (200, "etag: \"dd\"\r\nx-linked-size: 999", &model[..9], 9)
                }
                "/team/gated/resolve/COMMIT/onnx/model.onnx" => (403, "x-error-code: GatedRepo", b"", 0),
                _ => (404, "x-error-code: EntryNotFound", b"", 0),
            };
            _ = sender.send(path.to_owned());
            let body = if head[0].starts_with("HEAD") { b"" } else { body };
            let head = format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\nx-repo-commit: {COMMIT}\r\ncontent-length: {promised}\r\n{headers}\r\n\r\n"
            );
            _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    (address, requests)
}

#[test]
fn a_model_is_downloaded_once_and_whole() {
    let ((hub, requests), home) = (serve(), tempfile::tempdir().unwrap());
    let variables = [
        ("HF_ENDPOINT", hub.as_str()),
        ("HF_HOME", home.path().to_str().unwrap()),
        ("HF_HUB_CACHE", ""),
        ("HF_HUB_OFFLINE", ""),
        ("NO_PROXY", "127.0.0.1"),
    ];
    // Only the first request, for config.json, names the branch.
    for asked in [(6, 1), (0, 0)] {
        let (status, stdout, stderr) = tilewright("inspect team/layer", &variables);
        assert!(
            status == 0 && stdout.contains("8,192 elements") && stdout.ends_with("can run: yes\n"),
            "{stdout}{stderr}"
        );
        let paths: Vec<String> = requests.try_iter().collect();
        assert_eq!((paths.len(), paths.iter().filter(|path| path.contains("/main/")).count()), asked);
    }
    let cache = home.path().join("hub");
    assert_eq!(std::fs::read_to_string(cache.join("models--team--layer/refs/main")).unwrap(), COMMIT);
    assert!(cache.join(format!("models--team--layer/snapshots/{COMMIT}/onnx/model data")).is_file());

    let failures = [
        ("inspect team/cut", "downloading http"),
        ("inspect team/none", "no onnx/model.onnx or model.onnx"),
        ("inspect team/short", "ended after 9 of 999 bytes"),
        ("inspect team/gated", "needs HF_TOKEN"),
        ("inspect team/layer --file other.onnx", "no file \"other.onnx\""),
        ("inspect team/layer --file ../../x", "not the path of a file inside it"),
        ("inspect team/layer --revision ../x", "not a revision"),
        ("inspect ../nonesuch", "../nonesuch: "),
    ];
    for (arguments, cause) in failures {
        let (status, _, stderr) = tilewright(arguments, &variables);
        assert!(status == 1 && stderr.contains(cause), "{arguments}: {stderr}");
    }
    assert_eq!(std::fs::read_dir(cache.join("models--team--cut/blobs")).map_or(0, Iterator::count), 0);
}
