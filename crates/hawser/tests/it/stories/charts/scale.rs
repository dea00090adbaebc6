//! What many charts, or a huge index, cost.

use std::fmt::Write as _;

use super::*;

#[tokio::test]
async fn many_charts_share_one_download_and_cost_nothing_at_a_restart() {
    // The port changes with each start, and must not show in the status.
    let flags = ["--artifact-address", "artifacts.invalid"];
    let mut world = World::start_on(local::testing::shared(), "chart-many", &flags).await;
    let server = ChartRepository::start();
    server.add(&sample("app", "1.0.0"));
    add_repository(&world, "charts", json!({"url": server.url()})).await;
    reason(&world, "HelmRepository/charts", "Succeeded").await;
    let names: Vec<String> = (0..20).map(|number| format!("app-{number}")).collect();
    for name in &names {
        add_chart(&world, name, json!({})).await;
    }
    for name in &names {
        assert_eq!(
            at_version(&world, name, "1.0.0").await["metadata"]["finalizers"],
            Value::Null
        );
        assert_eq!(world.event(name, "pulled").await.len(), 1);
    }
    assert_eq!((server.index_downloads(), server.chart_downloads()), (1, 1));

    world.controller.kill();
    world.controller.resume();
    // These come after all that the start has set off.
    refreshed(&world, "HelmRepository/charts").await;
    add_chart(&world, "late", json!({})).await;
    world.event("late", "pulled").await;
    let requests = world.requests().into_iter();
    let ours = requests
        .filter(|request| request.name.starts_with("app-") && request.resource == "helmcharts");
    assert_eq!(ours.count(), names.len());
    for name in &names {
        assert_eq!(world.event(name, "pulled").await.len(), 1);
    }
    assert_eq!(server.chart_downloads(), 2);
}

/// Like a real one, it is mostly descriptions.
fn large_index(server: &ChartRepository, bytes: usize) -> String {
    let mut index = server
        .index()
        .replace("generated: \"2020-01-01T00:00:00Z\"\n", "");
    let notes =
        "      - what has changed in this version, at the length of a usual line\n".repeat(18);
    for number in 0.. {
        let (name, version) = (
            format!("filler-{}", number / 200),
            format!("1.{}.0", number % 200),
        );
        if number % 200 == 0 {
            if index.len() >= bytes {
                break;
            }
            writeln!(index, "  {name}:").unwrap();
        }
        write!(
            index,
            "  - apiVersion: v2\n    created: \"2020-01-01T00:00:00Z\"\n    description: |\n{notes}    \
             digest: {number:064x}\n    name: {name}\n    urls:\n    \
             - https://charts.example.com/stable/{name}-{version}.tgz\n    version: {version}\n"
        )
        .unwrap();
    }
    index
}

#[cfg(target_os = "linux")]
fn peak_bytes(world: &World) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", world.controller.pid())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[tokio::test]
async fn git_3_a_huge_index_is_read_once_in_little_memory_and_a_larger_one_fails_alone() {
    let (world, server) = (World::start("git-3").await, ChartRepository::start());
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    #[cfg(target_os = "linux")]
    let before = peak_bytes(&world);
    let names: Vec<String> = (0..20).map(|number| format!("app-{number}")).collect();
    for name in &names {
        server.add(&sample(name, "1.0.0"));
        add_chart(&world, name, json!({"chart": name})).await;
    }
    server.put("index.yaml", large_index(&server, 60_000_000));
    add_repository(
        &world,
        "charts",
        json!({"url": server.url(), "interval": "200ms", "timeout": "2m"}),
    )
    .await;
    for name in &names {
        at_version(&world, name, "1.0.0").await;
    }
    let polls = |count| {
        let server = server.clone();
        move |_: &Value| {
            server
                .requests()
                .iter()
                .filter(|r| r.target == "/index.yaml")
                .count()
                >= count
        }
    };
    world.until("HelmRepository/charts", polls(3)).await;
    let parsed = world.controller.logged("parsed an index");
    assert_eq!((server.index_downloads(), parsed.len()), (1, 1));
    assert!(
        parsed[0]["kept"].as_u64().unwrap() < 6 << 20,
        "{}",
        parsed[0]
    );
    #[cfg(target_os = "linux")]
    {
        let grown = peak_bytes(&world) - before;
        println!("{}; the peak grew by {grown} bytes", parsed[0]);
        assert!(grown < 40 << 20, "{grown}");
    }

    server.put("index.yaml", vec![b'#'; (100 << 20) + 1]);
    let failed = reason(&world, "HelmRepository/charts", "Failed").await;
    assert_has!(
        message(&failed, "FetchFailed"),
        "larger than the limit of 100 MiB"
    );
    world
        .kube
        .patch(
            "test",
            "HelmRepository/charts",
            json!({"spec": {"suspend": true}}),
        )
        .await;
    world.put("shop/a.yaml", &[config_map("a", "2")]);
    world.ready_at("shop", &world.push().await).await;
    assert_eq!(
        condition(&refreshed(&world, "HelmChart/app-0").await, "Ready")["status"],
        "True"
    );
}
