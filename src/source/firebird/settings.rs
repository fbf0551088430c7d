//! What a `firebird://` DSN means.

use super::charset::Charset;
use crate::config::dsn::Url;
use crate::config::{Credentials, Secret};
use crate::encoding::Encoding;
use crate::engine;
use crate::error::{Error, Result, Step};

/// The login packet gives a user or a role one byte for its length.
const MAX_NAME_BYTES: usize = 255;
const EXAMPLE: &str = "as in firebird://USER@HOST//var/db/plant.fdb";

/// All that a connection needs to know of its DSN.
pub struct Settings {
    pub host: String,
    pub port: u16,
    /// An alias, or a path on the server.
    pub database: String,
    pub user: String,
    pub password: Secret,
    pub role: Option<String>,
    pub charset: Charset,
    /// Whether the DSN or the config chose `charset`, which is otherwise UTF8.
    pub names_charset: bool,
    pub needs_encryption: bool,
    pub allows_cleartext_password: bool,
}

impl Settings {
    pub fn new(credentials: &Credentials, encoding: Option<Encoding>) -> Result<Self> {
        let url = Url::parse(credentials.dsn.reveal())?;
        let mut user = url.user;
        let mut password = url.password;
        let mut role = None;
        let mut charset = None;
        let mut needs_encryption = false;
        let mut allows_cleartext_password = false;
        for (key, value) in url.query {
            match key.to_ascii_lowercase().replace('_', "").as_str() {
                "user" => user = Some(value.reveal().to_owned()),
                "password" => password = Some(value),
                "role" | "rolename" => role = Some(value.reveal().to_owned()),
                "charset" | "encoding" | "lcctype" => {
                    charset = Some(parse_charset(value.reveal())?)
                }
                "wirecrypt" => match value.reveal().to_ascii_lowercase().as_str() {
                    choice @ ("required" | "enabled") => needs_encryption = choice == "required",
                    _ => return Err(invalid("wire_crypt must be required or enabled")),
                },
                "allowcleartextpassword" => {
                    let choice = value.reveal().to_ascii_lowercase().parse();
                    allows_cleartext_password = choice
                        .map_err(|_| invalid("allow_cleartext_password must be true or false"))?;
                }
                _ => {
                    let keys =
                        "user, password, role, charset, wire_crypt and allow_cleartext_password";
                    return Err(invalid(&format!("the DSN takes only {keys}")));
                }
            }
        }
        let host = match url.hosts.as_slice() {
            [host] if !host.name.is_empty() => host,
            _ => return Err(invalid(&format!("the DSN must name one host, {EXAMPLE}"))),
        };
        if url.path.is_empty() {
            return Err(invalid(&format!(
                "the DSN must name a database by alias or path, {EXAMPLE}"
            )));
        }
        let user = user.ok_or_else(|| invalid(&format!("the DSN must name a user, {EXAMPLE}")))?;
        let charset = match (charset, encoding) {
            (Some(charset), Some(encoding)) if charset.encoding != encoding => {
                return Err(invalid(
                    "the DSN's charset and the source's encoding differ; give one of them",
                ));
            }
            (None, Some(encoding)) => Some(Charset::from_encoding(encoding).ok_or_else(|| {
                invalid(&format!(
                    "Firebird has no character set for the encoding {}",
                    encoding.name()
                ))
            })?),
            _ => charset,
        };
        let user = if user.starts_with('"') {
            user
        } else {
            user.to_uppercase()
        };
        if user.len().max(role.as_ref().map_or(0, String::len)) > MAX_NAME_BYTES {
            return Err(invalid(&format!(
                "a user or role may have {MAX_NAME_BYTES} bytes at most"
            )));
        }
        let password = credentials.password.clone().or(password).ok_or_else(|| {
            invalid("Firebird needs a password; give it in the DSN or through password_file")
        })?;
        Ok(Self {
            host: host.name.clone(),
            port: host.port.unwrap_or(engine::FIREBIRD.default_port()),
            database: resolve_database(url.path),
            user,
            password,
            role,
            names_charset: charset.is_some(),
            charset: charset.unwrap_or(Charset::UTF8),
            needs_encryption,
            allows_cleartext_password,
        })
    }

    /// The user's name as the server stores it.
    pub fn account(&self) -> String {
        let quoted = self
            .user
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        quoted.map_or_else(|| self.user.clone(), |name| name.replace("\"\"", "\""))
    }
}

/// A path with folders is absolute whether one slash follows the host or two. An alias has no slash.
fn resolve_database(path: String) -> String {
    let is_rooted = path.starts_with('/') || path.get(1..2) == Some(":");
    if path.contains('/') && !is_rooted {
        format!("/{path}")
    } else {
        path
    }
}

fn parse_charset(name: &str) -> Result<Charset> {
    Charset::from_name(name).ok_or_else(|| {
        invalid("charset must name the encoding that the text is really in, such as UTF8, WIN1252 or ISO8859_2")
    })
}

fn invalid(message: &str) -> Error {
    Error::connect(Step::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_an_alias_or_an_absolute_path() {
        for (path, meant) in [
            ("erp", "erp"),
            ("srv/erp.fdb", "/srv/erp.fdb"),
            ("/srv/erp.fdb", "/srv/erp.fdb"),
            ("C:/data/erp.fdb", "C:/data/erp.fdb"),
            (r"C:\data\erp.fdb", r"C:\data\erp.fdb"),
        ] {
            assert_eq!(resolve_database(path.into()), meant);
        }
    }
}
