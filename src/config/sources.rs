//! The keys of `[[sources]]`.

use std::path::Path;

use super::api::ApiKeys;
use super::keys::Defaults;
use super::safeguards::Stated;
use super::section::Section;
use super::{Config, Secret, SecretSource, SourceConfig, engine, file, redact};
use crate::encoding::Encoding;
use crate::error::Result;

const DUMMY_DSN: &str = "dummy://default";

const MAX_NAME_CHARS: usize = 64;

/// Reads one source into `config`. As in CoreMCP, YAML skips one that names no database.
pub fn add(config: &mut Config, mut section: Section<'_>, base_dir: &Path) -> Result<()> {
    let stated = Stated::keys_of(&section);
    let name = section.text("name")?.unwrap_or_default();
    let dsn = read_secret(&mut section, "dsn", base_dir)?;
    let mut source = read_settings(&mut section, name, &config.defaults, base_dir)?;
    let api = read_api_keys(&mut section, &mut source)?;
    section.reject_unknown()?;
    check_name(&section, &source.name)?;
    warn_of_idle_rights(&section, &source);
    match choose_dsn(&section, source.engine.as_deref(), dsn, api) {
        Ok(dsn) => source.dsn = dsn,
        Err(error) => return section.tolerate(error, "; this source is skipped"),
    }
    if source.name.is_empty() {
        source.name = source.engine.clone().unwrap_or_else(|| "default".into());
        section.tolerate(
            section.error("name", "is missing"),
            &format!("; using {}", source.name),
        )?;
    }
    config.stated.add(Some(&source.name), stated);
    match config
        .sources
        .iter_mut()
        .find(|other| other.name == source.name)
    {
        Some(earlier) => {
            let problem = format!("another source is already named {}", source.name);
            section.tolerate(section.error("name", &problem), "; this one replaces it")?;
            *earlier = source;
        }
        None => config.sources.push(source),
    }
    Ok(())
}

/// A name has none of the characters that mark a DSN, so a command can take either.
pub fn is_source_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !name.ends_with(' ')
        && name.chars().count() <= MAX_NAME_CHARS
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ' '))
}

pub fn warn_of_public_secrets(config_file: &Path, sources: &[SourceConfig]) {
    let mut holders = Vec::new();
    // The files that an untrusted source names must not be opened.
    for source in sources.iter().filter(|source| source.trusted) {
        let dsn_has_secret = source
            .dsn
            .read("dsn")
            .is_ok_and(|dsn| !redact::secrets_in(dsn.reveal()).is_empty());
        for secret in dsn_has_secret
            .then_some(&source.dsn)
            .into_iter()
            .chain(&source.password)
        {
            let holder = match secret {
                SecretSource::Literal(_) => config_file,
                SecretSource::File(path) => path,
                SecretSource::Env(_) => continue,
            };
            if !holders.contains(&holder) {
                holders.push(holder);
                file::warn_if_public(holder);
            }
        }
    }
}

/// All but where the database is.
fn read_settings(
    section: &mut Section<'_>,
    name: String,
    defaults: &Defaults,
    base_dir: &Path,
) -> Result<SourceConfig> {
    let base = defaults.refined(section)?.source(name, "");
    Ok(SourceConfig {
        description: section.text("description")?.unwrap_or_default(),
        engine: section
            .trimmed_text("type")?
            .map(|name| name.to_lowercase()),
        password: read_secret(section, "password", base_dir)?,
        base_dir: base_dir.to_owned(),
        readonly: section.flag("readonly")?.unwrap_or(base.readonly),
        allow_writes: section.flag("allow_writes")?.unwrap_or(base.allow_writes),
        allow_ddl: section.flag("allow_ddl")?.unwrap_or(base.allow_ddl),
        max_affected_rows: section
            .number("max_affected_rows", 1..=1_000_000_000)?
            .unwrap_or(base.max_affected_rows),
        allow_cascades: section
            .flag("allow_cascades")?
            .unwrap_or(base.allow_cascades),
        encoding: read_encoding(section)?,
        cache_ttl: section.duration_or_off("cache_ttl")?,
        max_connections: section
            .number("max_connections", 1..=256)?
            .unwrap_or(base.max_connections),
        idle_timeout: section
            .duration("idle_timeout")?
            .unwrap_or(base.idle_timeout),
        unmasked_columns: section.texts("unmasked_columns")?.unwrap_or_default(),
        allow_queries: section.flag("allow_queries")?.unwrap_or(base.allow_queries),
        procedures: section.texts("procedures")?,
        no_lock: section.flag("no_lock")?.unwrap_or(base.no_lock),
        normalize_turkish: section
            .flag("normalize_turkish")?
            .unwrap_or(base.normalize_turkish),
        ..base
    })
}

fn read_encoding(section: &mut Section<'_>) -> Result<Option<Encoding>> {
    let Some(label) = section.trimmed_text("encoding")? else {
        return Ok(None);
    };
    let problem = "must name an encoding, such as utf-8, latin1, windows-1254, cp850 or shift_jis";
    Encoding::for_label(&label)
        .map(Some)
        .ok_or_else(|| section.error("encoding", problem))
}

