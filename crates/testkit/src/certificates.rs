//! A new authority, and what it signs for a server on loopback and for one client.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// All in PEM.
#[derive(Clone)]
pub struct Certificates {
    pub ca: String,
    pub server: String,
    pub server_key: String,
    pub client: String,
    pub client_key: String,
}

impl Certificates {
    pub fn generate() -> Self {
        Self::try_generate().expect("certificates")
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "tests");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let issue = |name: &str| {
            let key = KeyPair::generate()?;
            let certificate =
                CertificateParams::new([name.to_owned()])?.signed_by(&key, &authority)?;
            Ok::<_, rcgen::Error>((certificate.pem(), key.serialize_pem()))
        };
        let ((server, server_key), (client, client_key)) = (issue("127.0.0.1")?, issue("client")?);
        Ok(Self {
            ca: authority.pem(),
            server,
            server_key,
            client,
            client_key,
        })
    }
}
