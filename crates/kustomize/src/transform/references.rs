//! Updates the fields that name another object, once all names and namespaces are final.

use foldhash::{HashMap, HashSet};
use manifest::Diagnostic;
use manifest::yaml::{Node, Tag, Text};

use crate::edit::{Echoes, mismatch, untyped};
use crate::fields::{Config, FieldSpec, NameReference};
use crate::id::{NO_NAMESPACE, or_default};
use crate::resource::Resource;
use crate::resources::Resources;
use crate::{Result, fail};

/// Finds objects by the names that they had. A "home" is a namespace as written, or
/// [`NO_NAMESPACE`].
#[derive(Default)]
struct Index<'a> {
    by_name: HashMap<&'a str, Vec<(usize, &'a Resource)>>,
    by_name_and_home: HashMap<(&'a str, &'a str), Vec<(usize, &'a Resource)>>,
    /// The present homes of the objects that started in each namespace.
    homes_by_first_scope: HashMap<&'a str, HashSet<&'a str>>,
}

fn home(resource: &Resource) -> &str {
    if resource.id.cluster_scoped {
        NO_NAMESPACE
    } else {
        &resource.id.namespace
    }
}

impl<'a> Index<'a> {
    fn of(resources: &'a Resources) -> Self {
        let mut index = Self::default();
        for (at, resource) in resources.iter() {
            let homes = index
                .homes_by_first_scope
                .entry(resource.original_key().scope);
            homes.or_default().insert(home(resource));
            for key in resource.former_keys() {
                for list in [
                    index.by_name.entry(key.name).or_default(),
                    index
                        .by_name_and_home
                        .entry((key.name, home(resource)))
                        .or_default(),
                ] {
                    if list.last().is_none_or(|last| last.0 != at) {
                        list.push((at, resource));
                    }
                }
            }
        }
        index.homes_by_first_scope.remove(NO_NAMESPACE);
        index
    }
}

pub fn follow_renames(resources: &mut Resources, config: &Config) -> Result<()> {
    let index = Index::of(resources);
    let mut plans: HashMap<_, Vec<(&NameReference, &FieldSpec)>> = HashMap::default();
    let mut updated = Vec::new();
    for (at, resource) in resources.iter() {
        let key = resource.original_key();
        let plan = plans
            .entry((key.group, key.version, key.kind))
            .or_insert_with(|| {
                let all = config
                    .name_reference
                    .iter()
                    .flat_map(|target| target.field_specs.iter().map(move |spec| (target, spec)));
                all.filter(|(_, spec)| spec.applies_to(key)).collect()
            });
        if plan.is_empty() {
            continue;
        }
        let (mut node, mut echoes) = (resource.node.clone(), Echoes::default());
        let homes = visible_homes(resource).map_err(|error| resource.blame(error))?;
        for &(target, spec) in plan.iter() {
            let search = Search {
                index: &index,
                resources,
                referrer: resource,
                homes: homes.as_deref(),
                target,
                spec,
            };
            let needs_a_look = &mut |place: &Node| {
                place
                    .as_scalar()
                    .is_none_or(|name| index.by_name.contains_key(name.text.as_str()))
            };
            if spec.reaches(&node, needs_a_look) {
                spec.update(&mut node, None, &mut |place| {
                    search.update(place, true, &mut echoes)
                })
                .map_err(|error| resource.blame(error))?;
            }
        }
        updated.push((at, node, echoes));
    }
    drop((index, plans));
    updated.into_iter().try_for_each(|(at, node, echoes)| {
        resources.edit(at, |resource| {
            (resource.node, resource.echoes) = (node, echoes);
            Ok(())
        })
    })
}

/// The homes in which an object may find what it names. A cluster-scoped one looks everywhere.
fn visible_homes(referrer: &Resource) -> Result<Option<Vec<&str>>> {
    if referrer.id.cluster_scoped {
        return Ok(None);
    }
    let mut homes = vec![NO_NAMESPACE, referrer.id.scope()];
    homes.extend((referrer.id.scope() == "default").then_some(""));
    let subjects = referrer
        .node
        .get("subjects")
        .filter(|_| referrer.id.kind == "RoleBinding");
    for subject in subjects.map_or(&[][..], Node::items) {
        if subject.as_map().is_none() {
            return Err(mismatch("a mapping for each subject", subject));
        }
        match subject.get("namespace").filter(|_| {
            subject
                .get("kind")
                .is_some_and(|kind| kind.text() == "ServiceAccount")
        }) {
            Some(Node::Scalar(namespace)) if matches!(namespace.tag, Tag::Str | Tag::Unset) => {
                homes.push(&namespace.text)
            }
            Some(_) => return fail("the namespace of a subject must be a string"),
            None => {}
        }
    }
    homes.sort_unstable();
    homes.dedup();
    Ok(Some(homes))
}

