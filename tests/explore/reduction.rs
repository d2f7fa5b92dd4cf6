//! The reduced search reaches exactly the outcomes of the unreduced one, at each bound.

use std::collections::{BTreeMap, BTreeSet};

use lockrattle::emulator::hash::mix_all;
use lockrattle::explore::roles::boot::{Setup, boot};
use lockrattle::explore::roles::{Driver, Explored, RoleSimulation, Scenario};
use lockrattle::explore::schedule::{Coverage, Systematic};
use lockrattle::explore::simulation::{Control, ScheduleEnd};
use lockrattle::libc::Libc;
use lockrattle::plan::{Model, Preload};
use lockrattle::workloads::{self, Round};
use lockrattle::world::{Arg, Deadline, Function, Object, ObjectSpec, Primitive, Role, Word, World};

use crate::RUN_PLAIN;
use crate::common::{Scratch, test_library};

/// What a schedule came to: its fault if any, and its words. Each observation is an outcome too, also in a
/// schedule that was stopped.
type Outcomes = BTreeSet<(Option<String>, Vec<u64>)>;

struct Case {
    simulation: RoleSimulation,
    scenario: Scenario,
}

impl Case {
    fn new(round: fn(&Explored) -> Round, roles: u32, preload: Option<Preload>, elision: bool) -> Self {
        Self::on(Libc::host().unwrap(), round, roles, preload, elision)
    }

    fn on(
        libc: Libc,
        round: fn(&Explored) -> Round,
        roles: u32,
        preload: Option<Preload>,
        elision: bool,
    ) -> Self {
        let (env, elision) = (&BTreeMap::new(), elision && libc.has_elision);
        let guest = boot(Setup {
            libc: &libc,
            preload: preload.as_slice(),
            lock: None,
            env,
            elision,
            lse: false,
            roles: roles as usize,
            unwinds: false,
            separates_roles: false,
            lists_instructions: false,
        })
        .unwrap();
        let scenario = Scenario {
            parameters: [0; _],
            roles,
            mutex_size: lockrattle::libc::layout::mutex_size(&libc),
            custom_lock: Default::default(),
            rounds: 1,
            ..Scenario::default()
        };
        Self { simulation: Driver { round, words: 8, unchecked: None }.simulate(guest), scenario }
    }

    fn with(mut self, parameters: &[u64]) -> Self {
        self.scenario.parameters[..parameters.len()].copy_from_slice(parameters);
        self
    }

    /// The outcomes that each bound gives by itself, and how many schedules all of them took.
    fn search(&mut self, capacity: usize, bound: u8) -> (Vec<Outcomes>, u64) {
        let (mut search, mut by_bound, mut schedules) = (Systematic::new(capacity), Vec::new(), 0);
        for bound in 0..=bound {
            let mut outcomes = Outcomes::new();
            while search.coverage() < Coverage::Bounded(bound) {
                let fault = match self
                    .simulation
                    .run(self.scenario, &mut Control { scheduler: &mut search, must_stop: &|| false })
                {
                    ScheduleEnd::Clean => Some(None),
                    ScheduleEnd::Fault(fault) => {
                        Some(Some(format!("{} {:?}", fault.kind(), fault.function())))
                    }
                    ScheduleEnd::Pruned => None,
                    ending => panic!("{ending:?}"),
                };
                assert!(self.simulation.stats.preemptions <= bound.into());
                outcomes.extend(fault.map(|fault| (fault, self.simulation.words().to_vec())));
                outcomes
                    .extend(self.simulation.subject.observations.iter().map(|&it| (None, vec![it as u64])));
                search.advance();
                schedules += 1;
            }
            // A search that has run out of schedules has the same outcomes at every higher bound.
            by_bound.push(if outcomes.is_empty() { by_bound.last().cloned().unwrap() } else { outcomes });
        }
        (by_bound, schedules)
    }

