//! Strategic merge of lists whose items have keys, such as containers by name.
//!
//! The patch's items come first, then the rest. An item without its key, or with only one of a
//! port's two keys, has odd effects on its neighbours; they are kustomize's.

use foldhash::HashSet;
use manifest::yaml::{Node, Seq, Tag, Text};

use super::strategic::{DIRECTIVE, Directive, Merger, Sides};
use crate::Result;
use crate::documents::is_empty;
use crate::edit::{expect_scalar, field, is_flow, mismatch, shared_text};
use crate::schema::Type;

/// The values of an item's keys. A missing one is empty.
type Identity = Vec<Text>;

pub fn has_distinct_keys(items: &[Node], keys: &[String]) -> bool {
    let mut seen = HashSet::default();
    items.iter().all(|item| {
        let value = keys.first().map_or(Some(item), |key| item.get(key));
        value.is_some_and(|value| {
            !value.is_null() && !value.text().is_empty() && seen.insert(value.text())
        })
    })
}

impl<'a> Merger<'a> {
    pub(super) fn merge_lists(
        &mut self,
        sides: Sides,
        keys: &[String],
        item_type: Option<&'a Type>,
    ) -> Result<Option<Node>> {
        let old = sides.old().filter(|old| !old.is_null());
        let mut changes = sides
            .patch()
            .map_or(Vec::new(), |patch| patch.items().to_vec());
        let directive = if old.is_some() {
            take_directive(&mut changes)?
        } else {
            Directive::Replace
        };
        let (items, changes) = match (directive, sides, old) {
            (Directive::Delete, ..) => return Ok(None),
            (Directive::Merge, Sides::Apart { .. }, Some(old)) => {
                (old.items().to_vec(), Some(changes))
            }
            _ => (changes, None),
        };
        let is_untouched = items.is_empty() && changes.as_ref().is_none_or(Vec::is_empty);
        let mut merged = Seq::new(match keys {
            [] => union(changes.unwrap_or_default(), items)?,
            _ => self.merge_items(items, changes, keys, item_type)?,
        });
        merged.flow = is_untouched && sides.patch().is_some_and(is_flow);
        Ok(Some(Node::Seq(merged)))
    }

    /// Without `changes`, the `items` are the patch's own.
    fn merge_items(
        &mut self,
        mut items: Vec<Node>,
        mut changes: Option<Vec<Node>>,
        keys: &[String],
        item_type: Option<&'a Type>,
    ) -> Result<Vec<Node>> {
        let (keys, identities) = identities(changes.iter().flatten().chain(&items), keys);
        let mut merged = Vec::new();
        for identity in &identities {
            let old_at = position(&items, &keys, identity);
            let old = old_at.map(|at| &items[at]);
            let change = changes.as_mut().and_then(|changes| {
                let at = position(changes, &keys, identity)?;
                let change = changes[at].clone();
                // An identity can come up twice, and a directive runs only the first time.
                changes[at]
                    .as_map_mut()
                    .filter(|map| map.get(DIRECTIVE).is_some())
                    .map(|map| map.remove(DIRECTIVE));
                Some(change)
            });
            let sides = match old {
                Some(old) if changes.is_none() => Sides::Adopted(old),
                _ => Sides::Apart {
                    old,
                    patch: change.as_ref(),
                },
            };
            let Some(item) = self.merge(sides, item_type)?.filter(|item| !is_empty(item)) else {
                put(&mut items, &keys, identity, None)?;
                continue;
            };
            // `$patch: replace` on an item has no effect, as the old item is put back below.
            let replaces = change
                .as_ref()
                .map(Directive::of)
                .is_some_and(|found| found == Ok(Some(Directive::Replace)));
            if let Some(at) = old_at.filter(|_| !replaces) {
                items[at] = item.clone();
            }
            put(&mut merged, &keys, identity, Some(&item))?;
        }
        for item in &items {
            let mut identity = Vec::new();
            for key in &keys {
                match field(item, key)? {
                    Some(value) => identity.push(shared_text(value)),
                    None => merged.push(item.clone()),
                }
            }
            if keys.len() > 1 {
                put(&mut merged, &keys, &identity, None)?;
            }
            put(
                &mut merged,
                &keys,
                &identity,
                Some(item).filter(|item| !item.is_null()),
            )?;
        }
        Ok(merged)
    }
}

