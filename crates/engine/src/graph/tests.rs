use manifest::Digest;
use manifest::tree::MemoryTree;

use super::*;
use crate::unit::sample::{id, unit};

struct World(Graph);

fn object(name: &str) -> ObjectId {
    match name.strip_prefix("unit:") {
        Some(name) => id("Unit", name),
        None => id("Service", name),
    }
}

impl World {
    /// Each unit starts out owning and wanting its objects.
    fn of(units: &[(&str, &[&str])]) -> Self {
        let mut world = Self(Graph::default());
        world.commit();
        for (name, objects) in units {
            let inventory = objects
                .iter()
                .map(|name| (object(name), "v1".into()))
                .collect();
            let stored = Stored {
                inventory,
                ..Stored::default()
            };
            world.0.add(Arc::new(unit(name)), Arc::default(), &stored);
            world.render(name, objects);
        }
        world
    }

    fn commit(&mut self) -> Epoch {
        let revision = Revision {
            generation: 0,
            name: self.0.epoch.to_string().into(),
            digest: Digest::default(),
            tree: Arc::new(MemoryTree::default()),
            origin: None,
            commit: None,
        };
        self.0
            .publish(&id("Source", "git"), Some(SourceState::Available(revision)));
        self.0.epoch
    }

    fn basis(&self) -> Basis {
        Basis {
            epoch: self.0.epoch,
            generation: 1,
        }
    }

    /// `name=content` gives an object other content than `name` has.
    fn render(&mut self, name: &str, objects: &[&str]) {
        let wanted = objects.iter().map(|text| {
            (
                object(text.split('=').next().unwrap()),
                Some(Digest::of(text)),
            )
        });
        self.0.set_rendered(
            &id("Unit", name),
            self.basis(),
            Some(Arc::new(wanted.collect())),
            false,
        );
    }

    fn fail(&mut self, name: &str) {
        self.0
            .set_rendered(&id("Unit", name), self.basis(), None, true);
    }

    fn claim(&mut self, name: &str, what: &str) -> Claim {
        self.0.claim(&id("Unit", name), &object(what), None)
    }

    fn held_since(&mut self, name: &str) -> Option<Epoch> {
        self.0.prune_hold(&id("Unit", name)).map(|hold| hold.since)
    }
}

#[test]
fn an_object_changes_hands_only_when_its_owner_lets_go() {
    let (a, b) = (id("Unit", "a"), id("Unit", "b"));
    let mut world = World::of(&[("a", &["x"]), ("b", &[])]);
    world.commit();
    world.render("b", &["x=other"]);
    assert_eq!(world.claim("b", "x"), Claim::Undecided(a.clone()));
    world.render("a", &["x"]);
    assert_eq!(world.claim("b", "x"), Claim::Taken(a.clone()));
    assert_eq!(world.0.rival(&a, &object("x")), Some(&b));
    world.render("b", &["x"]);
    assert_eq!(world.claim("b", "x"), Claim::Shared(a.clone()));
    world.render("a", &[]);
    assert_eq!(world.claim("b", "x"), Claim::Offered);
    world.0.hold(&b, &object("x"));
    assert_eq!(world.0.heir(&a, &object("x")), Some((&b, false)));
    world
        .0
        .set_saved(&b, Arc::new([(object("x"), "v1".into())].into()));
    assert_eq!(world.0.heir(&a, &object("x")), Some((&b, true)));
}

#[test]
fn of_two_inventories_that_list_an_object_exactly_one_keeps_it() {
    let mut world = World::of(&[("a", &["x"]), ("b", &["x"])]);
    assert_eq!(world.claim("a", "x"), Claim::Free);
    assert_eq!(world.claim("b", "x"), Claim::Shared(id("Unit", "a")));
}

#[test]
fn a_broken_unit_holds_the_prunes_of_the_commit_that_broke_it() {
    let mut world = World::of(&[("a", &["x"]), ("b", &[])]);
    let breaking = world.commit();
    world.render("a", &[]);
    assert_eq!(world.held_since("a"), Some(Epoch::MAX));
    world.fail("b");
    world.commit();
    world.render("a", &[]);
    world.fail("b");
    assert_eq!(world.held_since("a"), Some(breaking));
    world.render("b", &[]);
    assert_eq!(world.held_since("a"), None);
}

#[test]
fn a_new_child_holds_prunes_until_it_has_rendered() {
    let (root, child) = (id("Unit", "root"), id("Unit", "child"));
    let mut world = World::of(&[("a", &["x"]), ("root", &[])]);
    world
        .0
        .set_children(&root, vec![(child.clone(), Child::Pending(1))]);
    assert_eq!(world.held_since("a"), Some(1));
    world
        .0
        .set_children(&root, vec![(child, Child::Applied { generation: 1 })]);
    assert_eq!(world.held_since("a"), Some(Epoch::MAX));
    world
        .0
        .add(Arc::new(unit("child")), Arc::default(), &Stored::default());
    assert_eq!(world.held_since("a"), Some(Epoch::MAX));
    world.render("child", &[]);
    assert_eq!(world.held_since("a"), None);
}

