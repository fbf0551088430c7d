//! Finds the source that a call names, among those of its view.

use std::rc::Rc;

use super::{Gateway, Nearest, nearest};
use crate::error::{Error, Result};
use crate::source::Source;

const UNCONFIGURED: &str = "No database is configured, so there is nothing to query. To add a source, the user starts \
    rowgate as `rowgate serve NAME=DSN`, or as `rowgate serve -c FILE` with a [[sources]] section that has a name \
    and a dsn. `rowgate serve demo:` gives a sample database.";

impl Gateway {
    /// Fails if the server was started without any source.
    pub fn require_sources(&self) -> Result<()> {
        if self.config().is_unconfigured {
            Err(Error::invalid(UNCONFIGURED))
        } else {
            Ok(())
        }
    }

    /// Whether any source takes queries.
    pub fn offers_queries(&self) -> bool {
        self.open_sources().next().is_some()
    }

    pub(super) fn open_sources(&self) -> impl Iterator<Item = &Rc<Source>> {
        self.sources
            .iter()
            .filter(|source| source.config().allow_queries)
    }

    pub(super) fn find(&self, name: Option<&str>) -> Result<&Rc<Source>> {
        match self.find_any(name) {
            Ok(source) if source.config().allow_queries => Ok(source),
            Err(error) if self.offers_queries() => Err(error),
            Err(error) if self.sources.is_empty() => Err(error),
            _ => Err(Error::refused(
                "this source has allow_queries = false. Use its custom tools",
            )),
        }
    }

    /// Finds a source that offers only its custom tools too, but never suggests one.
    pub(super) fn find_any(&self, name: Option<&str>) -> Result<&Rc<Source>> {
        self.require_sources()?;
        let names = || {
            self.open_sources()
                .map(|source| source.config().name.as_str())
        };
        let listed = || {
            if names().next().is_none() {
                return "No source is available.".into();
            }
            let more = if names().count() > 5 {
                ", and more in list_sources"
            } else {
                ""
            };
            format!(
                "Sources: {}{more}",
                names().take(5).collect::<Vec<_>>().join(", ")
            )
        };
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            let mut open = self.open_sources();
            return match (open.next(), open.next()) {
                (Some(only), None) => {
                    self.note_source(&only.config().name);
                    Ok(only)
                }
                _ => Err(Error::invalid(format!(
                    "source_name is required. {}",
                    listed()
                ))),
            };
        };
        self.note_source(name);
        self.sources
            .iter()
            .find(|source| source.config().name == name)
            .ok_or_else(|| {
                let mut nearest = Nearest::new(name);
                names().for_each(|name| nearest.offer(name, || name.into()));
                Error::invalid(format!(
                    "Source not found: {}. {}",
                    nearest::shortened(name),
                    nearest.advice(&listed())
                ))
            })
    }
}
