use std::ops::Range;

use apogee_simulation::{Bug, Violation, simulate, simulate_all};

const SEEDS: Range<u64> = 0..300;

/// A model that never gets this far would pass for nothing.
const REACHED: &[&str] = &[
    "clean stops",
    "cleanBrokerMetadata accepted",
    "disks wiped",
    "electMaster accepted",
    "elections",
    "fixed roles: empty masters restored",
    "fixed roles: other logs refused",
    "fixed roles: seeds",
    "fixed roles: sends acknowledged",
    "fixed roles: tails taken from a slave",
    "fixed roles: truncations",
    "losses within the terms",
    "masters that offered to hand over",
    "members added",
    "members dropped",
    "outdated views refused",
    "power cuts that dropped records",
    "proposed as master: a member",
    "proposed as master: a member's heir",
    "proposed as master: the longest of all suspects",
    "raft: proposals from a stale roster",
    "raft: proposals that outlived their leader",
    "seeds",
    "sends acknowledged",
    "sends refused",
    "truncations",
];

#[test]
fn the_rules_lose_nothing_and_recover() {
    let outcome = simulate_all(SEEDS, None);
    assert_eq!(outcome.failures, []);
    for what in REACHED {
        assert!(outcome.tally.get(what) >= 10, "too few {what} in\n{}", outcome.tally);
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1, None, false), simulate(1, None, false));
    assert_ne!(simulate(1, None, false), simulate(2, None, false));
}

#[test]
fn each_planted_bug_is_caught() {
    for bug in [Bug::AckEarly, Bug::DropEarly, Bug::CountLate, Bug::TrustPowerLoss] {
        let mut failures = SEEDS.flat_map(|seed| simulate(seed, Some(bug), false).failures);
        let is_caught = failures.any(|failure| {
            failure.scenario == "controller mode"
                && !matches!(failure.violation, Violation::Stuck(_) | Violation::Mismatch)
        });
        assert!(is_caught, "{bug:?} broke no promise");
    }
}
