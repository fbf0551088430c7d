//! `rowgate query`

use std::path::{Path, PathBuf};
use std::slice;

use argh::FromArgs;

use super::{Failure, Outcome, logger, table, terminal, with_gateway};
use crate::config::{Config, is_source_name};
use crate::gateway::{self, Access, Call, Caller};
use crate::json;

/// Run one query, under the same guard, limits and masking as an agent's.
#[derive(FromArgs)]
#[argh(subcommand, name = "query", help_triggers("-h", "--help", "help"))]
#[argh(example = "{command_name} demo: 'SELECT name FROM sqlite_schema'")]
pub struct Query {
    /// the config file
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,

    /// print the JSON that an agent gets, not a table
    #[argh(switch)]
    json: bool,

    /// the name of a configured source, or a DSN
    #[argh(positional, arg_name = "SOURCE")]
    source: String,

    /// one statement that reads
    #[argh(positional, arg_name = "SQL")]
    sql: String,
}

impl Query {
    pub fn run(self) -> Outcome {
        let config = self.load_with_one_source()?;
        let name = config.sources[0].name.clone();
        with_gateway(config, async |gateway| {
            let caller = Caller::new(gateway.clone(), None);
            let query = gateway::Query {
                sql: &self.sql,
                ..Default::default()
            };
            let outcome = Call::audit(&caller, "query", async |call| {
                Access::open(call, Some(&name))?.read(query).await
            });
            let table = outcome
                .await
                .map_err(|error| Failure::Failed(error.to_string()))?;
            let result = table.into_result();
            let as_json = self.json;
            // On another thread, so that a signal is still heard while the pipe is full.
            smol::unblock(move || {
                terminal::print(|out| {
                    if as_json {
                        writeln!(out, "{}", json::to_string(&result.compact()))
                    } else {
                        table::write(out, &result)
                    }
                })
            })
            .await
        })
        .unwrap_or_else(Failure::interrupted)
    }

    /// A bare word is a file's name if there is such a file, unless the config given with `-c` has that source.
    fn load_with_one_source(&self) -> Result<Config, Failure> {
        let file = self.config.as_deref();
        let source = &self.source;
        let is_dsn = !is_source_name(source);
        let is_file = Path::new(source).is_file();
        let as_dsn = if is_dsn || is_file {
            slice::from_ref(source)
        } else {
            &[]
        };
        let mut config =
            logger::configure(|| Config::load(file, as_dsn)).map_err(|error| match file {
                None if as_dsn.is_empty() => Failure::Usage(format!(
                    "{source} is not a file, and cannot be looked up as a source: {error}"
                )),
                _ => Failure::config(error),
            })?;

        let configured = config.sources.len() - as_dsn.len();
        let index = config
            .sources
            .iter()
            .take(configured)
            .position(|it| it.name == *source);
        match index.or((!as_dsn.is_empty()).then_some(configured)) {
            Some(index) => config.sources = vec![config.sources.swap_remove(index)],
            None => {
                let names: Vec<_> = config.sources.iter().map(|source| &*source.name).collect();
                let names = names.join(", ");
                return Err(Failure::Usage(format!(
                    "no source or file is named {source}; the sources are {names}"
                )));
            }
        }
        Ok(config)
    }
}
