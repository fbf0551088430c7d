//! Names a type as DDL would, from its entry in `RDB$FIELDS`.

/// The values of `RDB$FIELD_TYPE`.
mod code {
    pub const SMALLINT: i64 = 7;
    pub const INTEGER: i64 = 8;
    pub const FLOAT: i64 = 10;
    pub const D_FLOAT: i64 = 11;
    pub const DATE: i64 = 12;
    pub const TIME: i64 = 13;
    pub const CHAR: i64 = 14;
    pub const BIGINT: i64 = 16;
    pub const BOOLEAN: i64 = 23;
    pub const DECFLOAT_16: i64 = 24;
    pub const DECFLOAT_34: i64 = 25;
    pub const INT128: i64 = 26;
    pub const DOUBLE: i64 = 27;
    pub const ZONED_TIME: i64 = 28;
    pub const ZONED_TIMESTAMP: i64 = 29;
    pub const TIMESTAMP: i64 = 35;
    pub const VARCHAR: i64 = 37;
    pub const CSTRING: i64 = 40;
    pub const BLOB: i64 = 261;
}

// The values of `RDB$FIELD_SUB_TYPE`, whose meaning depends on the type.
const BINARY_BLOB: i64 = 0;
const TEXT_BLOB: i64 = 1;
const DECIMAL: i64 = 2;

/// The columns of `RDB$FIELDS` that make up a type's name.
pub struct FieldType {
    pub code: i64,
    pub sub_type: i64,
    /// Zero or less: a power of ten.
    pub scale: i64,
    pub precision: i64,
    pub characters: i64,
    pub charset: Option<String>,
    pub is_array: bool,
}

impl FieldType {
    pub fn name(&self) -> String {
        let charset = self
            .charset
            .as_ref()
            .map(|name| format!(" CHARACTER SET {name}"))
            .unwrap_or_default();
        let name = match self.code {
            code::SMALLINT => self.name_integer("SMALLINT", 4),
            code::INTEGER => self.name_integer("INTEGER", 9),
            code::BIGINT => self.name_integer("BIGINT", 18),
            code::INT128 => self.name_integer("INT128", 38),
            code::CHAR => format!("CHAR({}){charset}", self.characters),
            code::VARCHAR | code::CSTRING => format!("VARCHAR({}){charset}", self.characters),
            code::BLOB => match self.sub_type {
                BINARY_BLOB => "BLOB SUB_TYPE BINARY".into(),
                TEXT_BLOB => format!("BLOB SUB_TYPE TEXT{charset}"),
                other => format!("BLOB SUB_TYPE {other}"),
            },
            code::FLOAT => "FLOAT".into(),
            code::D_FLOAT | code::DOUBLE => "DOUBLE PRECISION".into(),
            code::DATE => "DATE".into(),
            code::TIME => "TIME".into(),
            code::TIMESTAMP => "TIMESTAMP".into(),
            code::BOOLEAN => "BOOLEAN".into(),
            code::DECFLOAT_16 => "DECFLOAT(16)".into(),
            code::DECFLOAT_34 => "DECFLOAT(34)".into(),
            code::ZONED_TIME => "TIME WITH TIME ZONE".into(),
            code::ZONED_TIMESTAMP => "TIMESTAMP WITH TIME ZONE".into(),
            other => format!("type {other}"),
        };
        if self.is_array { name + "[]" } else { name }
    }

    /// Decimals are stored as integers. A computed one has a scale but no recorded precision.
    fn name_integer(&self, name: &str, digits: i64) -> String {
        if self.scale == 0 && self.sub_type == 0 {
            return name.to_owned();
        }
        let word = if self.sub_type == DECIMAL {
            "DECIMAL"
        } else {
            "NUMERIC"
        };
        let precision = if self.precision > 0 {
            self.precision
        } else {
            digits
        };
        format!("{word}({precision},{})", self.scale.unsigned_abs())
    }
}
