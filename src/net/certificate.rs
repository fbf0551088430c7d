//! Reads the few fields of an X.509 certificate (RFC 5280) that webpki keeps to itself or will not read.

use std::fmt;
use std::time::Duration;

use futures_rustls::rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime, alg_id};
use ring::digest;

use crate::calendar;

pub struct Certificate<'a> {
    pub der: &'a [u8],
    pub is_version_1: bool,
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
    pub not_before: UnixTime,
    pub not_after: UnixTime,
    /// The whole SubjectPublicKeyInfo.
    pub key_info: &'a [u8],
    pub extensions: Extensions<'a>,
    signed: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
    key_algorithm: &'a [u8],
    key: &'a [u8],
}

#[derive(Default)]
pub struct Extensions<'a> {
    pub dns_names: Vec<&'a [u8]>,
    pub addresses: Vec<&'a [u8]>,
    pub is_authority: bool,
    /// How many more authorities may stand between this one and a server.
    pub path_length: Option<usize>,
    /// Its key usage leaves out signing certificates.
    pub cannot_sign: bool,
    /// It has name constraints, an unknown critical extension, or purposes that leave out TLS servers.
    pub is_restricted: bool,
}

/// A moment, shown in UTC to the minute.
pub struct Date(u64);

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const UTC_TIME: u8 = 0x17;
const SEQUENCE: u8 = 0x30;
const DAY: u64 = 86_400;

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let mut outer = Der(der).enter(SEQUENCE)?;
        let signed = outer.whole(SEQUENCE)?;
        let mut body = Der(signed).enter(SEQUENCE)?;
        let is_version_1 = body.value(0xa0).is_none();
        body.value(INTEGER)?;
        let signature_algorithm = body.value(SEQUENCE)?;
        let issuer = body.value(SEQUENCE)?;
        let mut validity = body.enter(SEQUENCE)?;
        let subject = body.value(SEQUENCE)?;
        let key_info = body.whole(SEQUENCE)?;
        let mut key = Der(key_info).enter(SEQUENCE)?;
        let extensions = match body.find(|(tag, _)| *tag == 0xa3) {
            Some((_, list)) => Extensions::parse(Der(list).enter(SEQUENCE)?)?,
            None => Extensions::default(),
        };
        outer.value(SEQUENCE)?;
        Some(Self {
            der,
            is_version_1,
            issuer,
            subject,
            not_before: time(validity.next()?)?,
            not_after: time(validity.next()?)?,
            key_info,
            extensions,
            signed,
            signature_algorithm,
            signature: outer.value(BITS)?.strip_prefix(&[0])?,
            key_algorithm: key.value(SEQUENCE)?,
            key: key.value(BITS)?.strip_prefix(&[0])?,
        })
    }

    pub fn common_name(&self) -> Option<&'a [u8]> {
        Der(self.subject)
            .flat_map(|(_, set)| Der(set))
            .find_map(|(_, attribute)| {
                let mut attribute = Der(attribute);
                (attribute.value(OID)? == [0x55, 4, 3]).then_some(attribute.next()?.1)
            })
    }

    /// Whether this certificate's key made `signature`, by `algorithm`.
    pub fn verifies(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        text: &[u8],
        signature: &[u8],
    ) -> bool {
        *algorithm.public_key_alg_id() == *self.key_algorithm
            && algorithm
                .verify_signature(self.key, text, signature)
                .is_ok()
    }

    /// Under 2,048 bits.
    pub fn has_short_rsa_key(&self) -> bool {
        *self.key_algorithm == *alg_id::RSA_ENCRYPTION && self.key.len() < 2048 / 8
    }

    /// Version 1 cannot say that it is an authority, so there a self-issued certificate counts as one.
    pub fn may_sign(&self) -> bool {
        let is_authority =
            self.extensions.is_authority || (self.is_version_1 && self.issuer == self.subject);
        is_authority && !self.extensions.cannot_sign
    }

    pub fn issued(
        &self,
        child: &Certificate<'_>,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        self.subject == child.issuer
            && algorithms.iter().any(|algorithm| {
                *algorithm.signature_alg_id() == *child.signature_algorithm
                    && self.verifies(*algorithm, child.signed, child.signature)
            })
    }

    /// The certificate's hash by its own signature's function, with SHA-256 in place of MD5 and SHA-1.
    pub fn end_point_hash(&self) -> Option<Vec<u8>> {
        let oid = Der(self.signature_algorithm).value(OID)?;
        let rsa = oid.strip_prefix(b"\x2a\x86\x48\x86\xf7\x0d\x01\x01");
        let ecdsa = oid.strip_prefix(b"\x2a\x86\x48\xce\x3d\x04");
        let function = match (rsa, ecdsa) {
            (Some([4 | 5 | 11]), _) | (_, Some([1] | [3, 2])) => &digest::SHA256,
            (Some([12]), _) | (_, Some([3, 3])) => &digest::SHA384,
            (Some([13]), _) | (_, Some([3, 4])) => &digest::SHA512,
            _ => return None,
        };
        Some(digest::digest(function, self.der).as_ref().to_vec())
    }
}

