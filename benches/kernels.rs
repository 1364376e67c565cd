//! `cargo bench [FILTER]` runs the cases of `tilewright bench`.

use std::process::{Command, ExitCode};

fn main() -> std::io::Result<ExitCode> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    // Cargo passes this flag to benchmark, and leaves it out when `cargo test` only builds them.
    let Some(flag) = arguments.iter().position(|argument| argument == "--bench") else { return Ok(ExitCode::SUCCESS) };
    arguments.remove(flag);
    let status = Command::new(env!("CARGO_BIN_EXE_tilewright")).arg("bench").args(arguments).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
