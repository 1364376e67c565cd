//! `tilewright chat`.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use tilewright::{Cancel, Error, Gpu, Message};

use crate::Result;
use crate::generate::{CONTEXT, Speaker};
use crate::language::{self, Answer};

/// The status of a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

pub fn run(speaker: Speaker, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
    let Speaker { model, system, loading, precision, within, sampling } = speaker;
    let (options, checkpoint) = (sampling.options()?, language::checkpoint(&model, &within)?);
    let (tokenizer, beginning) = (checkpoint.tokenizer()?, Vec::from_iter(system.map(Message::system)));
    let mut greeting = tokenizer.chat(&[&beginning[..], &[Message::user("Hello.")]].concat())?;
    let mut model = loading.load(&open()?, &checkpoint, precision, CONTEXT)?;
    greeting.truncate(model.context());
    language::warm_up(&mut model, &greeting, &options)?;

    let answering = cancel_on_interrupt()?;
    let set_answering = |cancel| *answering.lock().unwrap_or_else(PoisonError::into_inner) = cancel;
    let (is_typed, mut messages) = (io::stdin().is_terminal(), beginning.clone());
    if is_typed {
        eprint!("Ctrl-C stops an answer, /reset starts again, and /exit or Ctrl-D leaves.\n> ");
    }
    for line in io::stdin().lock().split(b'\n') {
        match String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/reset" => messages.clone_from(&beginning),
            said => {
                messages.push(Message::user(said));
                let (prompt, cancel) = (tokenizer.chat(&messages)?, Cancel::default());
                match model.warm_up(&prompt, &options) {
                    Err(error @ Error::Input { .. }) => {
                        eprintln!("error: {error}. Type /reset to start again, or see --context.");
                        messages.pop();
                    }
                    warmed => {
                        warmed?;
                        set_answering(Some(cancel.clone()));
                        let answer = Answer::generate(&mut model, &prompt, &options.clone().cancel(&cancel), out)?;
                        set_answering(None);
                        writeln!(out)?;
                        answer.report(&model);
                        messages.push(Message::assistant(answer.text));
                    }
                }
            }
        }
        if is_typed {
            eprint!("> ");
        }
    }
    Ok(())
}

/// Ctrl-C turns the switch that is in here, and ends the process if there is none or it is turned already.
fn cancel_on_interrupt() -> Result<Arc<Mutex<Option<Cancel>>>> {
    let answering: Arc<Mutex<Option<Cancel>>> = Arc::default();
    let shared = Arc::clone(&answering);
    ctrlc::set_handler(move || match shared.lock().unwrap_or_else(PoisonError::into_inner).take() {
        Some(cancel) => cancel.cancel(),
        None => std::process::exit(INTERRUPTED),
    })?;
    Ok(answering)
}
