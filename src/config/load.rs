//! Loads a config for each command: from a file, from DSNs on the command line, or from both.

use std::path::{self, Path};

use super::file::{self, Found};
use super::root::Config;
use super::section::{Origin, Section};
use super::tree::{Format, Table, error_at};
use super::{access_check, agent_only, arguments, safeguards, search, toml_syntax};
use crate::compat::coremcp::config_file as coremcp;
use crate::error::{Error, Result};

/// A hub has the room of this many boxes.
#[cfg(feature = "hub")]
const HUB_CAPACITY: usize = 8;
/// A hub's config of this size lists about 17,000 agents.
const MAX_CONFIG_BYTES: u64 = if cfg!(feature = "hub") {
    2 << 20
} else {
    256 << 10
};

/// A reload may loosen the access rules only if the file ends with this line.
const END_MARK: &str = "# end";

/// What a config with no sources leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WithoutSources {
    /// An error in TOML. With YAML or no file, the server starts and its tools say how to add a source.
    ServeUnconfigured,
    /// An error, unless the file names a relay, which may bring sources of its own, or is a hub's.
    FailUnlessRelayed,
    Accept,
}

/// A parsed config file, or the lack of one.
struct Document {
    file: Option<Found>,
    format: Format,
    root: Table,
    /// Whether the last value may have been cut short, which only YAML allows.
    ends_within_line: bool,
    /// The number of the first line that is [`END_MARK`].
    end_mark_line: Option<usize>,
    /// The number of the last line that is not blank.
    last_line: usize,
}

impl Config {
    /// Reads `file` and adds a source for each `[NAME=]DSN`. Given neither, searches for a file.
    pub fn load(file: Option<&Path>, dsns: &[String]) -> Result<Self> {
        Document::read(find(file, dsns)?)?.build(dsns, WithoutSources::FailUnlessRelayed)
    }

    /// Like [`Config::load`], but the search may find no file: a client shows a tool's error, and hides a failed start.
    pub fn load_for_serving(file: Option<&Path>, dsns: &[String]) -> Result<Self> {
        let document = match find(file, dsns) {
            Err(error) if file.is_none() => {
                log::warn!("{error}");
                // The variables that override YAML's keys count without a file too.
                Document::empty(Format::Yaml)
            }
            found => Document::read(found?)?,
        };
        document.build(dsns, WithoutSources::ServeUnconfigured)
    }

    /// Needs neither a source nor a file, since the relay can supply the one and flags the other.
    pub fn load_for_relay(file: Option<&Path>) -> Result<Self> {
        if file.is_some() {
            return Self::load_without_search(file);
        }
        Document::read(search::search().ok())?.build(&[], WithoutSources::Accept)
    }

    #[cfg(feature = "hub")]
    pub fn load_for_hub(file: &Path) -> Result<Self> {
        let mut config = Self::load_without_search(Some(file))?;
        if config.has_sources() {
            let problem = "a hub holds no sources; move them to the config of an agent";
            return Err(Error::invalid(format!("{}: {problem}", file.display())));
        }
        agent_only::refuse_in_hub(&config)?;
        config.capacity = HUB_CAPACITY;
        Ok(config)
    }

    /// Reads `file` if there is one, and needs no source.
    pub fn load_without_search(file: Option<&Path>) -> Result<Self> {
        let found = file.map(search::find_named).transpose()?;
        Document::read(found)?.build(&[], WithoutSources::Accept)
    }

    /// Whether there is a source, or the alias store may supply one.
    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty() || self.server.use_aliases
    }

    #[cfg(test)]
    pub fn from_toml(text: &str) -> Result<Self> {
        let mut document = Document::empty(Format::Toml);
        document.root = toml_syntax::parse(Path::new(""), text)?;
        document.build(&[], WithoutSources::Accept)
    }
}

/// DSNs on the command line take the place of the search.
fn find(file: Option<&Path>, dsns: &[String]) -> Result<Option<Found>> {
    match file {
        Some(file) => search::find_named(file).map(Some),
        None if dsns.is_empty() => search::search().map(Some),
        None => Ok(None),
    }
}

impl Document {
    fn empty(format: Format) -> Self {
        Self {
            file: None,
            format,
            root: Table::new(),
            ends_within_line: false,
            end_mark_line: None,
            last_line: 0,
        }
    }

