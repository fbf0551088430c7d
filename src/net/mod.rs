//! TCP and TLS for every client. Each failure names its [`Step`](crate::error::Step) and a remedy.

#[cfg(feature = "relay")]
pub mod activity;
#[cfg(feature = "tls")]
pub mod certificate;
mod deadline;
#[cfg(feature = "tls")]
mod der;
pub mod egress;
mod lookup;
#[cfg(feature = "relay")]
pub mod proxy;
pub mod tcp;
#[cfg(feature = "tls")]
pub mod tls;

use smol::io::{AsyncRead, AsyncWrite};

/// Any byte stream. Boxing it keeps a single copy of the TLS code in the binary.
pub type Stream = Box<dyn Duplex>;

/// What a [`Stream`] can do: be read and written, from any thread.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
