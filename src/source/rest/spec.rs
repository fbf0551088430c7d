//! Finds the operations in an OpenAPI 3 or Swagger 2 document. Its `servers`, `host` and `basePath` are never read.

use std::collections::HashSet;

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method};
use serde_json::value::RawValue;

use super::document::{Document, Object};
use super::encode::{self, is_reserved};
use super::operation::{Body, Format, Input, Operation, Place, Style};
use crate::error::{Error, Result};
use crate::source::api::{self, Shape, is_plain_segment};
use crate::source::schema::Column;

/// What one connection may hold of operations. Some 2,000 ordinary ones fit.
const MAX_KEPT_BYTES: usize = 8 << 20;
/// A body with more fields is taken whole.
const MAX_INPUTS: usize = 512;
const MAX_LABELS: usize = 64;
/// How far `allOf`, `anyOf` and `items` are followed.
const MAX_DEPTH: usize = 6;
const METHODS: [Method; 6] = [
    Method::DELETE,
    Method::GET,
    Method::HEAD,
    Method::PATCH,
    Method::POST,
    Method::PUT,
];
const FORM: &str = "application/x-www-form-urlencoded";

pub struct Spec {
    pub title: String,
    /// By path, then method.
    pub operations: Vec<Operation>,
    pub left_out: usize,
    /// With the reason.
    pub first_left_out: Option<String>,
}

/// Why an operation cannot be offered.
type Reason = &'static str;

const BROKEN_REFERENCE: Reason = "a $ref leads nowhere, or to another file";

struct Reader<'a, 'h> {
    document: Document<'a>,
    configured: &'h HeaderMap,
}

impl Spec {
    /// No parameter is offered for a header that is `configured`.
    pub async fn read(text: &[u8], configured: &HeaderMap) -> Result<Self> {
        let json: &RawValue = serde_json::from_slice(text).map_err(|error| {
            Error::engine(format!(
                "it is not JSON ({error}); point specURL at the JSON form, not at YAML or a page"
            ))
        })?;
        let root = Object::new(Some(json));
        let mut paths = Object::new(root.get("paths")).0;
        paths.retain(|(path, _)| !path.starts_with("x-"));
        if paths.is_empty() {
            return Err(Error::engine(
                "it lists no paths; point specURL at an OpenAPI 3 or Swagger 2 document",
            ));
        }
        paths.sort_by(|a, b| a.0.cmp(&b.0));
        let title = Object::new(root.get("info"))
            .text("title")
            .and_then(|title| api::comment(&title));
        let title = title.unwrap_or_else(|| "REST API".into());
        let mut spec = Self {
            title,
            operations: Vec::new(),
            left_out: 0,
            first_left_out: None,
        };
        let mut reader = Reader {
            document: Document::new(json),
            configured,
        };
        let (mut ids, mut kept) = (HashSet::new(), 0);
        for (path, item) in paths {
            // A large document must not hold up other calls.
            smol::future::yield_now().await;
            reader.document.start_operation();
            let Some(item) = reader.document.open(item) else {
                spec.leave_out(&path, BROKEN_REFERENCE);
                continue;
            };
            for method in METHODS {
                let Some(json) = item.get(&method.as_str().to_ascii_lowercase()) else {
                    continue;
                };
                match reader.operation(&method, &path, &item, &Object::new(Some(json))) {
                    Ok(mut operation) => {
                        // Documents do repeat an id. The method and path keep the name stable.
                        if !ids.insert(operation.id.clone()) {
                            operation.id =
                                format!("{}_{}", operation.id, derived_id(&method, &path));
                        }
                        kept += operation.footprint();
                        spec.operations.push(operation);
                    }
                    Err(reason) => spec.leave_out(&format!("{method} {path}"), reason),
                }
            }
            if kept > MAX_KEPT_BYTES {
                return Err(Error::engine(
                    "its operations take over 8 MiB; point specURL at a smaller document",
                ));
            }
        }
        Ok(spec)
    }

    fn leave_out(&mut self, what: &str, reason: Reason) {
        self.left_out += 1;
        self.first_left_out
            .get_or_insert_with(|| format!("{what:.200}: {reason}"));
    }
}

