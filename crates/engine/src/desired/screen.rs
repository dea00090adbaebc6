//! What keeps a rendered object out, or changes it, whichever driver would apply it.

use std::sync::Arc;

use manifest::ObjectId;
use serde_json::Value;

use crate::report::{Notice, Topic};
use crate::unit::Unit;

/// Looks at each rendered object before anything else does, and may change it.
pub type Screen = Arc<dyn Fn(&mut Value) -> Option<Screened> + Send + Sync>;

/// Each holds the reason, for the user.
pub enum Screened {
    Skip(String),
    Changed(String),
}

/// Returns whether the object may be applied, and adds to `notices` what was done to it.
pub fn passes_screens(
    id: &ObjectId,
    object: &mut Value,
    unit: &Unit,
    screens: &[Screen],
    notices: &mut Vec<Notice>,
) -> bool {
    let excluded = unit.treatment().and_then(|it| it.excludes(id));
    let excluded = excluded.map(|reason| Screened::Skip(reason.to_owned()));
    let screened = screens.iter().filter_map(|screen| screen(object));
    excluded.into_iter().chain(screened).all(|screened| {
        let (Screened::Skip(reason) | Screened::Changed(reason)) = &screened;
        notices.push(Notice {
            topic: Topic::Skipped,
            message: format!("{id}: {reason}"),
        });
        matches!(screened, Screened::Changed(_))
    })
}
