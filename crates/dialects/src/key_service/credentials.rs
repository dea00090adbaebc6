//! Turns the credentials in a decryption Secret into what the `sops` program reads.
//!
//! Each cloud's library falls back to the identity of the machine. Those ways are closed here, and
//! credentials that only point at such an identity are refused.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use manifest::yaml::{Scalars, load_json};
use render::{KeyKind, WrappedKey};
use serde_json::Value;

/// The path at which the program finds [`Credentials::input`].
pub const INPUT: &str = "/dev/stdin";

const NO_IDENTITY: &str = "workload and managed identities are not supported";

/// Has no `Debug`, because it holds secrets.
#[derive(Default)]
pub struct Credentials {
    pub variables: Vec<(&'static str, String)>,
    /// What the program takes only as a file.
    pub input: Vec<u8>,
    /// To be masked in what it prints.
    pub secrets: Vec<String>,
}

impl Credentials {
    pub fn for_key(key: &WrappedKey) -> Result<Self, String> {
        for field in ["vault_address", "vault_url"] {
            if let Some(address) = key.entry.get(field) {
                check_address(address.as_str().unwrap_or_default())?;
            }
        }
        let mut made = Self::default();
        let first = key.credentials.first().copied().unwrap_or_default();
        let settings = || match load_json(first, "", Scalars::Kubectl).as_deref() {
            Ok([only]) if only.value.is_object() => Ok(only.value.clone()),
            _ => Err("is not a YAML or JSON object in UTF-8".to_owned()),
        };
        let read = match key.kind {
            KeyKind::Pgp => key.credentials.iter().try_for_each(|file| made.pgp(file)),
            KeyKind::Vault => made.vault(first),
            KeyKind::Aws => settings().and_then(|settings| made.aws(&settings)),
            KeyKind::Azure => settings().and_then(|settings| made.azure(&settings)),
            KeyKind::Gcp => settings().and_then(|settings| made.gcp(&settings)),
        };
        read.map_err(|fault| format!("{} {fault}", key.kind.secret_key()))?;
        Ok(made)
    }

    fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.to_owned()));
    }

    fn set_secret(&mut self, name: &'static str, value: &str) {
        self.set(name, value);
        self.secrets.push(value.to_owned());
    }

    /// A key ring is the keys end to end, without their armour.
    fn pgp(&mut self, file: &[u8]) -> Result<(), String> {
        // Without its mark, UTF-16 reads as text with a NUL after each letter.
        let text = manifest::text::lossy(file).replace('\0', "");
        let mut blocks = text.split("-----BEGIN PGP ").skip(1).peekable();
        if blocks.peek().is_none() {
            self.input.extend(file);
        }
        for block in blocks {
            let lines = block.lines().skip(1).map(str::trim);
            let body = lines
                .filter(|line| !line.contains(':'))
                .take_while(|line| !line.starts_with("-----") && !is_checksum(line));
            let packets = BASE64_STANDARD.decode(body.collect::<String>());
            self.input
                .extend(packets.map_err(|_| "is not what `gpg --export-secret-keys` prints")?);
        }
        Ok(())
    }

    fn vault(&mut self, token: &[u8]) -> Result<(), String> {
        let token = manifest::yaml::decode(token).map_err(|_| "is not UTF-8 text")?;
        let token = token.trim();
        if token.is_empty() {
            return Err("holds no token".to_owned());
        }
        self.set_secret("VAULT_TOKEN", token);
        // The unit tries again by itself.
        self.set("VAULT_MAX_RETRIES", "0");
        Ok(())
    }

    fn aws(&mut self, settings: &Value) -> Result<(), String> {
        let field = |name| filled(settings, name);
        let (Some(id), Some(secret)) = (field("aws_access_key_id"), field("aws_secret_access_key"))
        else {
            return Err("needs aws_access_key_id and aws_secret_access_key".to_owned());
        };
        self.set_secret("AWS_ACCESS_KEY_ID", id);
        self.set_secret("AWS_SECRET_ACCESS_KEY", secret);
        if let Some(token) = field("aws_session_token") {
            self.set_secret("AWS_SESSION_TOKEN", token);
        }
        self.set("AWS_EC2_METADATA_DISABLED", "true");
        Ok(())
    }

    fn azure(&mut self, settings: &Value) -> Result<(), String> {
        // The second spellings are those of `az ad sp create-for-rbac`.
        let field = |name| filled(settings, name);
        let tenant = field("tenantId").or(field("tenant"));
        let client = field("clientId").or(field("appId"));
        let secret = field("clientSecret").or(field("password"));
        let (Some(tenant), Some(client), Some(_)) =
            (tenant, client, secret.or(field("clientCertificate")))
        else {
            return Err(format!(
                "needs tenantId, clientId, and clientSecret or clientCertificate: {NO_IDENTITY}"
            ));
        };
        self.set("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
        self.set("AZURE_TENANT_ID", tenant);
        self.set("AZURE_CLIENT_ID", client);
        if let Some(host) = field("authorityHost") {
            check_address(host).map_err(|fault| format!("has a bad authorityHost: {fault}"))?;
            self.set("AZURE_AUTHORITY_HOST", host);
        }
        if let Some(secret) = secret {
            self.set_secret("AZURE_CLIENT_SECRET", secret);
            return Ok(());
        }
        self.input = field("clientCertificate").unwrap_or_default().into();
        self.set("AZURE_CLIENT_CERTIFICATE_PATH", INPUT);
        if let Some(password) = field("clientCertificatePassword") {
            self.set_secret("AZURE_CLIENT_CERTIFICATE_PASSWORD", password);
        }
        if settings["clientCertificateSendChain"] == true {
            self.set("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN", "true");
        }
        Ok(())
    }

    /// The other types make the library read a file, run a program or ask an address for a token.
    fn gcp(&mut self, settings: &Value) -> Result<(), String> {
        if !matches!(
            settings["type"].as_str(),
            Some("service_account" | "authorized_user")
        ) {
            return Err(format!("must be a service account's key: {NO_IDENTITY}"));
        }
        if let Some(address) = filled(settings, "token_uri") {
            check_address(address).map_err(|fault| format!("has a bad token_uri: {fault}"))?;
        }
        let secrets = ["private_key", "client_secret", "refresh_token"].into_iter();
        self.secrets
            .extend(secrets.filter_map(|name| filled(settings, name).map(str::to_owned)));
        self.set("GOOGLE_CREDENTIALS", &settings.to_string());
        // The library probes the metadata service unless it is told of another. None has port 0.
        self.set("GCE_METADATA_HOST", "127.0.0.1:0");
        Ok(())
    }
}

