//! [`Figures`] in Prometheus's text format.

use std::fmt::{Display, Write};

use super::{Response, response};
use crate::gateway::{Figures, LATENCY_MS};

/// The text of a `/metrics` response, written one family at a time.
#[derive(Default)]
pub struct Exposition {
    text: String,
    /// The name of the family that samples are added to.
    family: &'static str,
}

impl Exposition {
    pub fn of(figures: &Figures) -> Self {
        let mut out = Self::default();
        for (name, help, value) in [
            (
                "calls_total",
                "Calls that have ended, in any way.",
                Some(figures.calls),
            ),
            (
                "refusals_total",
                "Calls that the guard or a setting refused.",
                Some(figures.refusals),
            ),
            (
                "errors_total",
                "Calls that failed in any other way.",
                Some(figures.errors),
            ),
            (
                "timeouts_total",
                "Calls that failed by running out of time.",
                Some(figures.timeouts),
            ),
            (
                "cancellations_total",
                "Calls that their client gave up.",
                Some(figures.cancellations),
            ),
            (
                "overloads_total",
                "Requests turned away for lack of room.",
                Some(figures.overloads),
            ),
            (
                "denials_total",
                "Requests with a wrong token, Host or Origin.",
                Some(figures.denials),
            ),
            (
                "cache_hits_total",
                "Queries answered from the cache.",
                Some(figures.cache_hits),
            ),
            (
                "cache_misses_total",
                "Cacheable queries that the cache lacked.",
                Some(figures.cache_misses),
            ),
            (
                "cache_bytes",
                "Memory that the cache holds.",
                Some(figures.cache_bytes),
            ),
            (
                "audit_lost_total",
                "Audit lines that could not be written.",
                Some(figures.audit_lost),
            ),
            (
                "reload_failed",
                "Whether the last reload was rejected.",
                Some(figures.reload_failed.into()),
            ),
            (
                "link_up",
                "Whether the relay link is up.",
                figures.link_up.map(u64::from),
            ),
            (
                "links_total",
                "Times that the relay link came up.",
                figures.link_up.map(|_| figures.links),
            ),
            (
                "resident_memory_bytes",
                "Resident memory.",
                figures.memory_bytes,
            ),
            (
                "uptime_seconds",
                "Time since the process started.",
                Some(figures.uptime_seconds),
            ),
        ] {
            if let Some(value) = value {
                out.family(name, help).sample("", None, value);
            }
        }
        out.family("source_up", "Whether the last attempt reached the source.");
        for source in &figures.sources {
            if let Some(is_up) = source.up {
                out.sample("", Some(("source", &source.name)), u8::from(is_up));
            }
        }
        out.typed_family(
            "call_duration_seconds",
            "histogram",
            "Time from a call's start to its end.",
        );
        for (bound, count) in LATENCY_MS.iter().zip(figures.latency_buckets) {
            out.sample(
                "_bucket",
                Some(("le", &(*bound as f64 / 1e3).to_string())),
                count,
            );
        }
        out.sample("_bucket", Some(("le", "+Inf")), figures.calls);
        out.sample("_sum", None, figures.latency_sum_micros as f64 / 1e6);
        out.sample("_count", None, figures.calls);
        out
    }

    /// Starts a counter if the name ends in `_total`, and otherwise a gauge.
    pub fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.typed_family(
            name,
            if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            },
            help,
        )
    }

    pub fn sample(&mut self, suffix: &str, label: Option<(&str, &str)>, value: impl Display) {
        let label = label.map(|(key, text)| {
            let text = text
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            format!(r#"{{{key}="{text}"}}"#)
        });
        let _ = writeln!(
            self.text,
            "rowgate_{}{suffix}{} {value}",
            self.family,
            label.unwrap_or_default()
        );
    }

    pub fn into_response(self) -> Response {
        response::with_body(200, "text/plain; version=0.0.4; charset=utf-8", self.text)
    }

    fn typed_family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(
            self.text,
            "# HELP rowgate_{name} {help}\n# TYPE rowgate_{name} {kind}"
        );
        self.family = name;
        self
    }
}
