//! Opens one `ENC[...]` value with a file's data key.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::data::Data;

const START: &str = "ENC[AES256_GCM,data:";

/// SOPS uses nonces of 32 bytes, not the usual 12.
pub struct DataKey(AesGcm<Aes256, U32>);

pub enum Opened {
    Value(Data),
    Comment(String),
}

pub fn looks_encrypted(text: &[u8]) -> bool {
    text.starts_with(START.as_bytes())
}

impl DataKey {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        AesGcm::new_from_slice(bytes).ok().map(Self)
    }

    /// A value opens only in the `context` that it was encrypted in, which is its path of keys.
    pub fn open(&self, sealed: &[u8], context: &str) -> Option<Opened> {
        let fields = str::from_utf8(sealed).ok()?.strip_prefix(START)?;
        let (data, rest) = fields.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, rest) = rest.split_once(",type:")?;
        let (kind, _) = rest.split_once(']')?;
        let decode = |text: &str| BASE64_STANDARD.decode(text).ok();
        let nonce = Nonce::<U32>::try_from(&decode(nonce)?[..]).ok()?;
        let payload = Payload {
            msg: &[decode(data)?, decode(tag)?].concat(),
            aad: context.as_bytes(),
        };
        let plain = self.0.decrypt(&nonce, payload).ok()?;
        if matches!(kind, "str" | "bytes") {
            return Some(Opened::Value(Data::Text(plain)));
        }
        let text = String::from_utf8(plain).ok()?;
        Some(Opened::Value(match kind {
            "comment" => return Some(Opened::Comment(text)),
            "int" => Data::Int(text.parse::<i64>().ok()?.into()),
            "float" => Data::Float(text.parse().ok()?),
            "bool" => Data::Bool(text.to_ascii_lowercase().parse().ok()?),
            "time" => Data::Time(text),
            _ => return None,
        }))
    }
}
