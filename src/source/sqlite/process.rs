//! One helper process as rowgate sees it: starting it, the pipes to it, and ending it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;

use super::locked;
use super::message::{self, Call, LENGTH_BYTES, Reply, Settings, Work};
use crate::error::{Error, Kind, Result, Step};
use crate::os;
use crate::source::driver::Interrupt;

/// The one argument that makes this program a helper.
pub const HELPER_COMMAND: &str = "sqlite-helper";

/// An empty pipe takes this much without blocking, on every system.
const PIPE_BYTES: usize = 4096;
const READ_BYTES: usize = 16 << 10;
/// Enough to undo a large write on slow flash.
const RECOVERY_TIME: Duration = Duration::from_secs(60);

/// Dropping it ends the process.
pub struct Helper {
    process: Arc<Process>,
    calls: Arc<PipeWriter>,
    replies: Arc<PipeReader>,
    received: Vec<u8>,
    /// How much of `received` has been handed out.
    taken: usize,
}

struct Process {
    child: Mutex<Child>,
    /// Set while a write may be open: what another helper needs to undo it.
    recovery: Mutex<Option<Settings>>,
}

impl Helper {
    pub fn start(interrupt: &Interrupt) -> Result<Self> {
        let (child, calls, replies) = spawn().map_err(|error| {
            Error::connect(
                Step::Open,
                format!("cannot start SQLite's helper process: {error}"),
            )
        })?;
        let process = Arc::new(Process {
            child: Mutex::new(child),
            recovery: Mutex::new(None),
        });
        let abandoned = Arc::clone(&process);
        let stopped = interrupt.clone();
        interrupt.on_abandon(move || {
            if abandoned.kill().is_ok() {
                stopped.confirm_stop();
            }
            let _ = abandoned.end();
        });
        Ok(Self {
            process,
            calls: calls.into(),
            replies: replies.into(),
            received: Vec::new(),
            taken: 0,
        })
    }

    pub fn is_running(&self) -> bool {
        self.process
            .child
            .try_lock()
            .is_ok_and(|mut child| matches!(child.try_wait(), Ok(None)))
    }

    /// Call before a write. A write that is cut off can leave a journal, which no reader can undo or read past.
    pub fn recover_if_ended(&self, settings: &Settings) {
        *locked(&self.process.recovery) = Some(settings.clone());
    }

    pub fn needs_recovery(&self) -> bool {
        locked(&self.process.recovery).is_some()
    }

    pub fn forget_recovery(&self) {
        *locked(&self.process.recovery) = None;
    }

    pub async fn send(&self, value: &impl Serialize) -> io::Result<()> {
        let mut bytes = Vec::new();
        message::append(&mut bytes, value)?;
        self.send_bytes(bytes).await
    }

    pub async fn receive(&mut self) -> io::Result<Reply<'_>> {
        loop {
            let rest = &self.received[self.taken..];
            let length = rest.first_chunk().map(|head| message::length(*head));
            if let Some(length) = length.filter(|&length| rest.len() - LENGTH_BYTES >= length) {
                let start = self.taken + LENGTH_BYTES;
                self.taken = start + length;
                return message::parse(&self.received[start..self.taken]);
            }
            self.received.drain(..std::mem::take(&mut self.taken));
            if self.received.is_empty() {
                // One wide row must not stay in memory for the life of the connection.
                self.received.shrink_to(2 * READ_BYTES);
            }
            self.received = read_more(&self.replies, std::mem::take(&mut self.received)).await?;
        }
    }

    /// Ends a helper that has stopped answering or is in the way, and says what its caller should be told.
    pub async fn end(self) -> Error {
        let process = Arc::clone(&self.process);
        explain(smol::unblock(move || process.end()).await)
    }

    async fn send_bytes(&self, bytes: Vec<u8>) -> io::Result<()> {
        if bytes.len() <= PIPE_BYTES {
            return (&*self.calls).write_all(&bytes);
        }
        let calls = Arc::clone(&self.calls);
        smol::unblock(move || (&*calls).write_all(&bytes)).await
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // The signal goes now, in case rowgate is about to exit. The wait for its effect can take milliseconds.
        if let Ok(mut child) = self.process.child.try_lock() {
            let _ = child.kill();
        }
        let process = Arc::clone(&self.process);
        smol::unblock(move || process.end()).detach();
    }
}

impl Process {
    /// Blocks until the process is gone, and with it its locks and temporary files.
    fn kill(&self) -> io::Result<ExitStatus> {
        let mut child = locked(&self.child);
        let _ = child.kill();
        child.wait()
    }

    /// Also undoes a write that was cut off.
    fn end(&self) -> io::Result<ExitStatus> {
        let status = self.kill();
        // Stays locked meanwhile, so that a second caller waits for the recovery too.
        let _child = locked(&self.child);
        let recovery = locked(&self.recovery).take();
        if let Some(Err(error)) = recovery.map(recover) {
            log::warn!(
                "cannot undo a SQLite write that was cut off; the file's next writer will: {error}"
            );
        }
        status
    }
}

/// Gives the process, the pipe to it and the pipe from it.
fn spawn() -> io::Result<(Child, PipeWriter, PipeReader)> {
    let (input, calls) = io::pipe()?;
    let (replies, output) = io::pipe()?;
    let child = os::start_helper(HELPER_COMMAND, |command| {
        command
            .stdin(Stdio::from(input.try_clone()?))
            .stdout(Stdio::from(output.try_clone()?));
        Ok(())
    })?;
    Ok((child, calls, replies))
}

fn recover(settings: Settings) -> io::Result<ExitStatus> {
    let mut call = Vec::new();
    message::append(
        &mut call,
        &Call {
            settings,
            time_left: RECOVERY_TIME,
            work: Work::Recover,
        },
    )?;
    let (mut child, mut calls, _replies) = spawn()?;
    let sent = calls.write_all(&call);
    // A helper exits when its calls have ended.
    drop(calls);
    sent.and(child.wait())
}

async fn read_more(replies: &Arc<PipeReader>, mut received: Vec<u8>) -> io::Result<Vec<u8>> {
    let pipe = Arc::clone(replies);
    let read = move || {
        let before = received.len();
        received.resize(before + READ_BYTES, 0);
        let count = (&*pipe).read(&mut received[before..])?;
        received.truncate(before + count);
        if count == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(received)
        }
    };
    cfg_select! {
        unix => {{
            crate::runtime::readable(Arc::clone(replies)).await;
            read()
        }}
        _ => { smol::unblock(read).await }
    }
}

fn explain(status: io::Result<ExitStatus>) -> Error {
    let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
    Error::new(
        Kind::Internal,
        format!(
            "SQLite's helper process ended ({status}). Most likely the statement is nested too deeply: shorten its \
             chains of expressions, CTEs and views, or its patterns. Otherwise the machine ran out of memory"
        ),
    )
}
