//! An expression's comparison of a field with a bare value, in a form that an index can serve.
//!
//! The server uses an index only for `$and` and `$or` of plain comparisons with constants. Values sort by type
//! first, so that order is cut into one span for each [`Reading`], and each span is compared with its own constant.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, DateTime, RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::filter::{convert_range_end, is_range};
use super::from_json::{self, expand_readings, is_ambiguous, is_array, items, readings};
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
        if !is_array(operands) {
            return None;
        }
        let [left, right] = items(operands).ok()?[..] else {
            return None;
        };
        Self::new(left, operator, right).or_else(|| Self::new(right, mirrored, left))
    }

    /// Gives `None` unless `field` is a field's path, and `value` has several readings.
    fn new(field: &RawValue, operator: &'static str, value: &'a RawValue) -> Option<Self> {
        let field = reading::parse_string(field).filter(|path| path.starts_with('$'))?;
        is_ambiguous(value).then_some(Self {
            field,
            operator,
            value,
        })
    }

    pub fn is_range(&self) -> bool {
        is_range(self.operator)
    }

    pub fn convert(self) -> Result<RawDocumentBuf> {
        if self.is_range() {
            return convert_range(&self.field, std::slice::from_ref(&self));
        }
        let tests = expand_readings([self.value])?
            .into_iter()
            .map(|value| build_test(&self.field, "$eq", value));
        Ok(rawdoc! { "$or": tests.collect::<Result<RawArrayBuf>>()? })
    }
}

/// All the ends stand together in each span, or the index would be read from one of them onwards.
pub fn convert_range(field: &str, ends: &[Comparison<'_>]) -> Result<RawDocumentBuf> {
    // Each reading with the least value of its span, in the order in which the server sorts types.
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
            tests.push(build_test(field, "$gte", least.clone())?);
        }
        if let Some((_, next)) = spans.get(index + 1) {
            tests.push(build_test(field, "$lt", next.clone())?);
        }
        for end in ends {
            let value = convert_range_end(end.operator, end.value, *reading)?;
            tests.push(build_test(field, end.operator, value)?);
        }
        choices.push(rawdoc! { "$and": tests });
    }
    Ok(rawdoc! { "$or": choices })
}

fn build_test(field: &str, operator: &str, value: RawBson) -> Result<RawDocumentBuf> {
    let mut test = RawDocumentBuf::new();
    test.append(
        from_json::name(operator)?,
        RawArrayBuf::from_iter([field.into(), value]),
    );
    Ok(test)
}
