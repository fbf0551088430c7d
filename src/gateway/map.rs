//! Gets a source's map: from memory while the server's stamp says that it still holds, or else from a scan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::access::Access;
use super::map_memory::Edition;
use crate::catalog::joins::{ViewReader, link_tables};
use crate::catalog::{Mapper, Order, SchemaMap, Search};
use crate::error::{Kind, Result};
use crate::query::Language;
use crate::runtime;
use crate::source::schema::Survey;
use crate::source::{Connection, Job};

/// Maps are built one at a time to spare memory, but a slow server holds the others up for only this long.
const TURN_WAIT: Duration = Duration::from_secs(2);
const VIEW_TIME: Duration = Duration::from_millis(1500);

/// What is known of a source just now.
pub struct Known {
    pub survey: Survey,
    pub map: Arc<SchemaMap>,
}

/// Asks a connection about its server.
struct TakeSurvey(Survey);

impl Access<'_> {
    /// The map for a search. A small schema is cheap to read, so it is never taken from memory.
    pub async fn map_for(&self, search: &Arc<Search>) -> Result<Known> {
        let suits = |map: &SchemaMap| !map.is_small() && (map.is_whole() || search.is_empty());
        Box::pin(self.find_map(search, &suits)).await
    }

    /// The map of the whole schema, or of its fullest tables if it is too large.
    pub async fn recall_map(&self) -> Result<Known> {
        Box::pin(self.find_map(&Arc::default(), &|_| true)).await
    }

    /// The map that is remembered, if any. The server is not asked, so its schema may have changed since.
    pub(super) fn peek_at_map(&self) -> Option<Arc<SchemaMap>> {
        let process = &self.call.caller().gateway().process;
        process.maps.peek(self.policy.sight())
    }

    /// A server that will not tell of itself gives an empty survey.
    pub(super) async fn take_survey(&self) -> Result<Survey> {
        match self.run(TakeSurvey(Survey::default())).await {
            Ok(TakeSurvey(survey)) => Ok(survey),
            Err(error) if error.kind == Kind::Engine => Ok(Survey::default()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn find_edition(&self, survey: &Survey) -> Option<Edition> {
        let sight = self.policy.sight();
        survey.schema_stamp.map(|stamp| Edition { sight, stamp })
    }

    async fn find_map(
        &self,
        search: &Arc<Search>,
        suits: &dyn Fn(&SchemaMap) -> bool,
    ) -> Result<Known> {
        let mut survey = self.take_survey().await?;
        survey.explain.take_if(|_| !self.policy.allows_explain());
        let caller = self.call.caller();
        let process = &caller.gateway().process;
        let edition = self.find_edition(&survey);
        let recall = || process.maps.get(edition?).filter(|map| suits(map));
        let mut _turn = None;
        if recall().is_none() {
            let turn = process.whole_schemas.acquire(caller.name());
            _turn = runtime::until(self.briefly(TURN_WAIT).deadline, turn).await;
        }
        if let Some(map) = recall() {
            return Ok(Known { survey, map });
        }
        let read_at = Instant::now();
        let map = Arc::new(self.read_map(search.clone()).await?);
        if let Some(edition) = edition
            && (map.is_whole() || search.is_empty())
        {
            process.maps.put(edition, read_at, map.clone());
        }
        Ok(Known { survey, map })
    }

    async fn read_map(&self, search: Arc<Search>) -> Result<SchemaMap> {
        let choose = move |map: &SchemaMap| Order::new(map, &search).positions();
        let mapper = Mapper::new(self.style()?, self.notes(), Box::new(choose));
        let mut map = self.scan(mapper).await?.finish();
        if let Some(rules) = self.policy.rules() {
            map.choose_examples(&|query, map| rules.shows_example(query, map));
        }
        let mut views = None;
        if let Language::Sql(dialect) = self.policy.language()?
            && map.tables().any(|table| !table.is_table())
        {
            // The reader stops early by itself, since a scan that runs out of time gives nothing back.
            let reader = ViewReader::new(dialect, Instant::now() + VIEW_TIME / 2);
            views = self.briefly(VIEW_TIME).scan(reader).await.ok();
        }
        let is_small = map.is_small();
        let link = move || {
            link_tables(&mut map, views);
            map
        };
        Ok(if is_small {
            link()
        } else {
            smol::unblock(link).await
        })
    }
}

#[async_trait(?Send)]
impl Job for TakeSurvey {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        self.0 = connection.survey(deadline).await?;
        Ok(())
    }
}
