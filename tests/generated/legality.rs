//! Every program is legal, cannot deadlock, and never accuses a correct library.

use std::collections::BTreeSet;

use lockrattle::generated::listing;
use lockrattle::workloads::generated::{Genome, Mix};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64;

use crate::world;

fn unshrunk(mix: Mix, count: u64) -> impl Iterator<Item = Genome> {
    (1..=count).map(move |number| Genome { mix, number, omit: 0, plain: 0 })
}

/// No bits, a few, or about half.
fn mask() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), any::<[u64; 2]>().prop_map(|[a, b]| a & b), any::<u64>()]
}

/// `LOCKRATTLE_FUZZ` multiplies the cases, as it does for the parsers.
fn config() -> ProptestConfig {
    let factor = std::env::var("LOCKRATTLE_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    ProptestConfig {
        cases: 4000 * factor,
        rng_seed: RngSeed::Fixed(factor.into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_genome_runs_to_its_end_on_posix_itself(
        mix in prop_oneof![prop::sample::select(Mix::ALL), Just(Mix::Mixed)],
        number in 1..=u64::from(u32::MAX),
        (omit, plain) in (mask(), mask()),
        seed in 0..u64::MAX / 2,
    ) {
        for schedule in 0..4 {
            world::run(Genome { mix, number, omit, plain }, seed + schedule);
        }
    }
}

#[test]
fn every_kind_of_object_is_often_destroyed_under_a_call_in_progress() {
    for mix in [Mix::Mutex, Mix::Cond, Mix::Rwlock, Mix::Sem, Mix::Barrier] {
        let early: u32 = unshrunk(mix, 2000).map(|genome| world::run(genome, genome.number)).sum();
        assert!(early >= 10, "{mix}: {early}");
    }
}

#[test]
fn every_variant_of_every_call_is_made() {
    let programs = unshrunk(Mix::Mixed, 500).map(Genome::program);
    let functions = programs.flat_map(|program| program.steps.to_vec()).filter_map(|step| step.op.function());
    let called: BTreeSet<_> =
        functions.map(|function| function.name().trim_start_matches("pthread_")).collect();
    let expected = "barrier_wait cond_broadcast cond_signal cond_timedwait cond_wait mutex_lock mutex_timedlock \
        mutex_trylock mutex_unlock once rwlock_rdlock rwlock_timedrdlock rwlock_timedwrlock rwlock_tryrdlock \
        rwlock_trywrlock rwlock_unlock rwlock_wrlock sem_post sem_timedwait sem_trywait sem_wait";
    assert_eq!(called, expected.split_whitespace().collect());
}

/// If this has to change, so has the format of explore's recipes: replay files name programs by number.
#[test]
fn a_number_keeps_its_program() {
    let genomes = Mix::ALL.iter().flat_map(|mix| unshrunk(*mix, 100));
    let listings: Vec<_> = genomes.map(|genome| listing(&genome.program())).collect();
    assert_eq!(xxh3_64(&serde_json::to_vec(&listings).unwrap()), 13_571_351_320_711_878_849);
}
