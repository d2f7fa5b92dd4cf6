//! The real `mutex-destroy` workload under loom, on Rust models of an elided mutex.
//!
//! Exhausting the fixed model shows that the workload is legal: the model panics on any misuse. Finding
//! the buggy one shows that its oracle works.

mod elided_mutex;
mod world;

use elided_mutex::{CountUpdate, Transactions};
use world::{Search, search};

/// The values of `acquire`: lock, trylock, timedlock and condwait.
const ACQUISITIONS: std::ops::Range<u64> = 0..4;

fn mutex_destroy(acquire: u64, update: CountUpdate, transactions: Transactions) -> Search {
    search("mutex-destroy", vec![0, 0, acquire], update, transactions)
}

#[test]
fn the_buggy_mutex_is_found() {
    for acquire in ACQUISITIONS {
        let search = mutex_destroy(acquire, CountUpdate::AfterRelease, Transactions::Abort);
        assert!(search.late_writes > 0, "acquire {acquire}: {search:?}");
        assert!(search.late_writes < search.schedules, "only some schedules hit the window: {search:?}");
    }
}

#[test]
fn the_fixed_mutex_is_exhausted_without_a_finding() {
    for acquire in ACQUISITIONS {
        for transactions in [Transactions::Abort, Transactions::Commit] {
            let search = mutex_destroy(acquire, CountUpdate::BeforeRelease, transactions);
            assert_eq!((search.late_reads, search.late_writes), (0, 0), "acquire {acquire}");
            assert!(search.reached > 0, "the destroy must overlap the unlock in some schedule: {search:?}");
        }
    }
}

#[test]
fn the_bug_hides_while_every_transaction_commits() {
    let search = mutex_destroy(0, CountUpdate::AfterRelease, Transactions::Commit);
    assert_eq!((search.late_reads, search.late_writes), (0, 0));
}
