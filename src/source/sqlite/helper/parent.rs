//! The pipes to rowgate. Rows go in batches, and after each the helper asks whether more are wanted.
//!
//! A broken pipe means that rowgate is gone, and ends the process.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::process;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::os;
use crate::runtime::lock;
use crate::source::sqlite::message::{self, LENGTH_BYTES, Outcome, Reply, SpaceRequest};

/// Most of what a pipe holds, and a whole answer of the default size.
const BATCH_BYTES: usize = 56 << 10;
/// A batch goes in pieces, so that rowgate encodes one while SQLite finds the next.
const PIECE_BYTES: usize = 8 << 10;
/// Rows that trickle in are not held back longer, since they may be all that the answer has room for.
const LONGEST_BATCH: Duration = Duration::from_millis(20);

static PARENT: LazyLock<Mutex<Parent>> = LazyLock::new(|| {
    let output = unwrap_or_exit(os::unbuffered_stdout());
    Mutex::new(Parent {
        output,
        unsent: Vec::new(),
        batch_bytes: 0,
        batch_began: None,
        has_begun: false,
        has_enough: false,
    })
});

/// The pipe to rowgate, and how far the current answer has come.
struct Parent {
    output: File,
    unsent: Vec<u8>,
    /// How much has been sent since the last question.
    batch_bytes: usize,
    /// When the first part since the last question was offered.
    batch_began: Option<Instant>,
    /// Whether any part of this attempt's answer was offered.
    has_begun: bool,
    /// Whether rowgate has said that it wants no more.
    has_enough: bool,
}

/// Waits for the next call. Gives `None` when rowgate has closed the pipe.
pub fn next_call() -> io::Result<Option<Vec<u8>>> {
    match receive() {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Sends a part of the answer. `Break` means that no more is wanted.
pub fn offer(part: &Reply<'_>) -> ControlFlow<()> {
    let mut parent = lock(&PARENT);
    if !parent.has_enough {
        parent.append(part);
        parent.has_begun = true;
        parent.batch_began.get_or_insert_with(Instant::now);
        if parent.batch_bytes + parent.unsent.len() >= BATCH_BYTES {
            parent.end_batch();
        } else if parent.unsent.len() >= PIECE_BYTES {
            parent.flush();
        }
    }
    if parent.has_enough {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}

/// Whether what was offered fills the answer, as far as is known without asking after every row.
pub fn seems_to_have_enough() -> bool {
    has_enough_after(LONGEST_BATCH)
}

/// Whether what was offered fills the answer. It asks rowgate if a batch is under way.
pub fn has_enough() -> bool {
    has_enough_after(Duration::ZERO)
}

/// Takes back what an earlier attempt has offered, if anything.
pub fn start_again() {
    let mut parent = lock(&PARENT);
    if parent.has_begun {
        parent.append(&Reply::StartsAgain);
        parent.begin_answer();
    }
}

pub fn ask_for_space(request: SpaceRequest) -> Result<()> {
    lock(&PARENT).ask(&Reply::NeedsSpace(request))
}

/// Ends the call.
pub fn finish(outcome: Result<Outcome>, kept_schema_bytes: usize) {
    let mut parent = lock(&PARENT);
    parent.append(&Reply::Done {
        outcome,
        kept_schema_bytes,
    });
    parent.flush();
    parent.begin_answer();
}

/// Asks rowgate first, if the batch under way is at least this old.
fn has_enough_after(batch_age: Duration) -> bool {
    let mut parent = lock(&PARENT);
    if parent
        .batch_began
        .is_some_and(|began| began.elapsed() >= batch_age)
    {
        parent.end_batch();
    }
    parent.has_enough
}

impl Parent {
    fn begin_answer(&mut self) {
        self.batch_bytes = 0;
        self.batch_began = None;
        self.has_begun = false;
        self.has_enough = false;
    }

    fn end_batch(&mut self) {
        let wants_more: bool = self.ask(&Reply::WantsMore);
        self.has_enough = !wants_more;
        self.batch_bytes = 0;
        self.batch_began = None;
    }

    fn ask<T: DeserializeOwned>(&mut self, question: &Reply<'_>) -> T {
        self.append(question);
        self.flush();
        unwrap_or_exit(receive().and_then(|bytes| message::parse(&bytes)))
    }

    fn append(&mut self, reply: &Reply<'_>) {
        unwrap_or_exit(message::append(&mut self.unsent, reply));
    }

    fn flush(&mut self) {
        unwrap_or_exit(self.output.write_all(&self.unsent));
        self.batch_bytes += self.unsent.len();
        self.unsent.clear();
        self.unsent.shrink_to(2 * PIECE_BYTES);
    }
}

fn receive() -> io::Result<Vec<u8>> {
    let mut input = io::stdin().lock();
    let mut head = [0; LENGTH_BYTES];
    input.read_exact(&mut head)?;
    // Grown as the bytes arrive, since someone who starts a helper by hand may type anything.
    let mut bytes = Vec::new();
    input
        .take(message::length(head) as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unwrap_or_exit<T>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|_| process::exit(1))
}
