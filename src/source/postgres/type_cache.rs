//! Asks the server what is under the types that are not built in, such as domains and arrays.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::message::from_json;
use super::parameters::Parameter;
use super::session::{Description, Session};
use super::types::{Scalar, Type, built_in, oid};
use super::wire::Fault;
use crate::query::Value;

/// The types that one connection has looked up.
#[derive(Default)]
pub struct TypeCache(BTreeMap<u32, Type>);

/// Past this many, the cache starts again.
const MAX_CACHED: usize = 2048;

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

impl TypeCache {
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
            if self.find(*oid).is_none() && !unknown.contains(oid) {
                unknown.push(*oid);
            }
        }
        if unknown.is_empty() {
            return Ok(false);
        }
        let oids = unknown.into_iter().map(|oid| Value::Integer(oid.into()));
        let unknown = Value::List(oids.collect());
        let parameters = [Parameter::typed_text(&unknown)];
        session.parse(LOOK_UP, &parameters).await?;
        let mut keep = |row: &str| {
            let (asked, scalar_oid, arrays, delimiter, decimals, point) = from_json(row)?;
            let scalar = if scalar_oid == oid::MONEY {
                Scalar::Money { decimals, point }
            } else {
                built_in(scalar_oid).unwrap_or(Scalar::Text)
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
        self.find(oid).unwrap_or(Type::of(Scalar::Text))
    }

    fn find(&self, oid: u32) -> Option<Type> {
        built_in(oid)
            .map(Type::of)
            .or_else(|| self.0.get(&oid).copied())
    }
}
