//! What the operator configured, checked and with every default filled in.
//!
//! [`keys`] says how a key is declared. Imports point one way: a file uses only those that this table has before it.
//!
//! | Job | Files |
//! |---|---|
//! | text and files | `text`, `file`, `tree`, `toml_syntax` |
//! | values | `hosts`, `jump_host`, `secret`, `dsn/`, `redact` |
//! | reading keys | `section`, `read`, `keys`, `stated`, `token` |
//! | the keys | `notes`, `notes_file`, `sections/` |
//! | one source | `trust`, `credentials`, `account`, `arguments`, `template_check` |
//! | a whole config | `root`, `access_check`, `agent_only`, `safeguards`, `search`, `load` |

mod access_check;
mod account;
mod agent_only;
mod arguments;
mod credentials;
pub mod dsn;
pub mod file;
mod hosts;
mod jump_host;
mod keys;
mod load;
pub mod notes;
mod notes_file;
mod read;
mod redact;
mod root;
pub mod safeguards;
mod search;
mod secret;
pub mod section;
mod sections;
mod stated;
mod template_check;
pub mod text;
mod token;
mod toml_syntax;
pub mod tree;
mod trust;

pub use account::AccountKey;
pub use credentials::Credentials;
pub use file::{read_text, resolve_path, user_folder};
pub use hosts::{AllowedHost, AllowedHosts, Network};
pub use jump_host::{JumpHost, is_plain_host};
pub use notes_file::MAX_NOTES_BYTES;
pub use redact::is_secret;
pub use root::Config;
pub use secret::{Secret, SecretSource, unusable_error};
pub use sections::access::AccessRule;
pub use sections::audit::AuditConfig;
pub use sections::custom_tools::CustomTool;
#[cfg(feature = "http")]
pub use sections::http::{Admission, HttpConfig};
pub use sections::logging::{LogFormat, Logging};
pub use sections::relay::RelayConfig;
pub use sections::security::{Defaults, Limits, PiiPattern, TempConfig};
pub use sections::server::ResultFormat;
pub use sections::sources::{AliasRights, SourceConfig, is_source_name};
pub use token::TokenHash;
