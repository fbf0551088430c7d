//! `rowgate access`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use argh::FromArgs;

use super::terminal::{self, escape};
use super::{Failure, Outcome, logger, with_gateway};
use crate::config::{AccessRule, Config};
use crate::gateway::{self, Call, Caller, Identity};
use crate::query::{Dialect, Language};
use crate::rules::{Groups, Report, Rules};

/// Without `--all`, the most groups under one heading, and the most names in one group.
const MOST_SHOWN: usize = 40;
const LINE_WIDTH: usize = 100;

/// Show what the access rules let a caller see of a source, and why.
#[derive(FromArgs)]
#[argh(subcommand, name = "access", help_triggers("-h", "--help", "help"))]
pub struct Access {
    /// the config file
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,

    /// the caller's name, in [[clients]] or at a hub; without it, a caller that has none, as over stdio
    #[argh(option, arg_name = "NAME")]
    client: Option<String>,

    /// shorten no list
    #[argh(switch)]
    all: bool,

    /// the name of a configured source or of an alias
    #[argh(positional, arg_name = "SOURCE")]
    source: String,
}

impl Access {
    pub fn run(self) -> Outcome {
        let load = || match self.config.as_deref() {
            None => Config::load(None, &[]),
            file => Config::load_without_search(file),
        };
        let mut config = logger::configure(load).map_err(Failure::config)?;
        // Such a file is one for `rowgate run`.
        config.server.use_aliases |= self.config.is_some() && config.sources.is_empty();
        with_gateway(config, async |gateway| {
            self.answer(&Caller::new(gateway.clone(), None)).await
        })
        .unwrap_or_else(Failure::interrupted)
    }

    /// `owner` makes the calls, so that the audit log puts none of them down to the client.
    async fn answer(&self, owner: &Caller) -> Outcome {
        let source = &*self.source;
        let mut sources = owner.all_sources();
        let Some(policy) = sources.find(|it| it.config().name == source) else {
            // The argument is not repeated, since it may be a DSN.
            let names: Vec<_> = owner.all_sources().map(|it| &*it.config().name).collect();
            let names = names.join(", ");
            return Err(Failure::Usage(format!(
                "no source has that name; the sources are: {names}"
            )));
        };
        let config = owner.config();
        let client = self.client.as_deref();
        let known = config.clients.iter().find(|it| Some(&*it.name) == client);
        let caller = match client {
            None => "a caller without a name".into(),
            Some(name) if known.is_some() => format!("the client {name}"),
            Some(name) => format!("a hub's client {name} (not in [[clients]])"),
        };
        let path = config.path.clone().unwrap_or_default();
        say(&format!(
            "{source}, as {caller} sees it under {}",
            path.display()
        ))?;

        let identity = known.map(|it| Identity {
            name: it.name.clone(),
            sources: it.sources.clone(),
        });
        if identity.is_some_and(|it| !it.may_use(source)) {
            return say(
                "Nothing is visible: this client's sources in [[clients]] leave the source out.",
            );
        }
        if !policy.config().allow_queries {
            say("It has allow_queries = false, so only its custom tools can read it.")?;
        }
        let language = policy
            .language()
            .map_err(|error| Failure::Failed(error.to_string()))?;
        let Some(Rules { entries, .. }) = Rules::find(&config.access, source, client, language)
        else {
            return say(
                "No [[access]] entry applies: all that the database account can read is visible.",
            );
        };
        let report = Call::audit(owner, "access", async |call| {
            gateway::Access::report_access(call, source, entries.clone()).await
        });
        let report = report
            .await
            .map_err(|error| Failure::Failed(error.to_string()))?;
        terminal::print(|out| self.write_report(out, &entries, &report))?;
        if language == Language::Sql(Dialect::MySql) {
            say(
                "Not listed: databases other than the DSN's. One is closed unless allow_tables names it",
            )?;
        }
        say("A misspelt pattern hides nothing, and does not show here: run `rowgate check`")
    }

    fn write_report(
        &self,
        out: &mut dyn Write,
        entries: &[Arc<AccessRule>],
        report: &Report,
    ) -> io::Result<()> {
        let lines: Vec<_> = entries
            .iter()
            .map(|it| format!("line {}", it.line))
            .collect();
        writeln!(out, "Entries that apply: {}", lines.join(", "))?;
        for (heading, groups) in [
            ("Visible in full", &report.whole),
            ("Visible in part", &report.partial),
            ("Visible on your word", &report.vouched_for),
            ("Hidden", &report.hidden),
        ] {
            writeln!(out, "\n{heading}: {}", groups.count_names())?;
            self.write_groups(out, groups)?;
        }
        if entries.iter().any(|it| it.allow_functions.is_empty()) {
            writeln!(out, "\nAllowed functions: none")?;
        } else {
            writeln!(
                out,
                "\nAllowed functions: those that fit each of these lines"
            )?;
            for entry in entries {
                writeln!(out, "  line {}: allow_functions", entry.line)?;
                let patterns = entry.allow_functions.iter();
                let patterns: Vec<_> = patterns.map(|it| it.written.clone()).collect();
                write_names(out, &patterns)?;
            }
        }
        writeln!(
            out,
            "\nClosed unless allowed above: catalogs, statistics, EXPLAIN, procedures, the database's own functions\n\
             Always closed: SHOW, PRAGMA, DDL, and writes that could touch anything hidden"
        )
    }

    fn write_groups(&self, out: &mut dyn Write, groups: &Groups) -> io::Result<()> {
        let most = if self.all { usize::MAX } else { MOST_SHOWN };
        let mut unlisted = groups.count_names();
        for group in groups.0.iter().take(most) {
            for reason in group.reasons.lines() {
                writeln!(out, "  {reason}")?;
            }
            let (shown, rest) = group.names.split_at(group.names.len().min(most));
            write_names(out, shown)?;
            if !rest.is_empty() {
                writeln!(out, "    and {} more, which --all lists", rest.len())?;
            }
            unlisted -= group.names.len();
        }
        if unlisted > 0 {
            writeln!(
                out,
                "  and {unlisted} more for other reasons, which --all lists"
            )?;
        }
        Ok(())
    }
}

fn say(line: &str) -> Outcome {
    terminal::print(|out| writeln!(out, "{}", escape(line)))
}

/// Fills indented lines with the names, none of which can steer a terminal.
fn write_names(out: &mut dyn Write, names: &[String]) -> io::Result<()> {
    let mut line = String::new();
    for name in names {
        if !line.is_empty() && line.len() + name.len() > LINE_WIDTH - 8 {
            writeln!(out, "    {},", std::mem::take(&mut line))?;
        }
        let separator = if line.is_empty() { "" } else { ", " };
        line.extend([separator, &escape(name)]);
    }
    writeln!(out, "    {line}")
}
