//! TLS from the first byte (RFC 8143), with the server's certificate always verified.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{NntpError, escaped};
use crate::runtime::blocking;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));

/// Shakes hands with `host`, whose certificate must come from `ca_file` or else from the system's roots.
pub(super) async fn secure(
    socket: TcpStream,
    host: &str,
    ca_file: Option<Arc<Path>>,
) -> Result<TlsStream<TcpStream>, NntpError> {
    let name = ServerName::try_from(host.to_owned()).map_err(failed)?;
    let roots =
        blocking(move || ca_file.map_or_else(|| Ok(SYSTEM_ROOTS.clone()), |path| read(&path))).await?;
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it is small and builds anywhere"
    )]
    let provider = Arc::new(ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(failed)
}

/// Reads `ca_file`. Each connection does so, so that replacing the file needs no restart.
fn read(path: &Path) -> Result<Arc<RootCertStore>, NntpError> {
    let unusable = |cause: String| NntpError::Tls(format!("{}: {cause}", path.display()));
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let roots = roots(certificates.map_err(|error| unusable(error.to_string()))?);
    if roots.is_empty() { Err(unusable("it holds no certificate".into())) } else { Ok(roots) }
}

fn roots(certificates: Vec<CertificateDer<'_>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

/// Escapes the error, which may quote the server's certificate.
fn failed(error: impl ToString) -> NntpError {
    NntpError::Tls(escaped(error.to_string()))
}
