//! The `[[clients]]` sections.

use crate::config::keys::keys;
use crate::config::read;
use crate::config::section::Section;
use crate::config::token::{TokenHash, Tokens};
use crate::error::Result;

const MAX_NAME_BYTES: usize = 64;
/// An agent takes no more patterns than this from a relay.
const MAX_PATTERNS: usize = 1024;

keys! {
    /// A program that may call over HTTP. Every key is required.
    #[derive(Clone, Debug)]
    pub struct Client {
        pub name: String = String::new() => read::text,
        /// Patterns of the names of the sources that it may use.
        pub sources: Vec<String> = Vec::new() => read::texts,
        /// Read by [`Tokens`], which keeps it unique.
        pub token: TokenHash = TokenHash([0; 32]),
    }
}

pub fn read(sections: Vec<Section<'_>>, tokens: &mut Tokens) -> Result<Vec<Client>> {
    let mut clients = Vec::new();
    for mut section in sections {
        let mut client = Client::default();
        client.read_keys(&mut section)?;
        client.token = tokens.read_last_key(&mut section)?;
        check(&section, &client, &clients)?;
        clients.push(client);
    }
    Ok(clients)
}

fn check(section: &Section<'_>, client: &Client, earlier: &[Client]) -> Result<()> {
    let name = &client.name;
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let problem = format!("must be 1 to {MAX_NAME_BYTES} bytes of printable text");
        return Err(section.error("name", &problem));
    }
    if earlier.iter().any(|other| other.name == *name) {
        return Err(section.error("name", "another client has this name"));
    }
    if !section.was_given("sources") || client.sources.len() > MAX_PATTERNS {
        let problem =
            format!(r#"must list up to {MAX_PATTERNS} names or patterns; ["*"] is every source"#);
        return Err(section.error("sources", &problem));
    }
    Ok(())
}
