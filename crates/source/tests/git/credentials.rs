//! Passwords, tokens, certificates and proxies over HTTP, and URLs that must not be used.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hawser_source::{Credentials, GitRequest, SourceErrorKind};
use parking_lot::Mutex;
use proptest::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use testkit::http::{Response, Server, serve};

use crate::support::*;

const LOGIN: [(&str, &str); 2] = [("username", "flux"), ("password", "hunter2 $'\"@:/%")];

#[tokio::test]
async fn a_password_opens_only_its_own_mirror_and_is_never_stored() {
    let (world, (repository, commit)) = (World::new(), repository());
    repository.server().require_password(LOGIN[0].1, LOGIN[1].1);
    let pinned = || at(repository.url(), &format!("commit={commit}"));
    let request = with_secret(pinned(), &LOGIN);
    assert!(!format!("{request:?}{:?}", request.credentials).contains("hunter2"));
    let snapshot = world.fetch(request).await;

    let with_line_break = [LOGIN[0], ("password", &format!("{}\r\n", LOGIN[1].1))];
    assert_eq!(
        world.fetch(with_secret(pinned(), &with_line_break)).await,
        snapshot
    );
    let in_url = repository
        .url()
        .replace("//", "//flux:hunter2%20%24'%22%40%3A%2F%25@");
    assert_eq!(
        world
            .fetch(GitRequest {
                url: in_url,
                ..pinned()
            })
            .await,
        snapshot
    );
    assert_eq!(world.mirrors(), 1);

    let wrong_in_url = GitRequest {
        url: repository.url().replace("//", "//flux:hunter2@"),
        ..pinned()
    };
    for request in [
        pinned(),
        with_secret(pinned(), &[LOGIN[0], ("password", "hunter2")]),
        wrong_in_url,
    ] {
        let error = world.error(request).await;
        assert_eq!(error.kind, SourceErrorKind::Authentication, "{error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
    for path in world.stored("") {
        let content = std::fs::read(&path).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&content).contains("hunter2"),
            "{path:?}"
        );
    }
}

#[tokio::test]
async fn a_bearer_token_is_sent_and_kept_out_of_errors() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.server().require_token("hunter2");
    let token = [("bearerToken", "hunter2")];
    assert_eq!(
        paths(
            &world
                .fetch(with_secret(main_at(repository.url()), &token))
                .await
        ),
        "a.yaml"
    );

    let echo = Server::start(|request| {
        let body = format!(
            "bad: {}\n",
            request.header("Authorization").unwrap_or_default()
        );
        Response::new(403, body).header("Content-Type", "text/plain")
    });
    for data in [&token[..], &LOGIN] {
        let error = world.error(with_secret(main_at(echo.url()), data)).await;
        assert_eq!(error.kind, SourceErrorKind::Authentication);
        assert_says(&error, " ***; ");
    }
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_on_the_same_server() {
    let (world, (private, _), (public, _)) = (World::new(), repository(), repository());
    private.server().require_password(LOGIN[0].1, LOGIN[1].1);
    let leaked = Arc::new(Mutex::new(false));
    let (flag, backend) = (leaked.clone(), public.server().clone());
    let elsewhere = Server::start(move |request| {
        *flag.lock() |= request.header("Authorization").is_some();
        backend.respond(request)
    });
    let (away, backend) = (elsewhere.url(), private.server().clone());
    let front = Server::start(move |request| {
        let (name, rest) = request.target[1..].split_once('/').unwrap();
        let location = match name {
            "renamed" => format!("/repo.git/{rest}"),
            "moved" => format!("{away}/repo.git/{rest}"),
            "loop" => request.target.clone(),
            "closed" => "/sign/in".to_owned(),
            _ => return backend.respond(request),
        };
        Response::new(301, "").header("Location", &location)
    });
    let request = |name: &str| with_secret(main_at(format!("{}/{name}", front.url())), &LOGIN);
    assert_eq!(paths(&world.fetch(request("renamed")).await), "a.yaml");
    assert_eq!(paths(&world.fetch(request("moved")).await), "a.yaml");
    assert!(!*leaked.lock() && public.server().fetches() == 1);
    assert_says(
        &world.error(request("loop")).await,
        "redirects more than 5 times",
    );
    assert_says(&world.error(request("closed")).await, "perhaps to sign in");
}

#[tokio::test]
async fn a_private_ca_and_a_client_certificate_are_used() {
    let (world, (repository, _)) = (World::new(), repository());
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
        .distinguished_name
        .push(DnType::CommonName, "Test CA");
    let ca = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    let issue = |name: &str| {
        let (key, parameters) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new([name.to_owned()]),
        );
        (parameters.unwrap().signed_by(&key, &ca).unwrap(), key)
    };
    let ((certificate, key), (client_certificate, client_key)) =
        (issue("127.0.0.1"), issue("client"));
    let mut roots = rustls::RootCertStore::empty();
    roots.add(ca.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
    let (config, backend) = (Arc::new(config.unwrap()), repository.server().clone());
    let server = Server::for_connections(move |stream| {
        let connection = rustls::ServerConnection::new(config.clone()).unwrap();
        // The redirect makes our own client use the certificates too.
        let _ = serve(
            rustls::StreamOwned::new(connection, stream),
            |request| match request.target.strip_prefix("/old/") {
                Some(rest) => {
                    Response::new(301, "").header("Location", &format!("/repo.git/{rest}"))
                }
                None => backend.respond(request),
            },
        );
    });
    let request =
        |data: &[_]| with_secret(main_at(format!("https://{}/old", server.address())), data);
    let (ca, certificate, key) = (
        ca.pem(),
        client_certificate.pem(),
        client_key.serialize_pem(),
    );
    let all = [
        ("ca.crt", &*ca),
        ("tls.crt", &certificate),
        ("tls.key", &key),
    ];
    assert_says(&world.error(request(&all[1..])).await, "certificate");
    world.error(request(&all[..1])).await;
    assert_eq!(repository.server().requests(), 0);
    assert_eq!(paths(&world.fetch(request(&all)).await), "a.yaml");
    let mut unchecked = request(&all[1..]);
    unchecked.credentials = unchecked.credentials.trusting_any_server();
    assert_eq!(paths(&world.fetch(unchecked).await), "a.yaml");
    assert_eq!(
        paths(
            &world
                .fetch(request(&[("caFile", &ca), all[1], all[2]]))
                .await
        ),
        "a.yaml"
    );
}

