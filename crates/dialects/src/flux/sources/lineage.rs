//! Knows what each generated source is made from, to find those that wait for themselves.

use std::collections::{HashMap, VecDeque};

use manifest::ObjectId;

/// A source, and one that it is made from.
pub type Link = (ObjectId, ObjectId);

/// The links by the resource that states them.
#[derive(Default)]
pub struct Lineage(HashMap<ObjectId, Vec<Link>>);

impl Lineage {
    /// Returns whether that is news.
    pub fn state(&mut self, by: &ObjectId, links: Vec<Link>) -> bool {
        match links.is_empty() {
            true => self.0.remove(by).is_some(),
            false => self.0.insert(by.clone(), links.clone()) != Some(links),
        }
    }

    /// The shortest chain that leads from `made` to `source`, with both.
    pub fn chain(&self, made: &ObjectId, source: &ObjectId) -> Option<Vec<ObjectId>> {
        let mut products_of: HashMap<&ObjectId, Vec<&ObjectId>> = HashMap::new();
        for (product, part) in self.0.values().flatten() {
            products_of.entry(part).or_default().push(product);
        }
        let (mut next, mut open) = (HashMap::from([(source, None)]), VecDeque::from([source]));
        while let Some(part) = open.pop_front() {
            let mut products = products_of.remove(part).unwrap_or_default();
            products.sort();
            for product in products {
                next.entry(product).or_insert(Some(part));
                open.push_back(product);
            }
        }
        next.contains_key(made).then(|| {
            let chain = std::iter::successors(Some(made), |id| next[id]);
            chain.cloned().collect()
        })
    }
}