impl<'a> Extensions<'a> {
    fn parse(list: Der<'a>) -> Option<Self> {
        const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
        let mut found = Self::default();
        for (_, extension) in list {
            let mut extension = Der(extension);
            let oid = extension.value(OID)?;
            let is_critical = extension.flag();
            let mut value = extension.enter(OCTETS)?;
            match oid {
                [0x55, 0x1d, 15] => found.cannot_sign = value.value(BITS)?.get(1)? & 0x04 == 0,
                [0x55, 0x1d, 17] => {
                    for (tag, name) in value.enter(SEQUENCE)? {
                        match tag {
                            0x82 => found.dns_names.push(name),
                            0x87 => found.addresses.push(name),
                            _ => {}
                        }
                    }
                }
                [0x55, 0x1d, 19] => {
                    let mut constraints = value.enter(SEQUENCE)?;
                    found.is_authority = constraints.flag();
                    found.path_length = constraints
                        .value(INTEGER)
                        .and_then(|n| Some((*n.last()?).into()));
                }
                [0x55, 0x1d, 30] => found.is_restricted = true,
                [0x55, 0x1d, 37] => {
                    found.is_restricted |= !value
                        .enter(SEQUENCE)?
                        .any(|(_, purpose)| purpose == SERVER_AUTH);
                }
                _ => found.is_restricted |= is_critical,
            }
        }
        Some(found)
    }
}

impl Date {
    pub fn of(time: UnixTime) -> Self {
        Self(time.as_secs())
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calendar::Date { year, month, day } = calendar::Date::from_days((self.0 / DAY) as i64);
        let minutes = self.0 % DAY / 60;
        write!(
            f,
            "{year}-{month:02}-{day:02} {:02}:{:02} UTC",
            minutes / 60,
            minutes % 60
        )
    }
}

/// `YYMMDDHHMMSSZ` or `YYYYMMDDHHMMSSZ`. A time before 1970 counts as 1970.
fn time((tag, text): (u8, &[u8])) -> Option<UnixTime> {
    let digits: u64 = str::from_utf8(text).ok()?.strip_suffix('Z')?.parse().ok()?;
    let field = |place: u32| digits / 100_u64.pow(place) % 100;
    let year = match (tag, field(5)) {
        (UTC_TIME, year @ ..50) => 2000 + year,
        (UTC_TIME, year) => 1900 + year,
        (_, year) => field(6) * 100 + year,
    };
    let seconds = match (year, field(4), field(3)) {
        (..1970, ..) => 0,
        (_, month @ 1..=12, day @ 1..=31) => {
            let date = calendar::Date {
                year: year as i64,
                month: month as i64,
                day: day as i64,
            };
            date.to_days() as u64 * DAY + field(2) * 3600 + field(1) * 60 + field(0)
        }
        _ => return None,
    };
    Some(UnixTime::since_unix_epoch(Duration::from_secs(seconds)))
}

/// A run of DER values, each a tag and its content.
#[derive(Clone, Copy)]
struct Der<'a>(&'a [u8]);

impl<'a> Der<'a> {
    /// The content of the next value if it has this tag. Otherwise nothing is consumed.
    fn value(&mut self, tag: u8) -> Option<&'a [u8]> {
        if *self.0.first()? == tag {
            Some(self.next()?.1)
        } else {
            None
        }
    }

    fn enter(&mut self, tag: u8) -> Option<Self> {
        self.value(tag).map(Der)
    }

    /// Like `value`, with the tag and length kept.
    fn whole(&mut self, tag: u8) -> Option<&'a [u8]> {
        let before = self.0;
        self.value(tag)?;
        before.get(..before.len() - self.0.len())
    }

    /// A boolean that is false when left out.
    fn flag(&mut self) -> bool {
        self.value(BOOLEAN).is_some_and(|value| value != [0])
    }
}

impl<'a> Iterator for Der<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (tag, length, rest) = match self.0 {
            [tag, length @ ..=0x7f, rest @ ..] | [tag, 0x81, length, rest @ ..] => {
                (tag, u16::from(*length), rest)
            }
            [tag, 0x82, high, low, rest @ ..] => (tag, u16::from_be_bytes([*high, *low]), rest),
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length.into())?;
        self.0 = rest;
        Some((*tag, content))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_shows_times() {
        for (tag, text, seconds, shown) in [
            (UTC_TIME, "700101000000Z", 0, "1970-01-01 00:00 UTC"),
            (UTC_TIME, "500101000000Z", 0, "1970-01-01 00:00 UTC"),
            (
                UTC_TIME,
                "000229120000Z",
                951_825_600,
                "2000-02-29 12:00 UTC",
            ),
            (
                UTC_TIME,
                "241231235959Z",
                1_735_689_599,
                "2024-12-31 23:59 UTC",
            ),
            (
                0x18,
                "21000301000000Z",
                4_107_542_400,
                "2100-03-01 00:00 UTC",
            ),
        ] {
            let time = time((tag, text.as_bytes())).unwrap();
            assert_eq!(
                (time.as_secs(), Date::of(time).to_string().as_str()),
                (seconds, shown)
            );
        }
        assert!(time((UTC_TIME, b"241301000000Z")).is_none());
    }
}
