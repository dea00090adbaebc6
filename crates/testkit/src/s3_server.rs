//! A real S3 server: SeaweedFS, with every port on loopback and its telemetry off.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::Certificates;
use crate::daemon::{Daemon, demand, free_ports};

const SERVICES: [&str; 4] = ["master", "volume", "filer", "s3"];
const BYTES: &str = "application/octet-stream";

pub struct S3Server {
    _daemon: Daemon,
    /// For each of `SERVICES` its HTTP and its gRPC port, and then that of HTTPS.
    ports: [u16; 9],
    pub certificates: Certificates,
    _directory: TempDir,
}

impl S3Server {
    pub const ACCESS_KEY: &str = "robot";
    pub const SECRET_KEY: &str = "test-secret-key";
    /// The one bucket that needs no keys.
    pub const PUBLIC_BUCKET: &str = "public";

    /// `weed` is the path of [`tools::Tool::Weed`]. Starting takes seconds.
    pub fn start(weed: &Path) -> Self {
        (0..5)
            .find_map(|_| Self::try_start(weed))
            .expect("weed does not start")
    }

    fn try_start(weed: &Path) -> Option<Self> {
        let directory = TempDir::new().expect("a temporary directory");
        let certificates = Certificates::generate();
        let keys = json!({"accessKey": Self::ACCESS_KEY, "secretKey": Self::SECRET_KEY});
        let public = ["Read", "List"].map(|action| format!("{action}:{}", Self::PUBLIC_BUCKET));
        let identities = json!({"identities": [
            {"name": "robot", "credentials": [keys], "actions": ["Read", "List"]},
            {"name": "anonymous", "actions": public},
        ]});
        for (name, content) in [
            ("s3.json", &identities.to_string()),
            ("tls.crt", &certificates.server),
            ("tls.key", &certificates.server_key),
        ] {
            std::fs::write(directory.path().join(name), content).expect("a writable directory");
        }
        let ports: [u16; 9] = free_ports();
        let mut command = Command::new(weed);
        command.args(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
             -master.electionTimeout=500ms -volume.minFreeSpace=0 \
             -filer -filer.localSocket=filer.sock -filer.saveToFilerLimit=1000000 \
             -s3 -s3.localSocket=s3.sock -s3.port.iceberg=0 -s3.config=s3.json \
             -s3.cert.file=tls.crt -s3.key.file=tls.key"
                .split_whitespace(),
        );
        for (service, ports) in SERVICES.iter().zip(ports.chunks(2)) {
            command.arg(format!("-{service}.port={}", ports[0]));
            command.arg(format!("-{service}.port.grpc={}", ports[1]));
        }
        command.arg(format!("-s3.port.https={}", ports[8]));
        let mut daemon = Daemon::start(&mut command, &directory.path().join("log"));
        let answers = |port| TcpStream::connect(("127.0.0.1", port)).is_ok();
        daemon
            .until(|_| answers(ports[6]) && answers(ports[8]))
            .then_some(Self {
                _daemon: daemon,
                ports,
                certificates,
                _directory: directory,
            })
    }

    /// `127.0.0.1:PORT`, for plain HTTP.
    pub fn endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.ports[6])
    }

    pub fn tls_endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.ports[8])
    }

    /// Makes the bucket too. `key` is spelled as in a URL.
    pub fn put(&self, bucket: &str, key: &str, content: &str) {
        let line = format!("PUT /buckets/{bucket}/{key}");
        demand(self.ports[4], &line, BYTES, content.as_bytes());
    }

    pub fn delete(&self, bucket: &str, key: &str) {
        demand(
            self.ports[4],
            &format!("DELETE /buckets/{bucket}/{key}"),
            BYTES,
            b"",
        );
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        // No flag moves these.
        for (service, ports) in SERVICES.iter().zip(self.ports.chunks(2)) {
            let _ =
                std::fs::remove_file(format!("/tmp/seaweedfs-{service}-grpc-{}.sock", ports[1]));
        }
    }
}
