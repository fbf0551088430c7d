//! What an entry in the table of tools consists of.

use std::borrow::Cow;
use std::pin::Pin;

use super::answer::Answer;
use super::arguments::Arguments;
use super::declaration::{Declaration, Hints, Literal, Property, ValueType};
use crate::config::ResultFormat;
use crate::error::Result;
use crate::gateway::{Access, Call, Caller, Offer};
use crate::mcp::revision::Revision;
use crate::rows::Layout;

/// A built-in tool. Its texts are in the model's context on every turn, so keep them terse.
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub arguments: &'static [Argument],
    pub hints: Hints,
    pub family: Family,
    /// `None` for a tool that only a hub answers.
    pub run: Option<Run>,
}

/// Runs a tool on a box.
pub type Run = for<'a> fn(&'a Invocation<'a>) -> Pin<Box<dyn Future<Output = Result<Answer>> + 'a>>;

/// The group that a tool is listed with.
#[derive(Clone, Copy)]
pub enum Family {
    /// It is listed if the caller's sources offer what it needs.
    Standard { is_offered: fn(Offer) -> bool },
    /// One of the `db_*` tools, which `rowgate run` lists in place of the standard ones.
    Aliases { is_offered: fn(&Caller) -> bool },
    /// Only a hub has it.
    #[cfg(feature = "hub")]
    Fleet,
}

/// One argument of a [`Tool`].
#[derive(Clone, Copy)]
pub struct Argument {
    pub name: &'static str,
    pub value_type: ValueType,
    pub description: &'static str,
    pub need: Need,
    pub role: Role,
    pub default: Option<i64>,
}

/// When a tool's schema requires an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Always,
    Never,
    WithSeveralSources,
}

/// What the audit log makes of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Source,
    Statement,
    /// It is not recorded.
    Other,
}

/// One use of a tool.
pub struct Invocation<'a> {
    pub call: &'a Call<'a>,
    pub revision: Revision,
    pub arguments: Arguments<'a>,
}

/// The tools that every source with queries takes.
pub const WITH_QUERIES: Family = Family::Standard {
    is_offered: |offer| offer.queries,
};

pub const SOURCE: Argument = Argument {
    need: Need::WithSeveralSources,
    role: Role::Source,
    ..Argument::optional("source_name", ValueType::Text, "From list_sources")
};
pub const SQL: Argument =
    Argument::required("query", ValueType::Text, "SQL in the source's dialect")
        .with_role(Role::Statement);
/// Declared as text, since some models never see an object without fixed properties. An object works too.
pub const PARAMS: Argument = Argument::optional(
    "params",
    ValueType::Text,
    r#"Values for :name placeholders, as JSON: {"id":7}"#,
);
pub const OFFSET: Argument = Argument::optional("offset", ValueType::Integer, "A next_offset");

/// The layout of rows that a caller's `result_format` calls for.
pub fn choose_layout(caller: &Caller) -> Layout {
    match caller.result_format() {
        ResultFormat::Compact => Layout::Arrays,
        ResultFormat::Objects => Layout::Objects,
    }
}

impl Tool {
    /// The text of the argument that has this role, if the tool has one and the call gave it.
    pub fn find_argument<'a>(&self, role: Role, given: &Arguments<'a>) -> Option<Cow<'a, str>> {
        let argument = self.arguments.iter().find(|it| it.role == role)?;
        match role {
            Role::Statement => given.text_or_object(argument.name).ok(),
            Role::Source | Role::Other => given.0.string(argument.name),
        }
    }

    /// Words the warning for the arguments that this tool does not take, if any were given.
    pub fn warn_of_unknown(&self, given: &Arguments<'_>) -> Option<String> {
        let names: Vec<_> = self.arguments.iter().map(|it| it.name).collect();
        given.warn_of_unknown(&names)
    }

    pub(super) fn declare(&self, has_several_sources: bool) -> Declaration<'static> {
        let mut declaration = Declaration::new(self.name, self.description, self.hints);
        for argument in self.arguments {
            let is_required = match argument.need {
                Need::Always => true,
                Need::Never => false,
                Need::WithSeveralSources => has_several_sources,
            };
            let default = argument
                .default
                .map(|number| Literal::Number(number.to_string()));
            let property = Property::new(argument.value_type, argument.description, default);
            declaration.add_argument(argument.name, property, is_required);
        }
        declaration
    }

    pub(super) fn runner_for(&self, caller: &Caller) -> Option<Run> {
        match self.family {
            Family::Aliases { is_offered } if !is_offered(caller) => None,
            _ => self.run,
        }
    }

    /// Puts what a call names on record before the tool can fail, and warns of what it will ignore.
    pub(super) fn note_arguments(
        &self,
        Invocation {
            call, arguments, ..
        }: &Invocation<'_>,
    ) {
        call.warn(self.warn_of_unknown(arguments));
        if !call.is_audited() {
            return;
        }
        let source = self.find_argument(Role::Source, arguments);
        let statement = self.find_argument(Role::Statement, arguments);
        if source.is_some() || statement.is_some() {
            call.note_request(source.as_deref(), statement.as_deref());
        }
    }
}

impl Argument {
    pub const fn optional(
        name: &'static str,
        value_type: ValueType,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            value_type,
            description,
            need: Need::Never,
            role: Role::Other,
            default: None,
        }
    }

    pub const fn required(
        name: &'static str,
        value_type: ValueType,
        description: &'static str,
    ) -> Self {
        Self {
            need: Need::Always,
            ..Self::optional(name, value_type, description)
        }
    }

    pub const fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }
}

impl<'a> Invocation<'a> {
    /// Opens the source that `source_name` names, or the only one.
    pub fn open_source(&self) -> Result<Access<'a>> {
        Access::open(self.call, self.arguments.text(SOURCE.name)?.as_deref())
    }
}
