//! `tilewright chat`.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use tilewright::{Cancel, Chat, Message};

use crate::Result;
use crate::answer::Answer;
use crate::devices::Devices;
use crate::language::{self, Speaker};

/// The status of a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;
const HELP: &str = "End a line with \\ to go on. /reset starts again, /save FILE and /load FILE keep the chat, and /exit leaves.\n\
     Ctrl-C stops an answer, or else leaves.";

pub fn run(speaker: Speaker, devices: &Devices, out: &mut impl Write) -> Result {
    let (beginning, Speaker { model, loading, extras, precision, within, sampling, .. }) =
        (speaker.beginning(), speaker);
    let (options, checkpoint, add_extras) =
        (sampling.options()?, language::checkpoint(&model, &within)?, extras.open()?);
    let prompt_after = |chat: &Chat, said: &str| {
        let mut longer = chat.clone();
        longer.messages.push(Message::user(said));
        checkpoint.tokenizer()?.prompt(&longer)
    };
    let (mut greeting, group) = (prompt_after(&beginning, "Hello.")?, devices.open_all()?);
    let (mut model, options) =
        add_extras(&group.gpus()[0], loading.load(&group, &checkpoint, precision, None)?, options)?;
    greeting.truncate(model.context());
    language::warm_up(&mut model, &greeting, &options)?;

    let answering = cancel_on_interrupt()?;
    let set_answering = |cancel| *answering.lock().unwrap_or_else(PoisonError::into_inner) = cancel;
    let (is_typed, mut conversation) = (io::stdin().is_terminal(), model.conversation());
    conversation.chat.clone_from(&beginning);
    if is_typed {
        note!("{HELP}");
        show_prompt();
    }
    while let Some(said) = next_message(&mut io::stdin().lock())? {
        let outcome: Result = match said.as_str() {
            "" => Ok(()),
            "/exit" => break,
            "/reset" => {
                conversation.chat.clone_from(&beginning);
                Ok(())
            }
            said if let Some(path) = said.strip_prefix("/save ") => {
                conversation.save(unquoted(path)).map_err(Into::into)
            }
            said if let Some(path) = said.strip_prefix("/load ") => {
                model.restore(unquoted(path)).map(|own| conversation = own).map_err(Into::into)
            }
            said if said.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) => {
                note!("{HELP}");
                Ok(())
            }
            said => prompt_after(&conversation.chat, said).map_err(Into::into).and_then(|prompt| {
                let (cancel, context) = (Cancel::default(), model.context());
                if prompt.len() < context {
                    conversation.warm_up(&prompt, &options)?;
                    set_answering(Some(cancel.clone()));
                    let answer =
                        Answer::of(conversation.say(said, &options.clone().cancel(&cancel))?, out, &mut io::stderr());
                    set_answering(None);
                    let answer = answer?;
                    writeln!(out)?;
                    answer.report(&model);
                    // Many templates demand that the two take turns.
                    conversation.chat.messages.extend(answer.tokens.is_empty().then(|| Message::assistant("")));
                    Ok(())
                } else {
                    let advice = if is_typed { ". Type /reset to start again, or see --context." } else { "" };
                    Err(format!("the conversation's {} tokens fill the context of {context}{advice}", prompt.len())
                        .into())
                }
            }),
        };
        match outcome {
            Err(error) if is_typed => note!("error: {error}"),
            other => other?,
        }
        if is_typed {
            show_prompt();
        }
    }
    Ok(())
}

/// A terminal quotes the path of a file that is dropped on it.
fn unquoted(path: &str) -> &str {
    path.trim().trim_matches(['"', '\''])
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
