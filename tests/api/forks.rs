//! Conversations: each has its cache, which can be forked, saved and restored.

use tilewright::{Conversation, Format, LanguageModel, LanguageOptions, Message, Tool};

use crate::llama::{Llama, VOCABULARY, greedy, ids, random_text};
use crate::{GPU, PORTABLE, fresh_gpu};

/// The tokens after its text and `more`, and how many it did not read.
pub fn go_on(conversation: &mut Conversation, more: &[u32]) -> (Vec<u32>, usize) {
    let prompt = [conversation.tokens(), more].concat();
    let generation = conversation.generate(&prompt, &greedy(6).temperature(1.0).seed(1)).unwrap();
    let reused = generation.reused_tokens();
    (ids(Ok(generation)), reused)
}

#[test]
fn conversations_share_the_weights_and_keep_their_own_caches() {
    let (gpu, llama) = (fresh_gpu(), Llama::random(2, 20_000));
    let (model, weights) = (llama.load(&gpu), llama.gguf().len() as u64);
    let [mut first, mut second] = [0; 2].map(|_| model.conversation());
    go_on(&mut first, &random_text(40, 1));
    let alone = gpu.usage().bytes;
    go_on(&mut second, &random_text(40, 2));
    let both = gpu.usage().bytes;
    assert!(both - alone < weights / 10, "{alone}, then {both}");
    std::thread::scope(|scope| {
        for conversation in [&mut first, &mut second] {
            let mut fresh = model.conversation();
            let text = [conversation.tokens(), &[5]].concat();
            scope.spawn(move || assert_eq!(go_on(conversation, &[5]), (go_on(&mut fresh, &text).0, 45)));
        }
    });
    let before = gpu.usage().bytes;
    drop((first, second));
    assert!(before - gpu.usage().bytes >= 2 * 512 * 2 * 64 * 4);
}

/// A fork and a restored copy go on as the original does, and leave it alone.
pub fn check_copies(model: &LanguageModel, len: usize) {
    let (mut original, folder) = (model.conversation(), tempfile::tempdir().unwrap());
    go_on(&mut original, &random_text(len, 3));
    original.save(folder.path().join("chat")).unwrap();
    let mut copies = [original.fork().unwrap(), model.restore(folder.path().join("chat")).unwrap().fork().unwrap()];
    go_on(&mut original.fork().unwrap(), &[9, 9, 9]);
    let expected = go_on(&mut original, &[7, 8]);
    assert_eq!(expected.1, len + 5);
    copies.iter_mut().for_each(|copy| assert_eq!(go_on(copy, &[7, 8]), expected));
    assert_eq!(go_on(&mut model.restore(folder.path().join("chat")).unwrap(), &[7, 8]), expected);
}

#[test]
fn a_fork_and_a_file_go_on_as_the_original_does() {
    let llama = Llama::random(2, VOCABULARY);
    check_copies(&llama.load(&GPU), 507);
    let halved = LanguageOptions::default().cache_format(Format::F16);
    check_copies(&LanguageModel::new(&PORTABLE, &llama.checkpoint().unwrap(), &halved).unwrap(), 20);
}

#[test]
#[ignore = "needs the references"]
fn conversations_of_layers_that_forget_are_copied() {
    for (name, format) in [("gemma4", Format::F16), ("qwen3.5", Format::Q8_0)] {
        check_copies(
            &crate::conversations::load(&GPU, name, LanguageOptions::default().chunk(8).cache_format(format)),
            90,
        );
    }
}

#[test]
fn a_file_is_refused_by_another_model_and_when_it_is_damaged() {
    let (llama, folder) = (Llama::random(1, VOCABULARY), tempfile::tempdir().unwrap());
    let (model, path) = (llama.load(&GPU), folder.path().join("chat"));
    let mut conversation = model.conversation();
    conversation.say("Hello", &greedy(3)).unwrap().text().unwrap();
    conversation.save(&path).unwrap();
    let (bytes, refusal) =
        (std::fs::read(&path).unwrap(), |model: &LanguageModel| model.restore(&path).unwrap_err().to_string());

    let mut tuned = Llama::random(1, VOCABULARY);
    tuned.tensors.get_mut("blk.0.attn_v.weight").unwrap().1.iter_mut().for_each(|own| *own *= 1.001);
    assert!(refusal(&tuned.load(&GPU)).contains("chat: it was saved with another model"));

    let mut flipped = bytes.clone();
    *flipped.last_mut().unwrap() ^= 1;
    let mut later = bytes.clone();
    later[bytes.windows(10).position(|own| own == b"version\":\"").unwrap() + 10] = b'2';
    for (own, cause) in
        [(&flipped[..], "damaged"), (&bytes[..bytes.len() - 1], "cut short"), (&later, "version 2"), (b"", "no saved")]
    {
        std::fs::write(&path, own).unwrap();
        assert!(refusal(&model).contains(cause), "{}", refusal(&model));
    }
    assert!(
        conversation.save(folder.path().join("missing/chat")).is_err()
            && folder.path().read_dir().unwrap().count() == 1
    );

    // With another kind of cache, it keeps all else.
    let other =
        LanguageModel::new(&GPU, model.checkpoint(), &LanguageOptions::default().cache_format(Format::F16)).unwrap();
    let mut restored = tilewright::block_on(other.restore_async(&bytes)).unwrap();
    assert_eq!((&restored.chat, restored.tokens()), (&conversation.chat, conversation.tokens()));
    assert_eq!(go_on(&mut restored, &[5]).1, 0);
}

/// Never write this file again: every later release must open it.
#[test]
fn a_file_of_the_first_version_opens() {
    let (model, path) =
        (crate::tools::with_tools(Llama::saying("Hi")).load(&GPU), "tests/api/stored/conversation-1.safetensors");
    let mut conversation = model.restore(path).unwrap();
    assert_eq!(conversation.chat.messages, [Message::user("Olé"), Message::assistant("Hi")]);
    assert_eq!(conversation.chat.tools, [Tool::new("f", "", serde_json::Value::Null)]);
    assert_eq!(conversation.chat.variables["mood"], 1);
    assert!(model.tokenizer().unwrap().decode(conversation.tokens()).unwrap().ends_with("Olé:Hi"));
    assert_eq!(conversation.say("Again", &Default::default()).unwrap().text().unwrap(), "Hi");
}
