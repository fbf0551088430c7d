//! What lasts for the whole process, across reloads.

use std::cell::Cell;
use std::rc::Rc;

use super::audit::Writer;
use super::backlog::Backlog;
use super::cache::Cache;
use super::map_memory::MapMemory;
use super::metrics::Metrics;
use super::recent_hints::RecentHints;
use super::rule_memory::RuleMemory;
use crate::fair_semaphore::FairSemaphore;

/// The state that every config and every caller share.
pub struct Process {
    /// What the audit log says that calls came by.
    pub transport: &'static str,
    pub audit: Writer,
    pub cache: Cache,
    pub maps: MapMemory,
    pub rules: RuleMemory,
    pub hints: RecentHints,
    pub metrics: Metrics,
    /// The queue of all callers together.
    pub backlog: Rc<Backlog>,
    /// Lets one scan at a time keep a whole schema in memory.
    pub whole_schemas: Rc<FairSemaphore>,
    /// The number of writes announced so far.
    writes: Cell<u64>,
}

impl Process {
    /// The process has the room of `capacity` boxes for calls that wait.
    pub fn new(transport: &'static str, capacity: usize) -> Self {
        Self {
            transport,
            audit: Writer::default(),
            cache: Cache::default(),
            maps: MapMemory::default(),
            rules: RuleMemory::default(),
            hints: RecentHints::default(),
            metrics: Metrics::new(),
            backlog: Backlog::new(capacity),
            whole_schemas: FairSemaphore::new(1),
            writes: Cell::new(0),
        }
    }

    /// A new id that ties the two audit lines of one write together.
    pub fn next_write_id(&self) -> String {
        self.writes.update(|count| count + 1);
        format!("{}-{}", std::process::id(), self.writes.get())
    }
}
