//! LOGIN7: a fixed part, whose fields point to the values that follow it.

use crate::error::{Error, Result, Step};
use crate::source::mssql::packet::utf16;
use crate::source::mssql::settings::{Server, Settings, Tds};

pub const TDS_7_1: u32 = 0x7100_0001;
const TDS_7_4: u32 = 0x7400_0004;
const MAX_NAME_UNITS: usize = 128;

/// The size of the fixed part, which TDS 7.2 made longer.
const LEGACY_FIXED_BYTES: usize = 86;
const MODERN_FIXED_BYTES: usize = 94;

/// Bits of the four bytes of options, in the order of those bytes.
const DATABASE_MUST_OPEN: u8 = 0xe0;
const ODBC_DEFAULTS: u8 = 0x03;
const WINDOWS_LOGIN: u8 = 0x80;
const READ_ONLY_INTENT: u8 = 0x20;
const ANY_COLLATION: u8 = 0x08;
const HAS_FEATURES: u8 = 0x10;

/// Entries in a list of features.
const UTF_8_SUPPORT: u8 = 0x0a;
pub const END_OF_FEATURES: u8 = 0xff;

/// Encodes LOGIN7. If `sspi` is not empty, it takes the place of the user and password.
pub fn encode_login(settings: &Settings, server: &Server, sspi: &[u8]) -> Result<Vec<u8>> {
    let is_windows_login = !sspi.is_empty();
    let mut login = Login::new(settings.tds, settings.packet_size);
    let mut options = [DATABASE_MUST_OPEN, ODBC_DEFAULTS, 0, 0];
    let [_, login_options, type_options, later_options] = &mut options;
    if is_windows_login {
        *login_options |= WINDOWS_LOGIN;
    }
    if settings.read_only_intent {
        *type_options |= READ_ONLY_INTENT;
    }
    if settings.tds == Tds::Modern {
        *later_options |= ANY_COLLATION | HAS_FEATURES;
    }
    login.fixed.extend(options);
    // The time zone and locale.
    login.fixed.extend([0; 8]);

    login.add_text(&settings.workstation)?;
    if is_windows_login {
        login.add_text("")?;
        login.add_password("")?;
    } else {
        login.add_text(&settings.user)?;
        login.add_password(settings.password.reveal())?;
    }
    login.add_text(&settings.application_name)?;
    login.add_text(&match &server.instance {
        Some(instance) => format!("{}\\{instance}", server.host),
        None => server.host.clone(),
    })?;
    let features_pointer = login.next_offset();
    match settings.tds {
        Tds::Legacy => login.add_bytes(&[]),
        Tds::Modern => login.add_bytes(&[0; 4]),
    }
    // The client library.
    login.add_text("rowgate")?;
    login.add_text(&settings.language)?;
    login.add_text(&settings.database)?;
    // The network card's address.
    login.fixed.extend([0; 6]);
    login.add_bytes(sspi);
    // No file to attach, and no new password, for which TDS 7.1 has no field.
    login.add_bytes(&[]);
    login.add_bytes(&[]);

    let mut message = login.join();
    if settings.tds == Tds::Modern {
        write_length_at(&mut message, features_pointer);
        // Without this the server would convert the text of a UTF-8 collation. The entry has no data.
        message.extend([UTF_8_SUPPORT, 0, 0, 0, 0, END_OF_FEATURES]);
    }
    write_length_at(&mut message, 0);
    Ok(message)
}

/// A LOGIN7 message whose fields are being added in order.
struct Login {
    fixed: Vec<u8>,
    /// The size that `fixed` will have.
    fixed_bytes: usize,
    values: Vec<u8>,
}

impl Login {
    /// Starts a message with its six numbers. The first, its length, is filled in last.
    fn new(tds: Tds, packet_size: u32) -> Self {
        let (version, fixed_bytes) = match tds {
            Tds::Legacy => (TDS_7_1, LEGACY_FIXED_BYTES),
            Tds::Modern => (TDS_7_4, MODERN_FIXED_BYTES),
        };
        let numbers = [0, version, packet_size, 0, std::process::id(), 0];
        Self {
            fixed: numbers.into_iter().flat_map(u32::to_le_bytes).collect(),
            fixed_bytes,
            values: Vec::new(),
        }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        let bytes = utf16(text);
        let units = bytes.len() / 2;
        if units > MAX_NAME_UNITS {
            let problem =
                format!("SQL Server takes no name or password of over {MAX_NAME_UNITS} characters");
            return Err(Error::connect(Step::Config, problem));
        }
        self.add(&bytes, units);
        Ok(())
    }

    /// Adds text, scrambled as TDS asks. That hides it from nobody: only TLS does.
    fn add_password(&mut self, password: &str) -> Result<()> {
        let start = self.values.len();
        self.add_text(password)?;
        for byte in &mut self.values[start..] {
            *byte = byte.rotate_left(4) ^ 0xa5;
        }
        Ok(())
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        self.add(bytes, bytes.len());
    }

    fn add(&mut self, value: &[u8], length: usize) {
        self.fixed.extend((self.next_offset() as u16).to_le_bytes());
        self.fixed.extend((length as u16).to_le_bytes());
        self.values.extend_from_slice(value);
    }

    /// Where the next value will be in the message.
    fn next_offset(&self) -> usize {
        self.fixed_bytes + self.values.len()
    }

    fn join(mut self) -> Vec<u8> {
        self.fixed.resize(self.fixed_bytes, 0);
        self.fixed.extend(self.values);
        self.fixed
    }
}

/// Writes the length that `message` has so far into its four bytes at `offset`.
fn write_length_at(message: &mut [u8], offset: usize) {
    let length = message.len() as u32;
    message[offset..][..4].copy_from_slice(&length.to_le_bytes());
}
