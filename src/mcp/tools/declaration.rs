//! A tool as `tools/list` shows it.

use serde::{Serialize, Serializer};

use crate::json::{Encoded, Members};
use crate::mcp::revision::Revision;

/// An item of `tools/list`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: InputSchema<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Hints>,
}

/// What a tool tells a client of its effects. A hint that is `None` is left at MCP's default.
#[derive(Clone, Copy, Serialize)]
pub struct Hints {
    #[serde(rename = "readOnlyHint")]
    pub read_only: bool,
    #[serde(rename = "destructiveHint", skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    #[serde(rename = "idempotentHint", skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    #[serde(rename = "openWorldHint")]
    pub open_world: bool,
}

/// What an argument's value may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Text,
    Integer,
    Number,
    Boolean,
    Date,
    /// Letters, digits and underscores.
    Identifier,
    TextOrObject,
}

/// The JSON Schema of one argument.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Property<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    any_of: Vec<Property<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<&'static str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<Literal>,
}

/// An argument's default.
pub enum Literal {
    Text(String),
    /// The digits of a JSON number, which stay as they are.
    Number(String),
}

/// The JSON Schema of a tool's arguments.
#[derive(Serialize)]
struct InputSchema<'a> {
    r#type: &'static str,
    properties: Members<&'a str, Property<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<&'a str>,
}

impl<'a> Declaration<'a> {
    pub(super) fn new(name: &'a str, description: &'a str, hints: Hints) -> Self {
        Self {
            name,
            description,
            input_schema: InputSchema {
                r#type: "object",
                properties: Members(Vec::new()),
                required: Vec::new(),
            },
            annotations: Some(hints),
        }
    }

    pub(super) fn add_argument(
        &mut self,
        name: &'a str,
        property: Property<'a>,
        is_required: bool,
    ) {
        self.input_schema.properties.0.push((name, property));
        if is_required {
            self.input_schema.required.push(name);
        }
    }

    /// Leaves out what a revision does not have.
    pub fn fit_to(&mut self, revision: Revision) {
        if revision < Revision::Mar2025 {
            self.annotations = None;
        }
    }
}

impl Hints {
    pub const READS: Self = Self {
        read_only: true,
        destructive: None,
        idempotent: None,
        open_world: false,
    };
    pub const MAY_WRITE: Self = Self {
        read_only: false,
        ..Self::READS
    };
    pub const DESTROYS: Self = Self {
        destructive: Some(true),
        ..Self::MAY_WRITE
    };
}

impl<'a> Property<'a> {
    pub(super) fn new(
        value_type: ValueType,
        description: &'a str,
        default: Option<Literal>,
    ) -> Self {
        let of_type = |name| Self {
            r#type: Some(name),
            ..Self::default()
        };
        let schema = match value_type {
            ValueType::Text => of_type("string"),
            ValueType::Integer => of_type("integer"),
            ValueType::Number => of_type("number"),
            ValueType::Boolean => of_type("boolean"),
            ValueType::Date => Self {
                format: Some("date"),
                ..of_type("string")
            },
            ValueType::Identifier => Self {
                pattern: Some("^[A-Za-z0-9_]+$"),
                ..of_type("string")
            },
            ValueType::TextOrObject => Self {
                any_of: vec![of_type("string"), of_type("object")],
                ..Self::default()
            },
        };
        Self {
            description,
            default,
            ..schema
        }
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(serializer),
            Self::Number(digits) => Encoded(digits).serialize(serializer),
        }
    }
}