/// Not an error: a reload that only turns `readonly` on must succeed, or the writes would go on.
fn warn_of_idle_rights(section: &Section<'_>, source: &SourceConfig) {
    let (key, needed) = match (source.readonly, source.allow_writes, source.allow_ddl) {
        (true, true, _) => ("allow_writes", "readonly = false"),
        (true, false, true) => ("allow_ddl", "readonly = false and allow_writes = true"),
        (false, false, true) => ("allow_ddl", "allow_writes = true"),
        _ => return,
    };
    log::warn!(
        "{}",
        section.error(key, &format!("has no effect without {needed}"))
    );
}

/// A key behind a reference becomes the source's password, which is read at each connect.
fn read_api_keys(section: &mut Section<'_>, source: &mut SourceConfig) -> Result<ApiKeys> {
    let literal = match read_secret(section, "api_key", &source.base_dir)? {
        Some(SecretSource::Literal(key)) => Some(key),
        Some(_) if source.password.is_some() => {
            return Err(section.error(
                "password",
                "cannot stand beside api_key_file or api_key_env",
            ));
        }
        Some(reference) => {
            source.password = Some(reference);
            None
        }
        None => None,
    };
    ApiKeys::read(section, literal)
}

fn check_name(section: &Section<'_>, name: &str) -> Result<()> {
    if name.contains(|c| ('\u{300}'..='\u{36f}').contains(&c)) {
        let problem = "has an accent as a character of its own, which a typed name will not match; type it again";
        section.tolerate(section.error("name", problem), "")?;
    }
    if section.is_yaml() {
        return Ok(());
    }
    if name.is_empty() {
        return Err(section.error("name", "is missing; every source needs a name"));
    }
    if !is_source_name(name) {
        let problem =
            format!("must be a word of up to {MAX_NAME_CHARS} letters, digits, spaces, _, - and .");
        return Err(section.error("name", &problem));
    }
    Ok(())
}

fn choose_dsn(
    section: &Section<'_>,
    declared: Option<&str>,
    dsn: Option<SecretSource>,
    api: ApiKeys,
) -> Result<SecretSource> {
    let engine = declared
        .map(engine::by_type)
        .transpose()
        .map_err(|problem| section.error("type", &problem))?;
    let dsn = match (dsn, engine) {
        (Some(dsn), _) => dsn,
        (None, Some(engine @ ("rest" | "graphql"))) => {
            let dsn = api
                .into_dsn(engine)
                .map_err(|problem| section.error("base_url", problem))?;
            return Ok(SecretSource::Literal(dsn));
        }
        (None, Some("dummy")) => SecretSource::Literal(Secret::new(DUMMY_DSN)),
        (None, None) if !api.are_absent() => {
            return Err(section.error("type", "is missing; give rest or graphql"));
        }
        (None, _) => return Err(section.error("dsn", "is missing; give dsn, dsn_file or dsn_env")),
    };
    if !api.are_absent() {
        let problem = "base_url, api_key, spec_url, headers and timeout count only in a rest or graphql source without a dsn";
        section.tolerate(section.error("dsn", problem), "; they are ignored")?;
    }
    // A DSN behind a reference is judged at each connect: its file may not be there yet.
    if let SecretSource::Literal(dsn) = &dsn {
        engine::identify(declared, dsn.reveal())
            .map_err(|problem| section.error("dsn", &problem))?;
    }
    Ok(dsn)
}

/// Reads `KEY`, `KEY_file` or `KEY_env`.
pub fn read_secret(
    section: &mut Section<'_>,
    key: &str,
    base_dir: &Path,
) -> Result<Option<SecretSource>> {
    let (file_key, env_key) = (format!("{key}_file"), format!("{key}_env"));
    let literal = if section.is_yaml() {
        section.filled_text(key)?
    } else {
        section.text(key)?
    };
    match (literal, section.text(&file_key)?, section.text(&env_key)?) {
        (None, None, None) => Ok(None),
        (Some(text), None, None) => Ok(Some(SecretSource::Literal(Secret::new(text)))),
        (None, Some(text), None) => {
            let path = section.resolve(&file_key, &text, base_dir)?;
            if text.trim().is_empty() || file::is_misplaced_dsn(&path) {
                return Err(section.error(
                    &file_key,
                    &format!("must be the path of a file that holds the {key}"),
                ));
            }
            Ok(Some(SecretSource::File(path)))
        }
        (None, None, Some(name)) => {
            let name = name.trim().to_owned();
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            {
                return Err(section.error(
                    &env_key,
                    "must be the name of an environment variable, without $ or %",
                ));
            }
            Ok(Some(SecretSource::Env(name)))
        }
        (_, _, variable) => Err(section.error(
            if variable.is_some() {
                &env_key
            } else {
                &file_key
            },
            &format!("give only one of {key}, {file_key} and {env_key}"),
        )),
    }
}
