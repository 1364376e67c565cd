//! `tilewright chat`.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use tilewright::{Cancel, Gpu, Message};

use crate::Result;
use crate::language::{self, Answer, Speaker};

/// The status of a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;
const HELP: &str =
    "End a line with \\ to go on. /reset starts again, and /exit leaves. Ctrl-C stops an answer, or else leaves.";

pub fn run(speaker: Speaker, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
    let Speaker { model, system, loading, precision, within, sampling } = speaker;
    let (options, checkpoint) = (sampling.options(), language::checkpoint(&model, &within)?);
    let (tokenizer, beginning) = (checkpoint.tokenizer()?, Vec::from_iter(system.map(Message::system)));
    let mut greeting = tokenizer.chat(&[&beginning[..], &[Message::user("Hello.")]].concat())?;
    let mut model = loading.load(&open()?, &checkpoint, precision, None)?;
    greeting.truncate(model.context());
    language::warm_up(&mut model, &greeting, &options)?;

    let answering = cancel_on_interrupt()?;
    let set_answering = |cancel| *answering.lock().unwrap_or_else(PoisonError::into_inner) = cancel;
    let (is_typed, mut messages) = (io::stdin().is_terminal(), beginning.clone());
    if is_typed {
        note!("{HELP}");
        show_prompt();
    }
    while let Some(said) = next_message(&mut io::stdin().lock())? {
        match said.as_str() {
            "" => {}
            "/exit" => break,
            "/reset" => messages.clone_from(&beginning),
            said if said.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) => {
                note!("{HELP}")
            }
            said => {
                messages.push(Message::user(said));
                let (prompt, cancel, context) = (tokenizer.chat(&messages)?, Cancel::default(), model.context());
                if prompt.len() < context {
                    model.warm_up(&prompt, &options)?;
                    set_answering(Some(cancel.clone()));
                    let answer = Answer::generate(&mut model, &prompt, &options.clone().cancel(&cancel), out)?;
                    set_answering(None);
                    writeln!(out)?;
                    answer.report(&model, &checkpoint);
                    messages.push(Message::assistant(answer.text));
                } else {
                    let full = format!("the conversation's {} tokens fill the context of {context}", prompt.len());
                    if !is_typed {
                        return Err(full.into());
                    }
                    note!("error: {full}. Type /reset to start again, or see --context.");
                    messages.pop();
                }
            }
        }
        if is_typed {
            show_prompt();
        }
    }
    Ok(())
}

fn show_prompt() {
    _ = write!(io::stderr(), "> ");
}

/// A line, and those after it for as long as each ends in a backslash. With no line after it, that is plain text.
fn next_message(input: &mut impl BufRead) -> Result<Option<String>> {
    let mut message: Option<String> = None;
    for line in input.split(b'\n') {
        let line = String::from_utf8(line?).map_err(|_| "a line on stdin is not UTF-8 text")?;
        let start = message.take().map_or(String::new(), |earlier| format!("{}\n", &earlier[..earlier.len() - 1]));
        if !message.insert((start + &line).trim_end().to_owned()).ends_with('\\') {
            break;
        }
    }
    Ok(message.map(|own| own.trim_start_matches('\u{feff}').trim().to_owned()))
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
