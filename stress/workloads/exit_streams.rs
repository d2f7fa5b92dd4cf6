//! glibc bugs 15142 and 14697: `exit` flushes a stream without its lock, and ends the process in the middle of what
//! another thread is writing.
//!
//! `exit` flushes every stream, and POSIX's page on `flockfile` says that a stream's owner blocks `exit` like any
//! other function that uses it. Each writer owns its stream before `exit` is called, and never names it again once
//! it has let go, since `exit` may then have closed it. So its whole record must come out, once.

use super::calls::{chosen, dawdle, expect, spawn_others};
use super::creators::{pass_on, passed_on};
use super::variable::{value_of, with_variable};
use super::{Group, Parameter, Round, Teams, Threads, Workload};
use crate::world::{Arg, Errno, Function, Object, Role, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "exit-streams",
    groups: &[Group::Regressions, Group::Process],
    summary: "exits while other threads are writing to streams that they have locked (glibc bug 15142)",
    race: "exit was called while another thread owned a stream",
    parameters: &[Parameter::choice(
        "writer",
        "whether a writer waits for exit to stand still",
        &["slow", "quick"],
    )],
    tests: &[Function::Exit, Function::Fmemopen, Function::Flockfile, Function::Funlockfile, Function::Fputc],
    needs_own_process: true,
    threads: Threads { least: 2, stressed: 2, searched: 3, teams: Teams::One },
    words: |roles| EXITING.0 + roles,
    role_name: |role, _| if role == 0 { "exiter" } else { "writer" },
    ..Workload::DEFAULTS
};

/// How many writers own their streams, or could get none.
const READY: Word = Word(1);
const EXITING: Word = Word(2);

/// It leaves room in its variable for the zero that a flush adds.
const RECORD: &[u8; 8] = b"record\0\0";

/// The variable that a writer's stream ends up in.
fn output_of(role: u32) -> Word {
    Word(EXITING.0 + role)
}

pub fn round<W: World>(world: &W) -> Round {
    spawn_others(world, |world, role| with_variable(world, Some(0), |output| write(world, role, output)));
    let writers = u64::from(world.roles() - 1);
    world.wait_until(READY, move |ready| ready == writers);
    passed_on(world)?;
    world.reached();
    world.store(EXITING, 1);
    world.exit(0, |world, status| {
        expect(world, Function::Exit, Errno::OK, Errno(status.into()));
        let is_whole = |role| value_of(world, Object(world.load(output_of(role)))).to_le_bytes() == *RECORD;
        if !(1..world.roles()).all(is_whole) {
            let complaint =
                "did not wait for a stream that another thread owned, and its output is not whole";
            world.report(Violation::wrong(Function::Exit, complaint));
        }
    })
}

/// Never returns, since its output has to outlast the process.
fn write<W: World>(world: &W, role: u32, output: Object) {
    world.store(output_of(role), output.0);
    let open =
        |mode: Object| world.call_for_value(Function::Fmemopen, &[output.into(), Arg::Int(8), mode.into()]);
    match with_variable(world, Some(b'w'.into()), open) {
        0 => {
            pass_on(world, Err(Unsupported { function: Function::Fmemopen, error: Errno::NO_MEMORY }));
            world.add(READY, 1);
        }
        stream => write_record(world, Arg::Int(stream)),
    }
    world.wait_until(EXITING, |_| false);
}

fn write_record<W: World>(world: &W, stream: Arg) {
    let put = |bytes: &[u8]| {
        for &byte in bytes {
            let result = world.call(Function::Fputc, &[Arg::Int(byte.into()), stream]);
            expect(world, Function::Fputc, Errno(byte.into()), result);
        }
    };
    world.call_for_value(Function::Flockfile, &[stream]);
    put(&RECORD[..3]);
    world.add(READY, 1);
    world.wait_until(EXITING, |exiting| exiting != 0);
    if chosen(world, 0, &[true, false]) {
        world.wait_asleep(Role(0));
    }
    dawdle(world, 256);
    put(&RECORD[3..6]);
    world.call_for_value(Function::Funlockfile, &[stream]);
}
