//! The hub's cache and the settings of its client: a hub that is away, resuming, refreshing, tokens and proxies.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tilewright::{Cancel, Error, Repository};

use crate::command::outcome;
use crate::embedding::{encoder, write};
use crate::mirror::{Files, Mirror, Mood, commit, isolated, sha256};
use crate::writer::{external, layer, weight};

const NAME: &str = "team/model";
const ONNX: &str = "onnx/model.onnx";

fn hub_with(files: Files) -> Mirror {
    let hub = Mirror::serve();
    hub.publish(NAME, files);
    hub
}

fn sentence_encoder(pooling: &str) -> Files {
    encoder(&[("1_Pooling/config.json", json!({ "pooling_mode": pooling }))])
}

fn embed(client: &mut Command) -> String {
    let (status, stdout, stderr) = outcome(client.args(["embed", NAME, "b c"]));
    assert_eq!(status, 0, "{stderr}");
    stdout
}

fn one_layer() -> Files {
    [(ONNX.to_owned(), layer(|w| weight("w", w)))].into()
}

fn inspect(client: &mut Command) -> Result<(), String> {
    let (status, _, stderr) = outcome(client.args(["inspect", NAME, "--file", ONNX]));
    if status == 0 { Ok(()) } else { Err(stderr) }
}

#[test]
fn our_own_cache_asks_a_mirror_nothing_more() {
    let hub = hub_with(sentence_encoder("cls"));
    assert_eq!(embed(&mut hub.client()), "0 1 0\n");
    hub.requests();
    assert_eq!((embed(&mut hub.client()), hub.requests()), ("0 1 0\n".into(), Vec::new()));
}

#[test]
fn a_cache_that_another_tool_filled_asks_a_hub_that_is_away_only_once() {
    let (hub, files) = (Mirror::serve(), sentence_encoder("cls"));
    hub.fill_cache(NAME, &files);
    for mood in [Mood::Busy, Mood::Mute, Mood::Captive] {
        hub.set_mood(mood);
        assert_eq!((embed(&mut hub.client()), hub.requests().len()), ("0 1 0\n".into(), 1), "{mood:?}");
    }
}

#[test]
fn a_cache_that_another_tool_filled_learns_from_a_mirror_what_the_model_lacks() {
    let hub = hub_with(sentence_encoder("cls"));
    hub.fill_cache(NAME, &sentence_encoder("cls"));
    embed(&mut hub.client());
    hub.requests();
    assert_eq!((embed(&mut hub.client()), hub.requests()), ("0 1 0\n".into(), Vec::new()));
}

#[test]
fn a_list_of_a_models_files_is_believed() {
    let (hub, files) = (Mirror::serve(), sentence_encoder("cls"));
    hub.fill_cache(NAME, &files);
    let list = |more: &[&str]| {
        let names: serde_json::Value =
            files.keys().map(String::as_str).chain(more.to_vec()).map(|name| (name, 0)).collect();
        let tree = json!({ "format_version": 1, "files": names }).to_string();
        write(&hub.cache(NAME), &format!("trees/{}.json", commit(&files)), tree.as_bytes());
    };
    list(&[]);
    assert_eq!((embed(&mut hub.client()), hub.requests()), ("0 1 0\n".into(), Vec::new()));
    list(&["README.md"]);
    assert_eq!(embed(hub.client().env("HF_HUB_OFFLINE", "1")), "0 1 0\n");
    list(&["sentence_bert_config.json"]);
    let (_, _, stderr) = outcome(hub.client().args(["embed", NAME, "a"]).env("TRANSFORMERS_OFFLINE", "1"));
    assert!(stderr.contains("sentence_bert_config.json: it is not in the cache"), "{stderr}");
}

/// The hub has a prompt for the model, and the cache does not.
fn hub_with_more_settings() -> Mirror {
    let mut files = sentence_encoder("cls");
    let cached = files.clone();
    let usage = json!({ "prompts": { "query": "c " }, "default_prompt_name": "query" });
    files.insert("config_sentence_transformers.json".into(), usage.to_string().into());
    let hub = hub_with(files);
    hub.fill_cache(NAME, &cached);
    hub
}

#[test]
fn a_cache_that_cannot_be_written_still_serves_and_gets_the_settings_that_it_lacks() {
    let hub = hub_with_more_settings();
    // Permissions would not stop root.
    for folder in [".no_exist", "blobs", "../.locks"] {
        write(&hub.cache(NAME), folder, b"");
    }
    assert_eq!(embed(&mut hub.client()), "0 0 1\n");
}

