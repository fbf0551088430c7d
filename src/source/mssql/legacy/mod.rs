//! TDS 7.1, the protocol of SQL Server 2000, which tiberius does not speak.

mod rpc;

use async_trait::async_trait;

use super::collation::Collation;
use super::packet::{frame_in, utf16};
use super::reader::{Reader, Token};
use super::wire::{Event, Fault, Request, Take, Wire};

/// Kinds of message.
const BATCH: u8 = 0x01;
const RPC: u8 = 0x03;

pub struct Legacy {
    /// The database's, which a text parameter has to state.
    pub collation: Collation,
    pub packet_bytes: usize,
}

#[async_trait(?Send)]
impl Wire for Legacy {
    async fn run(
        &mut self,
        request: Request<'_>,
        reader: &mut Reader<'_>,
        take: Take<'_>,
    ) -> Result<(), Fault> {
        let (kind, message) = match request.arguments {
            [] => (BATCH, utf16(request.sql)),
            arguments => (
                RPC,
                rpc::execute_sql(request.sql, arguments, self.collation),
            ),
        };
        reader
            .channel
            .send(&frame_in(self.packet_bytes, kind, &message))
            .await?;
        loop {
            let flow = match reader.next_token().await? {
                Token::Columns => take(Event::Columns(&reader.names())),
                Token::Row => {
                    let row = (0..reader.columns.len()).map(|at| reader.datum(at));
                    take(Event::Row(&row.collect::<Result<Vec<_>, _>>()?))
                }
                Token::Change(_) => continue,
                Token::End => return Ok(()),
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }
}