    /// Returns the outcomes at each bound, and how many schedules that took without reduction and with it.
    fn compare(&mut self, bound: u8) -> (Vec<Outcomes>, u64, u64) {
        let parameters = self.scenario.parameters;
        let (expected, unreduced) = self.search(0, bound);
        let (found, reduced) = self.search(1 << 18, bound);
        assert_eq!(found, expected, "with {parameters:?}");
        assert_eq!(
            self.search(16, bound).0,
            expected,
            "forgetting states changed the outcomes of {parameters:?}"
        );
        (expected, unreduced, reduced)
    }

    /// Returns the outcomes at each bound.
    fn check(mut self, bound: u8) -> Vec<Outcomes> {
        let (expected, unreduced, reduced) = self.compare(bound);
        assert!(reduced < unreduced, "none of {unreduced} schedules was left out");
        assert!(expected[0].len() < expected[usize::from(bound)].len(), "the case is too easy: {expected:?}");
        expected
    }
}

fn model(name: &str) -> Option<Preload> {
    Some(Preload::Model(Model::named(name).unwrap()))
}

fn workload(name: &str) -> fn(&Explored) -> Round {
    workloads::round::<Explored>(workloads::position(name).unwrap())
}

/// Whether each bound has a fault.
fn failures(by_bound: &[Outcomes]) -> Vec<bool> {
    by_bound.iter().map(|outcomes| outcomes.iter().any(|(fault, _)| fault.is_some())).collect()
}

/// Appends a digit to word 0, so that it spells the order of events.
fn log(world: &Explored, digit: u64) {
    world.store(Word(0), world.load(Word(0)) * 16 + digit);
}

fn together(world: &Explored, body: impl Fn(&Explored, u64) + Copy + Send + 'static) {
    (1..world.roles()).for_each(|role| world.spawn(Role(role), move |world| body(world, role.into())));
    body(world, 0);
    (1..world.roles()).for_each(|role| world.join(Role(role)));
}

fn with(world: &Explored, primitive: Primitive, init: Function, body: impl FnOnce(Object)) -> Round {
    world.with_object(ObjectSpec::local(primitive), |object| {
        world.call(init, &[object.into(), Arg::NULL, Arg::NULL]);
        body(object);
    });
    Ok(())
}

#[test]
fn unguarded_increments_have_the_known_outcomes() {
    let increment_twice = |world: &Explored| {
        together(world, |world, _| (0..2).for_each(|_| world.store(Word(0), world.load(Word(0)) + 1)));
        Ok(())
    };
    let totals = |outcomes: &Outcomes| outcomes.iter().map(|(_, words)| words[0]).collect::<Vec<_>>();
    let by_bound = Case::new(increment_twice, 2, None, false).check(4);
    assert_eq!((totals(&by_bound[0]), totals(&by_bound[4])), (vec![4], vec![2, 3, 4]));
}

fn contend(world: &Explored) -> Round {
    with(world, Primitive::Mutex, Function::MutexInit, |mutex| {
        together(world, move |world, role| {
            let take = if role == 1 { Function::MutexTrylock } else { Function::MutexLock };
            if world.call(take, &[mutex.into()]).0 == 0 {
                log(world, role + 1);
                world.call(Function::MutexUnlock, &[mutex.into()]);
            }
        });
    })
}

#[test]
fn three_threads_on_a_mutex() {
    Case::new(contend, 3, None, false).check(2);
}

#[test]
fn transactions() {
    Case::new(contend, 2, None, true).check(3);
}

#[test]
fn time_outs_and_the_choice_of_waiter() {
    let one_token_for_two = |world: &Explored| {
        with(world, Primitive::Sem, Function::SemInit, |semaphore| {
            together(world, move |world, role| {
                let result = match role {
                    0 => world.call(Function::SemPost, &[semaphore.into()]),
                    _ => world
                        .call(Function::SemTimedwait, &[semaphore.into(), Arg::Deadline(Deadline::Imminent)]),
                };
                log(world, 1 + 2 * role + u64::from(result.0 == 0));
            });
        })
    };
    Case::new(one_token_for_two, 3, None, false).check(2);
}

