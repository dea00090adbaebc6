use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use manifest::tree::Entry;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::EntryType::{self, *};
use tempfile::TempDir;

use super::{Arc, Digest, Files, Limits, SourceError, Store};

fn store() -> (Store, TempDir) {
    let directory = TempDir::new().unwrap();
    let limits = Limits {
        source_bytes: 256 << 10,
        file_bytes: 128 << 10,
        files: 200,
    };
    (Store::new(directory.path(), limits), directory)
}

/// A header and its content, with none of the checks of the library's writer.
fn claiming(kind: EntryType, name: &[u8], size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.as_old_mut().linkname[..5].copy_from_slice(b"../..");
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn entry(kind: EntryType, name: &str, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    claiming(kind, name.as_bytes(), content.len() as u64, content)
}

fn file(name: &str) -> Vec<u8> {
    entry(Regular, name, "text")
}

fn long(name: &str) -> Vec<u8> {
    [entry(GNULongName, "@", format!("{name}\0")), file("short")].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(bytes).unwrap();
    out.finish().unwrap()
}

fn unpack(store: &Store, bytes: &[u8]) -> Result<Files, SourceError> {
    store.unpack(&store.blob(bytes)?)
}

fn content(files: &Files) -> BTreeMap<String, Vec<u8>> {
    let read = |path: String| (path.clone(), files.tree().read(&path).unwrap().to_vec());
    files.paths().into_iter().map(read).collect()
}

#[test]
fn every_spelling_of_an_archive_gives_the_same_tree() {
    let (store, _directory) = store();
    let want = store.files([("a/b", "text")]).unwrap().digest();
    let plain = file("a/b");
    for (case, archive) in [
        ("plain", plain.clone()),
        ("compressed", gzip(&plain)),
        (
            "in two members",
            [gzip(&plain[..99]), gzip(&plain[99..])].concat(),
        ),
        (
            "with dots",
            [entry(Directory, "./", ""), file("./a//b")].concat(),
        ),
        (
            "old directory",
            [entry(Regular, "a/", ""), plain.clone()].concat(),
        ),
        ("GNU name", long("a/b")),
        (
            "PAX name",
            [entry(XHeader, "@", "9 x=1\n2\n\n12 path=a/b\n"), file("x")].concat(),
        ),
        (
            "global header",
            [entry(XGlobalHeader, "@", "6 a=b\n"), plain.clone()].concat(),
        ),
        (
            "replaced",
            [entry(Regular, "a/b", "old"), plain.clone()].concat(),
        ),
        (
            "through a symlink",
            [entry(Symlink, "a", ""), plain.clone()].concat(),
        ),
    ] {
        assert_eq!(
            unpack(&store, &archive).map(|f| f.digest()),
            Ok(want),
            "{case}"
        );
    }
}

#[test]
fn an_archive_that_escapes_or_swells_is_refused() {
    let (store, directory) = store();
    let big = |name| entry(Regular, name, vec![0; 100 << 10]);
    let many = |kind| {
        (0..201)
            .flat_map(|n| entry(kind, &n.to_string(), ""))
            .collect()
    };
    let mut bad_checksum = gzip(&[file("a"), vec![0; 1024]].concat());
    let end = bad_checksum.len() - 6;
    bad_checksum[end] ^= 1;
    for (archive, want) in [
        (file("../a"), "leads out"),
        (file("a/../../b"), "leads out"),
        (file("/a"), "leads out"),
        (long("../a"), "leads out"),
        (entry(Directory, "../a/", ""), "leads out"),
        (file("..\\a"), "backslash"),
        (entry(Link, "a", ""), "hard link"),
        (entry(Char, "a", ""), "special file"),
        (entry(GNUSparse, "a", ""), "special file"),
        (entry(XHeader, "@", "22 GNU.sparse.major=1\n"), "sparse"),
        (entry(XHeader, "@", "0 path=a\n"), "PAX header"),
        ([file("a"), file("a/b")].concat(), "also a directory"),
        ([file("a/b"), file("a")].concat(), "also a directory"),
        (claiming(Regular, b"\xff", 0, b""), "not UTF-8"),
        (claiming(Regular, b"a", 200 << 10, b""), "limit of 128 KiB"),
        (claiming(Symlink, b"a", 1 << 50, b""), "limit of 256 KiB"),
        (
            claiming(GNULongName, b"@", 65 << 10, b""),
            "limit of 64 KiB",
        ),
        (claiming(Regular, b"a", 9000, b"cut"), "ends inside 'a'"),
        (
            gzip(&[big("a"), big("a"), big("a")].concat()),
            "limit of 256 KiB",
        ),
        (
            gzip(&entry(XHeader, "@", "").repeat(2000)),
            "limit of 256 KiB",
        ),
        (many(Regular), "limit of 200 files"),
        (many(Symlink), "limit of 200 files"),
        (long(&"a/".repeat(101)), "limit of 100"),
        (long(&"a".repeat(256)), "255 bytes"),
        (vec![1; 300 << 10], "limit of 256 KiB"),
        (bad_checksum, "not a valid"),
        (b"kind: ConfigMap".to_vec(), "not a valid"),
        (Vec::new(), "it is empty"),
    ] {
        let message = unpack(&store, &archive).expect_err(want).message;
        assert!(message.contains(want), "no '{want}' in: {message}");
    }
    let left = directory.path().join("artifacts").read_dir().unwrap();
    assert_eq!(left.count(), 0);
}

#[test]
fn equal_content_is_kept_once_and_only_while_it_is_held() {
    let (store, _directory) = store();
    let first = store.files([("a", "text")]).unwrap();
    let second = unpack(&store, &gzip(&file("a"))).unwrap();
    assert!(Arc::ptr_eq(&first.0, &second.0));
    drop(first);
    assert!(store.0.blobs.get(Digest::of("text")).is_some());
    drop(second);
    assert!(store.0.blobs.get(Digest::of("text")).is_none());
}

#[test]
fn ignore_rules_apply_on_request() {
    let (store, _directory) = store();
    let files = store.files([("a.png", ""), ("b/c.md", "")]).unwrap();
    assert_eq!(files.tree().entry("a.png").unwrap(), Some(Entry::File));
    assert_eq!(files.ignoring(None).unwrap().paths(), ["b/c.md"]);
    assert_eq!(files.ignoring(Some("*.md")).unwrap().paths(), ["a.png"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn files_survive_packing(
        pairs in prop::collection::btree_map("([ab]/){0,70}[c-fé ]{1,60}", any::<Vec<u8>>(), 0..3),
    ) {
        let directory = TempDir::new().unwrap();
        let store = Store::new(directory.path(), Limits::default());
        let packed = store.pack(&store.files(&pairs).unwrap()).unwrap();
        let files = store.unpack(&packed).unwrap();
        prop_assert_eq!(store.pack(&files).unwrap().sha256(), packed.sha256());
        prop_assert_eq!(content(&files), pairs);
    }

    #[test]
    fn whatever_is_accepted_has_only_clean_paths(
        entries in prop::collection::vec(("[0-7LKxg]", "(a|b|\\.|\\.\\.|/){0,6}"), 1..4),
        damage in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
    ) {
        let make = |(kind, name): &(String, String)| entry(EntryType::new(kind.as_bytes()[0]), name, name);
        let mut archive: Vec<u8> = entries.iter().flat_map(make).collect();
        if let Some((place, byte)) = damage {
            *place.get_mut(&mut archive) = byte;
        }
        let (store, _directory) = store();
        if let Ok(files) = unpack(&store, &archive) {
            for path in content(&files).into_keys() {
                prop_assert_eq!(manifest::tree::join("", &path), Some(path.clone()));
            }
        }
    }
}
