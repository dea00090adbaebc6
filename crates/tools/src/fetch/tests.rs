//! Fetches from a loopback channel that misbehaves on cue.

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;
use crate::Version;

#[derive(Clone, Copy)]
enum Reply {
    Whole,
    Truncated,
    Tampered,
    Oversized,
    Status(u16),
}

struct Mirror {
    fetcher: Fetcher,
    package: Package,
    requests: Arc<Mutex<Vec<String>>>,
    cache: tempfile::TempDir,
}

impl Mirror {
    /// Gives `replies` in turn, and the last one from then on.
    async fn serving(file: &'static str, replies: &'static [Reply]) -> Self {
        let body = archive(file);
        let package = Package {
            subdir: "linux-64",
            file,
            version: Version(1, 0, 0),
            size: body.len() as u64,
            sha256: hex::encode(Sha256::digest(&body)),
            tools: &[Tool::Etcd],
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "http://me:hunter2@{}/t/hunter2/",
            listener.local_addr().unwrap()
        );
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        tokio::spawn(async move {
            for reply in replies.iter().chain(replies.last().into_iter().cycle()) {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut lines = BufReader::new(&mut stream).lines();
                let request = lines.next_line().await.unwrap().unwrap();
                while !lines.next_line().await.unwrap().unwrap().is_empty() {}
                log.lock().unwrap().push(request);
                let _ = stream.write_all(&response(*reply, body.clone())).await;
            }
        });
        let cache = tempfile::tempdir().unwrap();
        let fetcher = Fetcher {
            retry_pause: Duration::ZERO,
            ..Fetcher::new(url.parse().unwrap(), cache.path().to_owned())
        };
        Self {
            fetcher,
            package,
            requests,
            cache,
        }
    }

    async fn fetch(&self) -> Result<PathBuf, ToolError> {
        self.fetcher.fetch(Tool::Etcd, &self.package).await
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn cached(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.cache.path().join(dir)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

fn response(reply: Reply, mut body: Vec<u8>) -> Vec<u8> {
    let (mut status, mut length) = (200, body.len());
    match reply {
        Reply::Whole => {}
        Reply::Truncated => body.truncate(length / 2),
        Reply::Tampered => body[length / 2] ^= 1,
        Reply::Oversized => (length, body) = (length * 2, body.repeat(2)),
        Reply::Status(code) => status = code,
    }
    let head =
        format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    [head.into_bytes(), body].concat()
}

fn archive(file: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for path in ["info/etcd", "bin/etcdctl", "bin/etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(path.len() as u64);
        tar.append_data(&mut header, path, path.as_bytes()).unwrap();
    }
    let tar = tar.into_inner().unwrap();
    let Some(stem) = file.strip_suffix(".conda") else {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(&tar).unwrap();
        return encoder.finish().unwrap();
    };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(
        format!("pkg-{stem}.tar.zst"),
        zip::write::SimpleFileOptions::default(),
    )
    .unwrap();
    zip.write_all(&zstd::encode_all(&tar[..], 1).unwrap())
        .unwrap();
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn only_the_wanted_program_is_unpacked_from_either_format() {
    for file in ["etcd-1.0-0.conda", "etcd-1.0-0.tar.bz2"] {
        let mirror = Mirror::serving(file, &[Reply::Whole]).await;
        let program = mirror.fetch().await.unwrap();
        assert_eq!(fs::read_to_string(&program).unwrap(), "bin/etcd");
        assert!(is_executable(&program));
        assert_eq!(mirror.cached("linux-64/etcd-1.0-0"), ["etcd"]);
        assert_eq!(
            mirror.requests(),
            [format!("GET /t/hunter2/linux-64/{file} HTTP/1.1")]
        );
    }
}

#[tokio::test]
async fn fetches_at_the_same_time_share_one_download() {
    // Each opens the lock file itself, so they exclude each other as processes do.
    let mirror = Mirror::serving("etcd-1.0-0.conda", &[Reply::Whole]).await;
    for program in futures::future::join_all((0..8).map(|_| mirror.fetch())).await {
        assert_eq!(fs::read_to_string(program.unwrap()).unwrap(), "bin/etcd");
    }
    assert_eq!(mirror.requests().len(), 1);
}

#[tokio::test]
async fn passing_failures_are_retried() {
    let replies = &[Reply::Truncated, Reply::Status(503), Reply::Whole];
    let mirror = Mirror::serving("etcd-1.0-0.conda", replies).await;
    assert_eq!(
        fs::read_to_string(mirror.fetch().await.unwrap()).unwrap(),
        "bin/etcd"
    );
    assert_eq!(mirror.requests().len(), 3);
}

#[tokio::test]
async fn a_bad_download_installs_nothing_and_names_no_credential() {
    for (replies, cause, requests) in [
        (&[Reply::Tampered], "its sha256 is", 1),
        (&[Reply::Oversized], "larger than the pinned", 1),
        (&[Reply::Status(404)], "answered 404", 1),
        (&[Reply::Truncated], "end of file", 4),
    ] {
        let mirror = Mirror::serving("etcd-1.0-0.conda", replies).await;
        let error = mirror.fetch().await.unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
        assert_eq!(mirror.requests().len(), requests, "{cause}");
        assert_eq!(mirror.cached("linux-64"), ["etcd-1.0-0.lock"], "{cause}");
    }
}

#[tokio::test]
async fn what_a_crash_or_a_cache_cleaner_left_is_replaced() {
    let mirror = Mirror::serving("etcd-1.0-0.conda", &[Reply::Whole]).await;
    let dir = mirror.cache.path().join("linux-64");
    fs::create_dir_all(dir.join("etcd-1.0-0/other")).unwrap();
    fs::create_dir_all(dir.join("etcd-1.0-0.partial")).unwrap();
    fs::write(dir.join("etcd-1.0-0.partial/etcd"), "half").unwrap();
    assert_eq!(
        fs::read_to_string(mirror.fetch().await.unwrap()).unwrap(),
        "bin/etcd"
    );
    assert_eq!(mirror.cached("linux-64"), ["etcd-1.0-0", "etcd-1.0-0.lock"]);
}

#[test]
fn a_channel_is_a_web_address() {
    assert_eq!(Fetcher::channel(None).unwrap().path(), "/conda-forge/");
    for mirror in ["conda-forge", "file:///srv/mirror", "http://"] {
        assert!(Fetcher::channel(Some(mirror.as_ref())).is_err(), "{mirror}");
    }
}
