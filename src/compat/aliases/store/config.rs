//! Where a config that serves aliases departs from any other.

use std::env;
use std::path::Path;

use super::mongodb::set_database;
use crate::config::{Config, Secret, SecretSource, SourceConfig};
use crate::error::{Error, Result};

impl Config {
    /// Loads a config whose sources include the aliases of the store. No file is searched for.
    pub fn load_for_aliases(file: Option<&Path>) -> Result<Self> {
        let mut config = Self::load_without_search(file)?;
        config.server.use_aliases = true;
        Ok(config)
    }
}

/// Reads the DSN of an alias for one connect.
pub fn read_dsn(source: &SourceConfig) -> Result<Secret> {
    require_variable("uri", &source.dsn)?;
    if let Some(password) = &source.password {
        require_variable("password", password)?;
    }
    let dsn = source.dsn.read("dsn")?;
    Ok(match &source.database {
        Some(database) => Secret::new(set_database(dsn.reveal().trim(), database)),
        None => dsn,
    })
}

/// Scripts know custom-mcp-database's words for a missing variable.
fn require_variable(key: &str, secret: &SecretSource) -> Result<()> {
    if let SecretSource::Env(name) = secret
        && env::var_os(name).is_none_or(|value| value.is_empty())
    {
        let problem = format!("Environment variable '{name}' (for {key}) is not set.");
        return Err(Error::invalid(problem));
    }
    Ok(())
}
