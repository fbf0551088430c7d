//! Which rule decodes each column and encodes each parameter.

/// The fixed OIDs of built-in types, under their names in `pg_type`.
pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const MONEY: u32 = 790;
    pub const INT4_ARRAY: u32 = 1007;
    pub const INT8_ARRAY: u32 = 1016;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const NUMERIC_ARRAY: u32 = 1231;
    pub const TIMETZ: u32 = 1266;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
}

/// A scalar, or arrays of one. A domain counts as the type under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    /// How many array types wrap the scalar. It passes 1 only through a domain over an array.
    pub arrays: u8,
    /// What parts the elements of an array: a comma, except for `box` and some extensions' types.
    pub delimiter: u8,
}

/// The types that are read and written alike. Any type without a rule of its own is text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Integer,
    Numeric,
    /// With the number of decimals and the decimal point that `lc_monetary` gives it.
    Money {
        decimals: u8,
        point: u8,
    },
    Float32,
    Float64,
    /// A date, or a timestamp with or without a zone.
    Date,
    Time,
    Interval,
    Bytea,
    Json,
    Text,
}

impl Type {
    pub fn of(scalar: Scalar) -> Self {
        Self {
            scalar,
            arrays: 0,
            delimiter: b',',
        }
    }

    /// The type of this array's elements.
    pub fn element(self) -> Self {
        Self {
            arrays: self.arrays.saturating_sub(1),
            ..self
        }
    }
}

/// The types with a rule of their own, and the common ones without, by their fixed OIDs in `pg_type`.
pub fn built_in(type_oid: u32) -> Option<Scalar> {
    Some(match type_oid {
        oid::BOOL => Scalar::Bool,
        oid::BYTEA => Scalar::Bytea,
        oid::INT8 | oid::INT2 | oid::INT4 | oid::OID => Scalar::Integer,
        oid::JSON | oid::JSONB => Scalar::Json,
        oid::FLOAT4 => Scalar::Float32,
        oid::FLOAT8 => Scalar::Float64,
        oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ => Scalar::Date,
        oid::TIME | oid::TIMETZ => Scalar::Time,
        oid::INTERVAL => Scalar::Interval,
        oid::NUMERIC => Scalar::Numeric,
        oid::CHAR | oid::NAME | oid::TEXT | oid::BPCHAR | oid::VARCHAR | oid::UUID => Scalar::Text,
        _ => return None,
    })
}
