//! Questions at the terminal. `None` is the end of input, or Ctrl-C.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::{Duration, Instant};

use async_signal::{Signal, Signals};
use smol::future;
use smol::stream::StreamExt;

use super::say;
use crate::cli::terminal;
use crate::config::Secret;
use crate::runtime;

const LONGEST_LINE: u64 = 8 << 10;
/// Lets an interrupted hidden prompt turn the terminal's echo on again.
const RESTORE_WAIT: Duration = Duration::from_millis(500);

/// Runs the questions on a thread of their own, so that Ctrl-C is heard while one waits.
pub fn run_interruptibly<T: Send + 'static>(
    questions: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    let mut signals = Signals::new([Signal::Int]).ok()?;
    runtime::block_on(async {
        let mut answers = smol::unblock(questions);
        let interrupted = async { signals.next().await.and(None) };
        let outcome = future::or(async { Some((&mut answers).await) }, interrupted).await;
        if outcome.is_none() {
            runtime::until(Instant::now() + RESTORE_WAIT, answers).await;
        }
        outcome.flatten()
    })
}

pub fn ask(label: &str, default: Option<&str>) -> Option<String> {
    let prompt = default.map_or_else(
        || format!("{label}: "),
        |default| format!("{label} [{default}]: "),
    );
    loop {
        match (read_line(&prompt)?.trim(), default) {
            ("", None) => say("  (required)").ok()?,
            ("", Some(answer)) | (answer, _) => return Some(answer.into()),
        }
    }
}

pub fn confirm(question: &str) -> Option<bool> {
    Some(matches!(
        &*ask(&format!("{question} (y/n)"), Some("y"))?.to_lowercase(),
        "y" | "yes"
    ))
}

/// Gives the index of the chosen option.
pub fn choose(label: &str, options: &[&str]) -> Option<usize> {
    let menu: Vec<_> = options
        .iter()
        .zip(1..)
        .map(|(option, number)| format!("  {number}) {option}"))
        .collect();
    say(&format!("{label}\n{}", menu.join("\n"))).ok()?;
    loop {
        match read_line("> ")?.trim().parse::<usize>() {
            Ok(number @ 1..) if number <= options.len() => return Some(number - 1),
            _ => say("  (enter a number)").ok()?,
        }
    }
}

/// Asks without echoing the answer. A script may pipe it in.
pub fn ask_secret(prompt: &str) -> Option<Secret> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(terminal::escape(prompt))
            .ok()
            .map(Secret::new);
    }
    read_line("").map(Secret::new)
}

fn read_line(prompt: &str) -> Option<String> {
    terminal::print(|out| out.write_all(prompt.as_bytes())).ok()?;
    let mut line = String::new();
    io::stdin()
        .lock()
        .take(LONGEST_LINE)
        .read_line(&mut line)
        .ok()
        .filter(|&bytes| bytes > 0)?;
    Some(
        line.trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n'])
            .into(),
    )
}
