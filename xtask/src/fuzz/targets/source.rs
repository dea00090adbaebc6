//! Addresses, credentials, archives and charts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use manifest::tree;
use source::chart::{self, Charts, Index};
use source::oci::{Address, Keychain, Manifest, OciDigest, PublicKeys};
use source::semver::{Range, Version};
use source::{CopyStep, Credentials, Files, GitRequest, Limits, Reference, Store, parsers};

use super::{Target, YAML, files, lines, text};

/// Its files have no names, so nothing is left behind but an empty directory.
static STORE: LazyLock<Store> =
    LazyLock::new(|| Store::new(std::env::temp_dir().join("hawser-fuzz"), Limits::default()));
static SOME_FILES: LazyLock<Files> = LazyLock::new(|| {
    let names = ["a/b/c.yaml", "a/é.png", "d.yaml", &"a".repeat(200)];
    STORE
        .files(names.map(|name| (name, "k: v")))
        .expect("a store")
});

#[rustfmt::skip]
pub const ALL: &[Target] = &[
    Target { name: "semver", seeds: &["v1.2.3-rc.1+b\n>= 1.2.x, <2 || ^0.1-0 || 1 - 2.3 || ~* != 1.2"], words: "||¦ - ¦x¦~>¦^¦+", run: |input| {
        let [version, range] = lines(input);
        let Ok(parsed) = version.parse::<Version>() else { return false };
        if let Ok(own) = format!(">={version} <={version}").parse::<Range>() {
            assert!(own.matches(&parsed), "a version is outside itself");
        }
        range.parse::<Range>().map(|range| range.matches(&parsed)).is_ok()
    } },
    Target { name: "git-url", words: "://¦ssh¦-o¦%40¦[::1]", seeds: &[
        "https://u:p%40@example.com:8443/o/r.git", "ssh://git@example.com:22/o/r", "git@example.com:o/r", "file:///a/b%20c",
    ], run: |input| {
        let text = text(input);
        drop((source::redact(&text), source::is_same_server(&text, &text), chart::Repository::new(&text).map(|it| it.shown())));
        parsers::git_url(&text).inspect(|url| assert!(!url.starts_with('-'), "git takes it for an option")).is_ok()
    } },
    Target { name: "git-ref", seeds: &["refs/pull/7/head", "v1.2.3", "0123456789012345678901234567890123456789"], words: "^{}¦.lock¦@{¦>=", run: |input| {
        let text = text(input);
        let name = Reference { name: Some(text.to_string()), ..Default::default() };
        let requests = [GitRequest::remote_base("", Some(&text)), GitRequest::target_revision("", &text, "web/"), GitRequest { reference: name, ..Default::default() }];
        let valid = requests.map(|request| parsers::check_reference(&request).is_ok());
        assert!(!valid[0] || !(text.starts_with('-') || text.contains([' ', ':', '*'])), "git takes it for more than a name");
        valid.contains(&true)
    } },
    Target { name: "ssh-key", words: "sk-¦ENCRYPTED", seeds: &["no-pty ssh-ed25519 AAAAC3Nz me\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ"], run: |input| {
        parsers::is_encrypted_key(&text(input));
        let signer = parsers::signer_line(&text(input));
        signer.inspect(|line| assert_eq!(line.split_whitespace().count(), 3, "it adds an option")).is_some()
    } },
    Target { name: "secret", words: "==¦*.¦socks5://", seeds: &[
        "== .dockerconfigjson\n{\"auths\": {\"https://*.example.com:5000/v1/a\": {\"auth\": \"dTpw\", \"identitytoken\": \"t\"}}}\n",
        "== username\nu\n== password\np\r\n== address\nsocks5://example.com:1\n== a.pub\n-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
        "== githubAppID\n1\n== githubAppInstallationID\n2\n== githubAppPrivateKey\nk\n== githubAppBaseURL\nhttps://example.com/api\n",
    ], run: |input| {
        let secret = BTreeMap::from_iter(files(input));
        drop((PublicKeys::from_secret(&secret), Credentials::from_secret(&secret).and_then(|it| it.with_proxy(&secret))));
        Keychain::default().add(&secret).is_ok()
    } },
    Target { name: "oci-address", seeds: &["oci://example.com:5000/a/b-c", "oci://docker.io/a"], words: "sha256:¦[::1]", run: |input| {
        drop(text(input).parse::<OciDigest>());
        let Ok(address) = text(input).parse::<Address>() else { return false };
        assert!(!address.to_string().contains(['@', '?', '#', '\\']) && !address.name.split('/').any(|name| name == ".."));
        true
    } },
    Target { name: "oci-headers", words: "<¦>", seeds: &["realm=\"https://example.com/t?a=b,c\", service=s,scope=\"x\" </v2/a?n=1>; rel=\"next\""], run: |input| {
        parsers::next_query(&text(input)).is_some() | parsers::challenge_parameter(&text(input), "scope").is_some()
    } },
    Target { name: "oci-manifest", words: "", seeds: &[
        r#"{"layers": [{"mediaType": "t", "size": 1, "digest": "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "platform": {"os": "linux"}}], "annotations": null}"#,
    ], run: |input| serde_json::from_slice::<Manifest>(input).map(|it| it.layer(Some("t")).is_some()).is_ok() },
    Target { name: "archive", seeds: &["5a/|;0a/b|text;L././@LongLink|long/name\0;0l|x;xp|12 path=c/d\n;0c|;2s|;gg|"], words: "|¦;¦../¦;L¦;x¦;1¦GNU.sparse.", run: unpacks },
    Target { name: "sourceignore", seeds: &["# c\n/*\n!/a/**/c.y[!b]ml\n*.png\\ \na/\n"], words: "**¦!¦[^¦*a", run: |input| SOME_FILES.ignoring(Some(&text(input))).is_ok() },
    Target { name: "copy-glob", seeds: &["a/**\nx/\n**/*.{png,[a-c]\\{}", "*.yaml\n.\nnone"], words: "**¦{a,b}¦*a", run: |input| {
        let [from, to, exclude] = lines(input);
        let (mut assembly, step) = (STORE.assembly(), CopyStep { from: &from, to: &to, exclude: &[exclude], ..Default::default() });
        let Ok(files) = assembly.copy(&SOME_FILES, step).and_then(|()| assembly.finish()) else { return false };
        assert_inside(&files);
        true
    } },
    Target { name: "chart-index", words: YAML, seeds: &[
        "apiVersion: v1\nentries:\n  a:\n  - name: a\n    version: 1.0.0\n    created: 2020-01-01T00:00:00Z\n    digest: sha256:00\n    urls:\n    - a.tgz\n  - {name: a, version: v1.1.0+b}\n  b: []\n",
        r#"{"apiVersion": "v1", "entries": {"a": [{"name": "a", "version": "1.0.0", "urls": ["a.tgz"]}], "b": null}}"#,
    ], run: |input| {
        let Ok(index) = Index::read(|| input, input.len() as u64) else { return false };
        index.find("a", "1.x").inspect(|found| assert!(found.version().parse::<Version>().is_ok())).is_ok()
    } },
    Target { name: "chart-package", words: YAML, seeds: &[
        "== a/Chart.yaml\nname: a\nversion: v1.2\ndependencies: [{name: b, alias: c, version: ^1, repository: 'file://../b'}]\n== a/values.yaml\nk: {l: 1}\n== a/.helmignore\n*.md\n\
         == v.yaml\nk: {m: 2}\n== b/Chart.yaml\nname: b\nversion: 1.0.0\ntype: library\n== b/charts/d/Chart.yaml\nname: d\nversion: 1\n",
    ], run: |input| STORE.files(files(input)).is_ok_and(|files| {
        let mut recipe = chart::Recipe::new(vec!["a/values.yaml".into(), "v.yaml".into()], true);
        recipe.metadata = "1".into();
        crate::limits::package(&Charts::new(STORE.clone()), files, &recipe).inspect(assert_inside).is_ok()
    }) },
];

