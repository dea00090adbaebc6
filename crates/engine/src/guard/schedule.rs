//! When a freeze, or a window for syncing, is on.

use api::own::guard::Freeze;
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub struct Schedule {
    begins: Cron,
    lasts: SignedDuration,
    zone: TimeZone,
}

impl Schedule {
    pub fn of(freeze: &Freeze) -> Result<Self, String> {
        Self::new(&freeze.schedule, freeze.duration.get(), &freeze.time_zone)
    }

    pub fn new(cron: &str, lasts: std::time::Duration, zone: &str) -> Result<Self, String> {
        let text = cron.trim();
        if !text.starts_with('@') && text.split_whitespace().count() != 5 {
            return Err("schedule: write five fields, such as '0 18 * * FRI'".to_owned());
        }
        let zone = match zone {
            "" | "UTC" => TimeZone::UTC,
            name => TimeZone::get(name)
                .map_err(|_| format!("timeZone: this machine knows no zone '{name}'"))?,
        };
        let lasts = SignedDuration::try_from(lasts).ok();
        let schedule = Self {
            begins: text.parse().map_err(|error| format!("schedule: {error}"))?,
            lasts: lasts
                .filter(|it| !it.is_zero())
                .ok_or("duration: it must not be zero")?,
            zone,
        };
        // Searching for a day that never comes is slow, and surely a slip.
        match schedule.last_beginning(Timestamp::now()) {
            Some(_) => Ok(schedule),
            None => Err("schedule: no date fits it".to_owned()),
        }
    }

    fn last_beginning(&self, now: Timestamp) -> Option<Timestamp> {
        let clock = format!("{:.0}", self.zone.to_datetime(now));
        let clock: jiff1::civil::DateTime = clock.parse().ok()?;
        let began = self.begins.find_previous_occurrence(&clock, true).ok()?;
        self.zone.to_timestamp(began.to_string().parse().ok()?).ok()
    }

    /// The end of the window that `now` lies in. A later one may begin before then.
    pub fn end(&self, now: Timestamp) -> Option<Timestamp> {
        let end = self.last_beginning(now)?.saturating_add(self.lasts).ok()?;
        (end > now).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schedule(schedule: &str, duration: &str, zone: &str) -> Result<Schedule, String> {
        let freeze = json!({"schedule": schedule, "duration": duration, "timeZone": zone});
        Schedule::of(&serde_json::from_value(freeze).unwrap())
    }

    #[test]
    fn a_window_includes_its_beginning_and_not_its_end() {
        let weekend = schedule("0 18 * * FRI", "62h", "").unwrap();
        for (now, end) in [
            ("2030-01-04T17:59:59.9Z", None),
            ("2030-01-04T18:00:00Z", Some("2030-01-07T08:00:00Z")),
            ("2030-01-04T18:00:00.5Z", Some("2030-01-07T08:00:00Z")),
            ("2030-01-07T07:59:59Z", Some("2030-01-07T08:00:00Z")),
            ("2030-01-07T08:00:00Z", None),
        ] {
            let want = end.map(|end| end.parse().unwrap());
            assert_eq!(weekend.end(now.parse().unwrap()), want, "{now}");
        }
    }

    #[test]
    fn a_window_follows_the_clock_of_its_zone() {
        let mut evening = schedule("0 18 * * *", "1h", "").unwrap();
        evening.zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let is_on = |now: &str| evening.end(now.parse().unwrap()).is_some();
        assert!(is_on("2030-01-04T17:30:00Z") && !is_on("2030-01-04T16:30:00Z"));
        assert!(is_on("2030-07-04T16:30:00Z") && !is_on("2030-07-04T17:30:00Z"));
    }

    #[test]
    fn a_slip_is_refused_by_its_field() {
        for (cron, duration, zone, field) in [
            ("0 18 * *", "1h", "", "schedule"),
            ("0 0 18 * * *", "1h", "", "schedule"),
            ("0 25 * * *", "1h", "", "schedule"),
            ("0 0 30 2 *", "1h", "", "schedule"),
            ("0 18 * * *", "0s", "", "duration"),
            ("0 18 * * *", "1h", "Mars/Olympus", "timeZone"),
        ] {
            let error = schedule(cron, duration, zone).err().expect(cron);
            assert!(error.starts_with(field), "{error}");
        }
    }
}
