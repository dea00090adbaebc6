//! Prints summaries as columns.

use super::{Readiness, Summary, columns, cut};

const MAX_MESSAGE_CHARACTERS: usize = 120;

/// `wide` adds the reason, and cuts neither revisions nor messages.
pub fn format(summaries: &[Summary], wide: bool) -> String {
    let any_paused = summaries.iter().any(|summary| summary.pause.is_some());
    let header = [
        "NAMESPACE",
        "NAME",
        "READY",
        "REVISION",
        "SUSPENDED",
        "REASON",
        "MESSAGE",
    ];
    let shown = [true, true, true, true, any_paused || wide, wide, true];
    let fit = |message| cut(message, MAX_MESSAGE_CHARACTERS, wide);
    let or_dash = |text: &str| if text.is_empty() { "-" } else { text }.to_owned();
    let mut rows = vec![header.map(str::to_owned)];
    for summary in summaries {
        let id = &summary.id;
        let ready = match summary.readiness {
            Readiness::True => "True",
            Readiness::False => "False",
            Readiness::Unknown => "Unknown",
        };
        rows.push([
            or_dash(&id.namespace),
            format!("{}/{}", id.kind.kind.to_lowercase(), id.name),
            ready.to_owned(),
            or_dash(&if wide {
                summary.revision.clone()
            } else {
                summary.short_revision()
            }),
            or_dash(
                &summary
                    .pause
                    .map(|pause| pause.to_string())
                    .unwrap_or_default(),
            ),
            or_dash(&summary.reason),
            fit(summary.message.clone()),
        ]);
        for (name, message) in &summary.notices {
            let mut row: [String; 7] = Default::default();
            row[6] = fit(format!("{name}: {message}"));
            rows.push(row);
        }
    }
    let narrow = |row: [String; 7]| {
        let cells = row.into_iter().zip(shown);
        Vec::from_iter(cells.filter_map(|(cell, is_shown)| is_shown.then_some(cell)))
    };
    columns(&Vec::from_iter(rows.into_iter().map(narrow)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::fake::{Edit, source, unit};

    #[test]
    fn columns_line_up_and_notices_get_rows_of_their_own() {
        let revision = json!(format!("main@sha1:{}", "0123456789".repeat(4)));
        let summaries = [
            source("True Succeeded fetched").with("status/artifact/revision", revision),
            unit("apps", "True Done applied")
                .noting("Paused", "Deployment/shop/web")
                .suspended_until("indefinitely"),
            unit("db", "False BuildFailed db/a.yaml:3: bad")
                .with("status/lastAppliedRevision", json!(null)),
        ]
        .map(|object| Summary::of(&object));
        insta::assert_snapshot!(format(&summaries, false), @r"
        NAMESPACE  NAME                READY  REVISION            SUSPENDED     MESSAGE
        ns         gitrepository/git   True   main@sha1:01234567  -             fetched
        ns         kustomization/apps  True   r2                  indefinitely  applied
                                                                                Paused: Deployment/shop/web
        ns         kustomization/db    False  -                   -             db/a.yaml:3: bad
        ");
    }

    #[test]
    fn only_the_wide_table_has_the_whole_of_a_long_message() {
        let message = "é".repeat(200);
        let summaries = [Summary::of(&unit(
            "a",
            &format!("False BuildFailed {message}"),
        ))];
        assert!(format(&summaries, false).ends_with("é...\n"));
        assert!(format(&summaries, true).ends_with(&format!("BuildFailed  {message}\n")));
    }
}
