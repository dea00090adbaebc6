//! SSH against a real sshd, started anew for each connection.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use hawser_source::SourceErrorKind;
use testkit::http::Server;

use crate::support::*;

fn start_sshd(directory: &Path) -> Server {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let sshd = directories
        .map(|directory| directory.join("sshd"))
        .find(|path| path.is_file());
    let sshd = sshd.expect("sshd on PATH or in /usr/sbin; install openssh-server");
    // Only as root does sshd need it, and then we can make it.
    let _ = std::fs::create_dir("/run/sshd");
    let (config, directory) = (directory.join("sshd_config"), directory.display());
    let settings = format!(
        "HostKey {directory}/host\nAuthorizedKeysFile {directory}/authorized\nStrictModes no\n\
         PasswordAuthentication no\nAcceptEnv GIT_PROTOCOL\nSetEnv HOME={directory}\nPermitUserRC no\n"
    );
    std::fs::write(&config, settings).unwrap();
    Server::for_connections(move |stream| {
        stream.set_read_timeout(None).unwrap();
        let (input, output) = (
            OwnedFd::from(stream.try_clone().unwrap()),
            OwnedFd::from(stream),
        );
        let mut sshd = Command::new(&sshd);
        sshd.args(["-i", "-e", "-f"])
            .arg(&config)
            .stdin(input)
            .stdout(output)
            .stderr(Stdio::null());
        sshd.status().unwrap();
    })
}

/// A SOCKS5 proxy that wants the login `me:pw`, and leads to `server` whatever is asked for.
fn relay(mut client: TcpStream, server: SocketAddr, asked: &str) -> io::Result<()> {
    let host = [
        &[5, 1, 0, 3, 9][..],
        b"127.0.0.1",
        &asked.parse::<u16>().unwrap().to_be_bytes(),
    ]
    .concat();
    let exchanges: [(&[u8], &[u8]); 3] = [
        (&[5, 2, 0, 2], &[5, 2]),
        (b"\x01\x02me\x02pw", &[1, 0]),
        (&host, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    ];
    for (expected, answer) in exchanges {
        let mut received = vec![0; expected.len()];
        client.read_exact(&mut received)?;
        if received != expected {
            return client.write_all(&[1, 1]);
        }
        client.write_all(answer)?;
    }
    let server = TcpStream::connect(server)?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pump(&client, &server));
        pump(&server, &client);
    });
    Ok(())
}

#[tokio::test]
#[ignore = "needs sshd: cargo xtask e2e"]
async fn e2e_ssh_checks_the_host_and_uses_the_key() {
    let (world, (repository, _), keys) = (World::new(), repository(), tempfile::tempdir().unwrap());
    let passphrase = "-n $HOME 'hunter2' \\n";
    let [host, plain, locked, stranger] = [
        ("host", ""),
        ("plain", ""),
        ("locked", passphrase),
        ("stranger", ""),
    ]
    .map(|(name, passphrase)| ssh_key(keys.path(), name, passphrase));
    std::fs::write(
        keys.path().join("authorized"),
        format!("{}{}", plain.1, locked.1),
    )
    .unwrap();
    let sshd = start_sshd(keys.path());
    let user = run(Command::new("id").arg("-un"));
    let request = |server: &Server, identity: &str, host_key: &str, password: &str| {
        let url = format!(
            "ssh://{user}@{}{}",
            server.address(),
            repository.served_path().display()
        );
        let known_hosts = format!("[127.0.0.1]:{} {host_key}", server.address().port());
        with_secret(
            main_at(url),
            &[
                ("identity", identity),
                ("known_hosts", &known_hosts),
                ("password", password),
            ],
        )
    };
    let from_windows = plain.0.trim().replace('\n', "\r\n");
    for (identity, password) in [(&plain.0, ""), (&from_windows, ""), (&locked.0, passphrase)] {
        assert_eq!(
            paths(
                &world
                    .fetch(request(&sshd, identity, &host.1, password))
                    .await
            ),
            "a.yaml"
        );
    }
    for (identity, host_key, password, says) in [
        (&*plain.0, &stranger.1, "", "host key is not in known_hosts"),
        (&stranger.0, &host.1, "", "Permission denied"),
        (&locked.0, &host.1, "hunter2", "Permission denied"),
        (
            &locked.0,
            &host.1,
            "",
            "encrypted 'identity' and no 'password'",
        ),
        ("no key", &host.1, "", "Permission denied"),
    ] {
        let error = world
            .error(request(&sshd, identity, host_key, password))
            .await;
        assert_eq!(error.kind, SourceErrorKind::Authentication, "{error}");
        assert_says(&error, says);
    }

    let unreachable = Server::for_connections(drop);
    let (address, asked) = (sshd.address(), unreachable.address().port().to_string());
    let proxy = Server::for_connections(move |client| drop(relay(client, address, &asked)));
    let proxied = |password| {
        let mut request = request(&unreachable, &plain.0, &host.1, "");
        let data = [
            ("address", &*format!("socks5://{}", proxy.address())),
            ("username", "me"),
            ("password", password),
        ];
        request.credentials = request.credentials.with_proxy(&secret(&data)).unwrap();
        request
    };
    assert_eq!(paths(&world.fetch(proxied("pw")).await), "a.yaml");
    assert_says(
        &world.error(proxied("no")).await,
        "the proxy refused the login",
    );

    for path in world.stored("") {
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(
            !content.contains("PRIVATE KEY") && !content.contains("hunter2"),
            "{path:?}"
        );
    }
}
