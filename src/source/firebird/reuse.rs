//! Keeps what one call did to an attachment from the next call.
//!
//! A rollback is not enough. Even a read can run a stored routine or a view that sets a session variable, changes the
//! role, or fills a temporary table in an autonomous transaction. Firebird 4's ALTER SESSION RESET is not used: it
//! runs the ON CONNECT triggers again, and one that logs logins would then write a row for each read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::time::Instant;

use super::cursor;
use super::session::{Access, Session};
use super::wire::STOP_TIME;
use crate::error::{Error, Kind, Result, Step};

/// The role and the session variables, which the server lists in the order of their names.
const STATE: &str = "
    SELECT CAST(CURRENT_ROLE AS VARCHAR(252) CHARACTER SET OCTETS),
      CAST(MON$VARIABLE_NAME AS VARCHAR(320) CHARACTER SET OCTETS),
      CAST(MON$VARIABLE_VALUE AS VARCHAR(32765) CHARACTER SET OCTETS)
    FROM RDB$DATABASE LEFT JOIN MON$CONTEXT_VARIABLES ON MON$ATTACHMENT_ID = CURRENT_CONNECTION";

/// When an attachment serves another call.
#[derive(Clone, Copy)]
pub enum Reuse {
    /// The session must still have this fingerprint, which it had when it was new.
    IfUnchanged(u64),
    /// The server does not show the session's state.
    Never,
}

impl Reuse {
    /// Must be given a session that has served no call yet.
    pub fn choose(session: &mut Session, deadline: Instant) -> Result<Self> {
        match take_fingerprint(session, deadline) {
            Ok(fingerprint) => Ok(Self::IfUnchanged(fingerprint)),
            Err(error) if error.kind == Kind::Engine => Ok(Self::Never),
            Err(error) => Err(Error::connect(Step::Open, error.message)),
        }
    }

    /// Ends a call, and says whether the attachment is as good as new.
    pub fn restore(self, session: &mut Session) -> bool {
        if !session.end_call() {
            return false;
        }
        match self {
            Self::IfUnchanged(original) => take_fingerprint(session, Instant::now() + STOP_TIME)
                .is_ok_and(|now| now == original),
            Self::Never => false,
        }
    }
}

/// A hash of the role, the session variables and the count of changed rows. The variables can take 32 MB.
fn take_fingerprint(session: &mut Session, deadline: Instant) -> Result<u64> {
    session.finish_by(deadline, |session| {
        // The call's own transaction will not do: it sees the monitoring tables as they were when it first read them.
        session.begin(Access::Read, deadline)?;
        let mut hasher = DefaultHasher::new();
        cursor::run_own(session, STATE, Vec::new(), &mut |row| {
            row.iter().for_each(|datum| datum.bytes().hash(&mut hasher));
            ControlFlow::Continue(())
        })?;
        session.roll_back()?;
        session.count_all_changes()?.hash(&mut hasher);
        Ok(hasher.finish())
    })
}
