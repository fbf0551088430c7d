//! What the operator configured, checked and with every default filled in.

mod access;
mod account;
mod api;
mod arguments;
mod audit;
mod custom_tools;
pub mod dsn;
mod engine;
pub mod file;
mod hosts;
mod hub;
mod keys;
mod redact;
mod relay;
pub mod safeguards;
mod secret;
mod section;
mod sources;
mod temp;
pub mod tree;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use access::{Admission, Client, HttpConfig, TokenHash};
pub use account::AccountKey;
pub use audit::AuditConfig;
pub use custom_tools::{CustomTool, dialect_of};
use file::Found;
pub use file::{read_text, resolve_path, user_folder};
pub use hosts::{AllowedHost, AllowedHosts, Network};
pub use keys::Defaults;
use log::LevelFilter;
pub use relay::RelayConfig;
pub use secret::{Secret, SecretSource};
pub use sources::is_source_name;
pub use temp::TempConfig;
use tree::Format;

use crate::encoding::Encoding;
use crate::error::{Error, Result, Step};

#[derive(Clone, Debug)]
pub struct Config {
    /// The file this was read from, if any.
    pub path: Option<PathBuf>,
    pub server: Server,
    pub logging: Logging,
    /// The limits of calls that involve no single source. Each source holds its own.
    pub limits: Limits,
    /// A longer message is refused and skipped.
    pub max_request_bytes: usize,
    pub max_concurrent_calls: usize,
    /// The enabled masking patterns, in order. `None` stands for the built-in ones.
    pub pii_patterns: Option<Vec<PiiPattern>>,
    pub sources: Vec<SourceConfig>,
    pub custom_tools: Vec<CustomTool>,
    pub relay: RelayConfig,
    pub http: HttpConfig,
    pub clients: Vec<Client>,
    pub hub: hub::HubConfig,
    /// Multiplies the room for connections and for waiting calls, which is sized for one box.
    pub capacity: usize,
    pub audit: Option<Arc<AuditConfig>>,
    pub cache_bytes: usize,
    /// What a source that is added later inherits.
    pub defaults: Defaults,
    pub stated: safeguards::Stated,
    /// Whether a server was started without any source. Its tools then say how to add one.
    pub is_unconfigured: bool,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub version: String,
    pub result_format: ResultFormat,
    /// Whether the aliases of the store are sources too.
    pub use_aliases: bool,
    /// Lists the `db_*` tools in place of the usual ones.
    pub lists_db_tools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultFormat {
    /// One object that holds the column names once and each row as an array.
    Compact,
    /// CoreMCP's bare array of row objects.
    Objects,
}

#[derive(Clone, Copy, Debug)]
pub struct Logging {
    pub level: LevelFilter,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_row_limit: usize,
    /// Bounds the whole text of an answer, notes included.
    pub max_result_bytes: usize,
    pub max_cell_bytes: usize,
    /// A longer row from the server fails the call and is never buffered.
    pub max_row_bytes: usize,
    /// The memory that a SQLite database's parsed schema may take.
    pub max_schema_bytes: usize,
    /// Covers waiting and connecting too.
    pub query_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct PiiPattern {
    pub name: String,
    pub pattern: String,
    pub replacement: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceConfig {
    pub name: String,
    pub description: String,
    /// The `type` key, in lower case. Without it the engine follows from the DSN.
    pub engine: Option<String>,
    pub dsn: SecretSource,
    pub password: Option<SecretSource>,
    /// Relative paths in the DSN start here: the config file's folder, or else the working directory.
    pub base_dir: PathBuf,
    /// False unless the operator surely wrote this source. It then reaches no local secret, file, socket or variable.
    pub trusted: bool,
    /// The only hosts that this source may connect to. `None` allows all.
    pub allow_hosts: Option<AllowedHosts>,
    pub readonly: bool,
    /// These two count only with `readonly` off.
    pub allow_writes: bool,
    pub allow_ddl: bool,
    /// A write that changes more rows is rolled back.
    pub max_affected_rows: usize,
    /// Permits a write whose effects on other tables cannot be counted.
    pub allow_cascades: bool,
    /// How to read text whose encoding the engine does not know or has wrong.
    pub encoding: Option<Encoding>,
    pub cache_ttl: Option<Duration>,
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub limits: Limits,
    pub temp: TempConfig,
    pub enable_pii_masking: bool,
    pub unmasked_columns: Vec<String>,
    /// Words that refuse a query, in any letter case.
    pub blocked_keywords: Vec<String>,
    /// False leaves only the source's custom tools.
    pub allow_queries: bool,
    /// Patterns of the routines that may be called. `None` allows all, unless `allow_writes` is set.
    pub procedures: Option<Vec<String>>,
    /// SQL Server: read uncommitted.
    pub no_lock: bool,
    /// SQL Server: fold Turkish letters in literals, and repair them in results.
    pub normalize_turkish: bool,
    /// MongoDB: takes the place of the database in the DSN.
    pub database: Option<String>,
    /// Set for a source from the alias store, and for no other.
    pub alias: Option<AliasRights>,
}

/// What the `MCP_DB_*` variables allow on an alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AliasRights {
    /// As the store spells it, such as `mongo`.
    pub db_type: String,
    pub allow_writes: bool,
    pub allow_ddl: bool,
}

/// What a driver needs to connect, with its secrets freshly read.
#[derive(Debug)]
pub struct Credentials {
    pub dsn: Secret,
    /// Takes the place of a password in the DSN.
    pub password: Option<Secret>,
}

/// What a config with no sources leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WithoutSources {
    /// An error in TOML. With YAML or no file, CoreMCP starts, so rowgate does too.
    ServeUnconfigured,
    /// An error, unless the file names a relay, which may bring sources of its own, or is a hub's.
    ComplainUnlessRelayed,
    Accept,
}

impl Config {
    /// Reads `file` and adds a source for each `[NAME=]DSN`. Given neither, searches for a file.
    pub fn load(file: Option<&Path>, dsns: &[String]) -> Result<Self> {
        Self::read(
            Self::find(file, dsns)?.as_ref(),
            dsns,
            WithoutSources::ComplainUnlessRelayed,
        )
    }

