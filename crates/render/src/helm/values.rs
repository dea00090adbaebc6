//! Merges a release's values from ConfigMaps, Secrets and its spec, in Flux's order.

use std::collections::BTreeMap;
use std::sync::Arc;

use manifest::size::Tally;
use manifest::values::merge;
use manifest::yaml::{self, Node, Scalars};
use manifest::{Diagnostic, Digest, ObjectId};
use serde_json::{Map, Value};

use super::set::{self, MAX_INDEX, Path, Step, Typing};
use crate::ConfigData;

/// Helm reads every number of a values file as a float, and prints one this large as `1e+06`.
const LARGE: u64 = 1_000_000;

#[derive(Clone, Default, PartialEq)]
pub struct ValuesRecipe {
    /// A later one wins.
    pub from: Vec<ValuesFrom>,
    /// A map as JSON text, which is a fraction of the size of its tree. It wins over `from`.
    pub inline: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValuesFrom {
    /// A ConfigMap or a Secret.
    pub id: ObjectId,
    pub key: String,
    /// The key then holds one value, for this place in the syntax of `--set`.
    pub target_path: Option<String>,
    /// That value is text, whatever it looks like.
    pub literal: bool,
    /// Forgives a missing object or key.
    pub optional: bool,
}

/// Has no `Debug`, since it may hold a Secret's values.
pub struct Values {
    tree: Value,
    /// The large integers that a target path has set, each with its place and whether it is secret.
    integers: Vec<(Path, Value, bool)>,
    /// The sum of the indexes in target paths, each of which may grow a list to that length.
    indexes: usize,
    read: Tally,
    /// The text that came from Secrets, to be masked in what Helm says.
    pub secrets: Vec<String>,
}

impl ValuesRecipe {
    /// The ConfigMaps and Secrets that `compose` asks for, each once.
    pub fn references(&self) -> Vec<ObjectId> {
        let mut ids: Vec<ObjectId> = self.from.iter().map(|from| from.id.clone()).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn compose(
        &self,
        configs: &BTreeMap<ObjectId, Option<Arc<ConfigData>>>,
    ) -> Result<Values, Diagnostic> {
        let mut inline = match serde_json::from_str(&self.inline) {
            Ok(Value::Object(fields)) => Value::Object(fields),
            Ok(Value::Null) | Err(_) => Map::new().into(),
            Ok(_) => return Err(Diagnostic::new("the values in the spec are not a map")),
        };
        let mut values = Values::default();
        for from in &self.from {
            let about = |error: Diagnostic| {
                error.about(format_args!(
                    "the values of {}, key '{}'",
                    from.id, from.key
                ))
            };
            let config = configs.get(&from.id).and_then(Option::as_deref);
            match (config.map(|config| config.get(&from.key)), from.optional) {
                (Some(Some(bytes)), _) => values.add(from, bytes, &mut inline).map_err(about)?,
                (_, true) => {}
                (found, false) => {
                    let what = found.map_or("not found", |_| "key not found");
                    let advice = "create it, or mark the reference as optional";
                    return Err(about(Diagnostic::new(what).hint(advice)));
                }
            }
        }
        merge(&mut values.tree, &inline);
        Ok(values)
    }
}

impl Default for Values {
    fn default() -> Self {
        Self {
            tree: Map::new().into(),
            integers: Vec::new(),
            indexes: 0,
            read: Tally::default(),
            secrets: Vec::new(),
        }
    }
}

impl Values {
    /// As `--values`, which merges every document of the file.
    pub(crate) fn add_file(&mut self, bytes: &[u8], file: &str) -> Result<(), Diagnostic> {
        for document in yaml::load_json_leniently(bytes, file)? {
            if !document.value.is_object() {
                return Err(Diagnostic::new("the values are not a map").at(document.origin));
            }
            self.read.add(&document.value)?;
            self.add_map(&document.value);
        }
        Ok(())
    }

    pub(crate) fn add_map(&mut self, map: &Value) {
        if map.is_object() {
            merge(&mut self.tree, map);
        }
    }

