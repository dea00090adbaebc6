use std::collections::BTreeMap;

use engine::{Engine, SourceState};
use futures::future::join_all;
use render::{Fetched, Locked, Remote};
use serde_json::{Value, json};
use source::chart::Repository;
use source::{Credentials, Git, GitOptions};
use testkit::http::{Response, Server};
use testkit::{Chart, ChartRepository};

use super::keyring::Keyring;
use super::{Lease, Pool, normalised};
use crate::argo::config::{Config, Entry, pairs};

fn keyring(secrets: &[(&str, Value)]) -> Keyring {
    let entry = |(index, (kind, data)): (usize, &(&str, Value))| {
        let entry = Entry {
            name: format!("s{index}"),
            kind: (*kind).to_owned(),
            data: pairs(data),
            ..Entry::default()
        };
        (entry.name.clone(), entry)
    };
    let config = Config {
        secrets: secrets.iter().enumerate().map(entry).collect(),
        known_hosts: "hosts".to_owned(),
        authorities: [("private.example".to_owned(), "pem".to_owned())].into(),
        ..Config::default()
    };
    Keyring::of(&config, 0)
}

fn data(fields: &Value) -> BTreeMap<String, Vec<u8>> {
    let fields = pairs(fields).into_iter();
    fields.map(|(key, text)| (key, text.into_bytes())).collect()
}

fn credentials(fields: &Value) -> Credentials {
    Credentials::from_secret(&data(fields)).unwrap()
}

#[test]
fn spellings_of_one_repository_are_equal() {
    for (url, want) in [
        (" https://Git.example/A/b.git ", "https://git.example/a/b"),
        ("git@git.example:a/b.git", "git@git.example/a/b"),
        ("ssh://git@git.example/a/b", "git@git.example/a/b"),
        ("r.example:5000/charts", "r.example:5000/charts"),
    ] {
        assert_eq!(normalised(url), want);
    }
}

#[test]
fn a_repository_gets_the_secret_that_fits_best() {
    let login = |url: &str, name: &str| json!({"url": url, "username": name, "password": "p"});
    let mut scoped = login("https://g.example/a/one", "scoped");
    scoped["project"] = "team".into();
    let keyring = keyring(&[
        ("repository", login("https://g.example/a/One.git", "own")),
        ("repository", scoped),
        ("repository", json!({"url": "https://g.example/a/two"})),
        ("repo-creds", login("https://g.example", "host")),
        ("repo-creds", login("https://g.example/a/", "group")),
        ("cluster", login("https://other.example/x", "cluster")),
    ]);
    for (url, project, want) in [
        ("https://g.example/a/one", "default", Some("own")),
        ("https://g.example/a/one.git", "team", Some("scoped")),
        ("https://g.example/a/two", "team", Some("group")),
        ("https://g.example/b/three", "team", Some("host")),
        ("https://g.example.other.example/a", "team", None),
        ("https://g.example@other.example/a", "team", None),
        ("https://other.example/x", "team", None),
    ] {
        let want = want.map_or(json!({}), |name| login("", name));
        let got = keyring.keys(url, project).git();
        assert_eq!(got, Ok(credentials(&want)), "{url} in {project}");
    }
}

#[test]
fn no_login_goes_with_a_url_whose_host_is_in_doubt() {
    let template = |url: &str| {
        (
            "repo-creds",
            json!({"url": url, "username": "u", "password": "p"}),
        )
    };
    let keyring = keyring(&[template("https://g.example"), template("g.example")]);
    for url in [
        r"https://g.example.other.example\@g.example/a",
        "https://g.example.other.example#@g.example/a",
        "https://g.example.other.example?@g.example/a",
        "g.example:x@other.example/a",
    ] {
        let keys = keyring.keys(url, "");
        for error in [keys.git().err(), keys.charts().err(), keys.registry().err()] {
            assert!(
                error.is_some_and(|it| it.contains("may lead elsewhere")),
                "{url}"
            );
        }
    }
}

