//! The numbers of the server's errors and warnings by which the driver decides.

pub const NO_SUCH_COLUMN: u16 = 1054;
pub const SYNTAX_ERROR: u16 = 1064;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub const INCORRECT_VALUE: u16 = 1292;
pub const SECURE_TRANSPORT_REQUIRED: u16 = 3159;

/// The server turned the account down.
///
/// A denied database (1044) is not among these: the password was right, and other sources may use it.
pub const REJECTED_LOGINS: [u16; 8] = [
    1045, // access denied
    1698, // access denied without a password
    1820, // the password must be changed
    1862, // the password has expired
    3118, // MySQL: the account is locked
    3955, // MySQL: too many failed logins
    4150, // MariaDB: too many failed logins
    4151, // MariaDB: the account is locked
];

/// The server closes the connection after these errors.
pub const DISCONNECTIONS: [u16; 3] = [
    1053, // the server is shutting down
    1927, // MariaDB: the connection was killed
    4031, // MySQL: the connection was idle for too long
];

/// Notes on how a query was planned, and on syntax that a later version will drop. They cast no doubt on an answer.
pub const HARMLESS: [u16; 8] = [
    1003, // the query as it was rewritten
    1249, // a SELECT was optimised away
    1276, // a name was resolved in an outer SELECT
    1287, // deprecated syntax
    1681, // deprecated syntax without a replacement
    3005, // old syntax was converted
    3719, // the alias utf8
    3720, // NATIONAL CHAR
];

/// The server left something out of an answer.
pub const LOSSES: [u16; 3] = [
    1260, // the end of a group_concat
    1301, // a value past max_allowed_packet
    1931, // the rows past a limit on recursion or on rows examined
];

/// The server used another value than the one that it was given.
pub const ALTERED_VALUES: [u16; 9] = [
    1048,            // a column cannot be NULL
    1263,            // NULL became the column's default
    1264,            // out of range
    1265,            // truncated
    INCORRECT_VALUE, // could not be read as its type
    1365,            // division by zero
    1366,            // incorrect for its column
    1406,            // too long for its column
    1411,            // incorrect for a function
];

/// These end with the number of a row.
pub const NAME_A_ROW: [u16; 7] = [1263, 1264, 1265, INCORRECT_VALUE, 1366, 1367, 1406];

/// These errors quote a remote table's connection string.
const BAD_CONNECTION_STRINGS: [u16; 3] = [
    1432,  // FEDERATED, when the table is created
    1433,  // FEDERATED, when it is used
    12501, // SPIDER
];

/// Replaces the message of an error or a warning that may quote a password.
pub fn hide_secrets(code: u16, message: &mut String) {
    if BAD_CONNECTION_STRINGS.contains(&code) {
        *message = "the connection string of a remote table is not valid".into();
    }
}
