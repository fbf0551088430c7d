//! Writes a JSON value, an object or a vector as the JSON text of one cell, with every digit of its numbers.

use data_encoding::HEXLOWER;
use oracledb::{JsonValue, Vector, VectorData};

use super::spellings::{format_days, format_years, format_zoned};
use crate::rows::push_json_string;

pub fn write_json(out: &mut String, value: &JsonValue) {
    match value {
        JsonValue::Null => out.push_str("null"),
        JsonValue::Boolean(value) => out.push_str(&value.to_string()),
        JsonValue::Number(number) => out.push_str(&number.to_string()),
        JsonValue::BinaryFloat(value) => {
            write_float(out, (*value).into(), zmij::Buffer::new().format(*value))
        }
        JsonValue::BinaryDouble(value) => {
            write_float(out, *value, zmij::Buffer::new().format(*value))
        }
        JsonValue::String(text) => push_json_string(out, text),
        JsonValue::Timestamp(at) => push_json_string(out, &format_zoned(at)),
        JsonValue::IntervalDS(span) => push_json_string(out, &format_days(span)),
        JsonValue::IntervalYM(span) => push_json_string(out, &format_years(span)),
        JsonValue::Raw(bytes) | JsonValue::JsonId(bytes) => {
            out.push_str("\"0x");
            HEXLOWER.encode_append(bytes, out);
            out.push('"');
        }
        JsonValue::JsonArray(items) => write_list(out, ['[', ']'], items, write_json),
        JsonValue::JsonObject(members) => {
            // The crate loses their order.
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            write_list(out, ['{', '}'], &members, |out, (name, value)| {
                push_json_string(out, name);
                out.push(':');
                write_json(out, value);
            });
        }
        JsonValue::Vector(Vector::Dense(data)) => write_vector(out, data),
        // As Oracle writes it: dimensions, indices, values.
        JsonValue::Vector(Vector::Sparse(sparse)) => {
            out.push_str(&format!(
                "[{},{:?},",
                sparse.num_dimensions(),
                sparse.indices()
            ));
            write_vector(out, sparse.values());
            out.push(']');
        }
    }
}

fn write_vector(out: &mut String, data: &VectorData) {
    match data {
        VectorData::Float32(items) => {
            write_list(out, ['[', ']'], items, |out, item| {
                write_json(out, &JsonValue::BinaryFloat(*item))
            });
        }
        VectorData::Float64(items) => {
            write_list(out, ['[', ']'], items, |out, item| {
                write_json(out, &JsonValue::BinaryDouble(*item))
            });
        }
        VectorData::Int8(items) => out.push_str(&format!("{items:?}")),
        VectorData::Binary(items) => out.push_str(&format!("{items:?}")),
    }
}

fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: &[T],
    write: impl Fn(&mut String, &T),
) {
    out.push(open);
    for (position, item) in items.iter().enumerate() {
        out.extend((position > 0).then_some(','));
        write(out, item);
    }
    out.push(close);
}

fn write_float(out: &mut String, value: f64, shortest: &str) {
    if value.is_finite() {
        return out.push_str(shortest);
    }
    push_json_string(out, &shortest.replace("inf", "Infinity"));
}
