//! Reads a JSON document one level at a time and follows its `$ref`s, so that it never becomes a tree.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use crate::query::read_members;

/// Ends a circle of references.
const MAX_HOPS: usize = 16;
const MAX_POINTER_BYTES: usize = 512;
/// References can make a small document unfold without end. This bounds the text read for one operation.
const WORK_BYTES: usize = 16 << 20;
/// What opening even an empty object counts for.
const STEP_BYTES: usize = 256;

/// An OpenAPI document as text, with a budget for following its references.
pub struct Document<'a> {
    /// The members of every object that a reference has led through, by JSON pointer.
    places: HashMap<String, HashMap<String, &'a RawValue>>,
    root: &'a RawValue,
    work_left: usize,
}

/// The members of an object or the elements of an array, still as text. Anything else has none.
#[derive(Clone, Default)]
pub struct Object<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Document<'a> {
    pub fn new(root: &'a RawValue) -> Self {
        Self {
            places: HashMap::new(),
            root,
            work_left: WORK_BYTES,
        }
    }

    pub fn start_operation(&mut self) {
        self.work_left = WORK_BYTES;
    }

    pub fn is_exhausted(&self) -> bool {
        self.work_left == 0
    }

    /// Opens a value, or what it refers to. `None` for a reference that leads nowhere or to another file.
    pub fn open(&mut self, json: &'a RawValue) -> Option<Object<'a>> {
        let mut object = self.unfold(json)?;
        for _ in 0..MAX_HOPS {
            let Some(reference) = object.text("$ref") else {
                return Some(object);
            };
            let target = self.find(&reference)?;
            // What stands beside a reference, such as a description, comes first and so counts.
            object.0.retain(|(key, _)| key != "$ref");
            object.0.extend(self.unfold(target)?.0);
        }
        None
    }

    /// Opens a member, which is empty if it is missing or cannot be followed.
    pub fn member(&mut self, object: &Object<'a>, key: &str) -> Object<'a> {
        object
            .get(key)
            .and_then(|json| self.open(json))
            .unwrap_or_default()
    }

    fn unfold(&mut self, json: &'a RawValue) -> Option<Object<'a>> {
        self.work_left = self.work_left.saturating_sub(json.get().len() + STEP_BYTES);
        (!self.is_exhausted()).then(|| Object::new(Some(json)))
    }

    fn find(&mut self, reference: &str) -> Option<&'a RawValue> {
        let pointer = reference
            .strip_prefix("#/")
            .filter(|pointer| pointer.len() <= MAX_POINTER_BYTES)?;
        let mut json = self.root;
        let mut place = String::new();
        for step in percent_decode_str(pointer).decode_utf8().ok()?.split('/') {
            let members = self.places.entry(place.clone()).or_insert_with(|| {
                let is_array = json.get().starts_with('[');
                let members = Object::new(Some(json)).0.into_iter().enumerate();
                members
                    .map(|(at, (key, json))| (if is_array { at.to_string() } else { key }, json))
                    .collect()
            });
            json = members.get(&step.replace("~1", "/").replace("~0", "~"))?;
            place.extend(["/", step]);
        }
        Some(json)
    }
}

impl<'a> Object<'a> {
    pub fn new(json: Option<&'a RawValue>) -> Self {
        Self(
            json.and_then(|json| read_members(json).ok())
                .unwrap_or_default(),
        )
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, json)| *json)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.get(key)?.get())
            .ok()
            .filter(|text: &String| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.get().parse().ok()
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &'a RawValue> + use<'a> {
        Self::new(self.get(key)).0.into_iter().map(|(_, json)| json)
    }

    pub fn names(&self, key: &str) -> HashSet<String> {
        self.list(key)
            .filter_map(|json| serde_json::from_str(json.get()).ok())
            .collect()
    }
}
