//! Reads a GGUF file, its tensors and its tokenizer. Any error will do, but no panic, hang or huge allocation.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tilewright::{Checkpoint, Message, Result, Weights};

fn read(bytes: &[u8]) -> Result<()> {
    let weights = Weights::from_bytes(bytes.to_vec())?;
    weights.metadata().for_each(drop);
    for tensor in weights.tensors() {
        _ = weights.get(&tensor.name).and_then(|constant| constant.read());
    }
    let checkpoint = Checkpoint::from_gguf(&weights)?;
    let tokenizer = checkpoint.tokenizer()?;
    _ = tokenizer.encode("ab é 12<s>\n").and_then(|tokens| tokenizer.decode(&tokens));
    tokenizer.chat(&[Message::system("a"), Message::user("b")]).map(drop)
}

fuzz_target!(|bytes: &[u8]| drop(read(bytes)));
