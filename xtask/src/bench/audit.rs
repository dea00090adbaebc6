//! Counts one user's requests in the API server's audit log.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(900);

/// Requests by verb and resource.
pub type Tally = BTreeMap<String, usize>;

pub struct Audit {
    log: BufReader<File>,
    user: &'static str,
    /// A line that the server is still writing stays here.
    line: String,
    /// A watch has two lines.
    counted: HashSet<String>,
}

impl Audit {
    pub fn open(path: &Path, user: &'static str) -> Result<Self> {
        Ok(Self {
            log: BufReader::new(File::open(path)?),
            user,
            line: String::new(),
            counted: HashSet::new(),
        })
    }

    /// The requests since the last call, once the user has sent none for `quiet`.
    pub async fn when_quiet(&mut self, quiet: Duration) -> Result<Tally> {
        let (mut tally, started) = (Tally::new(), Instant::now());
        let mut last_request = started;
        loop {
            if self.read(&mut tally)? {
                last_request = Instant::now();
            } else if last_request.elapsed() >= quiet {
                return Ok(tally);
            }
            ensure!(started.elapsed() < DEADLINE, "the requests do not stop");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    fn read(&mut self, tally: &mut Tally) -> Result<bool> {
        let before = self.counted.len();
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let entry: Value = serde_json::from_str(&std::mem::take(&mut self.line))?;
            if entry["impersonatedUser"]["username"] == self.user
                && self.counted.insert(entry["auditID"].to_string())
            {
                *tally.entry(describe(&entry)).or_default() += 1;
            }
        }
        Ok(self.counted.len() > before)
    }
}

fn describe(entry: &Value) -> String {
    let (target, uri) = (&entry["objectRef"], entry["requestURI"].as_str());
    let parts = [
        entry["verb"].as_str(),
        target["resource"].as_str().or(Some("discovery")),
        target["subresource"].as_str(),
        uri.filter(|uri| uri.contains("dryRun=")).map(|_| "dry run"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_watch_counts_once_and_half_a_line_waits() {
        let line = |id: u8, user: &str| {
            let entry = serde_json::json!({
                "auditID": id,
                "verb": "watch",
                "objectRef": {"resource": "pods"},
                "impersonatedUser": {"username": user},
            });
            format!("{entry}\n")
        };
        let text = [line(1, "a"), line(2, "b"), line(1, "a"), line(3, "a")].concat();
        let (start, end) = text.split_at(text.len() - 9);
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let (mut audit, mut tally) = (Audit::open(file.path(), "a").unwrap(), Tally::new());
        for (part, want) in [(start, 1), (end, 2)] {
            file.write_all(part.as_bytes()).unwrap();
            audit.read(&mut tally).unwrap();
            assert_eq!(tally["watch pods"], want);
        }
    }
}