    /// Like [`Config::load`], but the search may find no file: a client shows a tool's error, and hides a failed start.
    pub fn load_for_serving(file: Option<&Path>, dsns: &[String]) -> Result<Self> {
        match Self::find(file, dsns) {
            Err(error) if file.is_none() => {
                log::warn!("{error}");
                Self::build(
                    None,
                    Format::Yaml,
                    Vec::new(),
                    dsns,
                    WithoutSources::ServeUnconfigured,
                )
            }
            found => Self::read(found?.as_ref(), dsns, WithoutSources::ServeUnconfigured),
        }
    }

    /// Needs neither a source nor a file, since the relay can supply the one and flags the other.
    pub fn load_for_relay(file: Option<&Path>) -> Result<Self> {
        let found = Self::find(file, &[])
            .or_else(|error| if file.is_some() { Err(error) } else { Ok(None) })?;
        Self::read(found.as_ref(), &[], WithoutSources::Accept)
    }

    /// For the aliases of the store. No file is searched for.
    pub fn load_for_aliases(file: Option<&Path>) -> Result<Self> {
        let mut config = Self::read(
            file.map(file::named).transpose()?.as_ref(),
            &[],
            WithoutSources::Accept,
        )?;
        config.server.use_aliases = true;
        Ok(config)
    }

    pub fn load_for_hub(file: &Path) -> Result<Self> {
        let config = Self::read(Some(&file::named(file)?), &[], WithoutSources::Accept)?;
        if !config.sources.is_empty() || config.server.use_aliases {
            let problem = "a hub holds no sources; move them to the config of an agent";
            return Err(Error::invalid(format!("{}: {problem}", file.display())));
        }
        hub::refuse_settings_of_agents(&config)?;
        Ok(Self {
            capacity: hub::CAPACITY,
            ..config
        })
    }

    fn find(file: Option<&Path>, dsns: &[String]) -> Result<Option<Found>> {
        match file {
            Some(file) => file::named(file).map(Some),
            None => dsns.is_empty().then(file::search).transpose(),
        }
    }

    fn read(found: Option<&Found>, dsns: &[String], empty: WithoutSources) -> Result<Self> {
        let Some(found) = found else {
            return Self::build(None, Format::Toml, Vec::new(), dsns, empty);
        };
        let text = file::read_config(&found.path)?;
        if !found.trusted {
            log::info!(
                "{0} lies in the working directory, so it may use no local file, socket or variable; \
                 to trust it, give -c {0}",
                found.path.display()
            );
        }
        let format = Format::of(&found.path, &text);
        let mut config = Self::build(
            Some(found),
            format,
            format.parse(&found.path, &text)?,
            dsns,
            empty,
        )?;
        config.stated.ends_within_line = format == Format::Yaml && !text.ends_with('\n');
        Ok(config)
    }

