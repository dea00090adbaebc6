//! Whether a project's sync windows let an Application sync just now.

use api::argo::{Destination, SyncWindow};
use engine::guard::Schedule;
use engine::sync::Closure;
use jiff::Timestamp;

use super::glob;

#[derive(Debug, Default)]
pub struct Verdict {
    pub closure: Option<Closure>,
    /// When it may be another. `None` if no window is about the Application.
    pub until: Option<Timestamp>,
}

pub fn judge(
    windows: &[SyncWindow],
    name: &str,
    destination: &Destination,
    now: Timestamp,
) -> Result<Verdict, String> {
    let (mut denying, mut allowing, mut is_allowed) = (Vec::new(), Vec::new(), false);
    let mut until = None;
    let next_minute = Timestamp::from_second((now.as_second() / 60 + 1) * 60).ok();
    for (index, window) in windows.iter().enumerate() {
        if !is_about(window, name, destination) {
            continue;
        }
        let fault = |cause: String| format!("syncWindows[{index}].{cause}");
        let lasts = window.duration.parse::<api::Duration>();
        let lasts = lasts.map_err(|error| fault(format!("duration: {error}")))?;
        let schedule = Schedule::new(&window.schedule, lasts.get(), &window.time_zone);
        let end = schedule.map_err(fault)?.end(now);
        until = [until, end, next_minute].into_iter().flatten().min();
        match (&*window.kind, end.is_some()) {
            ("deny", true) => denying.push(window),
            ("deny", false) => {}
            ("allow", true) => is_allowed = true,
            ("allow", false) => allowing.push(window),
            _ => return Err(fault("kind: write allow or deny".to_owned())),
        }
    }
    let (closing, why) = match (denying.is_empty(), is_allowed) {
        (false, _) => (denying, "a sync window denies it"),
        (true, false) => (allowing, "no sync window allows it"),
        (true, true) => (Vec::new(), ""),
    };
    let closure = closing.first().map(|first| Closure {
        reason: format!("{why}: '{}' for {}", first.schedule, first.duration),
        admits_orders: closing.iter().all(|it| it.manual_sync),
        admits_overrun: closing.iter().all(|it| it.sync_overrun),
    });
    Ok(Verdict { closure, until })
}

fn is_about(window: &SyncWindow, name: &str, destination: &Destination) -> bool {
    let cluster = Some(&destination.name).filter(|it| !it.is_empty());
    let lists = [
        (&window.applications, name),
        (&window.clusters, cluster.unwrap_or(&destination.server)),
        (&window.namespaces, &destination.namespace),
    ];
    let given = lists
        .into_iter()
        .filter(|(patterns, _)| !patterns.is_empty());
    let fits = given.map(|(patterns, text)| patterns.iter().any(|it| glob::matches(it, text)));
    let fits: Vec<bool> = fits.collect();
    fits.contains(&true) && !(window.and_operator && fits.contains(&false))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_denial_wins_and_an_allowance_closes_all_other_times() {
        let window = |kind: &str, hour: u8, extra: Value| {
            let schedule = format!("0 {hour} * * *");
            let mut window = json!({"kind": kind, "schedule": schedule, "duration": "1h", "applications": ["sh*"]});
            (window.as_object_mut().unwrap()).extend(extra.as_object().cloned().unwrap());
            serde_json::from_value::<SyncWindow>(window).unwrap()
        };
        let plain = |kind, hour| window(kind, hour, json!({}));
        let by_hand = || window("deny", 12, json!({"manualSync": true}));
        let elsewhere = |both| {
            window(
                "deny",
                12,
                json!({"namespaces": ["x"], "andOperator": both}),
            )
        };
        for (windows, want) in [
            (vec![], "open"),
            (vec![plain("deny", 3)], "open"),
            (vec![plain("allow", 3)], "closed"),
            (vec![plain("allow", 3), plain("allow", 12)], "open"),
            (vec![plain("allow", 12), plain("deny", 12)], "closed"),
            (vec![by_hand()], "by hand"),
            (vec![by_hand(), plain("deny", 12)], "closed"),
            (vec![elsewhere(false)], "closed"),
            (vec![elsewhere(true)], "open"),
            (
                vec![window("deny", 13, json!({"timeZone": "Europe/Paris"}))],
                "closed",
            ),
            (
                vec![plain("block", 12)],
                "syncWindows[0].kind: write allow or deny",
            ),
        ] {
            let now = "2030-01-01T12:30:00Z".parse().unwrap();
            let got =
                match judge(&windows, "shop", &Destination::default(), now).map(|it| it.closure) {
                    Ok(None) => "open".to_owned(),
                    Ok(Some(it)) if it.admits_orders => "by hand".to_owned(),
                    Ok(Some(_)) => "closed".to_owned(),
                    Err(why) => why,
                };
            assert_eq!(got, want, "{windows:?}");
        }
    }
}
