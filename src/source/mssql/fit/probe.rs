//! Asks the server which type a value meets, by having it compile the statement with a stand-in.

use std::ops::ControlFlow::Continue;
use std::ops::Range;

use super::built::{Built, Likeness, find_built_dates};
use super::doubt::{Access, Doubt, Verdict};
use super::sites::{Given, Group, Sites};
use super::{Fitted, Fitter};
use crate::error::Result;
use crate::source::mssql::fault::ServerError;
use crate::source::mssql::request::{self, Purpose};
use crate::source::mssql::values::Datum;
use crate::source::mssql::wire::{Argument, Event, Request};

/// Each probe costs a round trip or two. The type of any further place is unknown.
pub const MAX_PROBED_PLACES: usize = 64;
/// Gives 2 if the login reads an ISO date as one.
const DATE_ORDER: &str = "SELECT MONTH(CONVERT(datetime, '2001-02-03'))";

/// Fails on a server that checks the types in a branch that is never taken. Only there can a probe be believed.
const SURE_CLASH: &str = "SELECT 1 WHERE GETDATE() = CAST(NULL AS uniqueidentifier)";

/// The values that one probe speaks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub doubt: Doubt,
    pub group: Group,
}

/// A part of a statement, and what a probe has there.
type Edit<'a> = (Range<usize>, &'a str);

impl Fitter<'_> {
    pub async fn reads_iso_dates(&mut self) -> Result<bool> {
        if self.behaviour.reads_iso_dates.is_none() {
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
            self.behaviour.reads_iso_dates = Some(is_february);
        }
        Ok(self.behaviour.reads_iso_dates == Some(true))
    }

    /// Tries each stand-in at a place. `repeated` is a value to replace wherever else it is no operand.
    pub async fn probe(&mut self, place: Place, repeated: Option<Given<'_>>) -> Result<Verdict> {
        let arguments = self
            .values
            .iter()
            .map(request::bind)
            .collect::<Result<Vec<_>>>()?;
        let mut verdict = Verdict::Fits;
        for stand_in in place.doubt.stand_ins(self.access) {
            let text = self.insert_stand_in(place, repeated, stand_in);
            verdict = self.compile(&text, &arguments, place.doubt).await?;
            if !matches!(verdict, Verdict::Fits | Verdict::Repeated) {
                break;
            }
        }
        Ok(verdict)
    }

    pub async fn may_misread_built_date(&mut self, fitted: &Fitted) -> Result<bool> {
        let places = find_built_dates(&fitted.sql);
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
            let text = cast_built_dates(&fitted.sql, &places, &|other| *other == place.range);
            let mut verdict = self.compile(&text, &fitted.arguments, Doubt::Date).await?;
            if verdict == Verdict::Repeated {
                let expression = &fitted.sql[place.range.clone()];
                let is_equal = |other: &Range<usize>| {
                    fitted.sql[other.clone()].eq_ignore_ascii_case(expression)
                };
                let text = cast_built_dates(&fitted.sql, &places, &is_equal);
                verdict = self.compile(&text, &fitted.arguments, Doubt::Date).await?;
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
        let rejection = self.fetch_rejection(sql, arguments).await?;
        if rejection.is_none() && self.behaviour.answers_probes.is_none() {
            let sure_clash = self.fetch_rejection(SURE_CLASH, &[]).await?;
            let verdict = Doubt::Date.judge(sure_clash.as_ref());
            self.behaviour.answers_probes = Some(verdict == Verdict::Wants("datetime"));
        }
        let is_believed = rejection.is_some() || self.behaviour.answers_probes == Some(true);
        Ok(if is_believed {
            doubt.judge(rejection.as_ref())
        } else {
            Verdict::Unknown
        })
    }

    /// The server compiles a whole batch before it runs any of it, so it checks a branch that is never taken.
    async fn fetch_rejection(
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
        let remarks = self
            .session
            .run(
                Purpose::Probe,
                request,
                &mut |_| Continue(()),
                self.deadline,
            )
            .await?;
        Ok(remarks.rejection)
    }

    fn insert_stand_in(&self, place: Place, repeated: Option<Given<'_>>, stand_in: &str) -> String {
        let probed = place.doubt;
        let stand_in = format!(" CAST(NULL AS {stand_in}) ");
        let mut edits: Vec<Edit<'_>> = Vec::new();
        for site in Sites::new(self.sql, self.values.len()) {
            let doubt = Doubt::of(&site, self.values, self.access);
            let is_probed = match probed {
                Doubt::Null => doubt == Some(probed),
                _ => {
                    site.group == place.group || (repeated == Some(site.value) && !site.is_operand)
                }
            };
            // These fail a write by themselves, and that error would be taken for the stand-in's.
            let is_in_the_way =
                self.access == Access::Write && matches!(doubt, Some(Doubt::Hex | Doubt::Null));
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
        apply_edits(self.sql, &edits)
    }
}

/// Casts the probed ones of `places`. The expression stays inside, since GROUP BY and ORDER BY refuse a constant.
fn cast_built_dates(
    sql: &str,
    places: &[Built],
    is_probed: &dyn Fn(&Range<usize>) -> bool,
) -> String {
    let mut edits = Vec::new();
    for Built { range: place, .. } in places {
        if is_probed(place) {
            edits.push((place.start..place.start, " CAST("));
            edits.push((place.end..place.end, " AS uniqueidentifier) "));
        }
    }
    apply_edits(sql, &edits)
}

/// Applies edits that are in order. Of two for the same text, the first counts.
fn apply_edits(sql: &str, edits: &[Edit<'_>]) -> String {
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
