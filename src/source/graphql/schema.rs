//! What introspection says, and the operations that are written from it.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::query::is_graphql_name;
use crate::source::api::{self, Shape};
use crate::source::call::Call;
use crate::source::schema::{Column, Mode, Name, Parameter, Relation, Routine};

/// Reaches types as deep as `[[[T!]!]!]!`.
pub const INTROSPECTION: &str = "query IntrospectionQuery { __schema { queryType { name } mutationType { name } \
    types { kind name description possibleTypes { name } enumValues { name } inputFields { ...Input } \
    fields { name description type { ...Type } args { ...Input } } } } } \
    fragment Input on __InputValue { name description defaultValue type { ...Type } } \
    fragment Type on __Type { kind name ofType { kind name ofType { kind name ofType { kind name \
    ofType { kind name ofType { kind name ofType { kind name ofType { kind name } } } } } } } }";

/// How far to look for scalars below a type that has none, as in `edges { node { id } }`.
const MAX_DEPTH: usize = 2;
/// No further object is opened once a selection is this long.
const SELECTION_BYTES: usize = 8 << 10;
const MAX_LABELS: usize = 64;

/// What is kept of an introspection.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    query_type: Option<Named>,
    mutation_type: Option<Named>,
    /// Sorted by name.
    types: Vec<Type>,
}

/// The data in the answer to [`INTROSPECTION`].
#[derive(Deserialize)]
struct Introspection {
    #[serde(rename = "__schema")]
    schema: Schema,
}

/// A type or an enum value of which only the name is asked for.
#[derive(Deserialize)]
struct Named {
    name: String,
}

/// A named type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    kind: Kind,
    name: String,
    #[serde(default, deserialize_with = "read_description")]
    description: Option<String>,
    fields: Option<Box<[Field]>>,
    input_fields: Option<Box<[Field]>>,
    enum_values: Option<Box<[Named]>>,
    possible_types: Option<Box<[Named]>>,
}

/// The kind of a type. Interfaces and inputs count as objects.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Kind {
    Scalar,
    Enum,
    Union,
    List,
    NonNull,
    #[serde(other)]
    Object,
}

/// A field, an argument or a field of an input.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    name: String,
    #[serde(default, deserialize_with = "read_description")]
    description: Option<String>,
    /// The type as a document writes it, such as `[Pump!]!`.
    #[serde(rename = "type", deserialize_with = "read_type")]
    data_type: String,
    default_value: Option<String>,
    #[serde(default)]
    args: Box<[Field]>,
}

/// A field's type, inside any lists and non-null marks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    kind: Kind,
    name: Option<String>,
    of_type: Option<Box<Reference>>,
}

/// A document that calls one root field, and its variables as a JSON object.
pub struct Operation {
    pub document: String,
    pub variables: String,
}

impl Schema {
    pub fn read(data: &str) -> Result<Self> {
        let Introspection { mut schema } = serde_json::from_str(data)
            .map_err(|error| Error::engine(format!("its answer is malformed: {error}")))?;
        schema.types.retain(|of| !of.name.starts_with("__"));
        // These names are written into documents that no guard reads.
        let is_sound =
            |field: &Field| is_graphql_name(&field.name) && is_graphql_name(field.type_name());
        let mut fields = schema.types.iter().flat_map(Type::fields);
        if !fields.all(|field| is_sound(field) && field.args.iter().all(is_sound))
            || !schema.types.iter().all(|of| is_graphql_name(&of.name))
        {
            return Err(Error::engine(
                "its answer has a name that GraphQL does not allow",
            ));
        }
        schema.types.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(schema)
    }

    pub fn tables(&self) -> impl Iterator<Item = Relation> {
        self.types
            .iter()
            .filter(|of| !of.fields().is_empty())
            .map(|of| Relation {
                name: Name::bare(&of.name),
                comment: of.description.clone(),
                columns: of
                    .fields()
                    .iter()
                    .map(|field| self.to_column(field))
                    .collect(),
                ..Relation::default()
            })
    }

    pub fn routines(&self) -> impl Iterator<Item = Routine> {
        self.roots().map(|(verb, field)| {
            let parameters = field.args.iter().map(|argument| Parameter {
                name: argument.name.clone(),
                data_type: argument.data_type.clone(),
                mode: Mode::In,
                has_default: !argument.is_required(),
            });
            Routine {
                name: Name::bare(format!("{verb}_{}", field.name)),
                only_reads: verb == "query",
                comment: field.description.clone(),
                parameters: parameters.collect(),
                returns: Some(field.data_type.clone()),
                ..Routine::default()
            }
        })
    }

    /// Writes the operation that makes this call.
    pub fn build_operation(&self, call: &Call) -> Result<Operation> {
        let name = &call.routine.name.name;
        let root = self
            .roots()
            .find(|(verb, field)| name.split_once('_') == Some((verb, &field.name)));
        let (verb, field) =
            root.ok_or_else(|| Error::invalid(format!("operation not found: {name}")))?;
        let mut declared = Vec::new();
        let mut passed = Vec::new();
        let mut variables = Vec::new();
        for argument in &field.args {
            let Field {
                name, data_type, ..
            } = argument;
            let given = call
                .parameters()
                .find(|(parameter, _)| parameter.name == *name);
            if let Some((_, Some(value))) = given {
                declared.push(format!("${name}: {data_type}"));
                passed.push(format!("{name}: ${name}"));
                variables.push((name.as_str(), self.shape(argument).convert(value)));
            }
        }
        let mut document = format!(
            "{verb}{} {{ {}{}",
            parenthesize(&declared),
            field.name,
            parenthesize(&passed)
        );
        if let Some(returned) = self.find(field.type_name()).filter(|of| !of.is_leaf()) {
            self.select(returned, 0, &mut document);
        }
        Ok(Operation {
            document: document + " }",
            variables: api::encode_object(&variables),
        })
    }

