//! Decides whether to trust a server's certificate.
//!
//! Public authorities get webpki's rules alone. A CA file also admits what OpenSSL admits and private servers
//! really have: X.509 v1, a server certificate marked `CA:TRUE`, and a host named only in the common name.

use std::net::IpAddr;
use std::path::Path;

use futures_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use futures_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use futures_rustls::rustls::crypto::WebPkiSupportedAlgorithms;
use futures_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use futures_rustls::rustls::server::ParsedCertificate;
use futures_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::certificate::Certificate;
use super::tls::{Options, Trust, read_certificates};

const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];
const MAX_INTERMEDIATES: usize = 6;

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    allow_short_key: bool,
    roots: RootCertStore,
    /// The CA file's certificates. Empty under public authorities.
    private: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        options: &Options,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> crate::error::Result<Self> {
        let mut roots = RootCertStore::empty();
        let mut private = Vec::new();
        match (options.trust, &options.ca_file) {
            (Trust::Anyone, _) => {}
            (_, Some(path)) => {
                private = read_certificates(path)?;
                // webpki lets any anchor sign, whatever its dates, so a pinned server certificate must not be one.
                let may_sign = |der: &&CertificateDer<'_>| {
                    Certificate::parse(der)
                        .is_some_and(|root| root.may_sign() && root.not_after >= UnixTime::now())
                };
                roots.add_parsable_certificates(private.iter().filter(may_sign).cloned());
            }
            (_, None) => {
                roots
                    .roots
                    .extend_from_slice(webpki_roots::TLS_SERVER_ROOTS);
                let named = std::env::var_os("SSL_CERT_FILE");
                let mut bundles = named
                    .iter()
                    .map(Path::new)
                    .chain(SYSTEM_BUNDLES.map(Path::new));
                let system = bundles.find_map(|path| read_certificates(path).ok());
                roots.add_parsable_certificates(system.unwrap_or_default());
            }
        }
        let allow_short_key = options.allow_short_key && options.trust == Trust::Anyone;
        Ok(Self {
            trust: options.trust,
            allow_short_key,
            roots,
            private,
            algorithms,
        })
    }

    /// Walks from `server` up to the CA file. It enforces no restrictions, so it stops at any that it meets.
    fn check_private_chain(
        &self,
        server: &Certificate<'_>,
        sent: &[Certificate<'_>],
        private: &[Certificate<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let mut child = server;
        for depth in 0..=MAX_INTERMEDIATES {
            check_dates(child, now)?;
            if child.extensions.is_restricted {
                return Err(CertificateError::InvalidPurpose);
            }
            let issued_child = |issuer: &&Certificate<'_>| {
                let limits = &issuer.extensions;
                !limits.is_restricted
                    && !limits.cannot_sign
                    && limits.path_length.is_none_or(|length| depth <= length)
                    && issuer.issued(child, self.algorithms.all)
            };
            let mut roots = private.iter().filter(|root| root.may_sign());
            if let Some(root) = roots.find(issued_child) {
                return check_dates(root, now);
            }
            let mut authorities = sent.iter().filter(|sent| sent.extensions.is_authority);
            child = authorities
                .find(issued_child)
                .ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// rustls has this check too, but fails every X.509 v1 certificate on it.
    fn check_handshake(
        &self,
        message: &[u8],
        der: &[u8],
        signed: &DigitallySignedStruct,
        max_algorithms: usize,
    ) -> Result<HandshakeSignatureValid, Error> {
        let server = Certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
        let schemes = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes
            .flat_map(|(_, algorithms)| *algorithms)
            .take(max_algorithms);
        if (self.allow_short_key && server.has_short_rsa_key())
            || algorithms.any(|algorithm| server.verifies(*algorithm, message, signed.signature()))
        {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(Error::General(
            "the server's signature does not verify; its key must be RSA of 2048 bits or more, P-256, P-384 \
             or Ed25519"
                .into(),
        ))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trust == Trust::Anyone {
            return Ok(ServerCertVerified::assertion());
        }
        let server = Certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
        let (sent, private) = (parse_all(intermediates), parse_all(&self.private));
        check_dates(&server, now)?;
        if private.iter().any(|pinned| pinned.der == server.der) {
            // The CA file holds this very certificate, so there is no chain to check.
        } else if server.is_version_1 || server.extensions.is_authority {
            self.check_private_chain(&server, &sent, &private, now)?;
        } else {
            let parsed = ParsedCertificate::try_from(der)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.trust == Trust::Full {
            // webpki holds only alternative names to an authority's name constraints.
            let is_constrained = sent
                .iter()
                .chain(&private)
                .any(|issuer| issuer.extensions.is_restricted);
            check_name(
                &server,
                &host.to_str(),
                !private.is_empty() && !is_constrained,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_handshake(message, der, signed, usize::MAX)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        use SignatureScheme::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512};
        // TLS 1.3 drops PKCS #1 signatures, and ties each other scheme to one algorithm: the first listed.
        let is_dropped = matches!(
            signed.scheme,
            RSA_PKCS1_SHA256 | RSA_PKCS1_SHA384 | RSA_PKCS1_SHA512
        );
        self.check_handshake(message, der, signed, usize::from(!is_dropped))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse_all<'a>(list: &'a [CertificateDer<'_>]) -> Vec<Certificate<'a>> {
    list.iter()
        .filter_map(|der| Certificate::parse(der))
        .collect()
}

fn check_dates(certificate: &Certificate<'_>, time: UnixTime) -> Result<(), CertificateError> {
    let Certificate {
        not_before,
        not_after,
        ..
    } = *certificate;
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else {
        Ok(())
    }
}

/// libpq's rule: the common name counts unless there is an alternative name of the host's own kind.
fn check_name(server: &Certificate<'_>, host: &str, is_private: bool) -> Result<(), Error> {
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    let address = |bytes: &&[u8]| {
        <[u8; 4]>::try_from(*bytes)
            .map(IpAddr::from)
            .or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from))
            .ok()
    };
    let dns_names: Vec<_> = server
        .extensions
        .dns_names
        .iter()
        .map(|name| text(name))
        .collect();
    let addresses = server
        .extensions
        .addresses
        .iter()
        .filter_map(address)
        .map(|ip| ip.to_string())
        .collect();
    let is_address = host.parse::<IpAddr>().is_ok();
    let (mut names, others) = if is_address {
        (addresses, dns_names)
    } else {
        (dns_names, addresses)
    };
    if is_private {
        if names.is_empty() {
            names.extend(server.common_name().map(text));
        }
        names.extend(others);
    }
    let host = host.trim_end_matches('.');
    let parent = host
        .split_once('.')
        .filter(|_| !is_address)
        .map(|(_, parent)| parent);
    if names.iter().any(|name| match name.strip_prefix("*.") {
        Some(domain) => parent.is_some_and(|parent| parent.eq_ignore_ascii_case(domain)),
        None => name.eq_ignore_ascii_case(host),
    }) {
        return Ok(());
    }
    names.dedup();
    names.truncate(8);
    Err(Error::General(format!(
        "the server's certificate is for {names:?}, not for {host}; connect by a name that it holds, or \
         reissue it"
    )))
}