impl<'a> Reader<'a, '_> {
    fn operation(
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
            summary: api::comment(&summary.collect::<Vec<_>>().join(". ")),
            inputs: Vec::new(),
            body: None,
        };
        let derived = || operation.only_reads().then(|| derived_id(method, path));
        operation.id = described
            .text("operationId")
            .or_else(derived)
            .ok_or("it writes and has no operationId")?;

        // The operation's own parameters come first, and so replace those of the path.
        for json in described.list("parameters").chain(item.list("parameters")) {
            let parameter = self.document.open(json).ok_or(BROKEN_REFERENCE)?;
            self.parameter(&mut operation, &parameter)?;
        }
        if let Some(json) = described.get("requestBody") {
            let body = self.document.open(json).ok_or(BROKEN_REFERENCE)?;
            self.request_body(&mut operation, &body)?;
        }
        for key in encode::template(path).filter_map(|(_, key)| key) {
            operation.add(Input::new(key, Place::Path, true, &Object::default()))?;
        }
        if self.document.is_exhausted() {
            return Err("its references unfold too far");
        }
        operation.inputs.sort_by_key(|input| input.place as u8);
        let mut names = HashSet::new();
        for Input { column, place, .. } in &mut operation.inputs {
            while !names.insert(
                column
                    .name
                    .trim_start_matches(['@', '$', ':'])
                    .to_lowercase(),
            ) {
                column.name = format!("{}_{}", place.name(), column.name);
            }
        }
        operation.inputs.shrink_to_fit();
        Ok(operation)
    }

    fn parameter(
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
            "body" => return self.body(operation, "application/json", parameter, is_required),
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
        let mut input = Input::new(&key, place, is_required || place == Place::Path, parameter);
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

    fn request_body(&mut self, operation: &mut Operation, body: &Object<'a>) -> Result<(), Reason> {
        let is_required = body.flag("required") == Some(true);
        let content = self.document.member(body, "content").0.into_iter();
        let usable = content
            .filter_map(|(media_type, json)| Some((format_of(&media_type)?, media_type, json)));
        match usable
            .min_by_key(|(format, media_type, _)| (*format as u8, media_type != "application/json"))
        {
            Some((_, media_type, json)) => self.body(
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
    fn body(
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
        let (mut fields, mut required) = (Vec::new(), HashSet::new());
        let is_flat = format != Format::Text && self.gather(&schema, &mut fields, &mut required, 0);
        if !is_flat || fields.is_empty() || operation.inputs.len() + fields.len() > MAX_INPUTS {
            let mut input = Input::new("body", Place::WholeBody, is_required, holder);
            self.give_type(&mut input, schema, 0);
            return operation.add(input);
        }
        for (key, json) in fields {
            let field = self.document.open(json).unwrap_or_default();
            if field.flag("readOnly") != Some(true)
                && !is_reserved(Place::Field, &key, self.configured)
            {
                let mut input = Input::new(
                    &key,
                    Place::Field,
                    is_required && required.contains(&key),
                    &field,
                );
                self.give_type(&mut input, field, 0);
                operation.add(input)?;
            }
        }
        Ok(())
    }

    /// Collects an object's fields, and says whether they are all that it can have.
    fn gather(
        &mut self,
        schema: &Object<'a>,
        fields: &mut Vec<(String, &'a RawValue)>,
        required: &mut HashSet<String>,
        depth: usize,
    ) -> bool {
        fields.extend(Object::new(schema.get("properties")).0);
        required.extend(schema.names("required"));
        let choices = self.choices(schema);
        let is_open = schema
            .get("additionalProperties")
            .is_some_and(|more| more.get() != "false");
        if is_open || choices.len() > 1 || depth == MAX_DEPTH || fields.len() > MAX_INPUTS {
            return false;
        }
        choices
            .iter()
            .all(|choice| self.gather(choice, fields, required, depth + 1))
            && schema.list("allOf").all(|part| {
                self.document
                    .open(part)
                    .is_some_and(|part| self.gather(&part, fields, required, depth + 1))
            })
    }

    /// The first two alternatives other than null: enough to tell an optional value from a real choice.
    fn choices(&mut self, schema: &Object<'a>) -> Vec<Object<'a>> {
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
            .or_else(|| api::comment(schema.get("default")?.get()));
        let labels = schema
            .list("enum")
            .take(MAX_LABELS - column.enum_labels.len());
        column
            .enum_labels
            .extend(labels.filter_map(|label| api::comment(&encode::text(label))));

        let mut types = schema.names("type");
        types.remove("null");
        let only_type = types.iter().next().filter(|_| types.len() == 1).cloned();
        let implied = || schema.get("properties").map(|_| "object".to_owned());
        let Some(name) = schema.text("type").or(only_type).or_else(implied) else {
            let mut inner = self.choices(&schema);
            inner.extend(
                schema
                    .list("allOf")
                    .next()
                    .and_then(|json| self.document.open(json)),
            );
            if let (Some(inner), None, true) = (inner.pop(), inner.pop(), depth < MAX_DEPTH) {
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
        if !self
            .inputs
            .iter()
            .any(|known| known.place == input.place && known.key == input.key)
        {
            self.inputs.push(input);
        }
        Ok(())
    }
}

impl Input {
    fn new(key: &str, place: Place, is_required: bool, described: &Object<'_>) -> Self {
        let comment = format!(
            "[{}] {}",
            place.name(),
            described.text("description").unwrap_or_default()
        );
        let column = Column {
            name: key.into(),
            data_type: "any".into(),
            nullable: !is_required,
            comment: api::comment(&comment),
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

/// Such as `get_pumps_id`.
fn derived_id(method: &Method, path: &str) -> String {
    let words = path
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.fold(method.as_str().to_ascii_lowercase(), |id, word| {
        id + "_" + word
    })
}
