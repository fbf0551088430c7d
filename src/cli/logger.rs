//! Writes log records to stderr, one line each. A reader that stalls loses lines, and holds nothing up.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use log::{Level, LevelFilter, Log, Metadata, Record};
use serde::Serialize;

use super::terminal;
use crate::config::{Config, LogFormat, Logging};
use crate::error::Result;
use crate::json;
use crate::os::stderr_has_room;
use crate::runtime::lock;

const LEVEL_VARIABLE: &str = "ROWGATE_LOG";
/// Even as JSON, a line then fits the 4,096 bytes that a pipe with any room takes at once.
const LONGEST_MESSAGE: usize = 2000;
/// The wait for a reader that is only behind. There is no further wait until it takes a line again.
const READER_WAIT: Duration = Duration::from_millis(200);

static OUTPUT: Mutex<Output> = Mutex::new(Output::Write(Logging::DEFAULT.format));
/// Lines dropped since the last that was written.
static DROPPED: Mutex<u64> = Mutex::new(0);

pub fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(Logging::DEFAULT.level);
    }
}

/// Runs `load` and takes on its `[logging]`, which then holds for what `load` itself logged too.
pub fn configure(load: impl FnOnce() -> Result<Config>) -> Result<Config> {
    *lock(&OUTPUT) = Output::Hold(Vec::new());
    let config = load();
    let logging = config
        .as_ref()
        .map_or(Logging::DEFAULT, |config| config.logging);
    apply(logging);
    config
}

pub fn apply(logging: Logging) {
    let level = level_from_variable().unwrap_or(logging.level);
    log::set_max_level(level);
    if let Output::Hold(records) =
        std::mem::replace(&mut *lock(&OUTPUT), Output::Write(logging.format))
    {
        for (severity, message) in records.iter().filter(|(severity, _)| *severity <= level) {
            write(logging.format, *severity, message);
        }
    }
}

/// Whether a write to stderr would hang, as the last line's did.
pub fn is_stalled() -> bool {
    *lock(&DROPPED) > 0 && !stderr_has_room(READER_WAIT)
}

/// Where records go.
enum Output {
    /// They are held while the config is read, whose size bounds their number.
    Hold(Vec<(Level, String)>),
    Write(LogFormat),
}

/// A record in the `json` format.
#[derive(Serialize)]
struct JsonLine<'a> {
    time: &'a str,
    level: &'a str,
    message: &'a str,
}

/// What the `log` crate calls.
struct Logger;

impl Log for Logger {
    /// Driver crates log statements and their values, so only rowgate's own records pass.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let format = match &mut *lock(&OUTPUT) {
            Output::Hold(records) => return records.push((record.level(), message)),
            Output::Write(format) => *format,
        };
        write(format, record.level(), &message);
    }

    fn flush(&self) {}
}

fn level_from_variable() -> Option<LevelFilter> {
    let text = std::env::var(LEVEL_VARIABLE)
        .ok()
        .filter(|text| !text.trim().is_empty())?;
    let level = text.trim().parse().ok();
    if level.is_none() {
        log::warn!("{LEVEL_VARIABLE} must be off, error, warn, info or debug; it is ignored");
    }
    level
}

fn write(format: LogFormat, level: Level, message: &str) {
    let mut dropped = lock(&DROPPED);
    if *dropped > 0 && stderr_has_room(Duration::ZERO) {
        let notice = format!("{dropped} log lines were dropped, because nothing read them");
        terminal::print_to_stderr(&format_line(format, Level::Warn, &notice));
        *dropped = 0;
    }
    if *dropped == 0 && stderr_has_room(READER_WAIT) {
        terminal::print_to_stderr(&format_line(format, level, message));
    } else {
        *dropped += 1;
    }
}

fn format_line(format: LogFormat, level: Level, message: &str) -> String {
    let level = match level {
        Level::Error => "error",
        Level::Warn => "warning",
        Level::Info => "info",
        Level::Debug | Level::Trace => "debug",
    };
    let mut message = terminal::escape(message);
    if message.len() > LONGEST_MESSAGE {
        message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE).., "…");
    }
    match format {
        LogFormat::Text => format!("rowgate: {level}: {message}\n"),
        LogFormat::Json => {
            // A box without a clock battery may start before 1970, which cannot be formatted.
            let time =
                humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
            let time = time.to_string();
            json::to_string(&JsonLine {
                time: &time,
                level,
                message: &message,
            }) + "\n"
        }
    }
}
