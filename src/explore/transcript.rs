//! A failing schedule as real threads could repeat it: each thread's calls, and the turns that the threads take.
//!
//! Roles share only words and objects. So any run in which the same calls begin and return in the same order, with the
//! same results, is one that the workload could have had, and the words can be left out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::finding::{self, Case};
use super::recipe::Recipe;
use super::roles::{Detail, Event, RoleEvent, RoleFault, RoleSimulation, Scenario, Spot, StuckState};
use super::search::{self, WorkloadSpace};
use super::simulation::{EventKind, ScheduleEnd};
use crate::emulator::kernel::ThreadId;
use crate::engine::{Job, Limits};
use crate::plan::Cell;
use crate::record::Memory;
use crate::sleigh::DecodingCache;
use crate::world::{Arg, Deadline, Errno, Function, Kind, Primitive};

const MOST_CALLS: usize = 400;
/// For a schedule that needs nothing rare of the kernel.
const SEARCH: Duration = Duration::from_secs(30);

pub struct Transcript {
    pub objects: Vec<Primitive>,
    pub threads: Vec<Thread>,
    pub turns: Vec<Turn>,
    pub outcome: Outcome,
    /// What it needs that real threads cannot be made to do.
    pub prerequisite: Option<Prerequisite>,
}

pub struct Thread {
    pub name: String,
    pub calls: Vec<Call>,
}

/// Objects go by their positions in `Transcript::objects`.
#[derive(Clone, Debug)]
pub enum Call {
    /// The result is `None` if it had not returned.
    Library {
        function: Function,
        arguments: Vec<Argument>,
        result: Option<Errno>,
    },
    Retire(usize),
    Peek {
        object: usize,
        offset: u64,
        value: u16,
    },
    Poke {
        object: usize,
        offset: u64,
        value: u16,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Number(i64),
    Object(usize),
    Deadline { is_monotonic: bool, expiry: Expiry },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    BeforeTheCall,
    InTheCall,
    /// It may have been near, but the call did not meet it.
    AfterTheCall,
    /// It was far off. A time-out is then the fault, and must not be made legal.
    Never,
}

/// A thread runs up to a point in one of its calls.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub thread: usize,
    pub call: usize,
    pub until: Until,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Before,
    /// It has made so many accesses to objects, and futex calls.
    After(u32),
    Asleep,
}

/// How the fault shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    LateAccess,
    /// The results, in their order, are the fault.
    Results,
    /// No call that is under way after the last turn returns.
    Hang,
    Crash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prerequisite {
    WeakMemory,
    Transaction,
    /// A spurious wake-up, or a wake that passes over the longest waiter.
    RareWake,
}

/// Starts from the finding's `recipe` if it has one. Otherwise, or if that has a `Prerequisite`, it searches the cell.
pub fn transcribe(
    cell: &Cell,
    recipe: Option<&serde_json::Value>,
    kind: Kind,
    seed: u64,
) -> Result<Transcript> {
    let _cache = DecodingCache::open(&cell.libc);
    let (mut simulation, combinations) = super::prepare(cell)?;
    let case = recipe.map(|recipe| Recipe::read(recipe)?.case(cell)).transpose()?;
    let stored = case.and_then(|case| of_case(cell, &mut simulation, &case)).transpose()?;
    let found = match stored.as_ref().map(|stored| stored.prerequisite) {
        Some(None | Some(Prerequisite::WeakMemory)) => None,
        _ => search_plainly(cell, &mut simulation, &combinations, kind, seed).transpose()?,
    };
    found
        .or(stored)
        .with_context(|| format!("explore found no schedule with the {kind} in {} s", SEARCH.as_secs()))
}

fn search_plainly(
    cell: &Cell,
    simulation: &mut RoleSimulation,
    combinations: &[Scenario],
    kind: Kind,
    seed: u64,
) -> Option<Result<Transcript>> {
    simulation.machine.wakes_in_order = true;
    let job = Job::new(seed, Limits { duration: Some(SEARCH), ..Limits::default() });
    let cell = &Cell { memory: Memory::Sc, ..cell.clone() };
    let summary = search::search(&WorkloadSpace::new(cell, combinations), simulation, &job);
    let hit = summary.counts.first_hits.into_iter().find(|hit| hit.fault.kind() == kind)?;
    let case = Case { scenario: hit.scenario, deviations: hit.deviations };
    let case = finding::minimise(simulation, case, &hit.fault, hit.scenario);
    of_case(cell, simulation, &case)
}

