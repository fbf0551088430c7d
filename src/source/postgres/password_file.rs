//! libpq's password file, usually `~/.pgpass`.

use std::fs;

use super::settings::{Server, Settings};
use crate::config::{self, Secret};
use crate::os;

const MAX_PASSWORD_FILE_BYTES: u64 = 1 << 20;

/// The password from the first `host:port:database:user:password` line of the password file that fits.
pub fn look_up(settings: &Settings, server: &Server) -> Option<Secret> {
    let path = settings.password_file.as_ref()?;
    if os::permits(&fs::metadata(path).ok()?, 0o077) {
        log::warn!(
            "{} is ignored because others can read it; run chmod 600 on it",
            path.display()
        );
        return None;
    }
    let port = server.port.to_string();
    let fits = |field: &str, wanted: &str| field == "*" || field == wanted;
    let text = config::read_text(path, MAX_PASSWORD_FILE_BYTES);
    let text = text
        .inspect_err(|error| log::warn!("{} is ignored: {error}", path.display()))
        .ok()?;
    text.lines().find_map(|line| {
        let fields = split_fields(line);
        let [host, line_port, database, user, password, ..] = fields.as_slice() else {
            return None;
        };
        let host_fits = fits(host, &server.host) || (server.is_socket() && host == "localhost");
        let line_fits = host_fits
            && fits(line_port, &port)
            && fits(database, &settings.database)
            && fits(user, &settings.user);
        line_fits.then(|| Secret::new(password.as_str()))
    })
}

fn split_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => field.push(chars.next().unwrap_or(c)),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}
