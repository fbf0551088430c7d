//! An expression's comparison of a field with a bare value, in a form that an index can serve.
//!
//! The server uses an index only for `$and` and `$or` of plain comparisons with constants. Values sort by type
//! first, so that order is cut into one span for each [`Reading`], and each span is compared with its own constant.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, DateTime, RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::filter::{is_range, range_end};
use super::from_json::{self, every_reading, is_array, is_open, items, readings};
use super::reading::{self, Reading};
use crate::error::Result;

/// `field operator value`, whichever way round it was written.
pub struct Comparison<'a> {
    pub field: String,
    operator: &'static str,
    value: &'a RawValue,
}

impl<'a> Comparison<'a> {
    pub fn parse(json: &'a RawValue) -> Option<Self> {
        let [(operator, operands)] = <[_; 1]>::try_from(from_json::object(json)?).ok()?;
        let mirrors = [
            ("$eq", "$eq"),
            ("$gt", "$lt"),
            ("$gte", "$lte"),
            ("$lt", "$gt"),
            ("$lte", "$gte"),
        ];
        let (operator, mirrored) = mirrors.into_iter().find(|(name, _)| *name == operator)?;
        let [left, right] = is_array(operands).then(|| items(operands).ok())??[..] else {
            return None;
        };
        [(left, operator, right), (right, mirrored, left)]
            .into_iter()
            .find_map(|(field, operator, value)| {
                let field = reading::string(field).filter(|path| path.starts_with('$'))?;
                is_open(value).then_some(Self {
                    field,
                    operator,
                    value,
                })
            })
    }

    pub fn is_range(&self) -> bool {
        is_range(self.operator)
    }

    pub fn convert(self) -> Result<RawDocumentBuf> {
        if self.is_range() {
            return range(&self.field, std::slice::from_ref(&self));
        }
        let tests = every_reading([self.value])?
            .into_iter()
            .map(|value| test(&self.field, "$eq", value));
        Ok(rawdoc! { "$or": tests.collect::<Result<RawArrayBuf>>()? })
    }
}

/// All the ends stand together in each span, or the index would be read from one of them onwards.
pub fn range(field: &str, ends: &[Comparison<'_>]) -> Result<RawDocumentBuf> {
    let mut spans = vec![
        (Reading::Number, RawBson::MinKey),
        (Reading::AsWritten, "".into()),
        (
            Reading::Binary,
            Binary {
                subtype: BinarySubtype::Generic,
                bytes: Vec::new(),
            }
            .into(),
        ),
        (Reading::Id, ObjectId::from_bytes([0; 12]).into()),
        (Reading::Date, DateTime::MIN.into()),
    ];
    spans.retain(|(reading, _)| {
        *reading == Reading::AsWritten
            || ends.iter().any(|end| readings(end.value).contains(reading))
    });
    let mut choices = RawArrayBuf::new();
    for (index, (reading, least)) in spans.iter().enumerate() {
        let mut tests = RawArrayBuf::new();
        if index > 0 {
            tests.push(test(field, "$gte", least.clone())?);
        }
        if let Some((_, next)) = spans.get(index + 1) {
            tests.push(test(field, "$lt", next.clone())?);
        }
        for end in ends {
            tests.push(test(
                field,
                end.operator,
                range_end(end.operator, end.value, *reading)?,
            )?);
        }
        choices.push(rawdoc! { "$and": tests });
    }
    Ok(rawdoc! { "$or": choices })
}

fn test(field: &str, operator: &str, value: RawBson) -> Result<RawDocumentBuf> {
    let mut test = RawDocumentBuf::new();
    test.append(
        from_json::name(operator)?,
        RawArrayBuf::from_iter([field.into(), value]),
    );
    Ok(test)
}
