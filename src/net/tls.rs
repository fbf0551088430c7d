//! TLS settings, handshakes and their errors.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_rustls::TlsConnector;
use futures_rustls::rustls::crypto::{CryptoProvider, ring};
use futures_rustls::rustls::pki_types::pem::PemObject;
use futures_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use futures_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use futures_rustls::rustls::{
    self, AlertDescription, CertificateError, ClientConfig, ProtocolVersion,
};

use super::Stream;
use super::certificate::{Certificate, Date};
use super::verify::Verifier;
use crate::error::{Error, Result, Step};

pub type TlsStream = futures_rustls::client::TlsStream<Stream>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub trust: Trust,
    /// The only authorities to trust. Without it: the built-in public ones and the system's bundle.
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
    /// Speak this version alone, in place of both 1.2 and 1.3.
    pub only_version: Option<ProtocolVersion>,
    /// Take an RSA key too short for ring to check, and so take its signature unchecked. Only for a caller that
    /// asks nothing of the certificate: whoever could forge that signature could as well bring a key of their own.
    pub allow_short_key: bool,
    pub alpn: Option<&'static str>,
    /// What the user calls `ca_file`, for advice in errors.
    pub ca_setting: &'static str,
}

/// What the server's certificate must prove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// Nothing: the link is encrypted, to whoever answers.
    Anyone,
    /// That a trusted authority issued it.
    Authority,
    /// That too, and that it names the host.
    #[default]
    Full,
}

/// A client certificate and its key, as PEM files.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone)]
pub struct Client {
    connector: TlsConnector,
    ca_setting: &'static str,
}

impl Trust {
    /// What `rowgate check` says of a link with this TLS version.
    pub fn describe(self, version: &str) -> String {
        let proof = match self {
            Self::Anyone => "certificate not verified",
            Self::Authority => "authority verified",
            Self::Full => "authority and name verified",
        };
        format!("{version} ({proof})")
    }
}

impl Client {
    /// Reads the files that `options` names. Make one for each connection, so that they can rotate.
    pub fn new(options: &Options) -> Result<Self> {
        let provider = provider();
        let verifier = Verifier::new(options, provider.signature_verification_algorithms)?;
        let mut versions = rustls::ALL_VERSIONS.to_vec();
        versions.retain(|supported| {
            options
                .only_version
                .is_none_or(|only| only == supported.version)
        });
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|error| Error::connect(Step::Config, error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &options.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
                identity.load(&provider)?,
            ))),
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        config.alpn_protocols.extend(options.alpn.map(Vec::from));
        Ok(Self {
            connector: Arc::new(config).into(),
            ca_setting: options.ca_setting,
        })
    }

    /// The caller bounds the wait.
    pub async fn handshake(&self, host: &str, stream: Stream) -> Result<TlsStream> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| {
            Error::connect(
                Step::Tls,
                format!("{host} is not a valid host name for TLS"),
            )
        })?;
        self.connector.connect(name, stream).await.map_err(|error| {
            self.explain(&error).unwrap_or_else(|| {
                let advice = "check that the server speaks TLS 1.2 or later on this port";
                Error::connect(
                    Step::Tls,
                    format!("the handshake broke off: {error}; {advice}"),
                )
            })
        })
    }

    /// Puts a TLS failure in plain words, and gives `None` for any other.
    ///
    /// Under TLS 1.3 a server turns a client certificate down after the handshake, at the first read.
    pub fn explain(&self, error: &io::Error) -> Option<Error> {
        use AlertDescription as Alert;
        let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
        let message = match error {
            rustls::Error::InvalidCertificate(problem) => self.explain_certificate(problem),
            rustls::Error::General(message) => message.clone(),
            rustls::Error::AlertReceived(
                alert @ (Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRequired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::DecryptError
                | Alert::UnknownCA
                | Alert::UnsupportedCertificate),
            ) => {
                format!(
                    "the server wants a valid client certificate from an authority it trusts ({alert:?})"
                )
            }
            rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(Alert::ProtocolVersion | Alert::HandshakeFailure) => {
                format!(
                    "no TLS version or cipher is shared ({error}); the server must offer TLS 1.2 or later with \
                 ECDHE and AES-GCM or ChaCha20"
                )
            }
            rustls::Error::InvalidMessage(_) => {
                "the server's answer is not TLS; check the port".to_owned()
            }
            _ => error.to_string(),
        };
        Some(Error::connect(Step::Tls, message))
    }

    fn explain_certificate(&self, problem: &CertificateError) -> String {
        match problem {
            CertificateError::ExpiredContext { time, not_after } => format!(
                "the server's certificate expired on {} and this device's clock says {}; renew the \
                 certificate, or set the clock if it is wrong",
                Date::of(*not_after),
                Date::of(*time)
            ),
            CertificateError::NotValidYetContext { time, not_before } => format!(
                "the server's certificate is not valid before {} and this device's clock says {}; set the clock",
                Date::of(*not_before),
                Date::of(*time)
            ),
            CertificateError::UnknownIssuer | CertificateError::BadSignature => format!(
                "no trusted authority issued the server's certificate; point {} at the certificate of its \
                 authority, or at the server's own if it is self-signed",
                self.ca_setting
            ),
            _ => format!("the server's certificate cannot be used: {problem}"),
        }
    }
}

