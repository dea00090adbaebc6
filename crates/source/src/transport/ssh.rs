//! Makes `ssh` use the Secret's key and known hosts, and nothing of the user's.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use tempfile::TempPath;

use super::program::Invocation;
use super::socks::Tunnel;
use crate::SourceError;
use crate::credentials::{Fields, invalid};
use crate::url::{GitUrl, SshUrl};

/// Git gives this to a shell, so it is constant: all that varies comes in variables.
const COMMAND: &str = r#"exec ssh -F /dev/null -i "$HAWSER_IDENTITY" \
    -o "UserKnownHostsFile=\"$HAWSER_KNOWN_HOSTS\"" -o GlobalKnownHostsFile=/dev/null \
    -o "StrictHostKeyChecking=$HAWSER_CHECKING" -o UpdateHostKeys=no -o CheckHostIP=no \
    -o IdentitiesOnly=yes -o IdentityAgent=none -o PreferredAuthentications=publickey \
    -o NumberOfPasswordPrompts=1 -o LogLevel=ERROR"#;
const THROUGH_TUNNEL: &str =
    r#" -o HostName=127.0.0.1 -p "$HAWSER_PORT" -o "HostKeyAlias=$HAWSER_HOST""#;
const ASKPASS: &str = "#!/bin/sh\nprintf '%s\\n' \"$HAWSER_PASSPHRASE\"\n";

/// Returns the URL to give to git.
pub(super) async fn configure(
    git: &mut Invocation,
    url: &SshUrl,
    fields: &Fields,
) -> Result<String, SourceError> {
    git.env("GIT_ALLOW_PROTOCOL", "ssh");
    let (known_hosts, checking) = match fields.trusts_any_server {
        true => (Some("\n"), "no"),
        false => (fields.known_hosts.as_deref(), "yes"),
    };
    let (Some(identity), Some(known_hosts)) = (&fields.identity, known_hosts) else {
        never_prompt(git);
        return Ok(GitUrl::Ssh(url.clone()).to_string());
    };
    git.file("HAWSER_IDENTITY", identity)?;
    git.file("HAWSER_KNOWN_HOSTS", known_hosts)?;
    git.env("HAWSER_CHECKING", checking);
    git.env("SSH_ASKPASS_REQUIRE", "force");
    match &fields.password {
        Some(passphrase) => {
            let askpass = askpass(&git.scratch).map_err(SourceError::at(&git.scratch))?;
            git.env("SSH_ASKPASS", &askpass);
            git.env("HAWSER_PASSPHRASE", passphrase);
            git.hold(askpass);
        }
        None if is_encrypted(identity) => {
            return Err(invalid(
                "has an encrypted 'identity' and no 'password' for it",
            ));
        }
        None => git.env("SSH_ASKPASS", "false"),
    }
    let mut url = url.clone();
    url.user.get_or_insert_with(|| "git".to_owned());
    let mut command = COMMAND.to_owned();
    if let Some(proxy) = &fields.proxy {
        let (host, port) = (
            url.host.trim_matches(['[', ']']),
            url.port.take().unwrap_or(22),
        );
        let tunnel = Tunnel::open(proxy, host, port).await?;
        let known_as = if port == 22 {
            host.to_owned()
        } else {
            format!("[{host}]:{port}")
        };
        git.env("HAWSER_HOST", known_as);
        git.env("HAWSER_PORT", tunnel.port.to_string());
        git.hold(tunnel);
        command.push_str(THROUGH_TUNNEL);
    }
    git.env("GIT_SSH_COMMAND", command);
    // Saves git a trial run to find out.
    git.env("GIT_SSH_VARIANT", "ssh");
    Ok(GitUrl::Ssh(url).to_string())
}

/// A prompt on the terminal would stop a background process until its deadline.
pub(super) fn never_prompt(git: &mut Invocation) {
    git.env("SSH_ASKPASS_REQUIRE", "force");
    if std::env::var_os("SSH_ASKPASS").is_none() {
        git.env("SSH_ASKPASS", "false");
    }
}

fn askpass(scratch: &Path) -> std::io::Result<TempPath> {
    std::fs::create_dir_all(scratch)?;
    let path = tempfile::NamedTempFile::with_prefix_in("askpass-", scratch)?.into_temp_path();
    std::fs::write(&path, ASKPASS)?;
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700))?;
    Ok(path)
}

pub fn is_encrypted(identity: &str) -> bool {
    // OpenSSH's own format names its cipher first, and PEM says so in the clear.
    const MAGIC: &[u8] = b"openssh-key-v1\0";
    let start = identity
        .trim_start()
        .lines()
        .nth(1)
        .and_then(|line| line.trim().get(..32));
    let start = start.and_then(|text| BASE64_STANDARD.decode(text).ok());
    match start.as_ref().and_then(|bytes| bytes.strip_prefix(MAGIC)) {
        Some(cipher) => !cipher.starts_with(b"\0\0\0\x04none"),
        None => identity.contains("ENCRYPTED"),
    }
}
