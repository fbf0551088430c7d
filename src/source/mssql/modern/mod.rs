//! TDS 7.2 and later, through tiberius.
//!
//! The crate writes the requests, follows the transaction, and decodes numbers, dates and times. It is built
//! without TLS and never sees a credential: its own handshake goes nowhere, and gets a made-up answer.

mod adapter;

use std::borrow::Cow;

use async_trait::async_trait;
use smol::future;
use smol::stream::StreamExt;
use tiberius::error::Error;
use tiberius::numeric::Numeric;
use tiberius::time::{DateTime2, Time};
use tiberius::{Client, ColumnData, Config, EncryptionLevel, QueryItem, ToSql};

use self::adapter::{Adapter, ENDING, is_relabelled};
use super::fault::Fault;
use super::link;
use super::reader::Reader;
use super::settings::Tds;
use super::values::{Datum, Moment};
use super::wire::{Argument, Event, Request, Take, Wire};

/// The [`Wire`] of TDS 7.2 and later.
pub struct Modern {
    client: Client<Adapter>,
    adapter: Adapter,
    /// Whether the crate still expects the end of its last answer.
    is_answer_open: bool,
}

impl Modern {
    /// `packet_bytes` is the size that the real login settled on.
    pub async fn new(packet_bytes: usize) -> Option<Self> {
        let mut config = Config::new();
        config.encryption(EncryptionLevel::NotSupported);
        // The caller keeps time; the crate's timers would start a thread.
        config.handshake_timeout(None);
        config.command_timeout(None);
        let adapter = Adapter::default();
        adapter.end_message(&link::encode_prelogin(
            Tds::Modern,
            link::ENCRYPTION_NOT_SUPPORTED,
        ));
        adapter.end_message(
            &[
                &adapter::encode_packet_size_change(packet_bytes)[..],
                &ENDING,
            ]
            .concat(),
        );
        let client = future::poll_once(Client::connect(config, adapter.clone()))
            .await?
            .ok()?;
        adapter.take_unsent();
        Some(Self {
            client,
            adapter,
            is_answer_open: false,
        })
    }
}

#[async_trait(?Send)]
impl Wire for Modern {
    async fn run(
        &mut self,
        request: Request<'_>,
        reader: &mut Reader<'_>,
        take: Take<'_>,
    ) -> Result<(), Fault> {
        let Self {
            client,
            adapter,
            is_answer_open,
        } = self;
        if std::mem::replace(is_answer_open, true) {
            // Before any request the crate skips to the end of the last answer, which the channel is past.
            adapter.end_message(&ENDING);
        }
        let bound: Vec<_> = request
            .arguments
            .iter()
            .map(|argument| argument as &dyn ToSql)
            .collect();
        let query = async {
            match request.arguments {
                [] => client.simple_query(request.sql).await,
                _ => client.query(request.sql, &bound).await,
            }
        };
        let mut items = adapter.drive(reader, query).await??;
        while let Some(item) = adapter.drive(reader, items.try_next()).await?? {
            let flow = match &item {
                QueryItem::Metadata(_) => take(Event::Columns(&reader.names())),
                QueryItem::Row(row) => {
                    let mut values = Vec::with_capacity(row.len());
                    let cells = reader.columns.iter().zip(row.cells());
                    for (at, (column, (_, data))) in cells.enumerate() {
                        values.push(if is_relabelled(column) {
                            reader.datum(at)?
                        } else {
                            to_datum(data)
                        });
                    }
                    take(Event::Row(&values))
                }
            };
            if flow.is_break() {
                return Ok(());
            }
        }
        *is_answer_open = false;
        Ok(())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl ToSql for Argument {
    fn to_sql(&self) -> ColumnData<'_> {
        match *self {
            Self::Null => ColumnData::String(None),
            Self::Bool(value) => ColumnData::Bit(Some(value)),
            // Many functions, such as DATEADD, want an int.
            Self::Integer(value) => match i32::try_from(value) {
                Ok(small) => ColumnData::I32(Some(small)),
                Err(_) => ColumnData::I64(Some(value)),
            },
            Self::Decimal { units, scale } => {
                ColumnData::Numeric(Some(Numeric::new_with_scale(units, scale)))
            }
            Self::Real(value) => ColumnData::F32(Some(value)),
            Self::Float(value) => ColumnData::F64(Some(value)),
            Self::Text(ref text) => ColumnData::String(Some(Cow::Borrowed(text))),
            Self::Binary(ref bytes) => ColumnData::Binary(Some(Cow::Borrowed(bytes))),
        }
    }
}

fn to_datum(data: &ColumnData<'_>) -> Datum<'static> {
    let time = |time: Time| Moment {
        ticks: Some(Moment::ticks(time.increments(), time.scale())),
        ..Moment::default()
    };
    let date_and_time = |at: DateTime2| Moment {
        days: Some(at.date().days().into()),
        ..time(at.time())
    };
    match *data {
        ColumnData::Bit(Some(value)) => Datum::Bool(value),
        ColumnData::U8(Some(value)) => Datum::Integer(value.into()),
        ColumnData::I16(Some(value)) => Datum::Integer(value.into()),
        ColumnData::I32(Some(value)) => Datum::Integer(value.into()),
        ColumnData::I64(Some(value)) => Datum::Integer(value),
        ColumnData::F32(Some(value)) => Datum::Float32(value),
        ColumnData::F64(Some(value)) => Datum::Float64(value),
        ColumnData::Numeric(Some(value)) => Datum::Decimal {
            units: value.value(),
            scale: value.scale(),
        },
        ColumnData::Guid(Some(guid)) => Datum::Guid(guid.as_u128()),
        ColumnData::DateTime(Some(at)) => {
            Datum::Moment(Moment::datetime(at.days(), at.seconds_fragments()))
        }
        ColumnData::SmallDateTime(Some(at)) => {
            Datum::Moment(Moment::smalldatetime(at.days(), at.seconds_fragments()))
        }
        ColumnData::Date(Some(date)) => Datum::Moment(Moment {
            days: Some(date.days().into()),
            ..Moment::default()
        }),
        ColumnData::Time(Some(at)) => Datum::Moment(time(at)),
        ColumnData::DateTime2(Some(at)) => Datum::Moment(date_and_time(at)),
        ColumnData::DateTimeOffset(Some(at)) => Datum::Moment(Moment {
            offset_minutes: Some(at.offset()),
            ..date_and_time(at.datetime2())
        }),
        _ => Datum::Null,
    }
}