/// The cryptography under all TLS.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "the post-quantum provider, aws-lc, does not fit the size budget"
    )]
    Arc::new(ring::default_provider())
}

/// 256 unguessable bits, in characters that need no escaping anywhere.
pub fn random_text() -> Result<String> {
    let bytes: [u8; 32] = ::ring::rand::generate(&::ring::rand::SystemRandom::new())
        .map_err(|_| {
            Error::new(
                crate::error::Kind::Internal,
                "the system gave no random bytes",
            )
        })?
        .expose();
    Ok(data_encoding::BASE64URL_NOPAD.encode(&bytes))
}

/// Such as `TLS 1.3`.
pub fn version(stream: &TlsStream) -> &'static str {
    match stream.get_ref().1.protocol_version() {
        Some(ProtocolVersion::TLSv1_3) => "TLS 1.3",
        _ => "TLS 1.2",
    }
}

/// The `tls-server-end-point` channel binding of RFC 5929, if the certificate's algorithm defines one.
pub fn server_end_point(stream: &TlsStream) -> Option<Vec<u8>> {
    Certificate::parse(stream.get_ref().1.peer_certificates()?.first()?)?.end_point_hash()
}

/// Every certificate of a PEM file: at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(bad_file(
            path,
            "holds no PEM certificate with its BEGIN and END lines whole and not indented; \
             convert a DER one with `openssl x509 -inform der`",
        )),
    }
}

impl Identity {
    /// For a server that presents this certificate.
    #[cfg(feature = "http")]
    pub fn acceptor(&self) -> Result<futures_rustls::TlsAcceptor> {
        let provider = provider();
        let certificate = SingleCertAndKey::from(self.load(&provider)?);
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::connect(Step::Config, error.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(certificate));
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }

    pub fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey> {
        let chain = read_certificates(&self.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&read_pem(&self.key)?).ok();
        let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
            let reason = "holds no usable key: it must be PEM without a passphrase (`openssl pkey` removes \
                          one), and RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519";
            bad_file(&self.key, reason)
        })?;
        // rustls has this check too, but fails every X.509 v1 certificate on it.
        let certified = chain
            .first()
            .and_then(|first| Certificate::parse(first))
            .map(|first| first.key_info);
        if key.public_key().as_deref() != certified {
            return Err(bad_file(
                &self.key,
                &format!("is not the key of {}", self.certificate.display()),
            ));
        }
        Ok(CertifiedKey::new(chain, key))
    }
}

/// For a driver whose crate opens the file itself, and would pass over what follows a byte order mark.
#[cfg(feature = "mongodb")]
pub fn refuse_byte_order_mark(path: &Path) -> Result<()> {
    let bytes = read_bytes(path)?;
    if encoding_rs::Encoding::for_bom(&bytes).is_some()
        || String::from_utf8_lossy(&bytes).contains('\u{feff}')
    {
        return Err(bad_file(
            path,
            "has a byte order mark, which this driver cannot read; save it as plain UTF-8",
        ));
    }
    Ok(())
}

/// A chain that was joined from several files may have a byte order mark before each.
fn read_pem(path: &Path) -> Result<Vec<u8>> {
    Ok(encoding_rs::UTF_8
        .decode(&read_bytes(path)?)
        .0
        .replace('\u{feff}', "\n")
        .into_bytes())
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| bad_file(path, &format!("cannot be read: {error}")))
}

fn bad_file(path: &Path, reason: &str) -> Error {
    Error::connect(Step::Config, format!("{} {reason}", path.display()))
}
