//! The variables that a T-SQL query declares, which look like parameters and are left to the server.

use super::Binder;
use crate::error::{Error, Result};
use crate::query::lexer::Token;

/// Bounds the time taken, since each `@name` is compared with every variable.
const MAX_VARIABLES: usize = 256;

impl<'a> Binder<'a> {
    /// Only the `;` that ends a DECLARE stays, since a WITH needs it.
    pub(super) fn write_semicolon(&mut self) {
        self.text.push(if self.is_declaring { ';' } else { ' ' });
        self.is_declaring = false;
    }

    /// Whether this is a T-SQL variable that the query declares, here or earlier.
    pub(super) fn is_variable(&mut self, token: Token<'a>) -> Result<bool> {
        let Some(name) = token.text.strip_prefix('@') else {
            return Ok(false);
        };
        if self.is_declaring && self.groups.is_empty() && self.previous.is_any(&["declare", ","]) {
            if self.variables.len() == MAX_VARIABLES {
                return Err(Error::invalid(format!(
                    "the query declares over {MAX_VARIABLES} variables. Use params"
                )));
            }
            self.variables.push(name);
        }
        Ok(self
            .variables
            .iter()
            .any(|variable| variable.eq_ignore_ascii_case(name)))
    }

    /// Refuses a variable that would quietly take the place of the caller's value of the same name.
    pub(super) fn check_variables(&self) -> Result<()> {
        let is_used = |index: usize| {
            self.written
                .get(index)
                .is_some_and(|forms| forms.iter().any(Option::is_some))
        };
        let hides_value = |name: &str| {
            self.params
                .get(name)
                .is_some_and(|(index, _)| !is_used(index))
        };
        match self.variables.iter().find(|name| hides_value(name)) {
            Some(name) => Err(Error::invalid(format!(
                "@{name:.64} is declared and also given in params. Remove its DECLARE, or end that with = :{name:.64}"
            ))),
            None => Ok(()),
        }
    }
}
