//! The numbers of the wire format, from [MS-TDS].

/// The kinds of message, which the first byte of a packet gives.
pub mod message {
    #[cfg(feature = "mssql2000")]
    pub const BATCH: u8 = 0x01;
    #[cfg(feature = "mssql2000")]
    pub const RPC: u8 = 0x03;
    pub const REPLY: u8 = 0x04;
    pub const ATTENTION: u8 = 0x06;
    pub const LOGIN: u8 = 0x10;
    #[cfg(feature = "ntlm")]
    pub const SSPI: u8 = 0x11;
    pub const PRELOGIN: u8 = 0x12;
}

/// The tokens that a reply is made of.
pub mod token {
    pub const OFFSET: u8 = 0x78;
    pub const RETURN_STATUS: u8 = 0x79;
    pub const COLUMNS: u8 = 0x81;
    /// The columns of a COMPUTE clause.
    pub const TOTAL_COLUMNS: u8 = 0x88;
    pub const TABLE_NAMES: u8 = 0xa4;
    pub const COLUMN_INFO: u8 = 0xa5;
    pub const ORDER: u8 = 0xa9;
    pub const ERROR: u8 = 0xaa;
    pub const INFO: u8 = 0xab;
    pub const RETURN_VALUE: u8 = 0xac;
    pub const LOGIN_ACK: u8 = 0xad;
    pub const FEATURES_ACK: u8 = 0xae;
    pub const ROW: u8 = 0xd1;
    /// A row that starts with a bitmap of its NULLs, and leaves those out.
    pub const SPARSE_ROW: u8 = 0xd2;
    /// A row of a COMPUTE clause.
    pub const TOTAL_ROW: u8 = 0xd3;
    pub const ENV_CHANGE: u8 = 0xe3;
    pub const SESSION_STATE: u8 = 0xe4;
    #[cfg(feature = "ntlm")]
    pub const SSPI: u8 = 0xed;
    pub const DONE: u8 = 0xfd;
    pub const DONE_PROC: u8 = 0xfe;
    pub const DONE_IN_PROC: u8 = 0xff;
}

/// The bits of a DONE token's status.
pub mod done {
    pub const MORE: usize = 0x01;
    pub const ERROR: usize = 0x02;
    pub const ATTENTION: usize = 0x20;
    pub const SERVER_ERROR: usize = 0x100;
}

/// The kinds of ENVCHANGE token.
pub mod env_change {
    pub const PACKET_SIZE: u8 = 4;
    pub const COLLATION: u8 = 7;
    pub const ROUTING: u8 = 20;
}

/// The codes of the types. A `NULLABLE_` type stands for every size of its family, and each value gives its own.
pub mod data_type {
    pub const NULL: u8 = 0x1f;
    pub const IMAGE: u8 = 0x22;
    pub const TEXT: u8 = 0x23;
    pub const GUID: u8 = 0x24;
    pub const NULLABLE_INTEGER: u8 = 0x26;
    pub const DATE: u8 = 0x28;
    pub const TIME: u8 = 0x29;
    pub const DATETIME2: u8 = 0x2a;
    pub const DATETIMEOFFSET: u8 = 0x2b;
    pub const TINYINT: u8 = 0x30;
    pub const BIT: u8 = 0x32;
    pub const SMALLINT: u8 = 0x34;
    pub const INT: u8 = 0x38;
    pub const SMALLDATETIME: u8 = 0x3a;
    pub const REAL: u8 = 0x3b;
    pub const MONEY: u8 = 0x3c;
    pub const DATETIME: u8 = 0x3d;
    pub const FLOAT: u8 = 0x3e;
    pub const VARIANT: u8 = 0x62;
    pub const NTEXT: u8 = 0x63;
    pub const NULLABLE_BIT: u8 = 0x68;
    pub const DECIMAL: u8 = 0x6a;
    pub const NUMERIC: u8 = 0x6c;
    pub const NULLABLE_FLOAT: u8 = 0x6d;
    pub const NULLABLE_MONEY: u8 = 0x6e;
    pub const NULLABLE_DATETIME: u8 = 0x6f;
    pub const SMALLMONEY: u8 = 0x7a;
    pub const BIGINT: u8 = 0x7f;
    pub const VARBINARY: u8 = 0xa5;
    pub const VARCHAR: u8 = 0xa7;
    pub const BINARY: u8 = 0xad;
    pub const CHAR: u8 = 0xaf;
    pub const NVARCHAR: u8 = 0xe7;
    pub const NCHAR: u8 = 0xef;
    pub const CLR: u8 = 0xf0;
    pub const XML: u8 = 0xf1;
}

/// In place of a length of two bytes: NULL for a value, and `max` for a type.
pub const NO_LENGTH: u16 = 0xffff;
