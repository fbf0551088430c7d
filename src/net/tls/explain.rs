//! Puts TLS failures in plain words, each with its remedy.

use chrono::{DateTime, Datelike, Timelike};
use futures_rustls::rustls::pki_types::UnixTime;
use futures_rustls::rustls::{AlertDescription as Alert, CertificateError, Error, OtherError};

const MAX_NAMES_SHOWN: usize = 8;

/// `ca_setting` is what the user calls the CA file.
pub fn explain(error: &Error, ca_setting: &str) -> String {
    match error {
        Error::InvalidCertificate(problem) => explain_certificate(problem, ca_setting),
        Error::General(message) => message.clone(),
        Error::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRequired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::DecryptError
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate),
        ) => format!(
            "the server wants a valid client certificate from an authority it trusts ({alert:?})"
        ),
        Error::PeerIncompatible(_)
        | Error::AlertReceived(Alert::ProtocolVersion | Alert::HandshakeFailure) => format!(
            "no TLS version or cipher is shared ({error}); the server must offer TLS 1.2 or later with \
             ECDHE and AES-GCM or ChaCha20"
        ),
        Error::InvalidMessage(_) => "the server's answer is not TLS; check the port".to_owned(),
        _ => error.to_string(),
    }
}

fn explain_certificate(problem: &CertificateError, ca_setting: &str) -> String {
    match problem {
        CertificateError::ExpiredContext { time, not_after } => format!(
            "the server's certificate expired on {} and this device's clock says {}; renew the \
             certificate, or set the clock if it is wrong",
            format_time(*not_after),
            format_time(*time)
        ),
        CertificateError::NotValidYetContext { time, not_before } => format!(
            "the server's certificate is not valid before {} and this device's clock says {}; set the clock",
            format_time(*not_before),
            format_time(*time)
        ),
        CertificateError::NotValidForNameContext {
            expected,
            presented,
        } => {
            let mut names: Vec<_> = presented.iter().map(|name| strip_name_kind(name)).collect();
            names.dedup();
            names.truncate(MAX_NAMES_SHOWN);
            format!(
                "the server's certificate is for {names:?}, not for {}; connect by a name that it holds, or \
                 reissue it",
                expected.to_str().trim_end_matches('.')
            )
        }
        _ if needs_ca_file(problem) => format!(
            "no trusted authority issued the server's certificate; point {ca_setting} at the certificate of its \
             authority, or at the server's own if it is self-signed"
        ),
        _ => format!("the server's certificate cannot be used: {problem}"),
    }
}

/// Whether naming the right CA file is the remedy. webpki turns an old-style certificate down before it looks for
/// the issuer, and no public authority issues one.
fn needs_ca_file(problem: &CertificateError) -> bool {
    match problem {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => true,
        CertificateError::Other(OtherError(cause)) => matches!(
            cause.downcast_ref(),
            Some(webpki::Error::UnsupportedCertVersion | webpki::Error::CaUsedAsEndEntity)
        ),
        _ => false,
    }
}

/// webpki lists a certificate's names as `DnsName("db.test")` and `IpAddress(192.0.2.1)`.
fn strip_name_kind(name: &str) -> &str {
    let bare = name
        .strip_prefix("DnsName(")
        .or(name.strip_prefix("IpAddress("));
    bare.map_or(name, |bare| bare.trim_matches(['"', ')']))
}

/// Shows a moment in UTC, to the minute.
fn format_time(time: UnixTime) -> String {
    let seconds = i64::try_from(time.as_secs()).unwrap_or(i64::MAX);
    let time = DateTime::from_timestamp(seconds, 0).unwrap_or(DateTime::<chrono::Utc>::MAX_UTC);
    let time = time.naive_utc();
    format!(
        "{}-{:02}-{:02} {:02}:{:02} UTC",
        time.year(),
        time.month(),
        time.day(),
        time.hour(),
        time.minute()
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn shows_times_to_the_minute() {
        for (seconds, shown) in [
            (0, "1970-01-01 00:00 UTC"),
            (951_825_600, "2000-02-29 12:00 UTC"),
            (1_735_689_599, "2024-12-31 23:59 UTC"),
            (4_107_542_400, "2100-03-01 00:00 UTC"),
        ] {
            let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            assert_eq!(format_time(time), shown);
        }
    }
}
