//! The payload of `catalog`: a box's sources, as a hub lists them without asking.

use serde::Serialize;

use super::lenient::cut;
use crate::gateway::{Caller, Policy};

const DESCRIPTION_BYTES: usize = 400;
/// For the `about` of all of a box's sources, which a hub keeps in memory. Later sources go without.
const ALL_ABOUT_BYTES: usize = 16 << 10;

/// Every source of a box, and the longest message that it takes.
#[derive(PartialEq, Serialize)]
pub struct Catalog {
    pub sources: Vec<CatalogSource>,
    /// A message well past this would end the link, and everyone's calls. Another program may leave it out.
    pub max_request_bytes: Option<usize>,
}

/// One source. If it takes none of the three groups of tools, it has custom tools only.
#[derive(Default, PartialEq, Serialize)]
#[cfg_attr(feature = "hub", derive(serde::Deserialize), serde(default))]
pub struct CatalogSource {
    pub name: String,
    pub engine: String,
    pub description: String,
    /// What the owner's notes say of the whole source.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub about: String,
    /// Whether it takes the tools that read.
    pub queries: bool,
    /// Whether it takes `execute_procedure`.
    pub calls: bool,
    /// Whether it takes `execute_write`.
    pub writes: bool,
}

impl Catalog {
    pub fn of(caller: &Caller) -> Self {
        let mut sources: Vec<_> = caller.all_sources().map(CatalogSource::of).collect();
        limit_abouts(&mut sources);
        Self {
            sources,
            max_request_bytes: Some(caller.config().max_request_bytes),
        }
    }
}

impl CatalogSource {
    fn of(policy: Policy<'_>) -> Self {
        let source = policy.config();
        let offer = policy.offer();
        Self {
            name: source.name.clone(),
            engine: policy.config().engine_name().into(),
            description: cut(&source.description, DESCRIPTION_BYTES),
            about: if offer.queries {
                policy.about_for_anyone()
            } else {
                String::new()
            },
            queries: offer.queries,
            calls: offer.calls,
            writes: offer.writes,
        }
    }
}

fn limit_abouts(sources: &mut [CatalogSource]) {
    let mut bytes = 0;
    for source in sources {
        bytes += source.about.len();
        if bytes > ALL_ABOUT_BYTES {
            source.about = String::new();
        }
    }
}

/// How a hub reads a catalog. All that a box says of itself is untrusted, and is cut to size here.
#[cfg(feature = "hub")]
impl Catalog {
    const MOST_SOURCES: usize = 1024;

    /// Gives `None` if the payload has no readable list of sources.
    pub fn read(payload: &crate::mcp::Object<'_>) -> Option<Self> {
        use super::lenient::{read_list, read_number};

        let listed = read_list(payload.get("sources")?, Self::MOST_SOURCES)?;
        let shown = listed.into_iter().filter(CatalogSource::can_be_shown);
        let mut sources: Vec<_> = shown.map(CatalogSource::cut_to_size).collect();
        limit_abouts(&mut sources);
        Some(Self {
            sources,
            max_request_bytes: read_number(payload, "max_request_bytes"),
        })
    }
}

#[cfg(feature = "hub")]
impl CatalogSource {
    const NAME_BYTES: usize = 256;
    const ENGINE_BYTES: usize = 64;

    /// Names stand in the instructions that every client gets, where none may start a line of its own.
    fn can_be_shown(&self) -> bool {
        (1..=Self::NAME_BYTES).contains(&self.name.len())
            && !self.name.contains(char::is_control)
            && !self.engine.contains(char::is_control)
    }

    fn cut_to_size(self) -> Self {
        let about = crate::rows::flatten(&cut(&self.about, 2 * Policy::ABOUT_BYTES));
        Self {
            about: crate::rows::shorten(&about, Policy::ABOUT_BYTES + "…".len(), None),
            engine: cut(&self.engine, Self::ENGINE_BYTES),
            description: cut(&self.description, DESCRIPTION_BYTES),
            ..self
        }
    }
}
