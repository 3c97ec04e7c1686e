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
