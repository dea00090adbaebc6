//! The output of a unit's charts that may be random, in the form in which it is stored.
//!
//! That is gzipped JSON. The digests of the inputs are inside it, so only those who may read the
//! output itself can test a guess at a value.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use manifest::Diagnostic;
use serde::{Deserialize, Serialize};

use super::output::Document;

/// A Secret holds 1 MiB.
const MAX_STORED_BYTES: usize = 1000 << 10;
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
/// Outputs of earlier inputs stay too, for a revert and for a sync to another revision.
const EARLIER: usize = 2;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Output {
    /// The digest of all inputs but the cluster.
    pub inputs: String,
    pub cluster: String,
    /// No document was left out for want of room.
    pub is_whole: bool,
    pub documents: Vec<Document>,
}

pub(super) struct Kept {
    stored: Vec<Output>,
    /// Those of this render.
    current: Vec<Output>,
}

impl Kept {
    /// What cannot be read is as good as lost.
    pub fn read(content: Option<Vec<u8>>) -> Self {
        let mut json = Vec::new();
        let content = content.unwrap_or_default();
        let _ = GzDecoder::new(&*content)
            .take(MAX_UNPACKED_BYTES)
            .read_to_end(&mut json);
        Self {
            stored: serde_json::from_slice(&json).unwrap_or_default(),
            current: Vec::new(),
        }
    }

    pub fn find(&self, inputs: &str) -> Option<&Output> {
        self.current
            .iter()
            .chain(&self.stored)
            .find(|it| it.inputs == inputs)
    }

    pub fn put(&mut self, output: Output) {
        self.current.retain(|it| it.inputs != output.inputs);
        self.current.push(output);
    }

    /// What to store, unless the store begins with all of it that fits. The order says what goes next.
    pub fn changed(self, warnings: &mut Vec<Diagnostic>) -> Option<Vec<u8>> {
        let is_stored = |all: &[Output]| self.stored.starts_with(all);
        if is_stored(&self.current) {
            return None;
        }
        let is_earlier = |old: &&Output| self.current.iter().all(|it| it.inputs != old.inputs);
        let earlier = self.stored.iter().filter(is_earlier).take(EARLIER).cloned();
        let all: Vec<Output> = self.current.iter().cloned().chain(earlier).collect();
        if let Some(packed) = pack(&all).or_else(|| pack(&self.current)) {
            return Some(packed);
        }
        let mut fewer = self.current.clone();
        leave_out(&mut fewer, |text| {
            is_of_kind(text, "CustomResourceDefinition")
        });
        let packed = pack(&fewer).or_else(|| {
            leave_out(&mut fewer, |text| !is_of_kind(text, "Secret"));
            let packed = pack(&fewer);
            let what = packed.as_ref().map_or("", |_| " outside its Secrets");
            warnings.push(
                Diagnostic::new(format!(
                    "the chart's output is too large to keep, so random values{what} change when the controller restarts"
                ))
                .hint("set them in the values"),
            );
            packed
        });
        packed.filter(|_| !is_stored(&fewer))
    }
}

fn is_of_kind(text: &str, kind: &str) -> bool {
    let mut kinds = text.lines().filter_map(|line| line.strip_prefix("kind:"));
    kinds.any(|found| found.trim().trim_matches(['"', '\'']) == kind)
}

fn leave_out(outputs: &mut [Output], is_spared: impl Fn(&str) -> bool) {
    for output in outputs {
        output.documents.retain(|it| !is_spared(&it.text));
        output.is_whole = false;
    }
}

/// `None` if they do not fit.
fn pack(outputs: &[Output]) -> Option<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(&serde_json::to_vec(outputs).ok()?).ok()?;
    packer
        .finish()
        .ok()
        .filter(|packed| packed.len() <= MAX_STORED_BYTES)
}