/// `None` if the case shows no fault.
fn of_case(cell: &Cell, simulation: &mut RoleSimulation, case: &Case) -> Option<Result<Transcript>> {
    (simulation.trace, simulation.traces_details) = (Some(Vec::new()), true);
    let ending = case.run(simulation);
    simulation.traces_details = false;
    let (events, ScheduleEnd::Fault(fault)) = (simulation.trace.take()?, ending) else { return None };
    let mut scribe = Builder {
        prerequisite: case.scenario.is_weak.then_some(Prerequisite::WeakMemory),
        ..Builder::default()
    };
    let written = events.iter().try_for_each(|event| scribe.add(event));
    Some(written.and_then(|()| scribe.close(&fault, |thread| finding::thread_name(cell, simulation, thread))))
}

#[derive(Default)]
struct Builder {
    objects: Vec<Primitive>,
    /// The newest object at each address.
    addresses: BTreeMap<u64, usize>,
    threads: BTreeMap<ThreadId, Progress>,
    /// With a `ThreadId` for each thread.
    turns: Vec<Turn>,
    prerequisite: Option<Prerequisite>,
}

#[derive(Default)]
struct Progress {
    calls: Vec<Call>,
    /// Those of the call that is about to begin.
    arguments: Vec<Argument>,
    /// `None` outside calls, and in those of the allocator.
    steps: Option<u32>,
    /// The address of the last step's instruction, and whether its next access is part of the same step.
    last: Option<(u64, Continuation)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Continuation {
    /// The kernel's accesses in a futex call.
    Any,
    Store,
    None,
}

impl Builder {
    fn object_at(&self, address: u64) -> Result<(usize, u64)> {
        let (start, &object) =
            self.addresses.range(..=address).next_back().context("it uses a stray address")?;
        Ok((object, address - start))
    }

    fn argument(&self, arg: Arg) -> Result<Argument> {
        Ok(match arg {
            Arg::Object(object) => Argument::Object(self.object_at(object.0)?.0),
            Arg::Deadline(deadline) | Arg::MonotonicDeadline(deadline) => Argument::Deadline {
                is_monotonic: matches!(arg, Arg::MonotonicDeadline(_)),
                expiry: if deadline == Deadline::Distant { Expiry::Never } else { Expiry::AfterTheCall },
            },
            Arg::Int(number) => Argument::Number(number),
            // `add` refuses the functions that take these.
            Arg::Function(_) | Arg::Routine | Arg::Handler | Arg::Path(_) => Argument::Number(0),
        })
    }

    fn add(&mut self, &Event { thread, what, pc }: &Event) -> Result<()> {
        let mut own = self.threads.remove(&thread).unwrap_or_default();
        let until = self.advance(&mut own, what, pc)?;
        if let Some(until) = until {
            self.turns.pop_if(|turn| turn.thread == thread);
            self.turns.push(Turn {
                thread,
                call: own.calls.len() - usize::from(until != Until::Before),
                until,
            });
        }
        ensure!(own.calls.len() <= MOST_CALLS, "a thread makes more than {MOST_CALLS} calls");
        self.threads.insert(thread, own);
        Ok(())
    }

