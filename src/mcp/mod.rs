//! The Model Context Protocol: codec, revisions, tools, prompt and resources. No I/O.

mod answer;
mod arguments;
mod codec;
mod custom_tools;
mod frame;
mod host;
mod methods;
#[cfg(feature = "http")]
pub mod post;
mod revision;
mod session;
mod tools;
mod write;

pub use answer::Answer;
pub use arguments::Arguments;
pub use codec::{Fault, Object, Request, bare_refusal, echoed, quoted, refusal, result_reply};
pub use frame::{Frame, LineFramer};
pub use host::{Host, Service};
pub use methods::{answer, schema_uri, tool_error};
pub use revision::Revision;
pub use session::Session;
pub use tools::{Declaration, fleet_tools, is_built_in};
