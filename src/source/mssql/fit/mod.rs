//! Fits the values of a statement to the types that they meet, where the server would misread them.
//!
//! JSON has no dates and no binary, so "2024-03-05" may be meant for a `datetime` or for a `varchar`. Only the server
//! knows which. A probe asks it to compile the statement, without running it, with a NULL of an unsuitable type in
//! the value's place. Its error then names the type that belongs there. Unlike `sp_describe_undeclared_parameters`,
//! that works before SQL Server 2012, and one place that is left open does not spoil the others.
//!
//! A statement without such a value costs no probe.

mod built;
mod doubt;
mod probe;
mod sites;

use std::time::Instant;

pub use self::doubt::Access;
use self::doubt::{Doubt, Verdict};
use self::probe::{MAX_PROBED_PLACES, Place};
use self::sites::{Given, Group, Site, Sites};
use super::request::{self, Recoding};
use super::session::Session;
use super::wire::Argument;
use crate::encoding::Encoding;
use crate::error::{Error, Result};
use crate::query::{Value, parse_binary};

const BUILT_DATE_ADVICE: &str = "This login reads the text '2024-03-05' as 3 May in a datetime, and the statement \
    builds such a text. Use CAST(x AS date), DATEFROMPARTS or style 112, or put COLLATE DATABASE_DEFAULT after text.";

/// What one connection knows about how its server reads values.
#[derive(Default)]
pub struct ServerBehaviour {
    /// Asked when a statement first holds a date.
    pub reads_iso_dates: Option<bool>,
    /// Asked when a probe first meets no error.
    pub answers_probes: Option<bool>,
    pub recoding: Option<Recoding>,
    /// The database's code page, in which the server reads a literal without an N.
    pub code_page: Option<Encoding>,
}

/// A statement as it is sent.
#[derive(Default)]
pub struct Fitted {
    pub sql: String,
    pub arguments: Vec<Argument>,
    pub warnings: Vec<&'static str>,
}

/// Fits one statement, on the session that will run it.
pub struct Fitter<'a> {
    pub session: &'a mut Session,
    pub behaviour: &'a mut ServerBehaviour,
    pub sql: &'a str,
    pub values: &'a [Value],
    pub access: Access,
    pub deadline: Instant,
}

/// A doubt that a probe has settled.
#[derive(Clone, Copy)]
struct Wanted {
    doubt: Doubt,
    /// The type that the value meets.
    data_type: &'static str,
}

