//! The server, over a socket of its own. `tests/conformance/server.py` tries it with OpenAI's client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value as Json, json};
use tilewright::{
    Embedder, GenerateOptions, Gpu, Group, LanguageModel, LanguageOptions, Repository, Server, ServerOptions,
};

use crate::command::tilewright;
use crate::llama::{END, Llama, VOCABULARY, greedy, random_text};
use crate::{GPU, fresh_gpu};

const CHAT: &str = "POST /v1/chat/completions";
const TEXT: &str = "POST /v1/completions";

#[derive(Clone, Copy)]
struct Served(SocketAddr);

fn serve_on(open: impl Fn() -> Gpu + Send + Sync + 'static, llamas: &[Llama], options: &ServerOptions) -> Served {
    let mut server = Server::new(move || Ok(open()), options);
    for (number, checkpoint) in llamas.iter().map(|own| own.checkpoint().unwrap()).enumerate() {
        let load = move |gpu: &Gpu| {
            Ok((LanguageModel::new(gpu, &checkpoint, &LanguageOptions::default())?, GenerateOptions::default()))
        };
        server.language_model(&format!("owner/llama{number}"), load).unwrap();
    }
    let folder = crate::embedding::saved(crate::embedding::encoder(&[(
        "sentence_bert_config.json",
        json!({ "max_seq_length": 4 }),
    )]));
    server
        .embedder("words", move |gpu| {
            let options = tilewright::EmbedOptions::default().pooling(tilewright::Pooling::Mean);
            Embedder::from_repository(gpu, &mut Repository::new(folder.path()), &options)
        })
        .unwrap();
    let folder = crate::embedding::saved(crate::classification::reranker());
    server.reranker("sums", move |gpu| tilewright::Reranker::open(gpu, folder.path())).unwrap();
    listen(server)
}

fn listen(server: Server) -> Served {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(|| server.serve(listener).unwrap());
    Served(address)
}

fn serve(llamas: &[Llama], options: &ServerOptions) -> Served {
    serve_on(|| GPU.clone(), llamas, options)
}

impl Served {
    /// With HTTP/1.0, a body simply ends with its connection.
    fn send(self, route: &str, headers: &[&str], body: &str) -> BufReader<TcpStream> {
        let host = (!headers.iter().any(|own| own.starts_with("Host"))).then(|| format!("Host: {}\r\n", self.0));
        let headers = String::from_iter(headers.iter().map(|own| format!("{own}\r\n")).chain(host));
        let mut stream = TcpStream::connect(self.0).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(600))).unwrap();
        _ = stream
            .write_all(format!("{route} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
        BufReader::new(stream)
    }

    /// The status, the headers and the body.
    fn exchange(self, route: &str, headers: &[&str], body: &str) -> (u16, String, Json) {
        let mut bytes = Vec::new();
        _ = self.send(route, headers, body).read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.into(), body.parse().unwrap_or_default())
    }

    fn ask(self, route: &str, body: &Json) -> (u16, Json) {
        let (status, _, answer) = self.exchange(route, &[], &body.to_string());
        (status, answer)
    }

    fn chunks(self, route: &str, mut body: Json) -> impl Iterator<Item = Json> {
        body["stream"] = true.into();
        let lines = self.send(route, &[], &body.to_string()).lines().map(Result::unwrap);
        lines.filter_map(|line| line.strip_prefix("data: ")?.parse().ok())
    }
}

fn hello() -> Json {
    json!({ "model": "any", "messages": [{ "role": "user", "content": "Hello" }] })
}

fn with(mut body: Json, key: &str, value: Json) -> Json {
    body[key] = value;
    body
}

/// It never ends by itself, and draws only letters.
fn letters(seed: u64, tokens: usize) -> Json {
    json!({ "prompt": random_text(20, seed), "max_tokens": tokens, "seed": seed, "regex": "[a-z]+", "logit_bias": { END.to_string(): -100 } })
}

#[test]
fn a_call_and_its_reasoning_come_in_openais_shapes() {
    let served = serve(&[crate::tools::with_tools(Llama::reciting(&crate::tools::CALL))], &ServerOptions::default());
    let request = with(hello(), "tools", json!([{ "type": "function", "function": { "name": "add" } }]));
    let (_, answer) = served.ask(CHAT, &with(request.clone(), "seed", 1.into()));
    let chunks =
        Vec::from_iter(served.chunks(CHAT, with(request, "seed", 1.into())).map(|chunk| chunk["choices"][0].clone()));
    insta::assert_snapshot!(
        format!("{}\n{}\n{}", answer["choices"], answer["usage"], Json::from(chunks)).replace("},{", "},\n{")
    );
}

#[test]
fn documents_come_back_with_the_best_first() {
    let request = json!({ "query": "", "documents": ["a", "", { "text": "c" }], "top_n": 2, "return_documents": true });
    let results = &serve(&[], &ServerOptions::default()).ask("POST /v1/rerank", &request).1["results"];
    assert_eq!(results[0], json!({ "index": 2, "relevance_score": 1.0, "document": { "text": "c" } }));
    assert!(
        results[1]["index"] == 0
            && (results[1]["relevance_score"].as_f64().unwrap() - 0.7773).abs() < 1e-4
            && results[2].is_null()
    );
}

