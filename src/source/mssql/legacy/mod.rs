//! TDS 7.1, the protocol of SQL Server 2000, which tiberius does not speak.

mod rpc;

use async_trait::async_trait;

use super::collation::Collation;
use super::fault::Fault;
use super::packet::{frame_in, utf16};
use super::reader::{Reader, Token};
use super::tds::message::{BATCH, RPC};
use super::wire::{Event, Request, Take, Wire};

/// The [`Wire`] of TDS 7.1.
pub struct Legacy {
    /// The database's collation, which a text parameter has to state.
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
                rpc::encode_call(request.sql, arguments, self.collation),
            ),
        };
        let packets = frame_in(self.packet_bytes, kind, &message);
        reader.channel.send(&packets).await?;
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