impl Fitter<'_> {
    pub async fn fit(mut self) -> Result<Fitted> {
        let mut fitted = Fitted::default();
        let mut verdicts = Vec::new();
        // For each value, the arguments that it has become. One placeholder used twice must stay one, for GROUP BY.
        let mut sent = vec![Vec::<usize>::new(); self.values.len()];
        let mut copied = 0;
        for site in Sites::new(self.sql, self.values.len()) {
            fitted.sql += &self.sql[copied..site.range.start];
            copied = site.range.end;
            let mut wanted = None;
            let mut takes_n = true;
            if let Some(doubt) = self.find_doubt(&site).await? {
                let verdict = self.decide(doubt, &site, &mut verdicts).await?;
                if let Verdict::Wants(data_type) = verdict {
                    wanted = Some(Wanted { doubt, data_type });
                } else if verdict == Verdict::Unknown
                    && let Some(advice) = doubt.advice()
                {
                    takes_n = doubt != Doubt::Separator;
                    fitted.warn(advice, self.access)?;
                }
            }
            let spelling = match (site.value, wanted) {
                (Given::Literal { text, .. }, None)
                    if takes_n && self.would_lose_letters(site.value) =>
                {
                    format!(" N'{text}'")
                }
                (Given::Literal { .. }, None) => self.sql[site.range].to_owned(),
                (Given::Literal { text, .. }, Some(wanted)) => self.fit_literal(text, wanted)?,
                (Given::Bound(_), Some(wanted)) if wanted.doubt == Doubt::Null => "NULL".to_owned(),
                (Given::Bound(index), _) => {
                    let argument = self.fit_argument(&self.values[index], wanted)?;
                    format!("@P{}", fitted.add(argument, &mut sent[index]) + 1)
                }
            };
            fitted.sql += &spelling;
        }
        fitted.sql += &self.sql[copied..];
        if self.may_misread_built_date(&fitted).await? {
            fitted.warn(BUILT_DATE_ADVICE, self.access)?;
        }
        Ok(fitted)
    }

    /// The server would turn 'Ayşe' into 'Ayse' under a Western collation, and find another row or none.
    fn would_lose_letters(&self, value: Given<'_>) -> bool {
        matches!(value, Given::Literal { text, is_national: false }
            if self.behaviour.code_page.is_some_and(|page| page.encode(text).is_err()))
    }

    /// Leaves out the doubts that this connection does not have.
    async fn find_doubt(&mut self, site: &Site<'_>) -> Result<Option<Doubt>> {
        Ok(match Doubt::of(site, self.values, self.access) {
            Some(Doubt::Date) if self.reads_iso_dates().await? => None,
            Some(Doubt::Letters) if self.behaviour.recoding.is_none() => {
                let needs_n = site.is_separator && self.would_lose_letters(site.value);
                needs_n.then_some(Doubt::Separator)
            }
            doubt => doubt,
        })
    }

    /// Finds what a site wants. `known` holds the verdicts of the places that have been probed.
    async fn decide(
        &mut self,
        doubt: Doubt,
        site: &Site<'_>,
        known: &mut Vec<(Place, Verdict)>,
    ) -> Result<Verdict> {
        // All of a write's NULLs are probed together, since a bare one suits any column.
        let group = if doubt == Doubt::Null {
            Group::default()
        } else {
            site.group
        };
        let place = Place { doubt, group };
        let probed = match known.iter().find(|(other, _)| *other == place) {
            Some((_, verdict)) => *verdict,
            None if doubt == Doubt::Hex && site.is_cast_to_binary => Verdict::Wants("varbinary"),
            // Next to other text it would clash with that, and not with the column.
            None if doubt == Doubt::Letters && !site.is_operand => Verdict::Unknown,
            None if known.len() == MAX_PROBED_PLACES => Verdict::Unknown,
            None => {
                let mut verdict = self.probe(place, None).await?;
                if verdict == Verdict::Repeated && doubt == Doubt::Date && !site.is_operand {
                    // The clash may then be that of an equal value elsewhere, so it is no reason to rewrite this one.
                    verdict = match self.probe(place, Some(site.value)).await? {
                        Verdict::Wants(_) => Verdict::Unknown,
                        other => other,
                    };
                }
                known.push((place, verdict));
                verdict
            }
        };
        Ok(match (doubt, probed, site.value) {
            // An integer column would store a decimal without its fraction, where it refuses the text.
            (Doubt::Decimal, Verdict::Wants(name), _)
                if self.access == Access::Write && name.ends_with("int") =>
            {
                Verdict::Fits
            }
            (_, Verdict::Wants(_), _) => probed,
            // Without an N, a literal is a varchar itself.
            (
                Doubt::Letters,
                _,
                Given::Literal {
                    is_national: false, ..
                },
            ) => Verdict::Wants("varchar"),
            (Doubt::Letters, _, _) => Verdict::Unknown,
            (Doubt::Date, _, _) if site.is_hidden => Verdict::Unknown,
            (Doubt::Hex, _, _) if site.isnull.is_some() => Verdict::Unknown,
            _ => probed,
        })
    }

    fn fit_literal(&self, text: &str, wanted: Wanted) -> Result<String> {
        Ok(match wanted.doubt {
            Doubt::Hex => format!(" {text} "),
            Doubt::Letters if wanted.is_unicode() => format!(" N'{text}'"),
            _ => format!("'{}'", self.fit_text(text, wanted)?),
        })
    }

    fn fit_argument(&self, value: &Value, wanted: Option<Wanted>) -> Result<Argument> {
        let Some(wanted) = wanted else {
            return request::bind(value);
        };
        let fitted = match (value, wanted.doubt) {
            (Value::Number(digits), _) if wanted.data_type == "real" => {
                let real = digits.parse::<f32>().ok();
                real.filter(|real| real.is_finite()).map(Argument::Real)
            }
            (Value::Number(digits), _) => request::parse_float(digits),
            (Value::Text(text), Doubt::Hex) => parse_binary(text).map(Argument::Binary),
            (Value::Text(text), Doubt::Decimal) => request::parse_number(text),
            (Value::Text(text), _) => Some(Argument::Text(self.fit_text(text, wanted)?)),
            _ => None,
        };
        fitted.map_or_else(|| request::bind(value), Ok)
    }

    fn fit_text(&self, text: &str, wanted: Wanted) -> Result<String> {
        match self.behaviour.recoding {
            Some(recoding) if wanted.doubt == Doubt::Letters && !wanted.is_unicode() => {
                recoding.apply(text)
            }
            _ => Ok(request::compact_date(text).unwrap_or_else(|| text.to_owned())),
        }
    }
}

impl Wanted {
    /// Whether a type of text is `nchar`, `nvarchar` or `ntext`.
    fn is_unicode(self) -> bool {
        self.data_type.starts_with('n')
    }
}

impl Fitted {
    fn warn(&mut self, advice: &'static str, access: Access) -> Result<()> {
        if access == Access::Write {
            return Err(Error::invalid(advice));
        }
        if !self.warnings.contains(&advice) {
            self.warnings.push(advice);
        }
        Ok(())
    }

    /// Gives the argument's index. `earlier` holds the indexes that the same value has had.
    fn add(&mut self, argument: Argument, earlier: &mut Vec<usize>) -> usize {
        if let Some(&index) = earlier
            .iter()
            .find(|&&index| self.arguments[index] == argument)
        {
            return index;
        }
        earlier.push(self.arguments.len());
        self.arguments.push(argument);
        self.arguments.len() - 1
    }
}
