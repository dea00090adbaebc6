//! Tokens, certificates and proxies for HTTP and HTTPS: for git, and for our own requests.

use std::error::Error;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Proxy, Url};

use super::program::Invocation;
use crate::SourceError;
use crate::credentials::{Fields, invalid};
use crate::url::{GitUrl, decode, is_loopback};

/// Each variable that git reads, and the names under which we may have been given it.
const TRUST: [(&str, &[&str]); 4] = [
    (
        "GIT_SSL_CAINFO",
        &["GIT_SSL_CAINFO", "SSL_CERT_FILE", "CURL_CA_BUNDLE"],
    ),
    ("GIT_SSL_CAPATH", &["GIT_SSL_CAPATH"]),
    ("SSL_CERT_FILE", &["SSL_CERT_FILE"]),
    ("SSL_CERT_DIR", &["SSL_CERT_DIR"]),
];
const PROXIES: [(&str, &[&str]); 4] = [
    ("https_proxy", &["HTTPS_PROXY", "https_proxy"]),
    ("http_proxy", &["HTTP_PROXY", "http_proxy"]),
    ("all_proxy", &["ALL_PROXY", "all_proxy"]),
    ("no_proxy", &["NO_PROXY", "no_proxy"]),
];
const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

pub(crate) fn basic(username: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{username}:{password}"))
    )
}

pub(super) fn configure(
    git: &mut Invocation,
    url: &Url,
    fields: &Fields,
    authorization: Option<&str>,
) -> Result<(), SourceError> {
    // The user's `insteadOf` may turn the URL into one for SSH.
    let protocols = if fields.ambient {
        "http:https:ssh"
    } else {
        "http:https"
    };
    git.env("GIT_ALLOW_PROTOCOL", protocols);
    if fields.ambient {
        super::ssh::never_prompt(git);
        if let Some(username) = &fields.username {
            git.config("credential.username", username);
        }
    } else {
        pass_on(git, &TRUST);
    }
    if let Some(authorization) = authorization {
        // Sent at once, which saves the round trip of a 401.
        git.config(
            "http.extraHeader",
            format!("Authorization: {authorization}"),
        );
        git.hide(authorization.trim_start_matches("Basic "));
    }
    if authorization.is_some() || fields.client_certificate.is_some() {
        git.config("http.followRedirects", "false");
    }
    if fields.trusts_any_server {
        git.config("http.sslVerify", "false");
    }
    if let Some(ca) = &fields.ca {
        git.file("GIT_SSL_CAINFO", &format!("{ca}\n{}", system_bundle()))?;
    }
    if let Some((certificate, key)) = &fields.client_certificate {
        git.file("GIT_SSL_CERT", certificate)?;
        git.file("GIT_SSL_KEY", key)?;
    }
    match &fields.proxy {
        Some(proxy) => git.config("http.proxy", proxy.as_str()),
        None if is_loopback(url) => git.env("no_proxy", "*"),
        None => pass_on(git, &PROXIES),
    }
    Ok(())
}

fn variable(names: &[&str]) -> Option<String> {
    let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    names.iter().find_map(set)
}

fn pass_on(git: &mut Invocation, variables: &[(&str, &[&str])]) {
    for (name, spellings) in variables {
        let Some(value) = variable(spellings) else {
            continue;
        };
        if let Some(password) = Url::parse(&value).ok().as_ref().and_then(Url::password) {
            git.hide(password);
            git.hide(&decode(password));
        }
        git.env(name, value);
    }
}

/// A Secret's CA adds to the system's, while git takes only one file.
fn system_bundle() -> String {
    let chosen = variable(TRUST[0].1);
    let mut paths = chosen.as_deref().into_iter().chain(SYSTEM_BUNDLES);
    paths
        .find_map(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default()
}

pub(super) fn is_redirect(error: &SourceError) -> bool {
    error.message.contains("returned error: 30")
}

/// Asks where the repository has moved, which git does not tell.
pub(super) async fn redirect(
    from: &Url,
    fields: &Fields,
    authorization: Option<String>,
    deadline: Duration,
) -> Result<GitUrl, SourceError> {
    let base = from.as_str().trim_end_matches('/');
    let client = client(from, fields, Policy::none(), deadline)?;
    let mut request = client.get(format!("{base}/info/refs?service=git-upload-pack"));
    if let Some(authorization) = authorization {
        request = request.header(AUTHORIZATION, authorization);
    }
    let response = request
        .send()
        .await
        .map_err(|cause| SourceError::git(describe(cause)))?;
    let location = response
        .headers()
        .get(LOCATION)
        .and_then(|value| value.to_str().ok());
    let target = location.and_then(|location| response.url().join(location).ok());
    let repository = target.and_then(|mut target| {
        let path = target.path().strip_suffix("/info/refs")?.to_owned();
        target.set_path(&path);
        target.set_query(None);
        Some(GitUrl::parse(target.as_str()).ok()?.0)
    });
    match repository {
        Some(GitUrl::Http(to)) if to.scheme() == "https" || from.scheme() == "http" => {
            Ok(GitUrl::Http(to))
        }
        Some(_) => Err(SourceError::git(
            "the server redirects to a less secure protocol",
        )),
        None => Err(SourceError::authentication(
            "the server redirects to a page that is no repository, perhaps to sign in",
        )),
    }
}

/// A client for requests to `url`, with the certificates and the proxy of `fields`.
pub(crate) fn client(
    url: &Url,
    fields: &Fields,
    redirects: Policy,
    deadline: Duration,
) -> Result<Client, SourceError> {
    client_builder(url, fields, redirects, deadline)?
        .build()
        .map_err(|cause| SourceError::git(describe(cause)))
}

pub(crate) fn client_builder(
    url: &Url,
    fields: &Fields,
    redirects: Policy,
    deadline: Duration,
) -> Result<ClientBuilder, SourceError> {
    let agent = concat!("hawser/", env!("CARGO_PKG_VERSION"));
    let mut builder = Client::builder()
        .user_agent(agent)
        .redirect(redirects)
        .tls_danger_accept_invalid_certs(fields.trusts_any_server)
        .timeout(deadline);
    if let Some(ca) = &fields.ca {
        let certificates = Certificate::from_pem_bundle(ca.as_bytes());
        builder =
            builder.tls_certs_merge(certificates.map_err(|_| invalid("has an invalid 'ca.crt'"))?);
    }
    if let Some((certificate, key)) = &fields.client_certificate {
        let identity = Identity::from_pem(format!("{key}\n{certificate}").as_bytes());
        builder = builder
            .identity(identity.map_err(|_| invalid("has an invalid 'tls.crt' or 'tls.key'"))?);
    }
    Ok(match &fields.proxy {
        Some(proxy) => builder.proxy(
            Proxy::all(proxy.clone()).map_err(|_| invalid("has an invalid proxy 'address'"))?,
        ),
        None if is_loopback(url) => builder.no_proxy(),
        None => builder,
    })
}

/// The root cause, without the URL, which may hold a token.
pub(crate) fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "the server did not finish in time".to_owned();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
