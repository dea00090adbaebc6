//! Carries one SSH connection through a SOCKS5 proxy (RFC 1928 and 1929), which `ssh` cannot do
//! without another program.

use std::io;
use std::time::Duration;

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::SourceError;
use crate::url::decode;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(30);
const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const HOST_NAME: u8 = 3;

/// A loopback port whose first connection leads to the server. Dropping it ends that.
pub(super) struct Tunnel {
    pub port: u16,
    relay: JoinHandle<io::Result<(u64, u64)>>,
}

impl Tunnel {
    pub async fn open(proxy: &Url, host: &str, port: u16) -> Result<Self, SourceError> {
        if proxy.scheme() != "socks5h" {
            return Err(SourceError::authentication(
                "SSH needs a socks5:// proxy, not one for HTTP",
            ));
        }
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::PermissionDenied => SourceError::authentication(cause.to_string()),
            _ => SourceError::git(format!("cannot connect through the proxy: {cause}")),
        };
        let server = tokio::time::timeout(HANDSHAKE_DEADLINE, connect(proxy, host, port)).await;
        let mut server = server
            .unwrap_or_else(|late| Err(late.into()))
            .map_err(failed)?;
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        Ok(Self {
            port: listener.local_addr().map_err(failed)?.port(),
            relay: tokio::spawn(async move {
                let (mut ssh, _) = listener.accept().await?;
                drop(listener);
                tokio::io::copy_bidirectional(&mut ssh, &mut server).await
            }),
        })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.relay.abort();
    }
}

async fn connect(proxy: &Url, host: &str, port: u16) -> io::Result<TcpStream> {
    let proxy_host = proxy
        .host_str()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let mut stream = TcpStream::connect((proxy_host, proxy.port().unwrap_or(1080))).await?;
    let refused = || {
        io::Error::new(
            io::ErrorKind::PermissionDenied,
            "the proxy refused the login",
        )
    };
    stream
        .write_all(&[VERSION, 2, NO_LOGIN, PASSWORD_LOGIN])
        .await?;
    match receive(&mut stream).await? {
        [VERSION, NO_LOGIN] => {}
        [VERSION, PASSWORD_LOGIN] => {
            let name = counted(&decode(proxy.username()))?;
            let password = counted(&decode(proxy.password().unwrap_or_default()))?;
            stream
                .write_all(&[&[1], &name[..], &password[..]].concat())
                .await?;
            let [_, 0] = receive(&mut stream).await? else {
                return Err(refused());
            };
        }
        _ => return Err(refused()),
    }
    let header = [VERSION, CONNECT, 0, HOST_NAME];
    stream
        .write_all(&[&header[..], &counted(host)?, &port.to_be_bytes()].concat())
        .await?;
    let address_length = match receive(&mut stream).await? {
        [_, 0, _, IPV4] => 4,
        [_, 0, _, HOST_NAME] => stream.read_u8().await?.into(),
        [_, 0, _, _] => 16,
        [_, code, _, _] => return Err(io::Error::other(format!("it answered with error {code}"))),
    };
    stream
        .read_exact(&mut vec![0; address_length + size_of::<u16>()])
        .await?;
    Ok(stream)
}

async fn receive<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn counted(text: &str) -> io::Result<Vec<u8>> {
    let too_long = |_| io::Error::other("a host, user or password is longer than 255 bytes");
    Ok([
        &[u8::try_from(text.len()).map_err(too_long)?],
        text.as_bytes(),
    ]
    .concat())
}
