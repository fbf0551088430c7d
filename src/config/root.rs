//! The whole config, and the order in which a file's sections are read into it.

use std::path::PathBuf;
use std::sync::Arc;

use super::keys::keys;
use super::read::{self, MAX_BYTES};
use super::section::{ONLY_IF_TRUSTED, Section};
use super::sections::access::{self, AccessRule};
use super::sections::audit::{self, AuditConfig};
use super::sections::cache;
use super::sections::clients::{self, Client};
use super::sections::custom_tools::CustomTool;
use super::sections::http::{self, HttpConfig};
use super::sections::hub::{self, HubConfig};
use super::sections::logging::{self, Logging};
use super::sections::relay::{self, RelayConfig};
use super::sections::security::{self, Defaults, Limits, PiiPattern};
use super::sections::server::{self, Server};
use super::sections::sources::{self, SourceConfig};
use super::stated::Stated;
use super::template_check::PendingTools;
use super::token::Tokens;
use crate::error::Result;

/// These say where tokens and rows go, or which file is overwritten, so they count only in a trusted file.
const TRUSTED_SECTIONS: [&str; 5] = ["relay", "http", "audit", "clients", "hub"];

keys! {
    /// All that one process is configured to do. Its own keys are those of `[security]` that no source can change.
    #[derive(Clone, Debug)]
    pub struct Config {
        /// A longer message is refused and skipped.
        pub max_request_bytes: usize = 1 << 20 => read::number(1024..=MAX_BYTES),
        /// The number of calls that use a database at once.
        pub max_concurrent_calls: usize = 4 => read::number(1..=256),
        /// The enabled masking patterns, in order. `None` stands for the built-in ones.
        pub pii_patterns: Option<Vec<PiiPattern>> = None => security::read_patterns,

        /// What every source inherits, one that is added later too.
        pub defaults: Defaults = Defaults::default(),
        /// The limits of calls that involve no single source. Each source holds its own.
        pub limits: Limits = Limits::default(),
        pub server: Server = Server::default(),
        pub logging: Logging = Logging::default(),
        pub sources: Vec<SourceConfig> = Vec::new(),
        pub custom_tools: Vec<CustomTool> = Vec::new(),
        pub access: Vec<Arc<AccessRule>> = Vec::new(),
        pub relay: RelayConfig = RelayConfig::default(),
        pub http: HttpConfig = HttpConfig::default(),
        pub clients: Vec<Client> = Vec::new(),
        pub hub: HubConfig = HubConfig::default(),
        pub audit: Option<Arc<AuditConfig>> = None,
        pub cache_bytes: usize = cache::CacheConfig::default().max_bytes,

        /// The file this was read from, if any.
        pub path: Option<PathBuf> = None,
        pub stated: Stated = Stated::default(),
        /// Multiplies the room for connections and for waiting calls, which is sized for one box.
        pub capacity: usize = 1,
        /// Whether a server was started without any source. Its tools then say how to add one.
        pub is_unconfigured: bool = false,
    }
}

impl Config {
    /// Reads every section below `root` but the custom tools, which it hands back.
    pub(super) fn read_sections<'a>(&mut self, root: &mut Section<'a>) -> Result<PendingTools<'a>> {
        self.stated.add(None, root);
        // All are opened before any is read, so that a misspelt section is reported before what it leaves missing.
        let logging = &mut root.open("logging")?;
        let server = &mut root.open("server")?;
        let security = &mut root.open("security")?;
        let mut sources = root.open_list("sources")?;
        let custom_tools = root.open_list("custom_tools")?;
        let access = root.open_list("access")?;
        let cache = &mut root.open("cache")?;
        if !root.origin.is_trusted {
            for key in TRUSTED_SECTIONS {
                root.discard(key, ONLY_IF_TRUSTED)?;
            }
            security.discard("temp_dir", ONLY_IF_TRUSTED)?;
        }
        let relay = &mut root.open("relay")?;
        let http = &mut root.open("http")?;
        let audit = &mut root.open("audit")?;
        let clients = root.open_list("clients")?;
        let hub = &mut root.open("hub")?;
        root.reject_unknown()?;
        self.stated.add(None, security);
        self.stated.add(None, relay);

        let mut tokens = Tokens::default();
        security::read_defaults(security, &mut self.defaults)?;
        self.limits = self.defaults.limits;
        server::read(server, &mut self.server)?;
        logging::read(logging, &mut self.logging)?;
        self.read_keys(security)?;
        relay::read(relay, &mut self.relay)?;
        http::read(http, &mut self.http)?;
        self.clients = clients::read(clients, &mut tokens)?;
        self.access = access::read(access)?;
        hub::read(hub, &mut self.hub, &mut tokens)?;
        self.audit = audit::read(audit)?.map(Arc::new);
        self.cache_bytes = cache::read(cache)?.max_bytes;
        security.reject_unknown()?;
        self.read_sources(root, &mut sources)?;
        self.warn_of_unused_patterns();
        Ok(PendingTools {
            sections: custom_tools,
            skipped_a_source: self.sources.len() < sources.len(),
        })
    }

    fn read_sources(&mut self, root: &Section<'_>, sections: &mut [Section<'_>]) -> Result<()> {
        for section in sections.iter_mut() {
            if let Some(source) = sources::read(section, &self.defaults)? {
                self.stated.add(Some(&source.name), section);
                sources::add(&mut self.sources, source, section)?;
            }
        }
        if self.sources.is_empty() && !sections.is_empty() {
            let problem = "every one was skipped; mend what the warnings name";
            return Err(root.error("sources", problem));
        }
        sources::warn_of_public_secrets(root.origin.file, &self.sources);
        Ok(())
    }

    fn warn_of_unused_patterns(&self) {
        let masks_a_source = self.sources.iter().any(|source| source.enable_pii_masking);
        if self.pii_patterns.is_some() && !self.defaults.enable_pii_masking && !masks_a_source {
            log::warn!("nothing is masked: pii_patterns need enable_pii_masking = true");
        }
    }
}