    /// Says where the thread has come to, if it has moved.
    fn advance(
        &mut self,
        own: &mut Progress,
        what: EventKind<Spot, RoleEvent>,
        pc: u64,
    ) -> Result<Option<Until>> {
        let step = |own: &mut Progress, sequel| {
            (own.steps, own.last) = (own.steps.map(|steps| steps + 1), Some((pc, sequel)));
            own.steps.map(Until::After)
        };
        let mut whole = |call| {
            own.calls.push(call);
            Ok(Some(Until::Before))
        };
        match what {
            EventKind::Subject(RoleEvent::Detail(detail)) => match detail {
                Detail::Tracked(address, primitive) => {
                    self.addresses.insert(address, self.objects.len());
                    self.objects.push(primitive);
                }
                Detail::Argument(arg) => own.arguments.push(self.argument(arg)?),
                Detail::DeadlinePassed => expire(&mut own.arguments, Expiry::BeforeTheCall),
                Detail::Retired(address) => return whole(Call::Retire(self.object_at(address)?.0)),
                Detail::Peeked(address, value) => {
                    let (object, offset) = self.object_at(address)?;
                    return whole(Call::Peek { object, offset, value });
                }
                Detail::Poked(address, value) => {
                    let (object, offset) = self.object_at(address)?;
                    return whole(Call::Poke { object, offset, value });
                }
            },
            // Each object gets a page of its own instead.
            EventKind::Subject(RoleEvent::Called(Function::Malloc | Function::Free)) => own.arguments.clear(),
            EventKind::Subject(RoleEvent::Called(function)) => {
                ensure!(function.is_on_sync_objects(), "its scenario calls {}, {ONLY}", function.name());
                own.calls.push(Call::Library {
                    function,
                    arguments: std::mem::take(&mut own.arguments),
                    result: None,
                });
                (own.steps, own.last) = (Some(0), None);
                return Ok(Some(Until::After(0)));
            }
            EventKind::Subject(RoleEvent::Returned(number)) if own.steps.take().is_some() => {
                if let Some(Call::Library { result, arguments, .. }) = own.calls.last_mut() {
                    *result = Some(Errno(number));
                    if Errno(number) == Errno::TIMED_OUT {
                        expire(arguments, Expiry::InTheCall);
                    }
                }
                return Ok(Some(Until::Before));
            }
            EventKind::Accessed { after, .. } => match own.last {
                Some((last, Continuation::Any)) if last == pc => {}
                Some((last, Continuation::Store)) if last == pc && after.is_some() => own.last = None,
                _ => {
                    return Ok(step(
                        own,
                        if after.is_none() { Continuation::Store } else { Continuation::None },
                    ));
                }
            },
            EventKind::FutexCall { is_out_of_order } => {
                self.prerequisite = self.prerequisite.or(is_out_of_order.then_some(Prerequisite::RareWake));
                return Ok(step(own, Continuation::Any));
            }
            EventKind::Slept(_) => return Ok(own.steps.map(|_| Until::Asleep)),
            EventKind::TimedOut => {
                if let Some(Call::Library { arguments, .. }) = own.calls.last_mut() {
                    expire(arguments, Expiry::InTheCall);
                }
                return Ok(own.steps.map(Until::After));
            }
            EventKind::WokeSpuriously => {
                self.prerequisite = self.prerequisite.or(Some(Prerequisite::RareWake))
            }
            EventKind::CommittedTransaction => {
                self.prerequisite = self.prerequisite.or(Some(Prerequisite::Transaction))
            }
            _ => {}
        }
        Ok(None)
    }

    fn close(mut self, fault: &RoleFault, name: impl Fn(ThreadId) -> String) -> Result<Transcript> {
        let is_by_design = |(_, state): &(_, StuckState)| {
            matches!(state, StuckState::Retrying(_) | StuckState::Suspended(_))
        };
        let outcome = match fault {
            RoleFault::Damage(damage) if damage.is_late => Outcome::LateAccess,
            // With weak memory, every result may be one that a correct library gives too.
            RoleFault::Violation(violation)
                if violation.function.is_on_sync_objects()
                    && self.prerequisite != Some(Prerequisite::WeakMemory) =>
            {
                Outcome::Results
            }
            RoleFault::Stuck { threads, .. } if !threads.iter().any(is_by_design) => Outcome::Hang,
            RoleFault::Fatal { function: Some(function), .. } if function.is_on_sync_objects() => {
                Outcome::Crash
            }
            _ => bail!("a reproducer cannot tell this {} from a correct run", fault.kind()),
        };
        if let (Outcome::LateAccess | Outcome::Crash, Some(last)) = (outcome, self.turns.last_mut()) {
            (last.call, last.until) = (last.call + usize::from(last.until != Until::Before), Until::Before);
        }
        self.threads.retain(|_, progress| !progress.calls.is_empty());
        for turn in &mut self.turns {
            turn.thread = self.threads.range(..turn.thread).count();
        }
        let threads =
            self.threads.into_iter().map(|(thread, it)| Thread { name: name(thread), calls: it.calls });
        Ok(Transcript {
            objects: self.objects,
            threads: threads.collect(),
            turns: self.turns,
            outcome,
            prerequisite: self.prerequisite,
        })
    }
}

const ONLY: &str = "and a reproducer has only calls on mutexes, rwlocks, spinlocks, condition variables, semaphores and barriers";

fn expire(arguments: &mut [Argument], when: Expiry) {
    for argument in arguments {
        if let Argument::Deadline { expiry: expiry @ Expiry::AfterTheCall, .. } = argument {
            *expiry = when;
        }
    }
}
