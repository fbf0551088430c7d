//! Which rule decodes each column and encodes each parameter.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::parameters::Parameter;
use super::session::{Description, Session, from_json};
use super::wire::Fault;
use crate::query::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    /// How many array types wrap the scalar. It passes 1 only through a domain over an array.
    pub arrays: u8,
    /// What parts the elements of an array: a comma, except for `box` and some extensions' types.
    pub delimiter: u8,
}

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

/// The types that one connection has looked up.
#[derive(Default)]
pub struct Types(BTreeMap<u32, Type>);

/// Past this many, the cache starts again.
const MAX_CACHED: usize = 2048;
const MONEY: u32 = 790;

/// Follows each type through domains and arrays to the scalar under them. Money's format comes along.
const LOOK_UP: &str = "WITH RECURSIVE walk(asked, reached, arrays, depth) AS (
      SELECT asked, asked, 0, 0 FROM unnest($1::oid[]) asked
    UNION ALL
      SELECT asked, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        arrays + (typtype <> 'd')::int, depth + 1
      FROM walk JOIN pg_catalog.pg_type t ON t.oid = reached
      WHERE typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc)
    SELECT DISTINCT ON (asked) json_build_array(asked::bigint, reached::bigint, arrays, ascii(typdelim::text),
      scale(0::money::numeric), ascii(coalesce(substring(0::money::text FROM '0([[:punct:]])0'), '.')))
    FROM walk JOIN pg_catalog.pg_type t ON t.oid = reached ORDER BY asked, depth DESC";

impl Types {
    /// Looks up the types not seen before. True if it did, which replaces the parsed statement.
    pub async fn learn(
        &mut self,
        session: &mut Session,
        statement: &Description,
    ) -> Result<bool, Fault> {
        if self.0.len() > MAX_CACHED {
            self.0.clear();
        }
        let columns = statement.fields.iter().map(|field| &field.type_oid);
        let mut unknown = Vec::new();
        for oid in columns.chain(&statement.parameter_oids) {
            if self.known(*oid).is_none() && !unknown.contains(oid) {
                unknown.push(*oid);
            }
        }
        if unknown.is_empty() {
            return Ok(false);
        }
        let unknown = Value::List(
            unknown
                .into_iter()
                .map(|oid| Value::Integer(oid.into()))
                .collect(),
        );
        let parameters = [Parameter::typed_text(&unknown)];
        session.parse(LOOK_UP, &parameters).await?;
        let mut keep = |row: &str| {
            let (asked, oid, arrays, delimiter, decimals, point) = from_json(row)?;
            let scalar = if oid == MONEY {
                Scalar::Money { decimals, point }
            } else {
                built_in(oid).unwrap_or(Scalar::Text)
            };
            self.0.insert(
                asked,
                Type {
                    scalar,
                    arrays,
                    delimiter,
                },
            );
            Ok(ControlFlow::Continue(()))
        };
        session.each_row(&parameters, &mut keep).await?;
        Ok(true)
    }

    pub fn get(&self, oid: u32) -> Type {
        self.known(oid).unwrap_or(Type::of(Scalar::Text))
    }

    fn known(&self, oid: u32) -> Option<Type> {
        built_in(oid)
            .map(Type::of)
            .or_else(|| self.0.get(&oid).copied())
    }
}

impl Type {
    pub fn of(scalar: Scalar) -> Self {
        Self {
            scalar,
            arrays: 0,
            delimiter: b',',
        }
    }
}

/// The types with a rule of their own, and the common ones without, by their fixed OIDs in `pg_type`.
fn built_in(oid: u32) -> Option<Scalar> {
    Some(match oid {
        16 => Scalar::Bool,
        17 => Scalar::Bytea,
        // int8, int2, int4, oid
        20 | 21 | 23 | 26 => Scalar::Integer,
        // json, jsonb
        114 | 3802 => Scalar::Json,
        700 => Scalar::Float32,
        701 => Scalar::Float64,
        // date, timestamp, timestamptz
        1082 | 1114 | 1184 => Scalar::Date,
        // time, timetz
        1083 | 1266 => Scalar::Time,
        1186 => Scalar::Interval,
        1700 => Scalar::Numeric,
        // "char", name, text, char, varchar, uuid
        18 | 19 | 25 | 1042 | 1043 | 2950 => Scalar::Text,
        _ => return None,
    })
}
