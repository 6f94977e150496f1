//! Sets up rustls to check what libpq's `sslmode` asks for, and to present a client certificate.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::ChannelBinding;

use crate::Config;
use crate::config::SslMode;

pub(crate) fn client_config(config: &Config) -> Result<ClientConfig> {
    // rustls would rather have aws-lc, for post-quantum key exchange, but that is a long C build.
    #[allow(deprecated)]
    let provider = crypto::ring::default_provider();
    let trusted = match &config.root_certificates {
        _ if config.ssl_mode < SslMode::VerifyCa => Vec::new(),
        Some(path) => certificates(path, "sslrootcert")?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Verifier {
        algorithms: provider.signature_verification_algorithms,
        trusted,
        roots,
        chain: config.ssl_mode >= SslMode::VerifyCa,
        name: config.ssl_mode == SslMode::VerifyFull,
        binding: config.login.get_channel_binding() == ChannelBinding::Require,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match config.identity.as_ref().filter(|_| config.ssl_mode != SslMode::Disable) {
        None => builder.with_no_client_auth(),
        Some((certificate, path)) => {
            let key = PrivateKeyDer::from_pem_file(path)
                .map_err(|_| unreadable(path, "sslkey", "it needs an unencrypted key in PEM"))?;
            builder
                .with_client_auth_cert(certificates(certificate, "sslcert")?, key)
                .map_err(|error| unreadable(path, "sslkey", error))?
        }
    })
}

fn certificates(path: &Path, key: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, key, "it holds no PEM certificate")),
        found => found.map_err(|error| unreadable(path, key, error)),
    }
}

fn unreadable(path: &Path, key: &str, cause: impl Display) -> Error {
    Error::new(ErrorKind::Config, format!("cannot use {} as `{key}`: {cause}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    chain: bool,
    name: bool,
    binding: bool,
}

type Verified<T = HandshakeSignatureValid> = Result<T, rustls::Error>;

impl Verifier {
    /// The handshake's signature is checked only where the certificate matters. Checking it always
    /// would shut out the X.509 v1 certificates that many servers have, and would prove nothing.
    fn signature(&self, verify: impl FnOnce() -> Verified) -> Verified {
        if self.chain || self.binding { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        if !self.chain {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate that the user names is its own authority.
        if !self.trusted.contains(certificate) {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.name {
            rustls::client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified {
        self.signature(|| crypto::verify_tls12_signature(message, signer, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified {
        self.signature(|| crypto::verify_tls13_signature(message, signer, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
