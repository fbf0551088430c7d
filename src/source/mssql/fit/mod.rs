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
mod sites;

use std::ops::ControlFlow::Continue;
use std::ops::Range;
use std::time::Instant;

use self::built::{Built, Likeness};
use self::doubt::{Doubt, Verdict};
use self::sites::{Given, Site, Sites};
use super::request::{self, Purpose, Recoding};
use super::session::Session;
use super::values::Datum;
use super::wire::{Argument, Event, Request, ServerError};
use crate::encoding::Encoding;
use crate::error::{Error, Result};
use crate::query::{Value, hex_bytes};

/// Each costs a round trip or two. The type of any further place is unknown.
const MAX_PROBED_PLACES: usize = 64;
/// Gives 2 if the login reads an ISO date as one.
const DATE_ORDER: &str = "SELECT MONTH(CONVERT(datetime, '2001-02-03'))";

/// Fails on a server that checks the types in a branch that is never taken. Only there can a probe be believed.
const SURE_CLASH: &str = "SELECT 1 WHERE GETDATE() = CAST(NULL AS uniqueidentifier)";
const BUILT_DATE_ADVICE: &str = "This login reads the text '2024-03-05' as 3 May in a datetime, and the statement \
    builds such a text. Use CAST(x AS date), DATEFROMPARTS or style 112, or put COLLATE DATABASE_DEFAULT after text.";

/// What one connection knows about how its server reads values.
#[derive(Default)]
pub struct Habits {
    /// Asked when a statement first holds a date.
    pub reads_iso_dates: Option<bool>,
    /// Asked when a probe first meets no error.
    pub answers_probes: Option<bool>,
    pub recoding: Option<Recoding>,
    /// The database's, in which the server reads a literal without an N.
    pub code_page: Option<Encoding>,
}

/// A statement as it is sent.
#[derive(Default)]
pub struct Fitted {
    pub sql: String,
    pub arguments: Vec<Argument>,
    pub warnings: Vec<&'static str>,
}

pub struct Fitter<'a> {
    pub session: &'a mut Session,
    pub habits: &'a mut Habits,
    pub sql: &'a str,
    pub values: &'a [Value],
    /// A write is refused where a read gets a warning.
    pub is_write: bool,
    pub deadline: Instant,
}