#[test]
fn each_key_has_its_effect_or_is_refused_by_name() {
    const URL: &str = "https://git.g.example/a/b";
    let proxy = json!({"address": "http://proxy.example"});
    let proxied = Credentials::default().with_proxy(&data(&proxy)).unwrap();
    let exempting = |hosts: &str| json!({"proxy": "http://proxy.example", "noProxy": hosts});
    let of = |fields: Value| Ok(credentials(&fields));
    for (url, mut keys, want) in [
        (
            URL,
            json!({"password": "t"}),
            of(json!({"username": "x-access-token", "password": "t"})),
        ),
        (
            URL,
            json!({"bearerToken": "t", "enableLfs": "false", "depth": "1"}),
            of(json!({"bearerToken": "t"})),
        ),
        (
            "git@g.example:a/b",
            json!({"sshPrivateKey": "k", "password": "p"}),
            of(json!({"identity": "k", "password": "p", "known_hosts": "hosts"})),
        ),
        (
            "https://private.example:8443/a",
            json!({"tlsClientCertData": "c", "tlsClientCertKey": "k"}),
            of(json!({"tls.crt": "c", "tls.key": "k", "ca.crt": "pem"})),
        ),
        (
            URL,
            json!({"insecure": "true"}),
            Ok(Credentials::default().trusting_any_server()),
        ),
        (URL, exempting("it.g.example,"), Ok(proxied)),
        (URL, exempting("other, .g.example"), of(json!({}))),
        (URL, json!({"proxy": "s3cret"}), Err("s0 needs a 'proxy'")),
        (
            URL,
            json!({"tlsClientCertData": "s3cret"}),
            Err("s0 needs both 'tlsClientCertData' and 'tlsClientCertKey'"),
        ),
        (
            URL,
            json!({"githubAppID": "1", "githubAppPrivateKey": "s3cret"}),
            Err("s0 needs an RSA key"),
        ),
        (
            URL,
            json!({"enableLfs": "true"}),
            Err("enableLfs in the Secret s0"),
        ),
        (
            URL,
            json!({"azureServicePrincipalClientSecret": "s3cret"}),
            Err("azureServicePrincipalClientSecret in the Secret s0"),
        ),
    ] {
        keys["url"] = url.into();
        let got = keyring(&[("repository", keys.clone())]).keys(url, "").git();
        match (got, want) {
            (Ok(got), Ok(want)) => assert_eq!(got, want, "{keys}"),
            (Err(got), Err(want)) => {
                assert!(got.contains(want) && !got.contains("s3cret"), "{got}")
            }
            (got, _) => panic!("{keys}: {got:?}"),
        }
    }
}

#[test]
fn a_dependency_finds_its_registry_by_name_or_from_below() {
    let secret = json!({
        "url": "r.example/charts", "name": "ours", "enableOCI": "true", "username": "u", "password": "p",
    });
    let keyring = keyring(&[("repository", secret.clone())]);
    assert_eq!(keyring.url_named("ours", "team"), Some("r.example/charts"));
    for (url, has_login) in [
        ("oci://r.example/charts", true),
        ("oci://r.example/charts/team", true),
        ("oci://r.example/others", false),
    ] {
        let login = if has_login { &secret } else { &Value::Null };
        let want = Repository::new(url).unwrap().with_secret(&data(login));
        let got = keyring.keys_of_dependency(url, "team").charts();
        assert!(got.ok() == want.ok(), "{url}");
    }
}

struct Bench {
    pool: Pool,
    _parts: (Server, tempfile::TempDir),
}

impl Bench {
    /// Its engine has no unit, and asks its server nothing.
    fn new() -> Self {
        let (server, state) = (
            Server::start(|_| Response::new(500, "")),
            tempfile::tempdir().unwrap(),
        );
        let client = kube::Client::try_from(kube::Config::new(server.url().parse().unwrap()));
        let git = Git::new(GitOptions {
            state_dir: state.path().to_owned(),
            ..GitOptions::default()
        });
        let engine = Engine::new(client.unwrap(), engine::Options::default());
        Self {
            pool: Pool::new(&engine, git, None),
            _parts: (server, state),
        }
    }

    fn lease(&self, source: Value) -> Lease {
        let source = serde_json::from_value(source).unwrap();
        self.pool.lease(&source, "", &Config::default()).unwrap()
    }
}

