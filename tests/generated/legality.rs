//! Every program is legal, cannot deadlock, and never accuses a correct library.

use std::collections::BTreeSet;

use lockrattle::generated::listing;
use lockrattle::workloads::Values;
use lockrattle::workloads::generated::{Genome, Mix};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64;

use crate::world;

fn unshrunk(mix: Mix, count: u64) -> impl Iterator<Item = Genome> {
    (1..=count).map(move |number| Genome { mix, number, omit: 0, plain: 0 })
}

fn drawn(mix: Mix, count: u32) -> impl Iterator<Item = Genome> {
    (0..count).map(move |bits| Genome { mix, number: Values::draw(bits), omit: 0, plain: 0 })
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
        number in prop_oneof![1 => 1..=u64::from(u32::MAX), 3 => Values::draw(0)..=Values::MOST_DRAWN],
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
    for mix in [Mix::Mutex, Mix::Cond, Mix::Rwlock, Mix::Sem, Mix::Barrier, Mix::Spin] {
        let early: u32 = drawn(mix, 2000).map(|genome| world::run(genome, genome.number)).sum();
        assert!(early >= 10, "{mix}: {early}");
    }
}

#[test]
fn every_variant_of_every_call_is_made() {
    let programs = drawn(Mix::Mixed, 500).chain(drawn(Mix::Mutex, 500)).map(Genome::program);
    let functions = programs.flat_map(|program| program.steps.to_vec()).filter_map(|step| step.function());
    let called: BTreeSet<_> =
        functions.map(|function| function.name().trim_start_matches("pthread_")).collect();
    let expected = "barrier_wait cond_broadcast cond_signal cond_timedwait cond_wait mutex_lock mutex_timedlock \
        mutex_trylock mutex_unlock once rwlock_rdlock rwlock_timedrdlock rwlock_timedwrlock rwlock_tryrdlock \
        rwlock_trywrlock rwlock_unlock rwlock_wrlock sem_post sem_timedwait sem_trywait sem_wait \
        cond_clockwait mutex_clocklock rwlock_clockrdlock rwlock_clockwrlock sem_clockwait spin_lock spin_trylock \
        spin_unlock mutex_setprioceiling getschedparam";
    assert_eq!(called, expected.split_whitespace().collect());
}

/// Replay files and users' commands name programs by number, so new features need a new version.
#[test]
fn a_number_keeps_its_program() {
    let digest = |genomes: &mut dyn Iterator<Item = Genome>| {
        let listings: Vec<_> = genomes.map(|genome| listing(&genome.program())).collect();
        xxh3_64(&serde_json::to_vec(&listings).unwrap())
    };
    let first_mixes = &Mix::ALL[..=Mix::Mixed as usize];
    assert_eq!(
        digest(&mut first_mixes.iter().flat_map(|mix| unshrunk(*mix, 100))),
        13_571_351_320_711_878_849
    );
    assert_eq!(digest(&mut Mix::ALL.iter().flat_map(|mix| drawn(*mix, 100))), 9_590_349_162_950_204_392);
}