/// One field of one object, which names an object of the `target` type.
struct Search<'a> {
    index: &'a Index<'a>,
    resources: &'a Resources,
    referrer: &'a Resource,
    homes: Option<&'a [&'a str]>,
    target: &'a NameReference,
    spec: &'a FieldSpec,
}

impl<'a> Search<'a> {
    fn update(&self, place: &mut Node, may_be_list: bool, echoes: &mut Echoes) -> Result<()> {
        match place {
            Node::Scalar(name) if name.tag == Tag::Null => Ok(()),
            Node::Scalar(name) => match self
                .choose(&name.text, None, false)?
                .filter(|found| found.id.name != name.text)
            {
                Some(found) => echoes.set_scalar(place, untyped(found.id.name.clone())),
                None => Ok(()),
            },
            Node::Seq(seq) if may_be_list => seq
                .items_mut()
                .iter_mut()
                .try_for_each(|item| self.update(item, false, echoes)),
            Node::Seq(_) => Err(mismatch("a name or a mapping", place)),
            Node::Map(map) => {
                let Some(name) = map.get("name").map(Node::text) else {
                    return fail("a reference has no name");
                };
                let found = self.choose(name, map.get("namespace").map(Node::text), true)?;
                if let Some(found) =
                    found.filter(|found| found.id.name != name || !found.id.namespace.is_empty())
                {
                    echoes.set_field(map, "name", untyped(found.id.name.clone()));
                    if !found.id.namespace.is_empty() {
                        echoes.set_field(map, "namespace", untyped(found.id.namespace.clone()));
                    }
                }
                Ok(())
            }
        }
    }

    /// The visible objects of the right type that had this name.
    fn candidates(&self, name: &str) -> Vec<(usize, &'a Resource)> {
        let mut found: Vec<_> = match self.homes {
            None => self.index.by_name.get(name).cloned().unwrap_or_default(),
            Some(homes) => {
                let index: &Index = self.index;
                let places = homes
                    .iter()
                    .filter_map(|home| index.by_name_and_home.get(&(name, *home)));
                places
                    .flatten()
                    .filter_map(|&(at, _)| Some((at, self.resources.get(at)?)))
                    .collect()
            }
        };
        found.sort_by_key(|(at, _)| *at);
        let role = self
            .referrer
            .node
            .get("roleRef")
            .filter(|_| self.spec.path.ends_with("roleRef/name"));
        let role =
            role.and_then(|role| Some((role.get("apiGroup")?.text(), role.get("kind")?.text())));
        let NameReference {
            group,
            version,
            kind,
            ..
        } = self.target;
        let own = &self.referrer.id;
        found.retain(|(_, other)| {
            let was = |group, version, kind| {
                other
                    .former_keys()
                    .any(|key| key.has_type(group, version, kind))
            };
            let in_reach = own.cluster_scoped
                || other.id.cluster_scoped
                || other.id.kind == "ServiceAccount"
                || other.id.scope() == own.scope();
            in_reach
                && was(group, version, kind)
                && role.is_none_or(|(group, kind)| was(group, "", kind))
        });
        found
    }

    fn choose(
        &self,
        name: &str,
        namespace: Option<&str>,
        sets_namespace: bool,
    ) -> Result<Option<&'a Resource>> {
        let mut found = self.candidates(name);
        if let Some(namespace) = namespace {
            // If anything in sight started in that namespace, the reference means it as it was then.
            let is_original =
                self.index
                    .homes_by_first_scope
                    .get(namespace)
                    .is_some_and(|present| {
                        self.homes
                            .is_none_or(|homes| homes.iter().any(|home| present.contains(home)))
                    });
            found.retain(|(_, other)| match is_original {
                true => other.original_key().scope == namespace,
                false => !other.id.cluster_scoped && or_default(&other.id.namespace) == namespace,
            });
        }
        // Prefer what went through the same prefixes and suffixes.
        for none_matches_any in [true, false] {
            if found.len() > 1 {
                let own = &self.referrer.history;
                found.retain(|(_, other)| {
                    end_alike(&own.prefixes, &other.history.prefixes, none_matches_any)
                        && end_alike(&own.suffixes, &other.history.suffixes, none_matches_any)
                });
            }
        }
        let Some(&(_, first)) = found.first() else {
            return Ok(None);
        };
        if found.iter().all(|(_, other)| {
            other.id.name == first.id.name
                && (!sets_namespace || other.id.namespace == first.id.namespace)
        }) {
            return Ok(Some(first));
        }
        let places: Vec<usize> = found.iter().map(|(at, _)| *at).collect();
        Err(Diagnostic::new(format!(
            "'{name}' could mean several objects: {}",
            self.resources.describe(&places)
        ))
        .hint("give them different names in their bases, or use the final name"))
    }
}

fn end_alike(a: &[Text], b: &[Text], none_matches_any: bool) -> bool {
    match (a.is_empty(), b.is_empty()) {
        (true, true) => true,
        (false, false) => a.ends_with(b) || b.ends_with(a),
        _ => none_matches_any,
    }
}