fn assert_inside(files: &Files) {
    for path in files.paths() {
        assert_eq!(
            tree::join("", &path).as_ref(),
            Some(&path),
            "a path is not clean"
        );
    }
}

/// Mutation would only break a real archive's checksums. So each entry is its type, its name, `|`
/// and its content, with `;` between them.
fn unpacks(input: &[u8]) -> bool {
    let mut archive = tar::Builder::new(Vec::new());
    for (kind, rest) in input
        .split(|byte| *byte == b';')
        .filter_map(<[u8]>::split_first)
    {
        let mut parts = rest.splitn(2, |byte| *byte == b'|');
        let [name, content] = [(); 2].map(|()| parts.next().unwrap_or_default());
        let mut header = tar::Header::new_gnu();
        (header.as_old_mut().name.iter_mut().zip(name)).for_each(|(to, from)| *to = *from);
        header.set_entry_type(tar::EntryType::new(*kind));
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content).expect("memory");
    }
    let archive = archive.into_inner().expect("memory");
    let unpack = |bytes: &[u8]| STORE.unpack(&STORE.blob(bytes)?);
    drop(unpack(&archive[..input.len() * 37 % archive.len()]));
    let Ok(files) = unpack(&archive) else {
        return false;
    };
    assert_inside(&files);
    let again = STORE.pack(&files).and_then(|packed| STORE.unpack(&packed));
    assert_eq!(again.expect("our archive unpacks").digest(), files.digest());
    true
}
