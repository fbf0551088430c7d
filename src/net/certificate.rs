//! Reads the few fields of an X.509 certificate (RFC 5280) that webpki keeps to itself or will not read.
//!
//! Nothing here has a say in whether a public authority vouches for a server.

use std::time::Duration;

use chrono::{NaiveDate, NaiveTime};
use futures_rustls::rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime, alg_id};
use ring::digest;

use super::der::{BIT_STRING, INTEGER, OCTET_STRING, OID, Reader, SEQUENCE, UTC_TIME, Value};

const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;
const DNS_NAME_TAG: u8 = 0x82;
const IP_ADDRESS_TAG: u8 = 0x87;
/// The `keyCertSign` bit, in the first byte of a key usage.
const KEY_CERT_SIGN: u8 = 0x04;
const MIN_RSA_KEY_BYTES: usize = 2048 / 8;

/// Object identifiers, as DER writes them.
mod oid {
    pub const COMMON_NAME: &[u8] = &[0x55, 4, 3];
    pub const KEY_USAGE: &[u8] = &[0x55, 0x1d, 15];
    pub const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 17];
    pub const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 19];
    pub const NAME_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 30];
    pub const EXTENDED_KEY_USAGE: &[u8] = &[0x55, 0x1d, 37];
    pub const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];

    pub const RSA_MD5: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x04";
    pub const RSA_SHA1: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x05";
    pub const RSA_SHA256: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b";
    pub const RSA_SHA384: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0c";
    pub const RSA_SHA512: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0d";
    pub const ECDSA_SHA1: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x01";
    pub const ECDSA_SHA256: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03\x02";
    pub const ECDSA_SHA384: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03\x03";
    pub const ECDSA_SHA512: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03\x04";
}

/// A certificate's fields, borrowed from its DER. Parsing verifies none of them.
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
    /// The bytes that `signature` covers.
    signed: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
    key_algorithm: &'a [u8],
    key: &'a [u8],
}

/// What a certificate's extensions say. X.509 v1 has none, and gets the default.
#[derive(Default)]
pub struct Extensions<'a> {
    pub dns_names: Vec<&'a [u8]>,
    /// IP addresses, of 4 or 16 bytes each.
    pub addresses: Vec<&'a [u8]>,
    pub is_authority: bool,
    /// How many more authorities may stand between this one and a server.
    pub path_length: Option<usize>,
    /// The key usage leaves out signing certificates.
    pub cannot_sign: bool,
    /// There are name constraints, an unknown critical extension, or purposes that leave out TLS servers.
    pub is_restricted: bool,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let mut outer = Reader(der).enter(SEQUENCE)?;
        let signed = outer.read_whole(SEQUENCE)?;
        let _repeated_algorithm = outer.read(SEQUENCE)?;
        let signature = outer.read_bytes_of_bit_string()?;

        let mut body = Reader(signed).enter(SEQUENCE)?;
        let is_version_1 = body.read(VERSION_TAG).is_none();
        let _serial_number = body.read(INTEGER)?;
        let signature_algorithm = body.read(SEQUENCE)?;
        let issuer = body.read(SEQUENCE)?;
        let mut validity = body.enter(SEQUENCE)?;
        let not_before = parse_time(validity.next()?)?;
        let not_after = parse_time(validity.next()?)?;
        let subject = body.read(SEQUENCE)?;
        let key_info = body.read_whole(SEQUENCE)?;
        let extensions = match body.find(|value| value.tag == EXTENSIONS_TAG) {
            Some(list) => Extensions::parse(Reader(list.content).enter(SEQUENCE)?)?,
            None => Extensions::default(),
        };

        let mut key_fields = Reader(key_info).enter(SEQUENCE)?;
        let key_algorithm = key_fields.read(SEQUENCE)?;
        let key = key_fields.read_bytes_of_bit_string()?;
        Some(Self {
            der,
            is_version_1,
            issuer,
            subject,
            not_before,
            not_after,
            key_info,
            extensions,
            signed,
            signature_algorithm,
            signature,
            key_algorithm,
            key,
        })
    }

    pub fn common_name(&self) -> Option<&'a [u8]> {
        let mut attributes = Reader(self.subject).flat_map(|set| Reader(set.content));
        attributes.find_map(|attribute| {
            let mut fields = Reader(attribute.content);
            let kind = fields.read(OID)?;
            let text = fields.next()?.content;
            (kind == oid::COMMON_NAME).then_some(text)
        })
    }

    /// Whether this certificate's key made `signature`, by `algorithm`.
    pub fn has_signed(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        *algorithm.public_key_alg_id() == *self.key_algorithm
            && algorithm
                .verify_signature(self.key, message, signature)
                .is_ok()
    }

    /// Whether the key is RSA of under 2,048 bits, which ring will not check.
    pub fn has_short_rsa_key(&self) -> bool {
        *self.key_algorithm == *alg_id::RSA_ENCRYPTION && self.key.len() < MIN_RSA_KEY_BYTES
    }

    /// Version 1 cannot say that it is an authority, so there a self-issued certificate counts as one.
    pub fn may_sign(&self) -> bool {
        let is_authority =
            self.extensions.is_authority || (self.is_version_1 && self.issuer == self.subject);
        is_authority && !self.extensions.cannot_sign
    }

    /// Whether `child` names this certificate as its issuer, and bears its signature.
    pub fn has_issued(
        &self,
        child: &Certificate<'_>,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        self.subject == child.issuer
            && algorithms.iter().any(|algorithm| {
                *algorithm.signature_alg_id() == *child.signature_algorithm
                    && self.has_signed(*algorithm, child.signed, child.signature)
            })
    }

    /// The certificate's hash by its own signature's function, with SHA-256 in place of MD5 and SHA-1.
    pub fn end_point_hash(&self) -> Option<Vec<u8>> {
        let function = match Reader(self.signature_algorithm).read(OID)? {
            oid::RSA_MD5 | oid::RSA_SHA1 | oid::ECDSA_SHA1 => &digest::SHA256,
            oid::RSA_SHA256 | oid::ECDSA_SHA256 => &digest::SHA256,
            oid::RSA_SHA384 | oid::ECDSA_SHA384 => &digest::SHA384,
            oid::RSA_SHA512 | oid::ECDSA_SHA512 => &digest::SHA512,
            _ => return None,
        };
        Some(digest::digest(function, self.der).as_ref().to_vec())
    }
}