#[tokio::test]
async fn a_proxy_is_used_with_its_login() {
    let (world, (repository, _)) = (World::new(), repository());
    let direct = Server::start(|_| Response::new(500, ""));
    let (origin, backend) = (direct.url(), repository.server().clone());
    let login = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("flux:{}", LOGIN[1].1))
    );
    let proxy = Server::start(move |request| {
        if request.header("Proxy-Authorization") != Some(&login) {
            return Response::new(407, "").header("Proxy-Authenticate", "Basic realm=\"proxy\"");
        }
        let mut request = request.clone();
        request.target = request.target.replace(&origin, "");
        backend.respond(&request)
    });
    let request = |password| {
        let data = secret(&[("address", &proxy.url()), LOGIN[0], ("password", password)]);
        let credentials = Credentials::default().with_proxy(&data).unwrap();
        GitRequest {
            credentials,
            ..main_at(format!("{}/repo.git", direct.url()))
        }
    };
    assert_eq!(paths(&world.fetch(request(LOGIN[1].1)).await), "a.yaml");
    assert_eq!(
        world.error(request("wrong")).await.kind,
        SourceErrorKind::Authentication
    );
}

#[tokio::test]
async fn an_incomplete_secret_is_named_by_its_key() {
    for (data, says) in [
        (
            &[("tls.crt", "hunter2")][..],
            "both 'tls.crt' and 'tls.key'",
        ),
        (
            &[("bearerToken", "hunter2\nHeader: x")],
            "line break inside 'bearerToken'",
        ),
        (
            &[("password", "hunter2\0")],
            "'password' that is not UTF-8 text",
        ),
        (&[("githubAppID", "1")], "githubAppInstallationID"),
        (
            &[
                ("githubAppID", "1"),
                ("githubAppInstallationID", "2"),
                ("githubAppPrivateKey", "hunter2"),
            ],
            "RSA key",
        ),
    ] {
        let error = Credentials::from_secret(&secret(data)).unwrap_err();
        assert_says(&error, says);
        assert!(!error.message.contains("hunter2"));
    }
    assert_says(
        &Credentials::default()
            .with_proxy(&secret(&[("address", "ftp://x")]))
            .unwrap_err(),
        "'address'",
    );

    let (world, server) = (World::new(), Server::for_connections(drop));
    for (scheme, key, says) in [
        ("http", "password", "'username'"),
        ("ssh", "password", "'identity'"),
        ("ssh", "identity", "'known_hosts'"),
    ] {
        let request = main_at(format!("{scheme}://{}/repo", server.address()));
        assert_says(
            &world.error(with_secret(request, &[(key, "x")])).await,
            says,
        );
    }
}

#[tokio::test]
async fn only_http_and_ssh_are_allowed_and_paths_only_when_asked_for() {
    let (world, (repository, _)) = (World::new(), repository());
    let (path, address) = (
        repository.served_path().display().to_string(),
        repository.server().url().replace("http://", ""),
    );
    for url in [
        "",
        "repo",
        "--version",
        "ext::true",
        "ssh://-V/repo",
        &format!("ssh://-V@{address}/repo"),
        &format!("git://{address}/repo.git"),
        &format!("ftp://flux:hunter2@{address}/repo.git"),
        &format!("flux:hunter2@{address}/repo.git"),
        &format!("http://flux:hunter2@{address}x/repo.git"),
        &format!("http://{address}/repo.git?token=hunter2"),
        &format!("http://{address}/re\npo.git"),
        &format!("file://{path}"),
        &path,
    ] {
        let error = world.error(main_at(url)).await;
        assert_eq!(error.kind, SourceErrorKind::InvalidUrl, "{url}: {error}");
        assert!(
            !error.message.contains("hunter2") && !error.message.contains('\n'),
            "{error}"
        );
    }
    let ambient = GitRequest {
        credentials: Credentials::ambient(),
        ..main_at(repository.url())
    };
    assert_eq!(
        world.error(ambient).await.kind,
        SourceErrorKind::Authentication
    );
    assert_eq!(repository.server().requests(), 0);

    let local = World::with(|options| options.allow_local_paths = true);
    for url in [format!("file://{path}"), path] {
        assert_eq!(paths(&local.fetch(main_at(url)).await), "a.yaml");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_spelling_of_a_url_shows_its_password(
        scheme in "(https?://|ssh://|[a-z]{0,3}:?/{0,2})",
        user in "[a-z%ü]{0,4}",
        tail in "[ -~]{0,4}",
        rest in "[ -~ü]{0,20}",
    ) {
        let request = main_at(format!("{scheme}{user}:hunter2{tail}@{rest}"));
        let shown = format!("{request:?}");
        prop_assert!(!shown.contains("hunter2"), "{shown}");
    }
}
