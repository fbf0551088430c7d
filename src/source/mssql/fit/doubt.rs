//! The values whose meaning depends on the type that they meet, and how to tell that type from an error.

use super::sites::{Given, Site};
use crate::query::{Value, parse_binary};
use crate::source::mssql::fault::ServerError;
use crate::source::mssql::request;
use crate::source::mssql::wire::Argument;

/// The errors that say that two types do not go together. They name both, in every language.
const CLASHES: [u32; 4] = [206, 257, 402, 529];
/// The errors that say that an expression is no longer the same as in GROUP BY, or in ORDER BY as in the select list.
const MISMATCHES: [u32; 5] = [104, 145, 8120, 8121, 8127];
/// The errors that say nothing against text. A constant is converted, or refused as a key, only after its type has
/// passed. A string that no expression can replace is no value. A wrong name fails the statement itself too.
const UNRELATED: [u32; 18] = [
    164, 408, 241, 242, 245, 8114, 8169, 102, 156, 170, 137, 195, 207, 208, 209, 229, 230, 4104,
];

/// A kind of value that the server may misread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// '2024-03-05', which a `datetime` reads as the third of May under most languages.
    Date,
    /// '0xff00', as rowgate prints binary.
    Hex,
    /// "1.005", as rowgate prints a decimal. A column with fewer decimals would round it before comparing.
    Decimal,
    /// A number that would reach a `real` or a `float` through another type, and could miss it by a digit.
    Float,
    /// A bound NULL is `nvarchar`, which cannot be stored in a binary column.
    Null,
    /// Letters outside ASCII, which a `varchar` holds as other letters if the source has an `encoding`.
    Letters,
    /// A separator of STRING_AGG that needs an N to keep its letters, which the server refuses beside `varchar`.
    Separator,
}

/// Whether a statement reads or writes. A write is refused where a read gets a warning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// What a place turned out to want.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// One of [`Doubt::types`].
    Wants(&'static str),
    /// Nothing speaks against the value as it is.
    Fits,
    /// The expression is repeated elsewhere and must be changed there too. Its own operands did not clash.
    Repeated,
    Unknown,
}

impl Doubt {
    pub fn of(site: &Site<'_>, values: &[Value], access: Access) -> Option<Self> {
        let (text, is_bound) = match site.value {
            Given::Literal { text, .. } => (text, false),
            Given::Bound(index) => match &values[index] {
                Value::Text(text) => (text.as_str(), true),
                Value::Null => {
                    return (access == Access::Write && !site.needs_type).then_some(Self::Null);
                }
                Value::Number(digits) => {
                    // A decimal of up to 15 digits becomes a float in one exact division.
                    let is_rough = digits.contains(['e', 'E']) || digits.len() > 16;
                    return (is_rough && site.is_operand).then_some(Self::Float);
                }
                _ => return None,
            },
        };
        if !text.is_ascii() {
            Some(Self::Letters)
        } else if site.is_settled {
            None
        } else if request::compact_date(text).is_some() {
            // With a `T`, the form is the same under every language.
            (!text.contains('T')).then_some(Self::Date)
        } else if text.starts_with("0x") {
            parse_binary(text).map(|_| Self::Hex)
        } else {
            let is_decimal = is_bound && site.is_operand && text.contains('.');
            (is_decimal && matches!(request::parse_number(text), Some(Argument::Decimal { .. })))
                .then_some(Self::Decimal)
        }
    }

    /// The types to try in the value's place. Each clashes with [`Self::types`], and but for `image` not with text.
    pub fn stand_ins(self, access: Access) -> &'static [&'static str] {
        match self {
            Self::Date | Self::Decimal | Self::Float => &["uniqueidentifier"],
            // A float can be stored in a binary column, and text can be compared with one.
            Self::Hex if access == Access::Write => &["float", "nvarchar(1)"],
            Self::Hex => &["float"],
            Self::Null | Self::Separator => &["nvarchar(1)"],
            Self::Letters => &["image"],
        }
    }

    /// Reads the server's answer to a statement with a stand-in.
    pub fn judge(self, rejection: Option<&ServerError>) -> Verdict {
        match rejection {
            Some(error) if CLASHES.contains(&error.number) => {
                let mut words = error.message.split(|c: char| !c.is_ascii_alphanumeric());
                let named =
                    words.find_map(|word| self.types().split(' ').find(|name| *name == word));
                named.map_or(Verdict::Unknown, Verdict::Wants)
            }
            Some(error) if MISMATCHES.contains(&error.number) => Verdict::Repeated,
            Some(error) if !UNRELATED.contains(&error.number) => Verdict::Unknown,
            _ => Verdict::Fits,
        }
    }

    /// The types that matter to this value.
    fn types(self) -> &'static str {
        match self {
            Self::Date => "datetime smalldatetime date datetime2 datetimeoffset",
            Self::Hex | Self::Null => "binary varbinary image timestamp hierarchyid",
            Self::Decimal => "decimal numeric money smallmoney bigint int smallint tinyint",
            Self::Float => "real float",
            Self::Letters => "char varchar text nchar nvarchar ntext",
            Self::Separator => "nvarchar",
        }
    }

    /// What to tell the caller if the type stays unknown. The other values are then no worse than literals.
    pub fn advice(self) -> Option<&'static str> {
        match self {
            Self::Date => Some(
                "This login reads '2024-03-05' as 3 May in a datetime, and rowgate cannot tell if such a value \
                 becomes one here. Write a date as '20240305', or put COLLATE DATABASE_DEFAULT after text.",
            ),
            Self::Hex => Some(
                "rowgate cannot tell whether a value such as '0xff00' is binary or text here. Write CAST(:name AS \
                 varbinary(8000)), or put COLLATE DATABASE_DEFAULT after text.",
            ),
            Self::Letters => Some(
                "This source's `encoding` applies to varchar only, and rowgate cannot tell if a value with letters \
                 outside ASCII meets one. Let it stand alone after = or LIKE, or for varchar write '…' without N.",
            ),
            Self::Separator => Some(
                "The separator of STRING_AGG loses the letters that the database's code page lacks. Write \
                 STRING_AGG(CAST(x AS nvarchar(max)), N'…').",
            ),
            Self::Decimal | Self::Float | Self::Null => None,
        }
    }
}
