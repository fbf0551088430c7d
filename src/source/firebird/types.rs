//! Names a type as DDL would, from its entry in `RDB$FIELDS`.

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
            7 => self.integer("SMALLINT", 4),
            8 => self.integer("INTEGER", 9),
            16 => self.integer("BIGINT", 18),
            26 => self.integer("INT128", 38),
            14 => format!("CHAR({}){charset}", self.characters),
            37 | 40 => format!("VARCHAR({}){charset}", self.characters),
            261 => match self.sub_type {
                0 => "BLOB SUB_TYPE BINARY".into(),
                1 => format!("BLOB SUB_TYPE TEXT{charset}"),
                other => format!("BLOB SUB_TYPE {other}"),
            },
            10 => "FLOAT".into(),
            11 | 27 => "DOUBLE PRECISION".into(),
            12 => "DATE".into(),
            13 => "TIME".into(),
            35 => "TIMESTAMP".into(),
            23 => "BOOLEAN".into(),
            24 => "DECFLOAT(16)".into(),
            25 => "DECFLOAT(34)".into(),
            28 => "TIME WITH TIME ZONE".into(),
            29 => "TIMESTAMP WITH TIME ZONE".into(),
            other => format!("type {other}"),
        };
        if self.is_array { name + "[]" } else { name }
    }

    /// Decimals are stored as integers. A computed one has a scale but no recorded precision.
    fn integer(&self, name: &str, digits: i64) -> String {
        if self.scale == 0 && self.sub_type == 0 {
            return name.to_owned();
        }
        let word = if self.sub_type == 2 {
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
