//! Checks cosign's signatures against public keys, with no transparency log, as Flux does.
//!
//! Cosign stores a signature under the tag `sha256-<hex>.sig`, or since version 3 as a Sigstore
//! bundle that refers to the manifest. Either counts only if what was signed names the digest.

use std::collections::BTreeMap;

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use super::repository::parse;
use super::{Manifest, OciDigest, Repository};
use crate::{SourceError, within};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
const MAX_SIGNATURES: usize = 100;

/// A key fits only the algorithms of its own type.
static ALGORITHMS: [&dyn VerificationAlgorithm; 7] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
    &signature::ED25519,
];

/// Each in the DER form of a SubjectPublicKeyInfo.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKeys(Vec<Vec<u8>>);

impl PublicKeys {
    /// Reads every value whose name ends in `.pub`.
    pub fn from_secret(secret: &BTreeMap<String, Vec<u8>>) -> Result<Self, SourceError> {
        let named = secret.iter().filter(|(name, _)| name.ends_with(".pub"));
        let keys = named.map(|(name, pem)| {
            let message =
                format!("the Secret has a '{name}' that is not a public key in PEM, as UTF-8 text");
            decode_pem(pem).ok_or_else(|| SourceError::verification(message))
        });
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        if keys.is_empty() {
            let message = "the Secret has no key whose name ends in '.pub'";
            return Err(SourceError::verification(message));
        }
        Ok(Self(keys))
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let Ok(signature) = BASE64_STANDARD.decode(signature) else {
            return false;
        };
        self.0.iter().any(|key| {
            ALGORITHMS.iter().any(|algorithm| {
                let key = UnparsedPublicKey::new(*algorithm, key);
                key.verify(message, &signature).is_ok()
            })
        })
    }

    fn signed_payload(&self, payload: &[u8], signature: &str, digest: &OciDigest) -> bool {
        let claim: Value = serde_json::from_slice(payload).unwrap_or_default();
        claim["critical"]["image"]["docker-manifest-digest"] == digest.as_str()
            && self.signed(payload, signature)
    }

    fn signed_bundle(&self, bundle: &[u8], digest: &OciDigest) -> bool {
        let bundle: Value = serde_json::from_slice(bundle).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let payload = envelope["payload"].as_str().unwrap_or_default();
        let payload = BASE64_STANDARD.decode(payload).unwrap_or_default();
        let statement: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let (algorithm, hex) = digest.parts();
        let (type_length, length) = (STATEMENT_TYPE.len(), payload.len());
        let head = format!("DSSEv1 {type_length} {STATEMENT_TYPE} {length} ");
        let message = [head.as_bytes(), &payload].concat();
        let mut subjects = statement["subject"].as_array().into_iter().flatten();
        let signatures = envelope["signatures"].as_array().into_iter().flatten();
        subjects.any(|subject| subject["digest"][algorithm] == hex)
            && (signatures.take(MAX_SIGNATURES)).any(|signature| {
                self.signed(&message, signature["sig"].as_str().unwrap_or_default())
            })
    }
}

fn decode_pem(pem: &[u8]) -> Option<Vec<u8>> {
    let pem = manifest::text::decode(pem).ok()?;
    let (_, rest) = pem.split_once("PUBLIC KEY-----")?;
    let encoded: String = rest.split_once("-----END")?.0.split_whitespace().collect();
    BASE64_STANDARD.decode(encoded).ok()
}

impl Repository {
    /// Succeeds if one of `keys` has signed the manifest `digest`.
    pub async fn verify(&self, digest: &OciDigest, keys: &PublicKeys) -> Result<(), SourceError> {
        within(self.access().timeout, async {
            let tag = digest.as_str().replace(':', "-");
            let bundled = self.has_bundle(&tag, digest, keys).await;
            if bundled == Ok(true) || self.has_signature(&tag, digest, keys).await? {
                return Ok(());
            }
            bundled?;
            Err(SourceError::verification(format!(
                "no matching signatures were found for '{}@{digest}'",
                self.address()
            )))
        })
        .await
    }

    async fn has_signature(
        &self,
        tag: &str,
        digest: &OciDigest,
        keys: &PublicKeys,
    ) -> Result<bool, SourceError> {
        let Some(manifest) = self.optional(&format!("manifests/{tag}.sig")).await? else {
            return Ok(false);
        };
        for layer in manifest.layers.iter().rev().take(MAX_SIGNATURES) {
            if let Some(signature) = layer.annotations.get(SIGNATURE_ANNOTATION) {
                let payload = self.document("blobs", &layer.digest).await?;
                if keys.signed_payload(&payload, signature, digest) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn has_bundle(
        &self,
        tag: &str,
        digest: &OciDigest,
        keys: &PublicKeys,
    ) -> Result<bool, SourceError> {
        let index = match self.optional(&format!("referrers/{digest}")).await? {
            Some(index) => Some(index),
            // A registry without the referrers API keeps their index under a tag.
            None => self.optional(&format!("manifests/{tag}")).await?,
        };
        let referrers = index.map(|index| index.manifests).unwrap_or_default();
        for referrer in referrers.iter().rev().take(MAX_SIGNATURES) {
            let manifest: Manifest = parse(&self.document("manifests", &referrer.digest).await?)?;
            if let Some(layer) = manifest.layer(None)
                && layer.media_type.starts_with(BUNDLE_TYPE)
                && keys.signed_bundle(&self.document("blobs", &layer.digest).await?, digest)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
