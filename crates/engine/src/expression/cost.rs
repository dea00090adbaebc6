//! Bounds the work of one evaluation, for which the CEL library has no hook.
//!
//! A parsed expression is rewritten so that what it reads, computes or loops over passes through a
//! function that charges for it. A loop pays for all of its turns before the first.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::lists::elements;

pub const MAX_STEPS: usize = 1_000_000;
const BYTES_PER_STEP: usize = 16;
/// For work that steps do not measure, such as compiling a regular expression in a loop.
const DEADLINE: Duration = Duration::from_secs(2);

// No user can write these names.
const VALUE: &str = "@value";
const LOOP: &str = "@loop";
const FACTOR: &str = "@factor";

/// They look like variables in `sets.contains(a, b)`, and have no value.
const NAMESPACES: [&str; 4] = ["base64", "optional", "sets", "strings"];

struct Budget {
    /// None once it is overdrawn.
    steps: Option<usize>,
    started: Instant,
    /// The latest length of each factor. Numbers `2n` and `2n + 1` belong to one call.
    factors: HashMap<usize, usize>,
}

thread_local! {
    /// The library calls plain functions, which can capture nothing.
    static BUDGET: RefCell<Budget> = RefCell::new(Budget::full());
}

impl Budget {
    fn full() -> Self {
        Self {
            steps: Some(MAX_STEPS),
            started: Instant::now(),
            factors: HashMap::new(),
        }
    }
}

/// None if the evaluation went over the budget, even where `||` or `exists` swallowed that error.
pub fn within_budget<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    BUDGET.set(Budget::full());
    let result = evaluate();
    BUDGET.with_borrow(|budget| budget.steps.map(|_| result))
}

pub fn spend(steps: usize) -> Result<(), ExecutionError> {
    BUDGET.with_borrow_mut(|budget| {
        let in_time = budget.steps.filter(|_| budget.started.elapsed() < DEADLINE);
        budget.steps = in_time.and_then(|left| left.checked_sub(steps));
        let overdrawn = || ExecutionError::function_error(VALUE, "over budget");
        budget.steps.map(drop).ok_or_else(overdrawn)
    })
}

/// Charges for a value and for all that it holds.
pub fn spend_on(value: &dyn Val) -> Result<(), ExecutionError> {
    // Weighing is work too, so it is refused first.
    spend(0)?;
    spend(weight(value))
}

fn weight(value: &dyn Val) -> usize {
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return 1 + optional.option().map_or(0, weight);
    }
    if value.as_iterable().is_none() {
        return 1 + length(value) / BYTES_PER_STEP;
    }
    let map = value
        .as_indexer()
        .filter(|_| value.get_type().name() == "map");
    let held = |key| map.and_then(|map| map.get(key).ok());
    let both = |item| weight(item) + held(item).map_or(0, |it| weight(it.as_ref()));
    1 + elements(value).map(both).sum::<usize>()
}

fn length(value: &dyn Val) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        return text.inner().len();
    }
    if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        return bytes.inner().len();
    }
    value.as_sizer().map_or(0, |it| *it.size().inner() as usize)
}

pub fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(VALUE, VALUE, vec![DYN_TYPE], |mut args| {
        spend_on(args[0].as_ref())?;
        Ok(args.swap_remove(0))
    })?;
    environment.add_overload(LOOP, LOOP, vec![DYN_TYPE, INT_TYPE], |mut args| {
        spend(length(args[0].as_ref()).saturating_mul(number(&args[1])))?;
        Ok(args.swap_remove(0))
    })?;
    environment.add_overload(FACTOR, FACTOR, vec![DYN_TYPE, INT_TYPE], |mut args| {
        let (own, factor) = (length(args[0].as_ref()), number(&args[1]));
        let other = BUDGET.with_borrow_mut(|budget| {
            budget.factors.insert(factor, own);
            budget.factors.get(&(factor ^ 1)).copied()
        });
        spend(own.saturating_mul(other.unwrap_or(0)) / BYTES_PER_STEP)?;
        Ok(args.swap_remove(0))
    })
}