async fn revision(lease: &Lease) -> String {
    let mut states = lease.state();
    let state = states.wait_for(|state| !matches!(state, SourceState::Fetching));
    match &*state.await.unwrap() {
        SourceState::Available(revision) => revision.name.to_string(),
        SourceState::Unavailable(why) => why.clone(),
        SourceState::Fetching => unreachable!(),
    }
}

#[tokio::test]
async fn a_misleading_url_or_a_stale_lock_is_refused_before_any_fetch() {
    let (bench, charts, config) = (Bench::new(), ChartRepository::start(), Config::default());
    let url = format!("{}/a/../b", charts.url());
    let source = serde_json::from_value(json!({"repoURL": url})).unwrap();
    let error = bench.pool.lease(&source, "", &config).err().unwrap();
    assert!(error.contains("'..'"), "{error}");

    let chart = |repository: &str, locked: Option<Locked>| Remote::Chart {
        repository: repository.into(),
        name: "a".into(),
        version: "2.x".into(),
        locked,
    };
    let stale = Locked {
        repository: charts.url().to_string(),
        version: "1.0.0".into(),
    };
    let supplier = (bench.pool).supplier(&Default::default(), &Default::default(), &config);
    for (remote, want) in [
        (chart(&url, None), "'..'"),
        (Remote::File { url: url.clone() }, "'..'"),
        (
            Remote::Repository {
                url: url.clone(),
                reference: None,
            },
            "'..'",
        ),
        (
            chart(&stale.repository, Some(stale.clone())),
            "run helm dependency update",
        ),
    ] {
        let fetched = (supplier.fetch)(remote).await;
        assert!(
            matches!(fetched, Fetched::Failed(why) if why.contains(want)),
            "{want}"
        );
    }
    assert_eq!(charts.index_downloads(), 0);
}

#[tokio::test]
async fn a_thousand_leases_share_one_fetch_and_their_refreshes_another() {
    let (bench, repository) = (Bench::new(), testkit::Repository::start());
    let first = repository.write("a", "1").commit("One");
    let lease =
        |index: usize| bench.lease(json!({"repoURL": repository.url(), "path": index.to_string()}));
    let leases = Vec::from_iter((0..1000).map(lease));
    assert!(leases.iter().all(|it| it.id() == leases[0].id()));
    assert_eq!(revision(&leases[999]).await, first);
    let server = repository.server();
    let listings = server.listings();
    assert_eq!(server.fetches(), 1);

    let second = repository.write("a", "2").commit("Two");
    join_all(leases.iter().map(Lease::refresh)).await;
    assert_eq!(revision(&leases[0]).await, second);
    assert_eq!(server.fetches(), 2);
    assert!(server.listings() <= 2 * listings);

    server.set_down(true);
    leases[0].refresh().await;
    assert!(revision(&leases[1]).await.contains("503"));
    drop(leases);
    let feeds = bench.pool.0.feeds.lock();
    assert!(feeds.by_key.is_empty() && feeds.ids.is_empty());
}

#[tokio::test]
async fn charts_share_their_index_and_a_fixed_version_is_fetched_once() {
    let (bench, charts) = (Bench::new(), ChartRepository::start());
    for name in ["a", "b"] {
        charts.add(&Chart::new(name, "1.0.0"));
    }
    let leases = [("a", "1.0.0"), ("a", "1.x"), ("b", "*"), ("c", "*")].map(|(name, version)| {
        bench.lease(json!({"repoURL": charts.url(), "chart": name, "targetRevision": version}))
    });
    let revisions = join_all(leases.iter().map(revision)).await;
    assert_eq!(revisions[..3], ["1.0.0"; 3]);
    assert!(revisions[3].contains("'c'"), "{revisions:?}");
    assert_eq!((charts.index_downloads(), charts.chart_downloads()), (1, 2));

    charts.add(&Chart::new("a", "1.1.0"));
    join_all(leases.iter().map(Lease::refresh)).await;
    let revisions = join_all(leases[..3].iter().map(revision)).await;
    assert_eq!(revisions, ["1.0.0", "1.1.0", "1.0.0"]);
    assert_eq!((charts.index_downloads(), charts.chart_downloads()), (2, 3));

    charts.set_down(true);
    leases[0].refresh().await;
    assert_eq!(revision(&leases[0]).await, "1.0.0");
}