    /// As `--set` or `--set-string`. A template can tell their integers from those of a file.
    pub(crate) fn set(&mut self, name: &str, text: &str, typing: Typing) -> Result<(), Diagnostic> {
        let invalid = |cause: String| {
            let cause = cause.split(';').next().unwrap_or_default();
            Diagnostic::new(format!("cannot set {name}: {cause}"))
        };
        for (path, value) in set::parse(&format!("{name}={text}"), typing).map_err(invalid)? {
            self.count_indexes(&path).map_err(invalid)?;
            if value.is_i64() {
                self.integers.push((path.clone(), value.clone(), false));
            }
            set::assign(&mut self.tree, &path, value).map_err(invalid)?;
        }
        Ok(())
    }

    fn count_indexes(&mut self, path: &[Step]) -> Result<(), String> {
        for step in path {
            if let Step::Index(index) = step {
                self.indexes += index;
            }
        }
        if self.indexes > MAX_INDEX {
            return Err(format!(
                "the indexes of all target paths add up to more than {MAX_INDEX}"
            ));
        }
        Ok(())
    }

    fn add(
        &mut self,
        from: &ValuesFrom,
        bytes: &[u8],
        inline: &mut Value,
    ) -> Result<(), Diagnostic> {
        let is_secret = from.id.kind.is("", "Secret");
        let Some(target) = &from.target_path else {
            let read = read_first(bytes, &from.key)?;
            self.read.add(&read)?;
            if is_secret {
                collect_text(&read, &mut self.secrets);
            }
            merge(&mut self.tree, &read);
            return Ok(());
        };
        let text = String::from_utf8_lossy(bytes);
        let is_quoted = |quote| text.starts_with(quote) && text.ends_with(quote);
        let (text, typing) = match () {
            () if from.literal => (set::escape(&text), Typing::Strings),
            () if is_quoted('"') || is_quoted('\'') => {
                (text.trim_matches(['"', '\'']).to_owned(), Typing::Strings)
            }
            () => (text.into_owned(), Typing::Guessed),
        };
        let invalid = |cause: String| Diagnostic::new(format!("cannot set {target}: {cause}"));
        let assignments = set::parse(&format!("{target}={text}"), typing).map_err(invalid)?;
        let earlier = self.tree.clone();
        merge(&mut self.tree, inline);
        for (path, value) in assignments {
            if is_secret {
                collect_text(&value, &mut self.secrets);
            }
            if is_large(&value) {
                self.integers.push((path.clone(), value.clone(), is_secret));
            }
            self.count_indexes(&path).map_err(invalid)?;
            if beats_inline(&path, &earlier, inline) {
                set::assign(inline, &path, value.clone()).map_err(invalid)?;
            }
            set::assign(&mut self.tree, &path, value).map_err(invalid)?;
        }
        Ok(())
    }

    /// As Flux computes it, with `sha256:` in front.
    pub fn digest(&self) -> String {
        Self::digest_of(&self.tree)
    }

    pub fn digest_of(tree: &Value) -> String {
        let text = match tree.as_object() {
            Some(fields) if !fields.is_empty() => yaml::to_string_with_keys_by_bytes(tree),
            _ => String::new(),
        };
        format!("sha256:{}", Digest::of(text))
    }

    /// Whether a release was made with these values. With `among_others` it may have more.
    pub fn are_those_of(&self, stored: &Value, among_others: bool) -> bool {
        let none = Map::new().into();
        let stored = if stored.is_null() { &none } else { stored };
        are_equal(&self.tree, stored, among_others)
    }

    /// A values file, and the `--set` expressions that keep large integers whole. One from a
    /// Secret may not be an argument, and becomes a string, which prints the same.
    pub fn for_helm(&self) -> (String, Vec<String>) {
        let (mut tree, mut expressions) = (self.tree.clone(), Vec::new());
        for (path, number, is_secret) in &self.integers {
            if set::get(&self.tree, path) != Some(number) {
                continue;
            }
            if *is_secret {
                // The path exists, since it was just read.
                let _ = set::assign(&mut tree, path, number.to_string().into());
            } else {
                expressions.push(format!("{}={number}", set::spell(path)));
            }
        }
        (yaml::to_string(&tree), expressions)
    }

