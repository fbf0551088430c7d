//! What rowgate and its SQLite helper say to each other. Both are the same binary, so the format is free to change.
//!
//! rowgate sends a [`Call`], and the helper answers with [`Reply`]s up to `Done`. Each message is its length in four
//! bytes, and then its value.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::Result;
use crate::query::{Clearance, Value};
use crate::source::Health;
use crate::source::schema::{Relation, Scan, Survey};

pub const LENGTH_BYTES: usize = 4;

/// One request to the helper.
#[derive(Serialize, Deserialize)]
pub struct Call<'a> {
    pub settings: Settings,
    pub time_left: Duration,
    #[serde(borrow)]
    pub work: Work<'a>,
}

/// The part of a source's config that the helper needs. It comes with every call.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// `None` for the demo database.
    pub file: Option<OsString>,
    pub temp_folder: Option<OsString>,
    /// The name of the encoding that text is stored in.
    pub encoding: String,
    pub max_row_bytes: usize,
    pub max_schema_bytes: usize,
}

/// What a call asks for.
#[derive(Serialize, Deserialize)]
pub enum Work<'a> {
    Read(#[serde(borrow)] Query<'a>),
    Relations(Scan),
    Survey,
    Inspect {
        may_spill: bool,
    },
    /// Leaves its transaction open for `Commit` or `RollBack`.
    Write(WriteRequest<'a>),
    Commit,
    RollBack,
    /// Undoes what a helper that ended during a write has left in the file.
    Recover,
}

/// A statement with its values, and how much of its result the answer can show.
#[derive(Serialize, Deserialize)]
pub struct Query<'a> {
    pub sql: &'a str,
    pub values: Cow<'a, [Value]>,
    /// `None` without access rules.
    pub clearance: Option<Cow<'a, Clearance>>,
    pub rows_wanted: usize,
    /// How much of each text or blob to send.
    pub bytes_wanted: usize,
}

impl Query<'_> {
    pub fn has_row_filter(&self) -> bool {
        let mut tables = self.clearance.iter().flat_map(|it| &it.tables);
        tables.any(|table| table.is_filtered)
    }
}

/// A write, and what the guard has learnt about it.
#[derive(Serialize, Deserialize)]
pub struct WriteRequest<'a> {
    #[serde(borrow)]
    pub query: Query<'a>,
    pub changes_schema: bool,
    pub is_bounded: bool,
}

/// One message from the helper: a part of the answer, a question, or the end of the call.
#[derive(Serialize, Deserialize)]
pub enum Reply<'a> {
    Columns(#[serde(borrow)] Vec<&'a str>),
    Row(Vec<Field<'a>>),
    Relation(Box<Relation>),
    Warning(&'a str),
    /// The file changed under the query, so its columns and rows so far do not count.
    StartsAgain,
    /// Asks whether to go on. rowgate answers with a `bool`.
    WantsMore,
    /// Asks for temporary space. rowgate answers with a `Result<()>`.
    NeedsSpace(SpaceRequest),
    Done {
        outcome: Result<Outcome>,
        /// The memory that the helper goes on holding for the schema.
        kept_schema_bytes: usize,
    },
}

/// One value of a row, in one of SQLite's five storage classes.
#[derive(Serialize, Deserialize)]
pub enum Field<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(#[serde(borrow)] Bytes<'a>),
    Blob(Bytes<'a>),
}

/// As much of a value as the answer can show.
#[derive(Serialize, Deserialize)]
pub struct Bytes<'a> {
    #[serde(serialize_with = "serialize_as_block")]
    pub start: &'a [u8],
    /// The length of the whole value.
    pub size: usize,
}

/// Asks whether temporary files may grow. All figures are bytes.
#[derive(Serialize, Deserialize)]
pub struct SpaceRequest {
    /// The size of the query's temporary files now.
    pub held: u64,
    /// How much they are about to grow.
    pub growth: u64,
    /// How much they are known to grow after that. This must fit too, but is not yet taken.
    pub later_growth: u64,
    /// What overwriting them has cost the disk since the last request.
    pub rewritten: u64,
    /// The free space of their disk.
    pub free: u64,
}

/// What a call gives beside its rows. A write fills the counts, an inspection `health`, and a survey `survey`.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub rows_affected: u64,
    pub indirect_rows: u64,
    pub health: Health,
    pub survey: Survey,
}

/// Where postcard writes. Its own `to_extend` copies a text one byte at a time in a build that is optimised for size.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[cfg_attr(size_first, optimize(speed))]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Appends a message to the buffer, with its length before it.
pub fn append(buffer: &mut Vec<u8>, message: &impl Serialize) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([0; LENGTH_BYTES]);
    postcard::serialize_with_flavor(message, Appender(buffer)).map_err(|_| malformed())?;
    let length = u32::try_from(buffer.len() - start - LENGTH_BYTES).map_err(|_| malformed())?;
    buffer[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// The length of the value that follows these bytes.
pub fn length(head: [u8; LENGTH_BYTES]) -> usize {
    u32::from_le_bytes(head) as usize
}

pub fn parse<'a, T: Deserialize<'a>>(value: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(value).map_err(|_| malformed())
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

/// serde would otherwise write a slice byte by byte.
fn serialize_as_block<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
