//! What comes before the first frame: TLS, and the upgrade from HTTP (RFC 6455, section 4.2).

use std::io;
use std::sync::Arc;

use data_encoding::BASE64;
use futures_rustls::TlsAcceptor;
use futures_rustls::rustls::pki_types::pem::PemObject;
use futures_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use futures_rustls::rustls::{ServerConfig, crypto};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use smol::io::{AsyncWrite, AsyncWriteExt};

use super::super::listener::{RequestHead, refusal};

/// The RFC's constant, which is hashed with the client's key.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/// Takes the paths of two PEM files.
pub fn tls_acceptor(certificate: &str, key: &str) -> TlsAcceptor {
    let chain = CertificateDer::pem_file_iter(certificate)
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let key = PrivateKeyDer::from_pem_file(key).unwrap();
    #[expect(
        deprecated,
        reason = "the other provider, aws-lc, would be a second library to compile"
    )]
    let provider = crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    Arc::new(config).into()
}

/// Answers `request`, with `forced_status` if there is one. It fails unless the connection is now a WebSocket.
pub async fn upgrade(
    stream: &mut (impl AsyncWrite + Unpin),
    request: &RequestHead,
    forced_status: Option<u16>,
) -> io::Result<()> {
    let (None, Some(key)) = (forced_status, client_key(request)) else {
        stream
            .write_all(refusal(forced_status.unwrap_or(400)).as_bytes())
            .await?;
        stream.close().await?;
        return Err(io::Error::other("the upgrade was refused"));
    };
    let hash = digest(
        &SHA1_FOR_LEGACY_USE_ONLY,
        format!("{key}{KEY_SUFFIX}").as_bytes(),
    );
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\n\
         Upgrade: websocket\r\n\
         Connection: Upgrade\r\n\
         Sec-WebSocket-Accept: {}\r\n\r\n",
        BASE64.encode(hash.as_ref())
    );
    stream.write_all(response.as_bytes()).await?;
    stream.flush().await
}

/// The key of a well-formed request to upgrade.
fn client_key(request: &RequestHead) -> Option<&str> {
    let key = request.header("Sec-WebSocket-Key")?;
    let is_well_formed = request.method == "GET"
        && request.header("Host").is_some()
        && request.header("Upgrade")?.eq_ignore_ascii_case("websocket")
        && request
            .header("Connection")?
            .eq_ignore_ascii_case("upgrade")
        && request.header("Sec-WebSocket-Version")? == "13"
        && BASE64.decode(key.as_bytes()).ok()?.len() == 16;
    is_well_formed.then_some(key)
}