    fn build(
        found: Option<&Found>,
        format: Format,
        root: tree::Table,
        dsns: &[String],
        empty: WithoutSources,
    ) -> Result<Self> {
        let (mut config, tools) = keys::read(found, format, root)?;
        arguments::add_sources(&mut config.sources, dsns, &config.defaults)?;
        let has_peers = config.relay.server.is_some() || !config.hub.agents.is_empty();
        // So that `check` finds in a hub's config what `hub` would.
        if cfg!(feature = "hub") && !config.hub.agents.is_empty() && config.sources.is_empty() {
            hub::refuse_settings_of_agents(&config)?;
        }
        let is_relayed = empty == WithoutSources::ComplainUnlessRelayed && has_peers;
        let has_sources = !config.sources.is_empty() || config.server.use_aliases;
        match &config.path {
            _ if has_sources || is_relayed || empty == WithoutSources::Accept => {}
            Some(path) if format == Format::Toml || empty != WithoutSources::ServeUnconfigured => {
                let remedy = match format {
                    Format::Toml => "add a [[sources]] section with a name and a dsn",
                    Format::Yaml => "add one under sources, with a name and a dsn",
                };
                return Err(Error::invalid(format!(
                    "{}: no sources; {remedy}",
                    path.display()
                )));
            }
            _ => {
                log::warn!("no sources are configured, so every tool answers with an error");
                config.is_unconfigured = true;
            }
        }
        config.custom_tools = tools.read(&config.sources)?;
        Ok(config)
    }
}

impl Logging {
    pub const DEFAULT: Self = Self {
        level: LevelFilter::Info,
        format: LogFormat::Text,
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_row_limit: 1000,
            max_result_bytes: 48_000,
            max_cell_bytes: 16 << 10,
            max_row_bytes: 4 << 20,
            max_schema_bytes: 12 << 20,
            query_timeout: Duration::from_secs(30),
        }
    }
}

impl SourceConfig {
    /// A source with every other key at its default.
    pub fn new(name: impl Into<String>, dsn: SecretSource) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            engine: None,
            dsn,
            password: None,
            base_dir: std::env::current_dir().unwrap_or_default(),
            trusted: true,
            allow_hosts: None,
            readonly: true,
            allow_writes: false,
            allow_ddl: false,
            max_affected_rows: 100,
            allow_cascades: false,
            encoding: None,
            cache_ttl: None,
            max_connections: 2,
            idle_timeout: Duration::from_secs(300),
            limits: Limits::default(),
            temp: TempConfig::default(),
            enable_pii_masking: false,
            unmasked_columns: Vec::new(),
            blocked_keywords: Vec::new(),
            allow_queries: true,
            procedures: None,
            no_lock: false,
            normalize_turkish: false,
            database: None,
            alias: None,
        }
    }

    /// Whether any routine that may write can be called. `allow_writes` needs `readonly = false`, which must not open
    /// every routine on the way.
    pub fn opens_procedures(&self) -> bool {
        !self.readonly
            && self
                .procedures
                .as_ref()
                .map_or(!self.allow_writes, |listed| !listed.is_empty())
    }

    /// Reads the referenced files and variables for `driver`. Called at each connect, so that secrets can rotate.
    pub fn credentials(&self, driver: &str) -> Result<Credentials> {
        self.check_trust()?;
        #[cfg(feature = "sqlite")]
        if self.alias.is_some() {
            crate::compat::aliases::store::require_variables(self)?;
        }
        let dsn = Secret::new(self.dsn.read("dsn")?.reveal().trim());
        #[cfg(feature = "sqlite")]
        let dsn = match &self.database {
            Some(database) => Secret::new(crate::compat::aliases::store::with_database(
                dsn.reveal(),
                database,
            )),
            None => dsn,
        };
        // A driver must never see another engine's DSN: SQLite would quote it as a missing path.
        let engine = engine::identify(self.engine.as_deref(), dsn.reveal()).map_err(unusable)?;
        if engine != driver {
            return Err(unusable(format!(
                "the DSN has changed from {driver} to {engine}; restart rowgate, or set type and reload"
            )));
        }
        redact::refuse_misplaced_secret(dsn.reveal(), engine).map_err(unusable)?;
        let password = self
            .password
            .as_ref()
            .map(|password| password.read_line("password"))
            .transpose()?;
        Ok(Credentials { dsn, password })
    }

    /// The canonical engine name (`sqlite`, `postgres`, `mssql`, …), from `type` or else from the DSN.
    pub fn engine_name(&self) -> Result<&'static str> {
        match &self.engine {
            Some(name) => engine::by_type(name),
            None => {
                self.check_trust()?;
                engine::identify(None, self.dsn.read("dsn")?.reveal())
            }
        }
        .map_err(unusable)
    }

    /// Fails if this source is not trusted and refers to something on this machine.
    pub fn check_trust(&self) -> Result<()> {
        if self.trusted {
            Ok(())
        } else {
            trust::admit(self).map_err(unusable)
        }
    }
}

fn unusable(reason: String) -> Error {
    Error::connect(Step::Config, reason)
}