#[test]
fn nothing_is_assumed_of_a_hub_that_has_answered() {
    let hub = hub_with_more_settings();
    hub.set_mood(Mood::BusyWith("transformers.json"));
    let (status, _, stderr) = outcome(hub.client().args(["embed", NAME, "a"]));
    assert!(status == 1 && stderr.contains("config_sentence_transformers.json: 503"), "{stderr}");
}

#[test]
fn a_refresh_that_fails_leaves_the_model_that_worked() {
    let apart = |fill| {
        Files::from([(ONNX.into(), layer(|w| external("w", w, "data", 0))), ("onnx/data".into(), vec![fill; 1 << 15])])
    };
    let hub = hub_with(apart(0));
    inspect(&mut hub.client()).unwrap();
    hub.publish(NAME, apart(1));
    hub.set_mood(Mood::BusyWith("data"));
    assert_eq!(outcome(hub.client().args(["inspect", NAME, "--file", ONNX, "--refresh"])).0, 1);
    inspect(hub.client().env("HF_HUB_OFFLINE", "1")).unwrap();
}

#[test]
fn a_refresh_takes_the_newer_commit_and_downloads_only_what_changed() {
    let hub = hub_with(sentence_encoder("cls"));
    embed(&mut hub.client());
    hub.publish(NAME, sentence_encoder("lasttoken"));
    assert_eq!(embed(&mut hub.client()), "0 1 0\n");
    hub.requests();
    assert_eq!(outcome(hub.client().args(["embed", NAME, "b c", "--refresh"])).1, "0 0 1\n");
    let downloads = hub.requests().into_iter().filter(|request| request.starts_with("get")).count();
    assert_eq!(downloads, if cfg!(unix) { 1 } else { 3 });
    assert_eq!(embed(&mut hub.client()), "0 0 1\n");
}