impl<'a> Extensions<'a> {
    fn parse(list: Reader<'a>) -> Option<Self> {
        let mut found = Self::default();
        for extension in list {
            let mut fields = Reader(extension.content);
            let kind = fields.read(OID)?;
            let is_critical = fields.read_flag();
            let mut value = fields.enter(OCTET_STRING)?;
            match kind {
                oid::KEY_USAGE => {
                    let [_unused_bits, usage, ..] = value.read(BIT_STRING)? else {
                        return None;
                    };
                    found.cannot_sign = usage & KEY_CERT_SIGN == 0;
                }
                oid::SUBJECT_ALT_NAME => {
                    for name in value.enter(SEQUENCE)? {
                        match name.tag {
                            DNS_NAME_TAG => found.dns_names.push(name.content),
                            IP_ADDRESS_TAG => found.addresses.push(name.content),
                            _ => {}
                        }
                    }
                }
                oid::BASIC_CONSTRAINTS => {
                    let mut constraints = value.enter(SEQUENCE)?;
                    found.is_authority = constraints.read_flag();
                    // The low byte alone can only make the limit stricter.
                    let low_byte = constraints.read(INTEGER).and_then(<[u8]>::last);
                    found.path_length = low_byte.copied().map(usize::from);
                }
                oid::NAME_CONSTRAINTS => found.is_restricted = true,
                oid::EXTENDED_KEY_USAGE => {
                    let mut purposes = value.enter(SEQUENCE)?;
                    let is_for_servers =
                        purposes.any(|purpose| purpose.content == oid::SERVER_AUTH);
                    found.is_restricted |= !is_for_servers;
                }
                _ => found.is_restricted |= is_critical,
            }
        }
        Some(found)
    }
}

/// Reads `YYMMDDHHMMSSZ` or `YYYYMMDDHHMMSSZ`. A time before 1970 counts as 1970.
fn parse_time(value: Value<'_>) -> Option<UnixTime> {
    let text = str::from_utf8(value.content).ok()?;
    let mut digits: u64 = text.strip_suffix('Z')?.parse().ok()?;
    let mut take_last_two = || {
        let field = digits % 100;
        digits /= 100;
        field
    };
    let second = take_last_two();
    let minute = take_last_two();
    let hour = take_last_two();
    let day = take_last_two();
    let month = take_last_two();
    let year = match (value.tag, take_last_two()) {
        (UTC_TIME, year @ ..50) => 2000 + year,
        (UTC_TIME, year) => 1900 + year,
        (_, year) => take_last_two() * 100 + year,
    };
    if year < 1970 {
        return Some(UnixTime::since_unix_epoch(Duration::ZERO));
    }
    if !(1..=31).contains(&day) {
        return None;
    }
    // Counted from the first of the month, so that 29 February of a common year is read as 1 March.
    let first_day = NaiveDate::from_ymd_opt(year as i32, month as u32, 1)?;
    let month_start = first_day.and_time(NaiveTime::MIN).and_utc().timestamp();
    let hours = (day - 1) * 24 + hour;
    let seconds = u64::try_from(month_start).ok()? + hours * 3600 + minute * 60 + second;
    Some(UnixTime::since_unix_epoch(Duration::from_secs(seconds)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENERALIZED_TIME: u8 = 0x18;

    #[test]
    fn reads_times() {
        for (tag, text, seconds) in [
            (UTC_TIME, "700101000000Z", Some(0)),
            (UTC_TIME, "500101000000Z", Some(0)),
            (UTC_TIME, "000229120000Z", Some(951_825_600)),
            (UTC_TIME, "241231235959Z", Some(1_735_689_599)),
            (UTC_TIME, "241301000000Z", None),
            (UTC_TIME, "241200000000Z", None),
            (GENERALIZED_TIME, "21000301000000Z", Some(4_107_542_400)),
            (GENERALIZED_TIME, "21000229000000Z", Some(4_107_542_400)),
        ] {
            let content = text.as_bytes();
            let time = parse_time(Value { tag, content });
            assert_eq!(time.map(|time| time.as_secs()), seconds, "{text}");
        }
    }
}