#[test]
fn a_web_page_and_a_stranger_are_kept_out() {
    let served = serve(&[], &ServerOptions::default().api_key("secret").allow_origin("https://App.example/"));
    let (key, status) =
        ("Authorization: Bearer secret", |route, headers: &[&str]| served.exchange(route, headers, "").0);
    for foreign in [
        "Origin: https://evil.example",
        "Origin: null",
        "Origin: http://app.example",
        "Host: evil.example",
        "Host: localhost.evil.example:80",
        "Host: 10.0.0.1",
        "Host: evil@localhost",
    ] {
        assert_eq!(
            [status("GET /v1/models", &[key, foreign]), status("OPTIONS /v1/models", &[foreign])],
            [403; 2],
            "{foreign}"
        );
    }
    for own in ["Host: localhost:1", "Host: [::1]:1", "Host: app.example", "Origin: https://app.example"] {
        assert_eq!(status("GET /v1/models", &[key, own]), 200, "{own}");
    }
    assert_eq!(
        [&[][..], &["Authorization: Bearer secre"], &["Authorization: secret"]]
            .map(|own| status("GET /v1/models", own)),
        [401; 3]
    );
    assert_eq!(status("GET /health", &[]), 200);
    let (status, head, _) = served.exchange(
        "OPTIONS /v1/embeddings",
        &["Origin: https://app.example", "Access-Control-Request-Headers: authorization"],
        "",
    );
    assert!(
        status == 204
            && head.contains("allow-origin: https://app.example")
            && head.contains("allow-headers: authorization"),
        "{head}"
    );

    let (status, _, stderr) = tilewright("serve model.gguf --host 0.0.0.0", &[]);
    assert!(status == 1 && stderr.contains("needs one"), "{stderr}");
}

#[test]
fn a_bad_request_gets_a_status_that_says_why() {
    let served = serve(&[Llama::saying("a"), Llama::saying("b")], &ServerOptions::default());
    let chat = |key, value| (CHAT, with(with(hello(), "model", "owner/llama1".into()), key, value));
    assert_eq!(served.ask(CHAT, &chat("n", 2.into()).1).1["choices"][1]["message"]["content"], "b");
    let said = |content| chat("messages", json!([{ "role": "user", "content": content }]));
    let schema =
        |schema| chat("response_format", json!({ "type": "json_schema", "json_schema": { "schema": schema } }));
    let requests = [
        chat("model", "/etc/passwd".into()),
        chat("messages", json!([])),
        chat("messages", json!([{ "role": "usr", "content": "a" }])),
        chat("top_p", 2.into()),
        chat("temperature", "hot".into()),
        chat("temperature", (-1).into()),
        chat("n", 1000.into()),
        chat("logit_bias", json!({ "999": 1 })),
        chat("tools", json!([{ "name": "f" }])),
        chat("tool_choice", "required".into()),
        said(json!([{ "type": "image_url", "image_url": { "url": "http://localhost/a.png" } }])),
        said("a".repeat(1024).into()),
        said("a".repeat(3 << 20).into()),
        chat("messages", json!([{ "role": "assistant", "content": "é".repeat(1 << 20) }])),
        (TEXT, json!({ "model": "owner/llama0", "prompt": "a".repeat(3 << 20) })),
        said("a".repeat(5 << 20).into()),
        schema(json!({ "title": "a".repeat(1 << 20) })),
        (CHAT, json!([])),
        (TEXT, json!({ "model": "owner/llama0" })),
        (TEXT, json!({ "model": "owner/llama0", "prompt": "a", "echo": true })),
        ("POST /v1/embeddings", json!({ "input": [[1, 2]] })),
        ("POST /v1/embeddings", json!({ "input": ["a", "a b c a b"] })),
        ("GET /v1/completions", Json::Null),
        ("GET /v1/models/owner/other", Json::Null),
        ("GET /", Json::Null),
    ];
    let line = |(route, body): &(&str, Json)| {
        let (status, answer) = served.ask(route, body);
        format!("{status} {} {}\n", answer["error"]["code"], answer["error"]["message"])
    };
    insta::assert_snapshot!(String::from_iter(requests.iter().map(line)));
}

#[test]
fn a_full_queue_is_refused_and_a_client_that_leaves_frees_its_place() {
    let mut llama = Llama::random(1, VOCABULARY);
    llama.metadata["llama.context_length"] = (1 << 20).into();
    let served = serve(&[llama], &ServerOptions::default().parallel(1).queue(0));
    let mut endless = served.chunks(TEXT, letters(1, 1 << 20));
    assert!(endless.next().is_some());
    assert_eq!(served.ask(TEXT, &letters(2, 1)).1["error"]["code"], "queue_full");
    drop(endless);
    while served.ask(TEXT, &letters(2, 1)).0 == 429 {
        std::thread::sleep(Duration::from_millis(10));
    }
    let cached = |body: &Json| served.ask(TEXT, body).1["usage"]["prompt_tokens_details"]["cached_tokens"].clone();
    assert_eq!(cached(&json!({ "prompt": ([random_text(18, 2), vec![5; 9]].concat()) })), 18);

    // One that leaves keeps its cache.
    assert!(served.chunks(TEXT, letters(3, 1 << 20)).next().is_some());
    let again = std::iter::repeat_with(|| cached(&letters(3, 1))).find(|own| !own.is_null());
    assert_eq!(again.unwrap(), 19);
}

