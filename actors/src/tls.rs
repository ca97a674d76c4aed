//! TLS for every client, with the system's roots or given ones.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use trundle_analytics::Problem;

fn problem(key: &str, message: impl std::fmt::Display) -> Problem {
    Problem::new([key], message)
}

/// A client's settings. Each argument has the name of its key in the config.
pub(crate) fn client(
    ca_file: Option<&Path>,
    cert_file: Option<&Path>,
    key_file: Option<&Path>,
) -> Result<Arc<ClientConfig>, Problem> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(file) => certificates("ca_file", file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(problem(
            "ca_file",
            "there is no usable root certificate; give `ca_file`",
        ));
    }
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it cross-compiles"
    )]
    let ring = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(ring.into())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(roots);
    let config = match (cert_file, key_file) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(cert), Some(key)) => {
            // A parser's own message could quote the key.
            let key = PrivateKeyDer::from_pem_file(key).map_err(|_| {
                problem(
                    "key_file",
                    "cannot read an unencrypted PEM key from the file",
                )
            })?;
            builder
                .with_client_auth_cert(certificates("cert_file", cert)?, key)
                .map_err(|error| {
                    problem("key_file", format!("it does not fit `cert_file`: {error}"))
                })
        }
        (Some(_), None) => Err(problem(
            "cert_file",
            "a client certificate needs `key_file`",
        )),
        (None, Some(_)) => Err(problem("key_file", "a client key needs `cert_file`")),
    };
    config.map(Arc::new)
}

fn certificates(key: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Problem> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| {
            problem(
                key,
                format!("cannot read PEM certificates from the file: {error}"),
            )
        })
}

/// Says why a handshake failed. `peer` is what to call the far end.
pub(crate) fn diagnose(error: &rustls::Error, peer: &str) -> String {
    use {AlertDescription as Alert, CertificateError as Cert, rustls::Error as Tls};
    match error {
        Tls::InvalidCertificate(Cert::Expired | Cert::ExpiredContext { .. }) => {
            "the PEER's certificate has expired, or this machine's date is wrong"
        }
        Tls::InvalidCertificate(Cert::NotValidYet | Cert::NotValidYetContext { .. }) => {
            "the PEER's certificate is not valid yet; is this machine's date right?"
        }
        Tls::InvalidCertificate(Cert::UnknownIssuer | Cert::BadSignature) => {
            "the PEER's certificate is not signed by a trusted root; check `ca_file`"
        }
        Tls::AlertReceived(Alert::CertificateExpired) => {
            "this node's client certificate has expired"
        }
        Tls::AlertReceived(Alert::CertificateRequired) => {
            "the PEER wants a client certificate; give `cert_file`"
        }
        Tls::AlertReceived(Alert::UnknownCA | Alert::BadCertificate | Alert::DecryptError) => {
            "the PEER does not trust this node's client certificate"
        }
        other => return format!("TLS: {other}"),
    }
    .replace("PEER", peer)
}
