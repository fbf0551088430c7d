//! What the server says of a prepared statement: its kind, and the types of its columns and parameters.

use rsfbclient_core::ibase;

use super::charset::{self, OCTETS};
use super::response::{decode_metadata, info_items, info_number};
use crate::encoding::Encoding;
use crate::error::{Error, Result};

// The tags of the items that describe a statement, `isc_info_sql_*` in Firebird's sources.
const TRUNCATED: u8 = 2;
const COLUMNS: u8 = 4;
const PARAMETERS: u8 = 5;
const EACH_FIELD: u8 = 7;
const END_OF_FIELD: u8 = 8;
const TYPE: u8 = 11;
const SUB_TYPE: u8 = 12;
const SCALE: u8 = 13;
const LENGTH: u8 = 14;
const ALIAS: u8 = 19;
const STATEMENT_KIND: u8 = 21;

/// The items that a description is made from.
#[rustfmt::skip]
pub const REQUEST: &[u8] = &[
    STATEMENT_KIND,
    COLUMNS, EACH_FIELD, TYPE, SUB_TYPE, SCALE, LENGTH, ALIAS, END_OF_FIELD,
    PARAMETERS, EACH_FIELD, TYPE, SUB_TYPE, SCALE, LENGTH, END_OF_FIELD,
];

/// A prepared statement, as the server describes it.
#[derive(Default)]
pub struct Description {
    kind: u32,
    pub columns: Vec<Column>,
    pub parameters: Vec<Type>,
}

/// A column of a result.
pub struct Column {
    pub name: String,
    pub data_type: Type,
}

/// The type of a column or a parameter, in as much detail as reading and binding need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Boolean,
    /// An integer of this many bytes, which stands for a decimal if it has digits after the point.
    Exact {
        bytes: usize,
        decimals: u8,
    },
    Float,
    Double,
    DecFloat,
    Date,
    Time {
        is_zoned: bool,
    },
    Timestamp {
        is_zoned: bool,
    },
    Text {
        bytes: u16,
        charset: u8,
        is_padded: bool,
    },
    Blob(Content),
    /// The type of the parameter in `? IS NULL`.
    Null,
    /// An array, or a type of some later version.
    Unsupported,
}

/// What a BLOB holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Text,
    Binary,
}

/// The items of one column or parameter.
#[derive(Default)]
struct Field {
    name: String,
    code: u32,
    sub_type: u16,
    scale: i8,
    length: u16,
}

impl Description {
    pub fn parse(data: &[u8], encoding: Encoding) -> Result<Self> {
        let mut description = Self::default();
        let mut section = COLUMNS;
        let mut field = Field::default();
        for (tag, value) in info_items(data, &[TRUNCATED, COLUMNS, PARAMETERS, END_OF_FIELD]) {
            let number = info_number(value);
            match tag {
                TRUNCATED => {
                    return Err(Error::engine(
                        "the statement has too many columns or parameters; ask for fewer at a time",
                    ));
                }
                STATEMENT_KIND => description.kind = number as u32,
                COLUMNS | PARAMETERS => section = tag,
                // The lowest bit says whether it can be NULL.
                TYPE => field.code = number as u32 & !1,
                SUB_TYPE => field.sub_type = number as u16,
                SCALE => field.scale = number as i8,
                LENGTH => field.length = number as u16,
                ALIAS => field.name = decode_metadata(value, encoding),
                END_OF_FIELD if section == PARAMETERS => {
                    description.parameters.push(field.data_type())
                }
                END_OF_FIELD => {
                    description.columns.push(Column {
                        name: field.name.clone(),
                        data_type: field.data_type(),
                    });
                }
                _ => {}
            }
        }
        Ok(description)
    }

    pub fn is_select(&self) -> bool {
        self.kind == ibase::isc_info_sql_stmt_select
    }

    /// Whether its rows are fetched. Any other statement with columns gives one row when it runs.
    pub fn has_cursor(&self) -> bool {
        self.is_select() || self.kind == ibase::isc_info_sql_stmt_select_for_upd
    }
}

impl Type {
    pub fn is_binary(self) -> bool {
        matches!(
            self,
            Self::Text {
                charset: OCTETS,
                ..
            } | Self::Blob(Content::Binary)
        )
    }

    /// The declared length of a text, and 0 for any other type.
    pub fn characters(self) -> usize {
        match self {
            Self::Text { bytes, charset, .. } => {
                usize::from(bytes) / charset::character_bytes(charset)
            }
            _ => 0,
        }
    }
}

impl Field {
    fn data_type(&self) -> Type {
        // Firebird 4 added these types. Each zoned one has a second form, with its offset worked out.
        const ZONED_TIMESTAMPS: [u32; 2] = [32754, 32748];
        const ZONED_TIMES: [u32; 2] = [32756, 32750];
        const DECFLOATS: [u32; 2] = [32760, 32762];
        const TEXT_BLOB: u16 = 1;
        match self.code {
            ibase::SQL_BOOLEAN => Type::Boolean,
            ibase::SQL_SHORT | ibase::SQL_LONG | ibase::SQL_INT64 | ibase::SQL_INT128 => {
                Type::Exact {
                    bytes: self.length.into(),
                    decimals: self.scale.unsigned_abs(),
                }
            }
            ibase::SQL_FLOAT => Type::Float,
            ibase::SQL_DOUBLE | ibase::SQL_D_FLOAT => Type::Double,
            ibase::SQL_TYPE_DATE => Type::Date,
            ibase::SQL_TYPE_TIME => Type::Time { is_zoned: false },
            ibase::SQL_TIMESTAMP => Type::Timestamp { is_zoned: false },
            // The subtype of a text holds its character set, and above that its collation.
            ibase::SQL_TEXT | ibase::SQL_VARYING => Type::Text {
                bytes: self.length,
                charset: self.sub_type as u8,
                is_padded: self.code == ibase::SQL_TEXT,
            },
            // A BLOB has its character set in place of a scale.
            ibase::SQL_BLOB
                if self.sub_type == TEXT_BLOB && self.scale.cast_unsigned() != OCTETS =>
            {
                Type::Blob(Content::Text)
            }
            ibase::SQL_BLOB => Type::Blob(Content::Binary),
            ibase::SQL_NULL => Type::Null,
            code if ZONED_TIMESTAMPS.contains(&code) => Type::Timestamp { is_zoned: true },
            code if ZONED_TIMES.contains(&code) => Type::Time { is_zoned: true },
            code if DECFLOATS.contains(&code) => Type::DecFloat,
            _ => Type::Unsupported,
        }
    }
}