#[test]
fn a_late_access_that_conflicts_with_no_other() {
    let by_bound = Case::new(workload("mutex-destroy"), 2, model("late-read"), false).check(3);
    assert_eq!(failures(&by_bound), [false, true, true, true]);
}

#[test]
fn steps_that_commute_cost_no_schedules() {
    let schedules = |steps| {
        let apart = |world: &Explored| {
            together(world, |world, role| {
                (0..world.parameter(0)).for_each(|_| _ = world.add(Word(role as u32), 1))
            });
            Ok(())
        };
        Case::new(apart, 2, None, false).with(&[steps]).search(1 << 12, 2).1
    };
    assert_eq!(schedules(20), schedules(3));
}

#[test]
fn what_came_before_a_self_contained_part_is_not_forgotten() {
    let choose_and_wait = |world: &Explored| {
        together(world, |world, role| {
            let choice = world.choose(2);
            world.self_contained(|| {
                world.self_contained(|| world.add(Word(0), 1));
                world.wait_until(Word(0), |arrived| arrived == 2);
            });
            world.store(Word(1 + role as u32), choice.into());
        });
        Ok(())
    };
    assert_eq!(Case::new(choose_and_wait, 2, None, false).compare(1).0[0].len(), 4);
}

/// Values of the contention workloads' `acquire`, `start` and `turns`.
const LOCK: u64 = 0;
const TRYLOCK: u64 = 1;
const EXPIRING: u64 = 3;
const MIXED: u64 = 4;
const RUNNING: u64 = 1;

#[test]
fn contention_on_faulty_locks() {
    for (name, fault, threads, parameters, bound) in [
        ("mutex-contend", "no-exclusion", 2, [MIXED, RUNNING, 1], 2),
        ("rwlock-contend", "no-exclusion", 2, [LOCK, RUNNING, 2], 2),
        ("mutex-contend", "lost-wakeup", 2, [EXPIRING, RUNNING, 1], 2),
        ("mutex-contend", "lost-wakeup", 3, [LOCK, RUNNING, 1], 1),
    ] {
        let (by_bound, ..) =
            Case::new(workload(name), threads, model(fault), false).with(&parameters).compare(bound);
        assert!(failures(&by_bound)[usize::from(bound)], "{name} on {fault}");
    }
}

/// Long enough for the units to be laid out by what earlier ones have covered.
#[test]
fn a_contention_cell_completes_bound_2_on_any_number_of_cores() {
    let [one, many] = [1, 3].map(|jobs| {
        let command = format!("{RUN_PLAIN} sem-contend --threads 2 --rounds 80000 --jobs {jobs}");
        let cell = Scratch::new().lockrattle(&command).exits(0).cell();
        ["preemption_bound", "reached", "rotation"].map(|field| cell[field].clone())
    });
    assert_eq!(one, many);
    assert!(one[0].as_u64() >= Some(2), "{one:?}");
}

fn racy_spinlock(scratch: &Scratch, flags: &str) -> Case {
    let preload = Preload::File(scratch.preload("racy.so", "racy_spinlock.c", flags));
    Case::new(workload("spin-contend"), 2, Some(preload), false)
}

#[test]
fn what_a_call_leaves_in_thread_local_variables_is_not_forgotten() {
    let by_bound =
        racy_spinlock(&Scratch::new(), "-DREMEMBERS_FAILURE").with(&[TRYLOCK, RUNNING, 2]).check(2);
    assert_eq!(failures(&by_bound), [false, true, true]);
}

#[test]
fn a_loop_that_is_not_taken_for_spinning_is_searched_once() {
    let mut case = racy_spinlock(&Scratch::new(), "").with(&[LOCK, RUNNING, 1]);
    let (by_bound, schedules) = case.search(1 << 16, 3);
    assert_eq!(failures(&by_bound), [false, false, true, true]);
    // It goes round 2,048 times before the thread has to yield.
    assert!(schedules < 2048, "{schedules} schedules");
    assert_eq!(by_bound[..2], case.search(0, 1).0);
}

