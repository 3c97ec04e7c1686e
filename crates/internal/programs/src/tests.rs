use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::input::noise;
use crate::world::Tally;

/// `PROGRAMS=100000` runs more of them.
#[test]
fn seeded_programs_match_the_model() {
    let count = std::env::var("PROGRAMS").map_or(1000, |count| count.parse().unwrap());
    let mut tally = Tally::new();
    for seed in 0..count {
        let run = AssertUnwindSafe(|| crate::run_counting(&noise(seed, 600), &mut tally));
        assert!(catch_unwind(run).is_ok(), "seed {seed}");
    }
    // Otherwise the programs have stopped reaching what they are meant to test.
    assert!(tally.len() >= 50, "{tally:?}");
    for (operator, [worked, _]) in &tally {
        assert!(*worked >= 10, "{operator} seldom works: {tally:?}");
    }
    assert!(tally.values().filter(|[_, refused]| *refused > 0).count() >= 45, "{tally:?}");
}

/// `CALLS=2000` makes more of each.
#[test]
fn seeded_calls_of_every_overload_keep_the_rules() {
    let count = std::env::var("CALLS").map_or(12, |count| count.parse().unwrap());
    let (mut failures, mut worked) = (Vec::new(), 0);
    for (number, overload) in crate::calls::OVERLOADS.iter().enumerate() {
        let outcomes = (0..count).map(|seed| {
            let bytes = noise(seed << 16 | number as u64, 400);
            catch_unwind(AssertUnwindSafe(|| {
                crate::calls::run(
                    overload,
                    &mut crate::input::Input::new(&bytes),
                    *crate::IS_TRACED,
                )
            }))
        });
        match outcomes.collect::<Result<Vec<_>, _>>() {
            Ok(outcomes) => worked += outcomes.iter().filter(|&&it| it).count(),
            Err(_) => failures.push(overload.name()),
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
    assert!(
        worked * 4 > crate::calls::OVERLOADS.len() * count as usize,
        "only {worked} calls worked"
    );
}
