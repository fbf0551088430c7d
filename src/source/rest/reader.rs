//! Reads one operation of an OpenAPI 3 or Swagger 2 document: its parameters, its body and their types.

use std::collections::HashSet;

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method};
use serde_json::value::RawValue;

use super::document::{Document, Object};
use super::encode::{self, is_reserved};
use super::operation::{Body, Format, Input, Operation, Place, Style};
use crate::source::api::{self, Shape, is_plain_segment};
use crate::source::schema::Column;

/// A body with more fields is taken whole.
const MAX_INPUTS: usize = 512;
const MAX_LABELS: usize = 64;
/// How far `allOf`, `anyOf` and `items` are followed.
const MAX_DEPTH: usize = 6;
const FORM: &str = "application/x-www-form-urlencoded";

/// Why an operation cannot be offered.
pub type Reason = &'static str;

pub const BROKEN_REFERENCE: Reason = "a $ref leads nowhere, or to another file";

/// Reads the operations of one document.
pub struct Reader<'a, 'h> {
    pub document: Document<'a>,
    /// The source's own headers, for which no parameter is offered.
    pub configured: &'h HeaderMap,
}

impl<'a> Reader<'a, '_> {
    pub fn read_operation(
        &mut self,
        method: &Method,
        path: &str,
        item: &Object<'a>,
        described: &Object<'a>,
    ) -> Result<Operation, Reason> {
        self.document.start_operation();
        if !path.starts_with('/')
            || path.contains("//")
            || path.contains(['?', '#'])
            || !path.split('/').all(is_plain_segment)
        {
            return Err("its path is not a plain one below the base URL");
        }
        let summary = described
            .text("summary")
            .into_iter()
            .chain(described.text("description"));
        let mut operation = Operation {
            id: String::new(),
            method: method.clone(),
            path: path.into(),
            summary: api::to_comment(&summary.collect::<Vec<_>>().join(". ")),
            inputs: Vec::new(),
            body: None,
        };
        let derived = || operation.only_reads().then(|| derive_id(method, path));
        operation.id = described
            .text("operationId")
            .or_else(derived)
            .ok_or("it writes and has no operationId")?;

        // The operation's own parameters come first, and so replace those of the path.
        for json in described.list("parameters").chain(item.list("parameters")) {
            let parameter = self.document.open(json).ok_or(BROKEN_REFERENCE)?;
            self.read_parameter(&mut operation, &parameter)?;
        }
        if let Some(json) = described.get("requestBody") {
            let body = self.document.open(json).ok_or(BROKEN_REFERENCE)?;
            self.read_request_body(&mut operation, &body)?;
        }
        for key in encode::split_template(path).filter_map(|(_, key)| key) {
            operation.add(Input::new(key, Place::Path, &Object::default()))?;
        }
        if self.document.is_exhausted() {
            return Err("its references unfold too far");
        }
        operation.inputs.sort_by_key(|input| input.place as u8);
        let normalize = |name: &str| name.trim_start_matches(['@', '$', ':']).to_lowercase();
        let mut names = HashSet::new();
        for Input { column, place, .. } in &mut operation.inputs {
            while !names.insert(normalize(&column.name)) {
                column.name = format!("{}_{}", place.name(), column.name);
            }
        }
        operation.inputs.shrink_to_fit();
        Ok(operation)
    }

    fn read_parameter(
        &mut self,
        operation: &mut Operation,
        parameter: &Object<'a>,
    ) -> Result<(), Reason> {
        let key = parameter.text("name").ok_or("a parameter has no name")?;
        let is_required = parameter.flag("required") == Some(true);
        let place = match &*parameter.text("in").unwrap_or_default() {
            "path" => Place::Path,
            "query" => Place::Query,
            "header" => Place::Header,
            "cookie" => Place::Cookie,
            "body" => return self.read_body(operation, "application/json", parameter, is_required),
            "formData" if parameter.text("type").as_deref() != Some("file") => {
                let media_type = HeaderValue::from_static(FORM);
                operation.body = Some(Body {
                    media_type,
                    format: Format::Form,
                    is_required: false,
                });
                Place::Field
            }
            _ if is_required => return Err("it needs a file, or a parameter in an unknown place"),
            _ => return Ok(()),
        };
        if is_reserved(place, &key, self.configured) {
            return Ok(());
        }
        let content = self
            .document
            .member(parameter, "content")
            .0
            .into_iter()
            .next();
        let holder = content
            .as_ref()
            .map_or_else(|| parameter.clone(), |(_, json)| Object::new(Some(json)));
        // Swagger 2 has the type in the parameter itself.
        let is_swagger = holder.get("schema").is_none();
        let schema = if is_swagger {
            holder
        } else {
            self.document.member(&holder, "schema")
        };
        let mut input = Input::new(&key, place, parameter);
        input.column.nullable &= !is_required;
        self.give_type(&mut input, schema, 0);
        let style = parameter
            .text("style")
            .or_else(|| parameter.text("collectionFormat"));
        input.style = match (style.as_deref(), parameter.flag("explode")) {
            _ if content.is_some() => Style::Json,
            (Some("deepObject"), _) => Style::Deep,
            (Some("multi"), _) | (_, Some(true)) => Style::Repeated,
            (Some("spaceDelimited" | "ssv"), _) => Style::Joined("%20"),
            (Some("pipeDelimited" | "pipes"), _) => Style::Joined("%7C"),
            (Some("tsv"), _) => Style::Joined("%09"),
            (Some("label" | "matrix"), _) => {
                return Err("a path parameter has the style label or matrix");
            }
            (_, None) if !is_swagger => Style::Repeated,
            _ => Style::Joined(","),
        };
        operation.add(input)
    }

    fn read_request_body(
        &mut self,
        operation: &mut Operation,
        body: &Object<'a>,
    ) -> Result<(), Reason> {
        let is_required = body.flag("required") == Some(true);
        let content = self.document.member(body, "content").0.into_iter();
        let usable = content
            .filter_map(|(media_type, json)| Some((format_of(&media_type)?, media_type, json)));
        let best = usable.min_by_key(|(format, media_type, _)| {
            (*format as u8, media_type != "application/json")
        });
        match best {
            Some((_, media_type, json)) => self.read_body(
                operation,
                &media_type,
                &Object::new(Some(json)),
                is_required,
            ),
            None if is_required => Err("its body is neither JSON, a URL-encoded form nor text"),
            None => Ok(()),
        }
    }

    /// An object's fields become parameters. Any other body is the one parameter `body`.
    fn read_body(
        &mut self,
        operation: &mut Operation,
        media_type: &str,
        holder: &Object<'a>,
        is_required: bool,
    ) -> Result<(), Reason> {
        let format = format_of(media_type).unwrap_or(Format::Json);
        let media_type = if media_type.contains('*') {
            "application/json"
        } else {
            media_type
        };
        let media_type = media_type
            .parse()
            .map_err(|_| "its media type is malformed")?;
        operation.body = Some(Body {
            media_type,
            format,
            is_required,
        });

        let schema = self.document.member(holder, "schema");
        let mut fields = Vec::new();
        let mut required = HashSet::new();
        let is_flat =
            format != Format::Text && self.gather_fields(&schema, &mut fields, &mut required, 0);
        if !is_flat || fields.is_empty() || operation.inputs.len() + fields.len() > MAX_INPUTS {
            let mut input = Input::new("body", Place::WholeBody, holder);
            input.column.nullable = !is_required;
            self.give_type(&mut input, schema, 0);
            return operation.add(input);
        }
        for (key, json) in fields {
            let field = self.document.open(json).unwrap_or_default();
            if field.flag("readOnly") != Some(true)
                && !is_reserved(Place::Field, &key, self.configured)
            {
                let mut input = Input::new(&key, Place::Field, &field);
                input.column.nullable = !(is_required && required.contains(&key));
                self.give_type(&mut input, field, 0);
                operation.add(input)?;
            }
        }
        Ok(())
    }

    /// Collects an object's fields, and says whether they are all that it can have.
    fn gather_fields(
        &mut self,
        schema: &Object<'a>,
        fields: &mut Vec<(String, &'a RawValue)>,
        required: &mut HashSet<String>,
        depth: usize,
    ) -> bool {
        fields.extend(Object::new(schema.get("properties")).0);
        required.extend(schema.names("required"));
        let choices = self.open_choices(schema);
        let is_open = schema
            .get("additionalProperties")
            .is_some_and(|more| more.get() != "false");
        if is_open || choices.len() > 1 || depth == MAX_DEPTH || fields.len() > MAX_INPUTS {
            return false;
        }
        choices
            .iter()
            .all(|choice| self.gather_fields(choice, fields, required, depth + 1))
            && schema.list("allOf").all(|part| {
                self.document
                    .open(part)
                    .is_some_and(|part| self.gather_fields(&part, fields, required, depth + 1))
            })
    }

    /// Opens the first two alternatives other than null: enough to tell an optional value from a real choice.
    fn open_choices(&mut self, schema: &Object<'a>) -> Vec<Object<'a>> {
        let choices = schema.list("anyOf").chain(schema.list("oneOf"));
        let choices = choices.map(|json| self.document.open(json).unwrap_or_default());
        choices
            .filter(|choice| choice.text("type").as_deref() != Some("null"))
            .take(2)
            .collect()
    }

    fn give_type(&mut self, input: &mut Input, schema: Object<'a>, depth: usize) {
        let column = &mut input.column;
        column.default = column
            .default
            .take()
            .or_else(|| api::to_comment(schema.get("default")?.get()));
        let labels = schema
            .list("enum")
            .take(MAX_LABELS - column.enum_labels.len());
        column
            .enum_labels
            .extend(labels.filter_map(|label| api::to_comment(&encode::to_text(label))));

        let mut types = schema.names("type");
        types.remove("null");
        let only_type = types.iter().next().filter(|_| types.len() == 1).cloned();
        let implied = || schema.get("properties").map(|_| "object".to_owned());
        let Some(name) = schema.text("type").or(only_type).or_else(implied) else {
            let mut inner = self.open_choices(&schema);
            inner.extend(
                schema
                    .list("allOf")
                    .next()
                    .and_then(|json| self.document.open(json)),
            );
            if inner.len() == 1
                && depth < MAX_DEPTH
                && let Some(inner) = inner.pop()
            {
                self.give_type(input, inner, depth + 1);
            }
            return;
        };
        if name == "array" && depth < MAX_DEPTH {
            let items = self.document.member(&schema, "items");
            self.give_type(input, items, depth + 1);
            input.column.data_type.push_str("[]");
        } else {
            let format = schema
                .text("format")
                .map_or_else(String::new, |format| format!("({format:.32})"));
            input.column.data_type = format!("{name:.32}{format}");
        }
        input.shape = match &*name {
            "string" => Shape::Text,
            "integer" | "number" => Shape::Number,
            "boolean" => Shape::Boolean,
            "array" | "object" => Shape::Nested,
            _ => Shape::Any,
        };
    }
}

impl Operation {
    /// The first description of a parameter counts.
    fn add(&mut self, input: Input) -> Result<(), Reason> {
        if self.inputs.len() == MAX_INPUTS {
            return Err("it has too many parameters");
        }
        let is_same = |known: &Input| known.place == input.place && known.key == input.key;
        if !self.inputs.iter().any(is_same) {
            self.inputs.push(input);
        }
        Ok(())
    }
}

impl Input {
    /// Makes an input of any type, which is optional unless it is in the path.
    fn new(key: &str, place: Place, described: &Object<'_>) -> Self {
        let comment = format!(
            "[{}] {}",
            place.name(),
            described.text("description").unwrap_or_default()
        );
        let column = Column {
            name: key.into(),
            data_type: "any".into(),
            nullable: place != Place::Path,
            comment: api::to_comment(&comment),
            ..Column::default()
        };
        Self {
            column,
            key: key.into(),
            place,
            ..Self::default()
        }
    }
}

fn format_of(media_type: &str) -> Option<Format> {
    match media_type {
        _ if media_type.contains("json") || media_type == "*/*" => Some(Format::Json),
        _ if media_type.starts_with(FORM) => Some(Format::Form),
        _ if media_type.starts_with("text/") || media_type.ends_with("xml") => Some(Format::Text),
        _ => None,
    }
}

/// Makes an id such as `get_pumps_id`.
pub fn derive_id(method: &Method, path: &str) -> String {
    let words = path
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.fold(method.as_str().to_ascii_lowercase(), |id, word| {
        id + "_" + word
    })
}
