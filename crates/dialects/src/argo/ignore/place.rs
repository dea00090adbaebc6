//! Places in an object, and how one in the live object is found in the desired one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub type Place<'a> = Vec<Step<'a>>;

impl Step<'_> {
    fn of(self, value: &Value) -> &Value {
        match self {
            Self::Key(key) => &value[key],
            Self::Index(index) => &value[index],
        }
    }
}

pub fn at<'v>(object: &'v Value, place: &[Step]) -> &'v Value {
    place.iter().fold(object, |value, step| step.of(value))
}

pub fn pointer(place: &[Step]) -> String {
    let text = |step: &Step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    };
    place.iter().map(text).collect()
}

/// Where the places that were picked in `live` are in `desired`.
///
/// An item that was added to a list has no place there. If the list is the desired one without
/// such items, the whole list stands for them: one that is applied whole would lose them.
pub fn in_desired<'a>(picked: Vec<Place<'a>>, desired: &Value, live: &Value) -> Vec<Place<'a>> {
    let mut found = Vec::new();
    let mut items: BTreeMap<Place, BTreeSet<usize>> = BTreeMap::new();
    for place in picked {
        match place.split_last() {
            Some((Step::Index(index), list)) => {
                items.entry(list.to_vec()).or_default().insert(*index);
            }
            _ => found.extend(follow(&place, desired, live)),
        }
    }
    for (list, added) in items {
        let all = at(live, &list).as_array().into_iter().flatten().enumerate();
        let rest = all.filter_map(|(index, item)| (!added.contains(&index)).then_some(item));
        found.extend(follow(&list, desired, live).filter(|place| {
            let wanted = at(desired, place).as_array();
            wanted.is_some_and(|wanted| rest.eq(wanted))
        }));
    }
    found
}

/// Items that have a name are paired by it, and others by their position.
fn follow<'a>(place: &[Step<'a>], mut desired: &Value, mut live: &Value) -> Option<Place<'a>> {
    let mut found = Vec::new();
    for step in place {
        live = step.of(live);
        let step = match (*step, &live["name"]) {
            (Step::Index(index), name @ Value::String(_)) if desired[index]["name"] != *name => {
                Step::Index(
                    desired
                        .as_array()?
                        .iter()
                        .position(|it| it["name"] == *name)?,
                )
            }
            (step, _) => step,
        };
        desired = step.of(desired);
        found.push(step);
    }
    Some(found)
}