#[test]
fn a_unit_that_its_parent_drops_holds_nothing_and_nor_do_its_children() {
    let mut world = World::of(&[
        ("root", &["unit:root", "unit:team"]),
        ("team", &["unit:db"]),
        ("db", &["x"]),
        ("new", &[]),
    ]);
    world.commit();
    world.fail("team");
    world.fail("db");
    world.render("new", &["x=other"]);
    world.render("root", &["unit:root"]);
    assert_eq!(world.held_since("root"), None);
    assert_eq!(world.claim("new", "x"), Claim::Offered);
    assert!(!world.0.is_leaving(&id("Unit", "root")));
}

#[test]
fn a_dependency_cycle_is_named() {
    let mut world = World::of(&[("a", &[]), ("b", &[])]);
    let a = Unit {
        needs: vec![id("Unit", "b")],
        ..unit("a")
    };
    world.0.update(Arc::new(a.clone()));
    assert_eq!(world.0.needs(&a, "0"), Needs::Unsettled);
    world.0.update(Arc::new(Unit {
        needs: vec![a.id.clone()],
        ..unit("b")
    }));
    let cycle = "dependency cycle: shop/a -> shop/b -> shop/a";
    assert_eq!(world.0.needs(&a, "0"), Needs::Unmet(cycle.to_owned()));
}

#[test]
fn a_unit_that_skips_revisions_is_behind_since_the_first_of_them() {
    let mut world = World::of(&[("a", &["x"])]);
    let first = world.commit();
    world.fail("a");
    world.commit();
    assert_eq!(world.0.behind_since(&id("Unit", "a")), Some(first));
    world.render("a", &[]);
    assert_eq!(world.0.behind_since(&id("Unit", "a")), None);
}

#[test]
fn after_a_restart_a_broken_unit_holds_the_prunes_of_those_that_stopped_with_it() {
    for (applied, since) in [("same", FIRST_EPOCH), ("older", 0)] {
        let mut world = World::of(&[]);
        for (name, applied, failed_in) in [("a", "same", None), ("b", applied, Some(Phase::Render))]
        {
            let stored = Stored {
                applied: Some(applied.into()),
                failed_in,
                ..Stored::default()
            };
            world.0.add(Arc::new(unit(name)), Arc::default(), &stored);
        }
        world.render("a", &[]);
        world.fail("b");
        assert_eq!(world.held_since("a"), Some(since));
    }
}

#[test]
fn a_unit_on_another_source_keeps_what_it_lists_until_it_renders() {
    let mut world = World::of(&[("a", &["x"])]);
    let stored = Stored {
        inventory: [(object("x"), "v1".into())].into(),
        ..Stored::default()
    };
    world.0.add(
        Arc::new(Unit {
            source: id("Source", "other"),
            ..unit("b")
        }),
        Arc::default(),
        &stored,
    );
    assert_eq!(world.held_since("a"), Some(Epoch::MAX));
    assert_eq!(
        world.0.heir(&id("Unit", "a"), &object("x")),
        Some((&id("Unit", "b"), true))
    );
}

#[test]
fn no_sequence_of_events_hides_a_unit_that_is_in_doubt() {
    let names = ["a", "b", "c", "d"];
    let mut world = World::of(&[]);
    let mut in_doubt = 0;
    for step in 0..20_000u32 {
        let dice = Digest::of(step.to_le_bytes());
        let roll = |index: usize, sides: usize| usize::from(dice.as_ref()[index]) % sides;
        let (name, other) = (names[roll(0, 4)], id("Unit", names[roll(1, 4)]));
        let (me, generation) = (id("Unit", name), 1 + roll(2, 2) as i64);
        match roll(3, 24) {
            0 | 1 => (world.0).add(Arc::new(unit(name)), Arc::default(), &Stored::default()),
            2 => world.0.remove(&me),
            3 => drop(world.commit()),
            4 | 5 => world.0.update(Arc::new(Unit {
                generation,
                ..unit(name)
            })),
            6 => world.fail(name),
            7 => world.0.unsettle(&me),
            8 => world.0.set_served(&me.kind, generation == 1),
            9 => world.0.set_children(&me, vec![(other, Child::Pending(1))]),
            10..=12 => (world.0).set_children(&me, vec![(other, Child::Applied { generation })]),
            _ => world.render(name, &[]),
        }
        let mut found = HashSet::new();
        world.0.search_doubted(|_, node| {
            found.insert(node.unit.id.clone());
            std::ops::ControlFlow::Continue(())
        });
        let all = world.0.nodes.values().filter(|it| world.0.is_in_doubt(it));
        assert_eq!(found, all.map(|it| it.unit.id.clone()).collect(), "{step}");
        in_doubt += found.len();
    }
    assert!((10_000..60_000).contains(&in_doubt), "{in_doubt}");
}

#[test]
fn a_prune_waits_for_the_unit_that_a_commit_wakes_last() {
    let mut world = World::of(&[("a", &["x"]), ("b", &[]), ("c", &[])]);
    world.commit();
    world.render("a", &[]);
    let hold = world.0.prune_hold(&id("Unit", "a")).unwrap();
    assert_eq!(hold.reason, "Unit/shop/c has not rendered this revision");
}