#[test]
fn many_clients_get_their_own_answers() {
    let (llama, ban) = (Llama::random(1, VOCABULARY), tilewright::Grammar::regex("[a-z]+"));
    let mut model = llama.load(&GPU);
    let options = |seed| greedy(16).temperature(0.7).seed(seed).grammar(&ban);
    let expected = Vec::from_iter(
        (0..64).map(|seed| model.generate(&random_text(20, seed), &options(seed)).unwrap().text().unwrap()),
    );
    let served = serve(&[llama], &ServerOptions::default());
    std::thread::scope(|scope| {
        for (seed, expected) in (0..).zip(&expected) {
            scope.spawn(move || {
                let len = if seed % 4 == 0 { 5 } else { 16 };
                let chunks = served.chunks(TEXT, letters(seed, 16)).take(len);
                assert_eq!(
                    String::from_iter(chunks.map(|own| own["choices"][0]["text"].as_str().unwrap().to_owned())),
                    expected[..len]
                );
            });
        }
    });
}

#[test]
fn a_lost_device_fails_its_requests_and_is_opened_again() {
    let devices = Arc::new(Mutex::new(Vec::new()));
    let opened = Arc::clone(&devices);
    let open = move || opened.lock().unwrap().push_mut(crate::app::App::plain()).gpu.clone();
    let served = serve_on(open, &[Llama::random(1, VOCABULARY)], &ServerOptions::default());
    let before = served.ask(TEXT, &letters(1, 5)).1;
    let mut streams = [1, 2].map(|seed| served.chunks(TEXT, letters(seed, 1000)));
    assert!(streams.iter_mut().all(|own| own.nth(3).is_some()));
    devices.lock().unwrap()[0].device.destroy();
    assert_eq!(streams.map(|own| own.last().unwrap()["error"]["code"].clone()), ["device_lost"; 2]);
    assert_eq!(served.ask(TEXT, &letters(1, 5)).1["choices"], before["choices"]);
    assert_eq!(
        (served.ask("POST /v1/embeddings", &json!({ "input": "a" })).0, devices.lock().unwrap().len()),
        (200, 2)
    );
}

#[test]
fn a_split_model_is_loaded_again_after_its_second_device_is_lost() {
    let (seconds, checkpoint) = (Arc::new(Mutex::new(Vec::new())), Llama::random(2, VOCABULARY).checkpoint().unwrap());
    let (opened, mut server) = (Arc::clone(&seconds), Server::new(|| Ok(GPU.clone()), &ServerOptions::default()));
    let load = move |first: &Gpu| {
        let second = opened.lock().unwrap().push_mut(crate::app::App::plain()).gpu.clone();
        let group = Group::new([first.clone(), second])?;
        Ok((LanguageModel::split(&group, &checkpoint, &LanguageOptions::default())?, GenerateOptions::default()))
    };
    server.language_model("split", load).unwrap();
    let served = listen(server);
    let (before, mut stream) = (served.ask(TEXT, &letters(1, 5)).1, served.chunks(TEXT, letters(2, 1000)));
    assert!(stream.nth(3).is_some());
    seconds.lock().unwrap()[0].device.destroy();
    let error = &stream.last().unwrap()["error"];
    assert!(error["code"] == "device_lost" && error["message"].as_str().unwrap().contains("device 1 ("), "{error}");
    assert_eq!(served.ask(TEXT, &letters(1, 5)).1["choices"], before["choices"]);
}

#[test]
#[ignore = "it measures the whole process"]
fn a_thousand_requests_take_no_more_memory() {
    let gpu = fresh_gpu();
    let own = gpu.clone();
    let served = serve_on(move || own.clone(), &[Llama::random(1, VOCABULARY)], &ServerOptions::default().parallel(4));
    let after = |seeds: std::ops::Range<u64>| {
        std::thread::scope(|scope| {
            for client in 0..6 {
                let own = seeds.clone().filter(move |seed| seed % 6 == client);
                scope.spawn(move || {
                    own.for_each(|seed| assert!(served.chunks(TEXT, letters(seed, 4)).nth(seed as usize % 5).is_some()))
                });
            }
        });
        (0..4).for_each(|seed| assert_eq!(served.ask(TEXT, &letters(seed, 4)).0, 200));
        [gpu.usage().bytes, crate::memory::host_bytes("VmRSS")]
    };
    let (early, late) = (after(0..300), after(300..1300));
    assert!(late[0] <= early[0] + (256 << 10) && late[1] <= early[1] + (16 << 20), "{early:?}, then {late:?}");
}
