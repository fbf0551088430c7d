//! One operation of a REST API: all that is kept of its description.

use hyper::Method;
use hyper::header::HeaderValue;

use crate::source::api::{Purpose, Shape};
use crate::source::schema::{Column, Mode, Name, Parameter, Relation, Routine};

/// One method on one path.
pub struct Operation {
    pub id: String,
    pub method: Method,
    /// The path as the document has it, with `{name}` for each path parameter.
    pub path: String,
    pub summary: Option<String>,
    pub inputs: Vec<Input>,
    pub body: Option<Body>,
}

/// The body that an operation takes.
pub struct Body {
    pub media_type: HeaderValue,
    pub format: Format,
    pub is_required: bool,
}

/// How a body is written. Where an API takes several, the earliest is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Form,
    Text,
}

/// One parameter of an operation, or one field of its body.
#[derive(Default)]
pub struct Input {
    /// What the caller sees. The name differs from `key` where two places use one key.
    pub column: Column,
    pub key: String,
    pub place: Place,
    pub shape: Shape,
    pub style: Style,
}

/// Where in a request an input goes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
    /// One field of the body.
    #[default]
    Field,
    WholeBody,
}

/// How an array or an object is written in a query or a form.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Style {
    /// `id=1&id=2`
    #[default]
    Repeated,
    /// `id=1,2`, with this separator as it is encoded.
    Joined(&'static str),
    /// `filter[line]=4`
    Deep,
    Json,
}

impl Operation {
    pub fn only_reads(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    pub fn purpose(&self) -> Purpose {
        if self.only_reads() {
            Purpose::Read
        } else {
            Purpose::Write
        }
    }

    pub fn to_routine(&self) -> Routine {
        let parameters = self.inputs.iter().map(|Input { column, .. }| Parameter {
            name: column.name.clone(),
            data_type: column.data_type.clone(),
            mode: Mode::In,
            has_default: column.nullable,
        });
        Routine {
            name: Name::bare(&self.id),
            only_reads: self.only_reads(),
            comment: Some(self.describe(&format!("{} {}", self.method, self.path))),
            parameters: parameters.collect(),
            ..Routine::default()
        }
    }

    pub fn to_table(&self) -> Relation {
        Relation {
            name: Name::bare(format!(
                "{}_{}",
                self.method,
                self.path.trim_matches('/').replace('/', "_")
            )),
            comment: Some(self.describe(&format!("Procedure {}", self.id))),
            columns: self
                .inputs
                .iter()
                .map(|input| input.column.clone())
                .collect(),
            ..Relation::default()
        }
    }

    /// About how much memory the operation holds.
    pub fn footprint(&self) -> usize {
        let inputs = self.inputs.iter().map(|Input { column, key, .. }| {
            let texts = [key, &column.name, &column.data_type].into_iter();
            let texts = texts
                .chain(&column.comment)
                .chain(&column.default)
                .chain(&column.enum_labels);
            size_of::<Input>()
                + texts
                    .map(|text| size_of::<String>() + text.len())
                    .sum::<usize>()
        });
        let texts = self.id.len() + self.path.len() + self.summary.as_ref().map_or(0, String::len);
        size_of::<Self>() + texts + inputs.sum::<usize>()
    }

    fn describe(&self, lead: &str) -> String {
        self.summary
            .as_ref()
            .map_or_else(|| lead.into(), |summary| format!("{lead}: {summary}"))
    }
}

impl Place {
    pub fn name(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
            Self::Field | Self::WholeBody => "body",
        }
    }
}