    pub(super) fn tree(&self) -> &Value {
        &self.tree
    }
}

/// As Flux reads a reference: the first document counts even if it is empty.
fn read_first(bytes: &[u8], file: &str) -> Result<Value, Diagnostic> {
    let documents = yaml::decode(bytes).and_then(|text| yaml::documents(&text, Scalars::Kubectl));
    match documents.is_ok_and(|all| all.first().is_some_and(Node::is_null)) {
        true => Ok(Map::new().into()),
        false => read_map(bytes, file),
    }
}

/// The first document that is not empty, which must be a map.
pub(super) fn read_map(bytes: &[u8], file: &str) -> Result<Value, Diagnostic> {
    match yaml::load_json_leniently(bytes, file)?.into_iter().next() {
        None => Ok(Map::new().into()),
        Some(document) if document.value.is_object() => Ok(document.value),
        Some(document) => Err(Diagnostic::new("this is not a map").at(document.origin)),
    }
}

/// Flux merges the inline values again at the end. A target path survives that only where it
/// wrote into a map or list that came whole from them, since Flux then shares it with them.
fn beats_inline(path: &[Step], earlier: &Value, inline: &Value) -> bool {
    for depth in 1..path.len() {
        let prefix = &path[..depth];
        match (set::get(inline, prefix), &path[depth]) {
            (Some(Value::Object(_)), _)
                if set::get(earlier, prefix).is_some_and(Value::is_object) => {}
            (Some(Value::Object(_)), _) => return true,
            (Some(Value::Array(items)), Step::Index(index)) => return *index < items.len(),
            _ => return false,
        }
    }
    false
}

fn is_large(value: &Value) -> bool {
    value
        .as_i64()
        .is_some_and(|number| number.unsigned_abs() >= LARGE)
}

fn collect_text(value: &Value, into: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|value| collect_text(value, into)),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, into)),
        Value::String(text) => into.push(text.clone()),
        // Masking every 1 and 2 would shred a message.
        Value::Number(number) => into.extend(Some(number.to_string()).filter(|n| n.len() > 3)),
        Value::Bool(_) | Value::Null => {}
    }
}

fn are_equal(ours: &Value, stored: &Value, among_others: bool) -> bool {
    match (ours, stored) {
        (Value::Object(ours), Value::Object(stored)) => {
            (among_others || ours.len() == stored.len())
                && ours.iter().all(|(key, value)| match stored.get(key) {
                    Some(other) => are_equal(value, other, among_others),
                    None => among_others && value.is_null(),
                })
        }
        (Value::Array(ours), Value::Array(stored)) => {
            ours.len() == stored.len()
                && ours.iter().zip(stored).all(|(a, b)| are_equal(a, b, false))
        }
        (Value::Number(ours), Value::Number(stored)) => ours.as_f64() == stored.as_f64(),
        _ => ours == stored,
    }
}

#[cfg(test)]
mod tests {
    use manifest::GroupKind;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    /// Each entry is a kind, a target path with `!` in front if it is literal, and the content.
    fn compose(entries: &[(&str, &str, &str)], inline: Value) -> Result<Values, Diagnostic> {
        let (mut from, mut configs) = (Vec::new(), BTreeMap::new());
        for (index, (kind, target, text)) in entries.iter().enumerate() {
            let id = ObjectId::new(GroupKind::new("", kind), "shop", &format!("c{index}"));
            let data = ConfigData::from([("k".to_owned(), text.as_bytes().to_vec())]);
            configs.insert(id.clone(), Some(Arc::new(data)));
            from.push(ValuesFrom {
                id,
                key: "k".into(),
                target_path: Some(target.replace('!', "")).filter(|path| !path.is_empty()),
                literal: target.starts_with('!'),
                optional: false,
            });
        }
        let inline = inline.to_string().into();
        ValuesRecipe { from, inline }.compose(&configs)
    }