/// Each role does a few things that the first parameter picks. What it sees ends up in a word of its own.
fn drawn(world: &Explored) -> Round {
    with(world, Primitive::Sem, Function::SemInit, |semaphore| {
        _ = with(world, Primitive::Mutex, Function::MutexInit, |mutex| {
            together(world, move |world, role| {
                let seen = (0..world.parameter(1)).fold(0, |seen, index| {
                    let number = mix_all(world.parameter(0), [role, index]);
                    let observed = |place, value| {
                        world.observe(mix_all(role, [index, seen, place, value]) as usize);
                        value
                    };
                    let act = || observed(0, act(world, number / 3, mutex, semaphore));
                    let part = || world.self_contained(|| act() % 2);
                    let kept = match number % 3 {
                        0 => act(),
                        1 => part(),
                        _ => world.self_contained(|| observed(1 + part(), world.load(Word(0))) % 2),
                    };
                    16 * seen + kept
                });
                world.store(Word(3 + role as u32), seen);
            });
        });
    })
}

fn act(world: &Explored, number: u64, mutex: Object, semaphore: Object) -> u64 {
    let (word, soon) = (Word((number / 12 % 3) as u32), Arg::Deadline(Deadline::Imminent));
    let succeeds = |function, args: &[Arg]| world.call(function, args).0 == 0;
    let raise_if = |is_locked: bool| {
        is_locked
            .then(|| (world.add(word, 1), world.call(Function::MutexUnlock, &[mutex.into()])))
            .map_or(15, |it| it.0)
    };
    match number % 12 {
        0 => world.store(word, world.load(word) + 1),
        1 => world.store(word, world.choose(2).into()),
        2 => world.back_off(),
        3 | 10 => return world.load(word),
        4 => return raise_if(succeeds(Function::MutexLock, &[mutex.into()])),
        5 => return raise_if(succeeds(Function::MutexTrylock, &[mutex.into()])),
        6 => return raise_if(succeeds(Function::MutexTimedlock, &[mutex.into(), soon])),
        7 => return succeeds(Function::SemPost, &[semaphore.into()]).into(),
        8 => return succeeds(Function::SemTrywait, &[semaphore.into()]).into(),
        9 => return succeeds(Function::SemTimedwait, &[semaphore.into(), soon]).into(),
        _ => return world.peek(mutex, 0).into(),
    }
    0
}

/// Compares so many drawn programs of each shape, times `LOCKRATTLE_FUZZ`.
fn compare_drawn(libc: impl Fn() -> Libc, elision: bool, programs: u64) {
    let times = std::env::var("LOCKRATTLE_FUZZ").map_or(1, |times| times.parse().unwrap());
    for (roles, length, bound) in [(2, 3, 2), (2, 2, 3), (3, 2, 1), (3, 1, 2)] {
        let (mut case, mut with_news) = (Case::on(libc(), drawn, roles, None, elision), 0);
        for program in 0..programs * times {
            case = case.with(&[program + (u64::from(bound) << 32), length]);
            let (by_bound, ..) = case.compare(bound);
            with_news += u64::from(by_bound[0] != by_bound[usize::from(bound)]);
        }
        assert!(with_news > 0, "no program needed a preemption");
    }
}

#[test]
fn drawn_programs() {
    compare_drawn(|| Libc::host().unwrap(), false, 24);
}

#[test]
fn drawn_programs_with_transactions() {
    compare_drawn(|| Libc::host().unwrap(), true, 12);
}

#[test]
#[ignore = "needs the real libraries"]
fn drawn_programs_with_reservations() {
    for library in ["glibc-2.36-ppc64le", "musl-1.2.5-aarch64"] {
        compare_drawn(|| Libc::locate(test_library(library)).unwrap(), false, 8);
    }
}