/// The values that one probe speaks for.
type Place = (Doubt, (usize, usize));
/// A part of a statement, and what a probe has there.
type Edit<'a> = (Range<usize>, &'a str);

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
            if let Some(doubt) = self.doubt(&site).await? {
                match (
                    self.decide(doubt, &site, &mut verdicts).await?,
                    doubt.advice(),
                ) {
                    (Verdict::Wants(data_type), _) => wanted = Some((doubt, data_type)),
                    (Verdict::Unknown, Some(advice)) => {
                        takes_n = doubt != Doubt::Separator;
                        fitted.warn(advice, self.is_write)?;
                    }
                    _ => {}
                }
            }
            let spelling = match (site.value, wanted) {
                (Given::Literal { text, .. }, None)
                    if takes_n && self.would_lose_letters(site.value) =>
                {
                    format!(" N'{text}'")
                }
                (Given::Literal { .. }, None) => self.sql[site.range].to_owned(),
                (Given::Literal { text, .. }, Some(wanted)) => self.literal(text, wanted)?,
                (Given::Bound(_), Some((Doubt::Null, _))) => "NULL".to_owned(),
                (Given::Bound(index), _) => {
                    let argument = self.argument(&self.values[index], wanted)?;
                    format!("@P{}", fitted.add(argument, &mut sent[index]) + 1)
                }
            };
            fitted.sql += &spelling;
        }
        fitted.sql += &self.sql[copied..];
        if self.may_misread_built_date(&fitted).await? {
            fitted.warn(BUILT_DATE_ADVICE, self.is_write)?;
        }
        Ok(fitted)
    }

    /// The server would turn 'Ayşe' into 'Ayse' under a Western collation, and find another row or none.
    fn would_lose_letters(&self, value: Given<'_>) -> bool {
        matches!(value, Given::Literal { text, is_national: false }
            if self.habits.code_page.is_some_and(|page| page.encode(text).is_err()))
    }

    /// Leaves out the doubts that this connection does not have.
    async fn doubt(&mut self, site: &Site<'_>) -> Result<Option<Doubt>> {
        Ok(match Doubt::of(site, self.values, self.is_write) {
            Some(Doubt::Date) if self.reads_iso_dates().await? => None,
            Some(Doubt::Letters) if self.habits.recoding.is_none() => (site.is_separator
                && self.would_lose_letters(site.value))
            .then_some(Doubt::Separator),
            doubt => doubt,
        })
    }

    async fn reads_iso_dates(&mut self) -> Result<bool> {
        if self.habits.reads_iso_dates.is_none() {
            let mut is_february = false;
            let mut take = |event: Event<'_>| {
                is_february |= matches!(event, Event::Row([Datum::Integer(2)]));
                Continue(())
            };
            self.session
                .run(
                    Purpose::Probe,
                    Request::batch(DATE_ORDER),
                    &mut take,
                    self.deadline,
                )
                .await?;
            self.habits.reads_iso_dates = Some(is_february);
        }
        Ok(self.habits.reads_iso_dates == Some(true))
    }

    async fn decide(
        &mut self,
        doubt: Doubt,
        site: &Site<'_>,
        known: &mut Vec<(Place, Verdict)>,
    ) -> Result<Verdict> {
        // All of a write's NULLs are probed together, since a bare one suits any column.
        let place = (
            doubt,
            if doubt == Doubt::Null {
                (0, 0)
            } else {
                site.group
            },
        );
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
            (Doubt::Decimal, Verdict::Wants(name), _) if self.is_write && name.ends_with("int") => {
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

    /// `repeated` is a value to replace wherever else it is no operand.
    async fn probe(&mut self, place: Place, repeated: Option<Given<'_>>) -> Result<Verdict> {
        let arguments = self
            .values
            .iter()
            .map(request::argument)
            .collect::<Result<Vec<_>>>()?;
        let mut verdict = Verdict::Fits;
        for stand_in in place.0.stand_ins(self.is_write) {
            verdict = self
                .compile(
                    &self.probe_text(place, repeated, stand_in),
                    &arguments,
                    place.0,
                )
                .await?;
            if !matches!(verdict, Verdict::Fits | Verdict::Repeated) {
                break;
            }
        }
        Ok(verdict)
    }

    async fn may_misread_built_date(&mut self, fitted: &Fitted) -> Result<bool> {
        let places = built::built_dates(&fitted.sql);
        if places.is_empty() || self.reads_iso_dates().await? {
            return Ok(false);
        }
        if places
            .iter()
            .skip(MAX_PROBED_PLACES)
            .any(|place| place.likeness == Likeness::Sure)
        {
            return Ok(true);
        }
        // The server reports one clash only, so each place has a probe of its own.
        for place in places.iter().take(MAX_PROBED_PLACES) {
            let mut verdict = Verdict::Repeated;
            for with_equals in [false, true] {
                if verdict == Verdict::Repeated {
                    let text = built_probe_text(&fitted.sql, &places, &place.range, with_equals);
                    verdict = self.compile(&text, &fitted.arguments, Doubt::Date).await?;
                }
            }
            let is_open = verdict == Verdict::Unknown && place.likeness == Likeness::Sure;
            if is_open || matches!(verdict, Verdict::Wants("datetime" | "smalldatetime")) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn compile(
        &mut self,
        sql: &str,
        arguments: &[Argument],
        doubt: Doubt,
    ) -> Result<Verdict> {
        let rejection = self.rejection(sql, arguments).await?;
        if rejection.is_none() && self.habits.answers_probes.is_none() {
            let verdict = Doubt::Date.judge(self.rejection(SURE_CLASH, &[]).await?.as_ref());
            self.habits.answers_probes = Some(verdict == Verdict::Wants("datetime"));
        }
        let is_believed = rejection.is_some() || self.habits.answers_probes == Some(true);
        Ok(if is_believed {
            doubt.judge(rejection.as_ref())
        } else {
            Verdict::Unknown
        })
    }

    /// The server compiles a whole batch before it runs any of it, so it checks a branch that is never taken.
    async fn rejection(
        &mut self,
        sql: &str,
        arguments: &[Argument],
    ) -> Result<Option<ServerError>> {
        // The statement may end in a line comment, and MERGE needs the semicolon.
        let sql = format!("IF 1 = 0 BEGIN\n{sql}\n; END");
        let request = Request {
            sql: &sql,
            arguments,
            bytes_wanted: 0,
        };
        Ok(self
            .session
            .run(
                Purpose::Probe,
                request,
                &mut |_| Continue(()),
                self.deadline,
            )
            .await?
            .rejection)
    }

    fn probe_text(
        &self,
        (probed, group): Place,
        repeated: Option<Given<'_>>,
        stand_in: &str,
    ) -> String {
        let stand_in = format!(" CAST(NULL AS {stand_in}) ");
        let mut edits: Vec<Edit<'_>> = Vec::new();
        for site in Sites::new(self.sql, self.values.len()) {
            let doubt = Doubt::of(&site, self.values, self.is_write);
            let is_probed = match probed {
                Doubt::Null => doubt == Some(probed),
                _ => site.group == group || (repeated == Some(site.value) && !site.is_operand),
            };
            // These fail a write by themselves, and that error would be taken for the stand-in's.
            let is_in_the_way = self.is_write && matches!(doubt, Some(Doubt::Hex | Doubt::Null));
            if is_probed {
                // ISNULL would turn the stand-in into text, where COALESCE passes its type on.
                if let Some(name) = site.isnull.filter(|_| probed == Doubt::Date) {
                    let at = edits.partition_point(|(range, _)| range.start < name.start);
                    edits.insert(at, (name, "COALESCE"));
                }
                // An error about LIKE would not name the column's type.
                if let Some(like) = site.like.filter(|_| probed == Doubt::Letters) {
                    edits.push((like..site.range.start, "="));
                }
                edits.push((site.range, &stand_in));
            } else if is_in_the_way {
                edits.push((site.range, " NULL "));
            }
        }
        edited(self.sql, &edits)
    }

    fn literal(&self, text: &str, wanted: (Doubt, &str)) -> Result<String> {
        Ok(match wanted {
            (Doubt::Hex, _) => format!(" {text} "),
            (Doubt::Letters, data_type) if data_type.starts_with('n') => format!(" N'{text}'"),
            _ => format!("'{}'", self.fitted_text(text, wanted)?),
        })
    }

    fn argument(&self, value: &Value, wanted: Option<(Doubt, &str)>) -> Result<Argument> {
        let fitted = match (value, wanted) {
            (Value::Number(digits), Some((_, "real"))) => digits
                .parse()
                .ok()
                .filter(|real: &f32| real.is_finite())
                .map(Argument::Real),
            (Value::Number(digits), Some(_)) => digits
                .parse()
                .ok()
                .filter(|float: &f64| float.is_finite())
                .map(Argument::Float),
            (Value::Text(text), Some((Doubt::Hex, _))) => hex_bytes(text).map(Argument::Binary),
            (Value::Text(text), Some((Doubt::Decimal, _))) => request::number(text),
            (Value::Text(text), Some(wanted)) => {
                Some(Argument::Text(self.fitted_text(text, wanted)?))
            }
            _ => None,
        };
        fitted.map_or_else(|| request::argument(value), Ok)
    }

    fn fitted_text(&self, text: &str, (doubt, data_type): (Doubt, &str)) -> Result<String> {
        match self.habits.recoding {
            Some(recoding) if doubt == Doubt::Letters && !data_type.starts_with('n') => {
                recoding.apply(text)
            }
            _ => Ok(request::unseparated(text).unwrap_or_else(|| text.to_owned())),
        }
    }
}

/// The expression stays inside the cast, since GROUP BY and ORDER BY refuse a constant.
fn built_probe_text(
    sql: &str,
    places: &[Built],
    probed: &Range<usize>,
    with_equals: bool,
) -> String {
    let mut edits = Vec::new();
    for Built { range: place, .. } in places {
        if place == probed
            || (with_equals && sql[place.clone()].eq_ignore_ascii_case(&sql[probed.clone()]))
        {
            edits.push((place.start..place.start, " CAST("));
            edits.push((place.end..place.end, " AS uniqueidentifier) "));
        }
    }
    edited(sql, &edits)
}

/// The edits are in order. Of two for the same text, the first counts.
fn edited(sql: &str, edits: &[Edit<'_>]) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for (range, replacement) in edits {
        if let Some(before) = sql.get(copied..range.start) {
            text.extend([before, replacement]);
            copied = range.end;
        }
    }
    text + &sql[copied..]
}

impl Fitted {
    fn warn(&mut self, advice: &'static str, is_write: bool) -> Result<()> {
        if is_write {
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