    fn read(found: Option<Found>) -> Result<Self> {
        let Some(found) = found else {
            return Ok(Self::empty(Format::Toml));
        };
        let path = found.path.display();
        let text = file::read_text(&found.path, MAX_CONFIG_BYTES)
            .map_err(|error| Error::invalid(format!("{path}: cannot read the config: {error}")))?;
        if !found.trusted {
            log::info!(
                "{path} lies in the working directory, so it may use no local file, socket or variable; \
                 to trust it, give -c {path}"
            );
        }
        let format = Format::of(&found.path, &text);
        let root = match format {
            Format::Toml => toml_syntax::parse(&found.path, &text)?,
            Format::Yaml => coremcp::parse(&found.path, &text)?,
        };
        let end_mark = text.lines().position(|line| line.trim() == END_MARK);
        Ok(Self {
            end_mark_line: end_mark.map(|index| index + 1),
            last_line: text.trim_end().lines().count(),
            file: Some(found),
            format,
            root,
            ends_within_line: format == Format::Yaml && !text.ends_with('\n'),
        })
    }

    fn build(self, dsns: &[String], without_sources: WithoutSources) -> Result<Config> {
        let origin = self.origin();
        let mut config = Config::default();
        if self.format == Format::Yaml {
            coremcp::set_defaults(&mut config);
        }
        config.path = self.file.as_ref().map(|file| file.path.clone());
        config.stated.ends_within_line = self.ends_within_line;
        config.stated.has_end_mark = self.end_mark_line == Some(self.last_line);

        let tools = config.read_sections(&mut Section::root(&origin, &self.root))?;
        // Whoever wrote the file could otherwise choose the rules for these sources.
        if !origin.is_trusted && !dsns.is_empty() && !config.access.is_empty() {
            return Err(Error::invalid(format!(
                "{}: this file is not trusted, so its access rules take no DSN beside it; give -c its path",
                origin.file.display()
            )));
        }
        arguments::add_sources(&mut config.sources, dsns, &config.defaults)?;
        // `check` must find in a hub's config what `hub` would.
        if cfg!(feature = "hub") && !config.hub.agents.is_empty() && config.sources.is_empty() {
            agent_only::refuse_in_hub(&config)?;
        }
        access_check::check_engines(&config)?;
        // A file that was cut right after such a line would look whole.
        if let Some(line) = self.end_mark_line
            && line < self.last_line
            && !config.access.is_empty()
        {
            let problem = "with access rules, `# end` must be the last line; move it there";
            return Err(error_at(origin.file, line, "", problem));
        }
        if !config.has_sources() {
            self.judge_lack_of_sources(&mut config, without_sources)?;
        }
        config.custom_tools = tools.read(&config.sources)?;
        Ok(config)
    }

    fn origin(&self) -> Origin<'_> {
        let file = self.file.as_ref().map_or(Path::new(""), |file| &file.path);
        let mut base_dir = path::absolute(file).unwrap_or_default();
        base_dir.pop();
        Origin {
            file,
            base_dir,
            format: self.format,
            is_trusted: self.file.as_ref().is_none_or(|file| file.trusted),
            quirks: coremcp::quirks(self.format),
            resembles_safeguard: safeguards::resembles_key,
        }
    }

    fn judge_lack_of_sources(&self, config: &mut Config, policy: WithoutSources) -> Result<()> {
        let is_relayed = config.relay.server.is_some() || !config.hub.agents.is_empty();
        let may_serve = match policy {
            WithoutSources::Accept => return Ok(()),
            WithoutSources::FailUnlessRelayed if is_relayed => return Ok(()),
            WithoutSources::FailUnlessRelayed => false,
            WithoutSources::ServeUnconfigured => self.format == Format::Yaml,
        };
        if !may_serve && let Some(file) = &self.file {
            let remedy = match self.format {
                Format::Toml => "add a [[sources]] section with a name and a dsn",
                Format::Yaml => "add one under sources, with a name and a dsn",
            };
            let path = file.path.display();
            return Err(Error::invalid(format!("{path}: no sources; {remedy}")));
        }
        log::warn!("no sources are configured, so every tool answers with an error");
        config.is_unconfigured = true;
        Ok(())
    }
}
