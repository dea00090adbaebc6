//! Decides whether to plan, and what becomes of a plan with changes. It has no client and no clock.

use super::{Mode, Workspace};

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The last plan is of the present inputs, and nothing has made it void.
    pub is_current: bool,
    pub has_pending: bool,
    /// The interval has passed since the last plan.
    pub is_due: bool,
    pub ignores_drift: bool,
    pub has_failed: bool,
    pub is_retry_due: bool,
    pub failures: u32,
    pub retries: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Plan,
    /// Plan, while the last result stands.
    Check,
    /// Act on the last plan.
    Settle,
    AwaitRetry,
    GiveUp,
}

pub fn next(facts: Facts) -> Step {
    let is_out_of_tries = facts
        .retries
        .is_some_and(|retries| facts.failures > retries);
    // Drift does not make a saved plan stale, so one that waits is made again too.
    let needs_a_check = facts.is_due && (facts.has_pending || !facts.ignores_drift);
    match facts {
        Facts {
            has_failed: true, ..
        } if is_out_of_tries => Step::GiveUp,
        Facts {
            has_failed: true,
            is_retry_due: false,
            ..
        } => Step::AwaitRetry,
        Facts {
            is_current: false, ..
        } => Step::Plan,
        Facts {
            has_failed: true, ..
        } if needs_a_check => Step::Plan,
        _ if needs_a_check => Step::Check,
        _ => Step::Settle,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Submit {
        manual: bool,
    },
    /// It stays pending, and the unit is ready all the same.
    Leave,
    ReportDrift,
    /// There is nothing yet, and nothing may be made.
    ReportAbsence,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub is_deleting: bool,
    pub is_state_empty: bool,
    pub is_state_lost: bool,
    /// The spec has the plan's name, or its beginning.
    pub is_named: bool,
}

pub fn fate(workspace: &Workspace, situation: Situation) -> Fate {
    let limits = workspace.limits;
    match workspace.mode {
        Mode::PlanOnly => Fate::Leave,
        Mode::DriftOnly => Fate::ReportDrift,
        _ if situation.is_deleting => Fate::Submit { manual: false },
        _ if situation.is_state_empty && limits.no_create => Fate::ReportAbsence,
        _ if !situation.is_state_empty && limits.no_update => Fate::Leave,
        Mode::Manual(_) if !situation.is_named => Fate::Submit { manual: true },
        Mode::Manual(_) | Mode::Automatic => Fate::Submit {
            manual: situation.is_state_lost,
        },
    }
}

pub fn is_named(mode: &Mode, name: &str) -> bool {
    matches!(mode, Mode::Manual(Some(consent)) if name.starts_with(&consent.prefix))
}

/// Who approves the plan of this name, if the spec does.
pub fn consent(mode: &Mode, name: &str) -> Option<String> {
    match mode {
        Mode::Manual(Some(consent)) if consent.prefix == name => Some(consent.by.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Consent, Limits};
    use super::*;

    #[test]
    fn a_plan_is_made_only_when_something_calls_for_it() {
        let steady = Facts {
            is_current: true,
            is_retry_due: true,
            ..Facts::default()
        };
        let due = Facts {
            is_due: true,
            ..steady
        };
        let failed = Facts {
            has_failed: true,
            failures: 2,
            is_current: false,
            ..steady
        };
        for (facts, want) in [
            (steady, Step::Settle),
            (
                Facts {
                    is_current: false,
                    ..steady
                },
                Step::Plan,
            ),
            (due, Step::Check),
            (
                Facts {
                    ignores_drift: true,
                    ..due
                },
                Step::Settle,
            ),
            (
                Facts {
                    ignores_drift: true,
                    has_pending: true,
                    ..due
                },
                Step::Check,
            ),
            (failed, Step::Plan),
            (
                Facts {
                    is_retry_due: false,
                    ..failed
                },
                Step::AwaitRetry,
            ),
            (
                Facts {
                    retries: Some(2),
                    ..failed
                },
                Step::Plan,
            ),
            (
                Facts {
                    retries: Some(1),
                    ..failed
                },
                Step::GiveUp,
            ),
            (
                Facts {
                    is_current: true,
                    has_pending: true,
                    ..failed
                },
                Step::Settle,
            ),
        ] {
            assert_eq!(next(facts), want, "{facts:?}");
        }
    }

    #[test]
    fn a_plan_goes_to_the_guard_only_if_the_mode_and_the_limits_let_it() {
        let (free, no_create, no_update) = (
            Limits::default(),
            Limits {
                no_create: true,
                no_update: false,
            },
            Limits {
                no_create: false,
                no_update: true,
            },
        );
        let living = Situation::default();
        let empty = Situation {
            is_state_empty: true,
            ..living
        };
        let lost = Situation {
            is_state_lost: true,
            ..empty
        };
        let deleting = Situation {
            is_deleting: true,
            ..living
        };
        let (unasked, asked) = (
            Fate::Submit { manual: false },
            Fate::Submit { manual: true },
        );
        for (mode, limits, situation, want) in [
            (Mode::Automatic, free, living, unasked),
            (Mode::Automatic, free, lost, asked),
            (Mode::Manual(None), free, living, asked),
            (Mode::Manual(None), no_update, deleting, unasked),
            (Mode::PlanOnly, free, deleting, Fate::Leave),
            (Mode::DriftOnly, free, living, Fate::ReportDrift),
            (Mode::Automatic, no_create, empty, Fate::ReportAbsence),
            (Mode::Automatic, no_create, living, unasked),
            (Mode::Automatic, no_update, empty, unasked),
            (Mode::Automatic, no_update, living, Fate::Leave),
        ] {
            let workspace = Workspace {
                mode,
                limits,
                ..Workspace::default()
            };
            assert_eq!(
                fate(&workspace, situation),
                want,
                "{limits:?} {situation:?}"
            );
        }
    }

    #[test]
    fn consent_names_one_plan() {
        let name = "plan-main-0123456789";
        for (prefix, named, consents) in [
            (name, true, true),
            ("plan-main-012345678", true, false),
            ("plan-main", true, false),
            ("plan-main-1", false, false),
        ] {
            let (prefix, by) = (prefix.to_owned(), "spec".to_owned());
            let mode = Mode::Manual(Some(Consent { prefix, by }));
            assert_eq!(is_named(&mode, name), named);
            assert_eq!(consent(&mode, name).is_some(), consents);
        }
    }
}