/// Removes an item that is only `$patch: ...`, and returns what it says.
fn take_directive(items: &mut Vec<Node>) -> Result<Directive> {
    let first = items.iter().find(|item| item.get(DIRECTIVE).is_some());
    let Some(item) = first.filter(|item| item.entries().len() == 1) else {
        return Ok(Directive::Merge);
    };
    let directive = Directive::of(item)?.unwrap_or(Directive::Merge);
    let word = item.get(DIRECTIVE).map(shared_text).unwrap_or_default();
    put(items, &[DIRECTIVE], &[word], None)?;
    Ok(directive)
}

fn union(first: Vec<Node>, second: Vec<Node>) -> Result<Vec<Node>> {
    let mut seen = HashSet::default();
    let mut merged = Vec::new();
    let is_hollow = |item: &Node| {
        item.is_null()
            || item
                .as_map()
                .is_some_and(|map| map.entries().iter().all(|(key, _)| key.text == DIRECTIVE))
    };
    for item in first.iter().chain(&second).filter(|item| !is_hollow(item)) {
        let mut scalar = expect_scalar(item)?.clone();
        if seen.insert(scalar.text.clone()) {
            scalar.tag = Tag::Unset;
            merged.push(Node::Scalar(scalar));
        }
    }
    Ok(merged)
}

/// The keys that any item has, and the identities in order of appearance.
fn identities<'n, 'k>(
    items: impl Iterator<Item = &'n Node>,
    keys: &'k [String],
) -> (Vec<&'k str>, Vec<Identity>) {
    let value = |item: &Node, key: &str| {
        item.get(key)
            .filter(|value| !value.is_null())
            .map(shared_text)
            .unwrap_or_default()
    };
    let mut seen = HashSet::default();
    let mut all: Vec<Identity> = items
        .map(|item| keys.iter().map(|key| value(item, key)).collect())
        .collect();
    all.retain(|identity| seen.insert(identity.clone()));
    if keys.len() > 1 {
        complete(&mut all);
    }
    let mut used: Vec<usize> = (0..keys.len())
        .filter(|&at| all.iter().any(|identity| !identity[at].is_empty()))
        .collect();
    if used.is_empty() {
        used.extend(0..keys.len());
    }
    let narrowed = all
        .iter()
        .map(|identity| used.iter().map(|&at| identity[at].clone()).collect())
        .collect();
    (used.iter().map(|&at| keys[at].as_str()).collect(), narrowed)
}

/// Lets identities that agree wherever both have a value fill each other's gaps.
fn complete(all: &mut [Identity]) {
    for i in 0..all.len() {
        let own = all[i].clone();
        for j in 0..all.len() {
            let pairs = || own.iter().zip(&all[j]);
            if pairs().any(|(a, b)| a == b)
                && pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty())
            {
                all[j] = pairs()
                    .map(|(a, b)| if a.is_empty() { b } else { a })
                    .cloned()
                    .collect();
                all[i] = all[j].clone();
            }
        }
    }
}

fn position(items: &[Node], keys: &[&str], identity: &[Text]) -> Option<usize> {
    let is_blank = identity.iter().all(|value| value.is_empty());
    items.iter().position(|item| {
        let mut asked = keys
            .iter()
            .zip(identity)
            .filter(|(_, value)| is_blank || !value.is_empty());
        asked.all(|(key, value)| {
            item.get(key)
                .is_some_and(|found| found.text() == value.as_str())
        })
    })
}

/// Replaces the items with this identity by `new`, or appends it. An empty value matches any, and
/// an identity without values clears the list.
fn put(items: &mut Vec<Node>, keys: &[&str], identity: &[Text], new: Option<&Node>) -> Result<()> {
    items.retain(|item| {
        !identity.is_empty() && !item.is_null() && (item.as_map().is_none() || !is_empty(item))
    });
    if let Some(odd) = items
        .iter()
        .find(|item| identity[0].is_empty() && item.as_map().is_none())
    {
        return Err(mismatch(&format!("items with a '{}'", keys[0]), odd));
    }
    let mut found = false;
    items.retain_mut(|item| {
        let has = |(key, value): (&&str, &Text)| {
            item.get(key)
                .is_some_and(|found| value.is_empty() || found.text() == value.as_str())
        };
        if !keys.iter().zip(identity).all(has) {
            return true;
        }
        found = true;
        new.map(|new| item.clone_from(new)).is_some()
    });
    items.extend(new.filter(|_| !found).cloned());
    Ok(())
}
