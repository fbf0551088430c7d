//! The tools that add and remove aliases.

use std::borrow::Cow;

use crate::compat::aliases::store::{NewAlias, Policy, Store};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::mcp::Arguments;
use crate::mcp::quoted;

/// Keeps a status line or an error that repeats an argument within the smallest `max_result_bytes`.
const MAX_ALIAS_BYTES: usize = 64;

/// A client that may use only some sources must not be able to make others.
pub fn is_offered(gateway: &Gateway) -> bool {
    gateway.config().server.use_aliases
        && gateway.caller().is_none()
        && Policy::from_env().allow_admin_tools
}

pub async fn add(arguments: &Arguments<'_>) -> Result<String> {
    if ["password", "uri"]
        .iter()
        .any(|secret| arguments.0.get(secret).is_some())
    {
        return Err(Error::refused(
            "this tool takes no secret itself. Name one with password_env, password_file, uri_env or uri_file",
        ));
    }
    let text = |name| Ok::<_, Error>(arguments.text(name)?.map(Cow::into_owned));
    let new = NewAlias {
        alias: arguments.required_text("alias")?.into_owned(),
        db_type: arguments.required_text("db_type")?.into_owned(),
        host: text("host")?,
        port: arguments.integer("port")?,
        user: text("user")?,
        dbname: text("dbname")?,
        password_env: text("password_env")?,
        password_file: text("password_file")?,
        uri_env: text("uri_env")?,
        uri_file: text("uri_file")?,
        ..NewAlias::default()
    };
    if new.alias.len() > MAX_ALIAS_BYTES {
        return Err(Error::invalid(format!(
            "alias takes at most {MAX_ALIAS_BYTES} bytes"
        )));
    }
    Policy::from_env().permit_reference(&new)?;
    // The store may wait for another program's lock.
    smol::unblock(move || Store::locate()?.add(new))
        .await
        .map(status)
}

pub async fn remove(arguments: &Arguments<'_>) -> Result<String> {
    let alias = arguments.required_text("alias")?.into_owned();
    smol::unblock(move || Store::locate()?.remove(&alias))
        .await
        .map(status)
}

fn status(line: String) -> String {
    format!(r#"{{"status":{}}}"#, quoted(&line))
}