fn number(value: &CowVal) -> usize {
    let number = value.as_ref().downcast_ref::<CelInt>();
    number.map_or(0, |it| *it.inner() as usize)
}

/// Makes the expression charge for its work, and returns its number of nodes.
pub fn meter(expression: &mut IdedExpr) -> usize {
    let nodes = meter_parts(expression);
    let yields_data = match &expression.expr {
        Expr::Ident(name) => !name.starts_with('@'),
        Expr::Select(select) => !select.test,
        Expr::Call(call) => match &*call.func_name {
            // The library appends to a loop's result in place, if it knows the shape of the step.
            operators::ADD => !is_named(&call.args[0], |name| name.starts_with('@')),
            operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT => true,
            name => name.starts_with(char::is_alphabetic),
        },
        _ => false,
    };
    if yields_data {
        wrap(expression, VALUE, None);
    }
    nodes
}

/// `a.b[0].c` pays for `c` alone, since the library only borrows what is on the way.
fn meter_parts(expression: &mut IdedExpr) -> usize {
    1 + match &mut expression.expr {
        Expr::Unspecified | Expr::Ident(_) => 0,
        Expr::Literal(literal) => length(literal.to_val().as_ref()) / BYTES_PER_STEP,
        Expr::Select(select) => meter_parts(&mut select.operand),
        Expr::Call(call) => meter_call(call, expression.id as usize),
        Expr::List(list) => list.elements.iter_mut().map(meter).sum(),
        Expr::Map(map) => map
            .entries
            .iter_mut()
            .map(|it| meter_entry(&mut it.expr))
            .sum(),
        Expr::Struct(made) => made
            .entries
            .iter_mut()
            .map(|it| meter_entry(&mut it.expr))
            .sum(),
        Expr::Comprehension(it) => {
            let turn = meter(&mut it.loop_cond) + meter(&mut it.loop_step);
            let once = meter(&mut it.iter_range) + meter(&mut it.accu_init) + meter(&mut it.result);
            wrap(&mut it.iter_range, LOOP, Some(turn));
            turn + once
        }
    }
}

fn meter_entry(entry: &mut EntryExpr) -> usize {
    match entry {
        EntryExpr::StructField(field) => meter(&mut field.value),
        EntryExpr::MapEntry(entry) => meter(&mut entry.key) + meter(&mut entry.value),
    }
}

fn meter_call(call: &mut CallExpr, id: usize) -> usize {
    if let (operators::INDEX, [operand, index]) = (&*call.func_name, &mut call.args[..]) {
        return meter_parts(operand) + meter(index);
    }
    let nodes: usize = call.args.iter_mut().map(meter).sum();
    let target = call.target.as_deref_mut();
    let Some(target) = target.filter(|it| !is_named(it, |name| NAMESPACES.contains(&name))) else {
        return nodes;
    };
    let nodes = nodes + meter(target);
    // The work or the result of these grows with the product of two lengths.
    let factor = match &*call.func_name {
        "replace" => call.args.get_mut(1),
        "join" | "indexOf" | "lastIndexOf" => call.args.first_mut(),
        _ => None,
    };
    if let Some(factor) = factor {
        wrap(target, FACTOR, Some(2 * id));
        wrap(factor, FACTOR, Some(2 * id + 1));
    }
    nodes
}

fn is_named(expression: &IdedExpr, test: impl Fn(&str) -> bool) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if test(name))
}

fn wrap(expression: &mut IdedExpr, function: &str, number: Option<usize>) {
    let id = expression.id;
    let number = number.map(|number| IdedExpr {
        id,
        expr: Expr::Literal(LiteralValue::Int((number as i64).into())),
    });
    let args = [std::mem::take(expression)].into_iter().chain(number);
    let expr = Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: None,
        args: args.collect(),
    });
    *expression = IdedExpr { id, expr };
}