fn filled<'a>(settings: &'a Value, name: &str) -> Option<&'a str> {
    settings[name].as_str().filter(|text| !text.is_empty())
}

fn is_checksum(line: &str) -> bool {
    line.len() == 5 && line.starts_with('=')
}

/// A file names the server that gets the credentials. That may not be a socket of this machine, or
/// a cloud's metadata service.
fn check_address(address: &str) -> Result<(), String> {
    let url = reqwest::Url::parse(address).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let host = url.as_ref().and_then(reqwest::Url::host_str);
    let host = host.ok_or("its address is not an HTTP or HTTPS URL")?;
    let host = host.trim_matches(['[', ']', '.']);
    let is_metadata = match host.parse().map(|ip: IpAddr| ip.to_canonical()) {
        Ok(IpAddr::V4(ip)) => ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_unicast_link_local() || ip.segments()[..2] == [0xfd00, 0xec2],
        Err(_) => matches!(host, "metadata" | "metadata.google.internal"),
    };
    match is_metadata {
        true => Err(format!("{host} is the address of a metadata service")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(kind: KeyKind, file: &str) -> Result<String, String> {
        let made = Credentials::for_key(&WrappedKey {
            kind,
            entry: &json!({}),
            credentials: &[file.as_bytes()],
        })?;
        let pairs = made.variables.iter();
        let mut words: Vec<String> = pairs
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        words.push(String::from_utf8(made.input).unwrap());
        Ok(words.join(" ").trim().to_owned())
    }

    #[test]
    fn each_kind_gets_its_credentials_and_no_way_to_others() {
        for (kind, file, want) in [
            (KeyKind::Vault, " t\n", "VAULT_TOKEN=t VAULT_MAX_RETRIES=0"),
            (
                KeyKind::Pgp,
                "-----BEGIN PGP PRIVATE KEY BLOCK-----\r\nComment: x\r\n\r\na2\r\nV5\r\n=AAAA\r\n-----END",
                "key",
            ),
            (
                KeyKind::Aws,
                "aws_access_key_id: a\naws_secret_access_key: b",
                "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_EC2_METADATA_DISABLED=true",
            ),
            (
                KeyKind::Azure,
                r#"{"tenant": "t", "appId": "c", "password": "p"}"#,
                "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential AZURE_TENANT_ID=t AZURE_CLIENT_ID=c \
                 AZURE_CLIENT_SECRET=p",
            ),
            (
                KeyKind::Azure,
                "{tenantId: t, clientId: c, clientCertificate: pem}",
                "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential AZURE_TENANT_ID=t AZURE_CLIENT_ID=c \
                 AZURE_CLIENT_CERTIFICATE_PATH=/dev/stdin pem",
            ),
            (
                KeyKind::Gcp,
                r#"{"type": "service_account"}"#,
                r#"GOOGLE_CREDENTIALS={"type":"service_account"} GCE_METADATA_HOST=127.0.0.1:0"#,
            ),
        ] {
            assert_eq!(read(kind, file).as_deref(), Ok(want));
        }
    }

    #[test]
    fn what_would_use_the_identity_of_the_machine_is_refused() {
        for (kind, file, want) in [
            (KeyKind::Vault, "\n", "sops.vault-token holds no token"),
            (KeyKind::Aws, "aws_access_key_id: a", "sops.aws-kms needs"),
            (
                KeyKind::Aws,
                "[",
                "sops.aws-kms is not a YAML or JSON object",
            ),
            (KeyKind::Azure, "clientId: c", NO_IDENTITY),
            (KeyKind::Gcp, "type: external_account", NO_IDENTITY),
        ] {
            let error = read(kind, file).unwrap_err();
            assert!(error.contains(want), "{error}");
        }
    }

    /// Only parses: nothing here opens a connection.
    #[test]
    fn an_address_is_a_web_server_and_not_link_local() {
        for (address, allowed) in [
            ("https://vault.example:8200", true),
            ("http://127.0.0.1:8200", true),
            ("unix:///a.sock", false),
            ("http://169.254.0.1", false),
            ("http://[::ffff:169.254.0.1]", false),
            ("http://[fe80::1]", false),
            ("", false),
        ] {
            assert_eq!(check_address(address).is_ok(), allowed, "{address}");
        }
    }
}
