//! Functions of lists and maps, and those that choose between values.

use std::collections::HashSet;

use gotmpl::Value;

use super::super::values::{Map, show};
use super::{ANY, Arguments, Function, Outcome, boolean, list, room};

#[rustfmt::skip]
pub const ALL: &[Function] = &[
    ("default", 1..=2, |it| Ok(it.0.get(1).filter(|it| it.is_truthy()).unwrap_or(&it.0[0]).clone())),
    ("empty", 1..=1, |it| boolean(!it.0[0].is_truthy())),
    ("coalesce", 0..=ANY, |it| or_nil(it.0.iter().find(|it| it.is_truthy()))),
    ("all", 0..=ANY, |it| boolean(it.0.iter().all(Value::is_truthy))),
    ("any", 0..=ANY, |it| boolean(it.0.iter().any(Value::is_truthy))),
    ("ternary", 3..=3, |it| Ok(it.0[usize::from(!it.bool(2)?)].clone())),
    ("fail", 1..=1, |it| Err(it.text(0)?.to_owned())),
    ("deepCopy mustDeepCopy", 1..=1, |it| Ok(it.0[0].clone())),
    ("deepEqual", 2..=2, |it| boolean(it.0[0] == it.0[1])),

    ("list tuple", 0..=ANY, |it| list(it.0.to_vec())),
    ("first mustFirst", 1..=1, |it| or_nil(it.list(0)?.first())),
    ("last mustLast", 1..=1, |it| or_nil(it.list(0)?.last())),
    ("rest mustRest", 1..=1, |it| list(it.list(0)?.iter().skip(1).cloned())),
    ("initial mustInitial", 1..=1, |it| list(it.list(0)?.iter().rev().skip(1).rev().cloned())),
    ("append push mustAppend mustPush", 2..=2, |it| list([it.list(0)?, &it.0[1..]].concat())),
    ("prepend mustPrepend", 2..=2, |it| list([&it.0[1..], it.list(0)?].concat())),
    ("concat", 0..=ANY, |it| list(it.each(Arguments::list)?.concat())),
    ("reverse mustReverse", 1..=1, |it| list(it.list(0)?.iter().rev().cloned())),
    ("uniq mustUniq", 1..=1, unique),
    ("without mustWithout", 1..=ANY, |it| list(it.list(0)?.iter().filter(|item| !it.0[1..].contains(item)).cloned())),
    ("compact mustCompact", 1..=1, |it| list(it.list(0)?.iter().filter(|it| it.is_truthy()).cloned())),
    ("has mustHas", 2..=2, |it| boolean(it.0[1] != Value::Nil && it.list(1)?.contains(&it.0[0]))),
    ("until", 1..=1, |it| steps(0, it.int(0)?, it.int(0)?.signum())),
    ("untilStep", 3..=3, |it| steps(it.int(0)?, it.int(1)?, it.int(2)?)),

    ("dict", 0..=ANY, dictionary),
    ("get", 2..=2, |it| Ok(it.map(0)?.get(it.text(1)?).cloned().unwrap_or("".into()))),
    ("hasKey", 2..=2, |it| boolean(it.map(0)?.contains_key(it.text(1)?))),
    ("keys", 0..=ANY, |it| list(it.each(Arguments::map)?.into_iter().flat_map(Map::keys).cloned())),
    ("values", 1..=1, |it| list(it.map(0)?.values().cloned())),
    ("pick", 1..=ANY, |it| filter(it, true)),
    ("omit", 1..=ANY, |it| filter(it, false)),
    ("pluck", 1..=ANY, pluck),
    ("dig", 3..=ANY, dig),
    ("merge mustMerge", 1..=ANY, |it| merge_all(it, false)),
    ("mergeOverwrite mustMergeOverwrite", 1..=ANY, |it| merge_all(it, true)),
];

fn or_nil(value: Option<&Value>) -> Outcome {
    Ok(value.cloned().unwrap_or(Value::Nil))
}

fn unique(it: Arguments) -> Outcome {
    let mut seen = HashSet::new();
    let items = it.list(0)?.iter();
    list(items.filter(|it| seen.insert(format!("{it:?}"))).cloned())
}

fn steps(start: i64, stop: i64, step: i64) -> Outcome {
    let count = match (step > 0 && stop > start) || (step < 0 && stop < start) {
        true => stop.abs_diff(start).div_ceil(step.unsigned_abs()) as usize,
        false => 0,
    };
    room(count, 10)?;
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    list(numbers.take(count).map(Value::Int))
}

fn dictionary(it: Arguments) -> Outcome {
    let entry = |pair: &[Value]| {
        let value = pair.get(1).cloned().unwrap_or("".into());
        (show(&pair[0]).into(), value)
    };
    Ok(Map::from_iter(it.0.chunks(2).map(entry)).into())
}

fn filter(it: Arguments, keeps_named: bool) -> Outcome {
    let (mut map, named) = (it.map(0)?.clone(), it.after(1).each(Arguments::text)?);
    map.retain(|key, _| named.contains(&&**key) == keeps_named);
    Ok(map.into())
}

fn pluck(it: Arguments) -> Outcome {
    let (key, maps) = (it.text(0)?, it.after(1).each(Arguments::map)?);
    list(maps.into_iter().filter_map(|map| map.get(key)).cloned())
}

/// After the keys come the default and the map.
fn dig(it: Arguments) -> Outcome {
    let keys = it.0.len() - 2;
    let mut value = &it.0[keys + 1];
    for key in Arguments(&it.0[..keys]).each(Arguments::text)? {
        match (value, value.field(key)) {
            (_, Some(found)) => value = found,
            (Value::Map(_), None) => return Ok(it.0[keys].clone()),
            (other, None) => return Err(format!("cannot look up {key} in {}", other.type_name())),
        }
    }
    Ok(value.clone())
}

fn merge_all(it: Arguments, overwrites: bool) -> Outcome {
    let mut merged = Map::new();
    for map in it.each(Arguments::map)? {
        merge(&mut merged, map, overwrites);
    }
    Ok(merged.into())
}

fn merge(into: &mut Map, from: &Map, overwrites: bool) {
    for (key, value) in from {
        match (into.get_mut(key), value) {
            (Some(Value::Map(inner)), Value::Map(value)) => {
                merge(std::sync::Arc::make_mut(inner), value, overwrites);
            }
            (Some(kept), _) if kept.is_truthy() && !overwrites => {}
            _ => drop(into.insert(key.clone(), value.clone())),
        }
    }
}
