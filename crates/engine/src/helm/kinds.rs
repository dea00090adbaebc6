//! Answers Helm's questions about the server's kinds from memory, for the length of one run.
//!
//! Helm asks up to fifteen times in a run, and parsing the whole list each time is a fifth of its
//! work even on an empty cluster.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use serde_json::Value;

const GROUPS: &str = "/apis";
const REMEMBERED: [&str; 3] = ["/api", GROUPS, "/version"];

#[derive(Clone)]
pub struct Answer {
    pub content_type: HeaderValue,
    pub body: Bytes,
}

/// The path, and the formats that Helm accepts.
pub type Question = (String, Option<HeaderValue>);

#[derive(Default)]
pub struct Kinds {
    answers: HashMap<Question, Answer>,
    is_off: bool,
}

impl Kinds {
    pub fn covers(&self, path: &str) -> bool {
        !self.is_off && REMEMBERED.contains(&path)
    }

    pub fn recall(&self, question: &Question) -> Option<Answer> {
        self.answers.get(question).cloned()
    }

    pub fn remember(&mut self, question: Question, answer: Answer) {
        self.answers.insert(question, answer);
    }

    /// For a run whose hooks may bring new kinds.
    pub fn switch_off(&mut self) {
        (self.answers, self.is_off) = (HashMap::new(), true);
    }

    /// Once the chart has rendered, Helm only looks up the kinds of its old and new objects.
    pub fn narrow_to(&mut self, groups: &HashSet<Arc<str>>) {
        let is_needed = |group: &Value| {
            let name = group["metadata"]["name"].as_str();
            name.is_none_or(|name| groups.contains(name))
        };
        let lists = self.answers.iter_mut();
        for (_, answer) in lists.filter(|((path, _), _)| path == GROUPS) {
            let mut list: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
            if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
                items.retain(is_needed);
                answer.body = list.to_string().into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn narrowing_keeps_the_named_groups_and_any_list_that_it_cannot_read() {
        let list = |names: &[&str]| {
            let items: Vec<_> = (names.iter())
                .map(|name| json!({"metadata": {"name": name}}))
                .collect();
            json!({"items": items}).to_string()
        };
        let old_format = json!({"groups": [{"name": "batch"}]}).to_string();
        for (path, body, want) in [
            ("/apis", list(&["apps", "batch"]), list(&["apps"])),
            ("/api", list(&[""]), list(&[""])),
            ("/apis", old_format.clone(), old_format),
        ] {
            let (mut kinds, question) = (Kinds::default(), (path.to_owned(), None));
            let answer = Answer {
                content_type: HeaderValue::from_static("application/json"),
                body: body.into(),
            };
            kinds.remember(question.clone(), answer);
            kinds.narrow_to(&HashSet::from(["apps".into()]));
            assert_eq!(kinds.recall(&question).unwrap().body, want);
        }
    }
}