    fn find(&self, name: &str) -> Option<&Type> {
        let found = self.types.binary_search_by(|of| of.name.as_str().cmp(name));
        self.types.get(found.ok()?)
    }

    fn roots(&self) -> impl Iterator<Item = (&'static str, &Field)> {
        [
            ("query", &self.query_type),
            ("mutation", &self.mutation_type),
        ]
        .into_iter()
        .flat_map(|(verb, root)| {
            let root = root.as_ref().and_then(|root| self.find(&root.name));
            root.into_iter()
                .flat_map(Type::fields)
                .map(move |field| (verb, field))
        })
    }

    /// The fields that need no argument, with their types.
    fn selectable<'a>(&'a self, of: &'a Type) -> impl Iterator<Item = (&'a Field, &'a Type)> {
        let fields = of
            .fields()
            .iter()
            .filter(|field| !field.args.iter().any(Field::is_required));
        fields.filter_map(|field| Some((field, self.find(field.type_name())?)))
    }

    fn scalars<'a>(&'a self, of: &'a Type) -> impl Iterator<Item = &'a Field> {
        self.selectable(of)
            .filter(|(_, of)| of.is_leaf())
            .map(|(field, _)| field)
    }

    fn select(&self, of: &Type, depth: usize, out: &mut String) {
        out.push_str(" {");
        let start = out.len();
        out.extend(self.scalars(of).flat_map(|field| [" ", &field.name]));
        // In a page of results the scalars only count and point; the rows lie below.
        let is_page = |field: &Field| {
            matches!(
                &*field.name,
                "edges" | "nodes" | "node" | "items" | "pageInfo"
            )
        };
        let has_scalars = out.len() > start;
        for (field, inner) in self
            .selectable(of)
            .filter(|(field, inner)| !inner.is_leaf() && (!has_scalars || is_page(field)))
        {
            if depth < MAX_DEPTH && out.len() < SELECTION_BYTES {
                out.extend([" ", &field.name]);
                self.select(inner, depth + 1, out);
            }
        }
        if out.len() == start {
            out.push_str(" __typename");
        }
        if of.kind == Kind::Union {
            self.select_members(of, out);
        }
        out.push_str(" }");
    }

    fn select_members(&self, union: &Type, out: &mut String) {
        // One name cannot have two types in an answer, so the second gets an alias.
        let mut types = HashMap::new();
        for member in union
            .possible_types
            .iter()
            .flatten()
            .filter_map(|member| self.find(&member.name))
        {
            if out.len() >= SELECTION_BYTES {
                break;
            }
            out.extend([" ... on ", &member.name, " { __typename"]);
            for Field {
                name, data_type, ..
            } in self.scalars(member)
            {
                if *types.entry(name).or_insert(data_type) != data_type {
                    out.extend([" ", &member.name, "_", name, ":"]);
                }
                out.extend([" ", name]);
            }
            out.push_str(" }");
        }
    }

    fn shape(&self, argument: &Field) -> Shape {
        match argument.type_name() {
            _ if argument.data_type.starts_with('[') => Shape::Nested,
            "Int" | "Float" => Shape::Number,
            "Boolean" => Shape::Boolean,
            "String" | "ID" => Shape::Text,
            name if self.find(name).is_some_and(|of| !of.is_leaf()) => Shape::Nested,
            _ => Shape::Any,
        }
    }

    fn to_column(&self, field: &Field) -> Column {
        let arguments: Vec<_> = field
            .args
            .iter()
            .map(|arg| format!("{}: {}", arg.name, arg.data_type))
            .collect();
        let description = field.description.as_deref().unwrap_or_default();
        let labels = self
            .find(field.type_name())
            .and_then(|of| of.enum_values.as_deref())
            .unwrap_or_default();
        Column {
            formula: None,
            is_invisible: false,
            name: field.name.clone(),
            data_type: field.data_type.trim_end_matches('!').into(),
            nullable: !field.data_type.ends_with('!'),
            comment: api::to_comment(&format!("{} {description}", parenthesize(&arguments))),
            default: field.default_value.clone(),
            enum_labels: labels
                .iter()
                .take(MAX_LABELS)
                .map(|label| label.name.clone())
                .collect(),
        }
    }
}

impl Type {
    fn fields(&self) -> &[Field] {
        [&self.fields, &self.input_fields]
            .into_iter()
            .flatten()
            .find(|list| !list.is_empty())
            .map_or(&[], |list| list)
    }

    fn is_leaf(&self) -> bool {
        matches!(self.kind, Kind::Scalar | Kind::Enum)
    }
}

impl Field {
    fn type_name(&self) -> &str {
        self.data_type
            .trim_start_matches('[')
            .trim_end_matches([']', '!'])
    }

    fn is_required(&self) -> bool {
        self.data_type.ends_with('!') && self.default_value.is_none()
    }
}

impl Reference {
    fn spell(self) -> String {
        match (self.kind, self.of_type) {
            (Kind::NonNull, Some(inner)) => inner.spell() + "!",
            (Kind::List, Some(inner)) => format!("[{}]", inner.spell()),
            _ => self.name.unwrap_or_else(|| "Unknown".into()),
        }
    }
}

fn parenthesize(items: &[String]) -> String {
    if items.is_empty() {
        String::new()
    } else {
        format!("({})", items.join(", "))
    }
}

fn read_type<'a, D: Deserializer<'a>>(from: D) -> Result<String, D::Error> {
    Reference::deserialize(from).map(Reference::spell)
}

fn read_description<'a, D: Deserializer<'a>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?
        .as_deref()
        .and_then(api::to_comment))
}