    #[test]
    fn values_merge_in_flux_s_order() {
        let map = |target, text| ("ConfigMap", target, text);
        for (entries, inline, want) in [
            (
                vec![map("", "a: {b: 1, c: [1]}\nd: yes"), map("", "a: {c: [2]}")],
                json!({"a": {"b": null}}),
                json!({"a": {"b": null, "c": [2]}, "d": true}),
            ),
            (
                vec![
                    map("", "---\n# none\n---\na: 1"),
                    map("", "# one\n---\nb: 1\n---\nc: 1"),
                ],
                json!({}),
                json!({"b": 1}),
            ),
            (
                vec![map("a", "new")],
                json!({"a": "own"}),
                json!({"a": "own"}),
            ),
            (
                vec![map("a.b", "new")],
                json!({"a": {"b": "own"}}),
                json!({"a": {"b": "new"}}),
            ),
            (
                vec![map("", "a: {c: 1}"), map("a.b", "new")],
                json!({"a": {"b": "own"}}),
                json!({"a": {"b": "own", "c": 1}}),
            ),
            (
                vec![map("a[0].b", "new")],
                json!({"a": [{"c": 1}]}),
                json!({"a": [{"b": "new", "c": 1}]}),
            ),
            (
                vec![map("a", "'1'"), map("b", "1"), map("!c", "{x,y}")],
                json!(null),
                json!({"a": "1", "b": 1, "c": "{x,y}"}),
            ),
        ] {
            assert_eq!(compose(&entries, inline).unwrap().tree, want);
        }
    }

    #[test]
    fn a_large_integer_stays_whole_and_a_secret_one_out_of_the_arguments() {
        let entries = [
            ("ConfigMap", "a", "123456789012"),
            ("ConfigMap", "b", "111111111"),
            ("Secret", "b", "987654321"),
        ];
        let values = compose(&entries, json!({})).unwrap();
        let (file, expressions) = values.for_helm();
        assert_eq!(file, "a: 123456789012\nb: \"987654321\"\n");
        assert_eq!(expressions, ["a=123456789012"]);
        assert_eq!(values.secrets, ["987654321"]);
    }

    #[test]
    fn a_few_bytes_cannot_make_huge_lists() {
        let entries = [("ConfigMap", "a", "x,b[60000]=1,c[60000]=1")];
        assert!(
            compose(&entries, json!({}))
                .err()
                .unwrap()
                .to_string()
                .contains("add up to")
        );
    }

    #[test]
    fn a_broken_secret_is_named_and_not_quoted() {
        for text in ["hidden", "a: [hidden"] {
            let error = compose(&[("Secret", "", text)], json!({})).err().unwrap();
            let error = error.to_string();
            assert!(
                error.contains("shop/c0") && !error.contains("hidden"),
                "{error}"
            );
        }
    }

    #[test]
    fn the_digest_is_that_of_yaml_with_keys_in_byte_order() {
        let of = |text: &str| format!("sha256:{}", Digest::of(text));
        assert_eq!(Values::digest_of(&json!({})), of(""));
        let tree = json!({"a9": 1.0, "a10": ["no"]});
        assert_eq!(Values::digest_of(&tree), of("a10:\n- \"no\"\na9: 1\n"));
    }

    fn tree() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i32>().prop_map(Value::from),
            "(yes|~|1e3|[a-c \n:#\u{7f}é]{0,6})".prop_map(Value::from),
        ];
        let map = |inner: BoxedStrategy<Value>| {
            prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|fields| json!(fields))
        };
        map(leaf.prop_recursive(3, 12, 3, map).boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn inline_values_win_and_the_file_reads_back(earlier in tree(), inline in tree()) {
            let text = yaml::to_string(&earlier);
            let values = compose(&[("ConfigMap", "", &text)], inline.clone()).unwrap();
            prop_assert!(are_equal(&inline, &values.tree, true));
            let read = read_map(values.for_helm().0.as_bytes(), "values").unwrap();
            prop_assert!(values.are_those_of(&read, false));
        }
    }
}