#[test]
fn a_download_that_was_killed_goes_on_from_where_it_stopped() {
    let (hub, whole) = (hub_with(one_layer()), &one_layer()[ONNX]);
    let partial = hub.cache(NAME).join(format!("blobs/{}.incomplete", sha256(whole)));
    hub.set_mood(Mood::Stalling(5000));
    let mut stalled = hub.client().args(["inspect", NAME]).spawn().unwrap();
    while partial.metadata().map_or(0, |own| own.len()) < 5000 {
        assert!(stalled.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    stalled.kill().and_then(|()| stalled.wait()).unwrap();
    let snapshot = hub.cache(NAME).join(format!("snapshots/{}/{ONNX}", commit(&one_layer())));
    assert!(!snapshot.exists());

    hub.set_mood(Mood::Well);
    hub.requests();
    inspect(&mut hub.client()).unwrap();
    assert!(hub.requests().iter().all(|own| own.starts_with("head") || own.contains("range: bytes=5000-")));
    assert!(std::fs::read(snapshot).unwrap() == *whole && !partial.exists());
}

#[test]
fn a_start_that_is_damaged_or_already_whole_is_no_obstacle() {
    let whole = &one_layer()[ONNX];
    let starts = [(vec![7; 900], 2), (vec![7; 1 << 20], 1), (whole.clone(), 0)];
    for (mood, (start, downloads)) in
        [Mood::Well, Mood::Terse].into_iter().flat_map(|mood| starts.clone().map(|own| (mood, own)))
    {
        let hub = hub_with(one_layer());
        hub.set_mood(mood);
        write(&hub.cache(NAME), &format!("blobs/{}.incomplete", sha256(whole)), &start);
        inspect(&mut hub.client()).unwrap();
        assert_eq!(hub.requests().iter().filter(|own| own.starts_with("get")).count(), downloads);
    }
}

#[test]
fn the_saved_token_is_sent_unless_that_is_switched_off() {
    for (switch, is_sent) in [("", true), ("1", false)] {
        let hub = hub_with(one_layer());
        write(hub.home.path(), "token", b"secret\n");
        inspect(hub.client().env("HF_HUB_DISABLE_IMPLICIT_TOKEN", switch)).unwrap();
        assert!(hub.requests().iter().all(|own| own.contains("bearer secret") == is_sent));
    }
}

#[test]
#[cfg(unix)]
fn a_tilde_or_a_variable_in_a_setting_is_expanded() {
    let (hub, elsewhere) = (hub_with(one_layer()), tempfile::tempdir().unwrap());
    for (setting, folder) in [("~/a", "a"), ("${HOME}/b", "b")] {
        inspect(hub.client().env("HOME", hub.home.path()).env("HF_HOME", setting).current_dir(elsewhere.path()))
            .unwrap();
        assert!(hub.home.path().join(folder).join("hub").is_dir() && elsewhere.path().read_dir().unwrap().count() == 0);
    }
}

#[test]
fn no_proxy_is_passed_over() {
    let [direct, http, socks] = [(); 3].map(|()| hub_with(one_layer()));
    let socks_address = socks.address.replace("http", "socks5");
    let route = |variables: &[(&str, &str)]| {
        let home = tempfile::tempdir().unwrap();
        let outcome = inspect(direct.client().env("HF_HOME", home.path()).envs(variables.iter().copied()));
        (outcome.is_ok(), [&direct, &http, &socks].map(|own| !own.requests().is_empty()))
    };
    let (all, named) = (("ALL_PROXY", socks_address.as_str()), ("HF_ENDPOINT", "http://localhost:1"));
    assert_eq!(route(&[all, named]), (true, [false, false, true]));
    assert_eq!(route(&[all, ("http_proxy", &http.address)]), (true, [false, true, false]));
    assert_eq!(route(&[all, ("no_proxy", "other, 127.0.0.1")]), (true, [true, false, false]));
    assert_eq!(route(&[("ALL_PROXY", "gopher://127.0.0.1:1")]), (false, [false; 3]));
}

/// The hub's address comes from the environment, so this runs itself again in a process that has it.
#[test]
fn a_repository_has_its_own_cache_token_and_cancel() {
    if std::env::var_os("TILEWRIGHT_TEST_HUB").is_none() {
        let hub = hub_with([(ONNX.into(), vec![0; 9000]), ("small".into(), vec![1])].into());
        hub.set_mood(Mood::Stalling(5000));
        let mut own = isolated(std::env::current_exe().unwrap().to_str().unwrap());
        own.arg("has_its_own_cache_token").env("TILEWRIGHT_TEST_HUB", "1").env("HF_ENDPOINT", &hub.address);
        let (status, stdout, _) = outcome(own.env("HF_HUB_OFFLINE", "1"));
        assert!(status == 0 && stdout.contains("1 passed"), "{stdout}");
        return assert!(hub.requests().iter().all(|request| request.contains("bearer mine")));
    }
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::default());
    let repository = |offline| Repository::new(NAME).cache_folder(folder.path()).token("mine").offline(offline);
    assert!(matches!(repository(true).file("small"), Err(Error::Download { .. })));
    assert!(repository(false).file("small").unwrap().starts_with(folder.path()));
    repository(true).file("small").unwrap();

    let switch = cancel.clone();
    let mut stalled = repository(false).cancel(&cancel).on_progress(move |progress| {
        if progress.done == 5000 {
            switch.cancel();
        }
    });
    assert!(matches!(stalled.file(ONNX), Err(Error::Cancelled { .. })));

    let ((ending, outcome), mut stalled) = (std::sync::mpsc::channel(), repository(false));
    let download = Box::pin(tilewright::unblock(async move || ending.send(stalled.file(ONNX))));
    assert!(crate::responsive::is_pending({ download }.as_mut()));
    assert!(matches!(outcome.recv().unwrap(), Err(Error::Cancelled { .. })), "dropping a future cancels too");
}

#[test]
fn a_language_model_is_inspected_from_its_header() {
    let file = crate::llama::Llama::random(2, 20_000).gguf();
    let hub = hub_with([("tiny.gguf".to_owned(), file.clone())].into());
    hub.set_mood(Mood::Stalling(file.len() / 2));
    let cache_bytes = |flags: &[&str]| {
        let (status, stdout, stderr) =
            outcome(hub.client().args(["inspect", NAME, "--file", "tiny.gguf", "--json"]).args(flags));
        assert_eq!(status, 0, "{stderr}");
        let document: serde_json::Value = stdout.parse().unwrap();
        let weights = document["memory"]["weights_bytes"].as_u64().unwrap() as usize;
        assert!(document["can_run"] == true && (file.len() - 16_000..file.len()).contains(&weights), "{document}");
        document["memory"]["cache_bytes"].as_u64().unwrap()
    };
    // Two layers, each with 64 numbers for a token and 32 rows of padding.
    assert_eq!(cache_bytes(&["--context", "968"]), 2 * 64 * 1000 * 4);
    assert_eq!(cache_bytes(&["--context", "968", "--cache-format", "q8_0"]), 2 * (64 + 16) * 1000);
    assert_eq!(hub.cache(NAME).join("blobs").read_dir().into_iter().flatten().count(), 0);
}
