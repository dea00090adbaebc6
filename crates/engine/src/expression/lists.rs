//! The functions over lists that Flux's CEL has and the library lacks.

use cel::common::types::{CelBool, CelList, CelOptional, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use super::cost;

type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// `sets.contains`, `sets.equivalent` and `sets.intersects`.
pub fn sets(environment: &mut Env) -> Result<(), DeclarationError> {
    let mut add =
        |name, function| environment.add_overload(name, name, vec![LIST_TYPE, LIST_TYPE], function);
    add("sets.contains", |args| truth(contains(&args[0], &args[1])?))?;
    add("sets.equivalent", |args| {
        truth(contains(&args[0], &args[1])? && contains(&args[1], &args[0])?)
    })?;
    add("sets.intersects", |args| {
        for item in elements(args[1].as_ref()) {
            if has(args[0].as_ref(), item)? {
                return truth(true);
            }
        }
        truth(false)
    })
}

/// `first`, `last`, `unwrapOpt` and `optional.unwrap`.
pub fn optionals(environment: &mut Env) -> Result<(), DeclarationError> {
    let mut add =
        |name, function| environment.add_member_overload(name, name, LIST_TYPE, vec![], function);
    add("first", |args| optional(elements(args[0].as_ref()).next()))?;
    add("last", |args| optional(elements(args[0].as_ref()).last()))?;
    add("unwrapOpt", unwrap)?;
    environment.add_overload("optional.unwrap", "unwrap", vec![LIST_TYPE], unwrap)
}

/// The items of a list, or the keys of a map.
pub fn elements<'b, 'v>(value: &'b (dyn Val + 'v)) -> impl Iterator<Item = &'b (dyn Val + 'v)> {
    let mut items = value.as_iterable().map(|it| it.iter());
    std::iter::from_fn(move || items.as_mut()?.next())
}

fn contains(list: &CowVal, sublist: &CowVal) -> Result<bool, ExecutionError> {
    for item in elements(sublist.as_ref()) {
        if !has(list.as_ref(), item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn has(list: &dyn Val, item: &dyn Val) -> Result<bool, ExecutionError> {
    cost::spend_on(list)?;
    Ok(elements(list).any(|own| own.equals(item)))
}

fn unwrap<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let mut present: Vec<Box<dyn Val + 'v>> = Vec::new();
    for item in elements(args[0].as_ref()) {
        let misfit = || ExecutionError::function_error("unwrap", "an item is not optional");
        let item = item.downcast_ref::<CelOptional>().ok_or_else(misfit)?;
        present.extend(item.option().map(|it| it.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(present)))
}

fn optional<'b, 'v>(value: Option<&(dyn Val + 'v)>) -> Answer<'b, 'v> {
    let present = value.map(|it| CelOptional::of(it.clone_as_boxed()));
    Ok(CowVal::owned(present.unwrap_or_else(CelOptional::none)))
}

fn truth<'b, 'v>(holds: bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(holds)))
}
