//! Finds the operations in an OpenAPI 3 or Swagger 2 document. Its `servers`, `host` and `basePath` are never read.

use std::collections::HashSet;

use hyper::{HeaderMap, Method};
use serde_json::value::RawValue;

use super::document::{Document, Object};
use super::operation::Operation;
use super::reader::{BROKEN_REFERENCE, Reader, Reason, derive_id};
use crate::error::{Error, Result};
use crate::source::api;

/// What one connection may hold of operations. Some 2,000 ordinary ones fit.
const MAX_KEPT_BYTES: usize = 8 << 20;
const METHODS: [Method; 6] = [
    Method::DELETE,
    Method::GET,
    Method::HEAD,
    Method::PATCH,
    Method::POST,
    Method::PUT,
];

/// All that is kept of a document.
pub struct Spec {
    pub title: String,
    /// Sorted by path, then method.
    pub operations: Vec<Operation>,
    /// How many operations cannot be offered.
    pub left_out: usize,
    /// The first of those, with the reason.
    pub first_left_out: Option<String>,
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
            .and_then(|title| api::to_comment(&title));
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
        let mut ids = HashSet::new();
        let mut kept_bytes = 0;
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
                match reader.read_operation(&method, &path, &item, &Object::new(Some(json))) {
                    Ok(mut operation) => {
                        // Documents do repeat an id. The method and path keep the name stable.
                        if !ids.insert(operation.id.clone()) {
                            operation.id =
                                format!("{}_{}", operation.id, derive_id(&method, &path));
                        }
                        kept_bytes += operation.footprint();
                        spec.operations.push(operation);
                    }
                    Err(reason) => spec.leave_out(&format!("{method} {path}"), reason),
                }
            }
            if kept_bytes > MAX_KEPT_BYTES {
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
