//! Virtual time. Here it passes only when a clock is read, and when a wait times out.

use super::errno::{Answer, EINVAL, fail};
use super::settings::SECOND;
use super::{Machine, Syscall, SyscallEffect, ThreadId, WaitKind};
use crate::emulator::memory::Fault;

pub const REALTIME: u64 = 0;
pub const MONOTONIC: u64 = 1;
const PROCESS_CPUTIME: i32 = 2;
const THREAD_CPUTIME: i32 = 3;
const REALTIME_COARSE: u64 = 5;

/// What a clock showed when the guest started.
fn origin(clock: u64) -> u64 {
    if matches!(clock as u32 as u64, REALTIME | REALTIME_COARSE) {
        1_700_000_000 * SECOND
    } else {
        1000 * SECOND
    }
}

impl Machine {
    /// The seconds and nanoseconds that a clock will show in `delay` nanoseconds.
    pub fn time_in(&self, clock: u64, delay: u64) -> [u64; 2] {
        let time = origin(clock) + self.now + delay;
        [time / SECOND, time % SECOND]
    }

    /// Writes a time for a thread, unless the address is null. In its private memory, that stays out of the
    /// digest, where it would tell states apart long after it has ceased to matter.
    pub fn put_time(&mut self, thread: ThreadId, address: u64, fields: [u64; 2]) -> Result<(), Fault> {
        let owner = self.threads[thread].cpu.owner;
        for (at, field) in [address, address.wrapping_add(8)].into_iter().zip(fields).filter(|_| address != 0)
        {
            self.memory.store_as(owner, at, field)?;
        }
        Ok(())
    }

    /// Tells a program's thread, whose sleep a signal has cut short, how much of it is left.
    pub(super) fn put_time_left(&mut self, thread: ThreadId, deadline: Option<u64>) {
        let (request, address) = match self.abi.syscall(&self.threads[thread].cpu) {
            _ if !self.settings.is_program => return,
            Ok((Syscall::Nanosleep, [request, address, ..])) => (request, address),
            Ok((Syscall::ClockNanosleep, [_, flags, request, address, ..])) if flags & 1 == 0 => {
                (request, address)
            }
            _ => return,
        };
        let left = deadline.map(|it| it.saturating_sub(self.now)).map(|it| [it / SECOND, it % SECOND]);
        if let Some(left) = left.or_else(|| self.take(request).ok()) {
            // The call fails either way.
            let _ = self.put_time(thread, address, left);
        }
    }

    fn read_clock(&mut self, thread: ThreadId, clock: u64) -> u64 {
        self.threads[thread].task.readings += 1;
        self.now += self.settings.reading_takes;
        origin(clock) + self.now
    }

    pub(super) fn clock_gettime(&mut self, thread: ThreadId, clock: u64, address: u64) -> Answer {
        // Clocks of CPU time, which have negative numbers too, go on here while their threads sleep.
        if matches!(clock as i32, PROCESS_CPUTIME | THREAD_CPUTIME | ..0) {
            self.effects.push(SyscallEffect::Refused(Syscall::ClockGettime));
        }
        let time = self.read_clock(thread, clock);
        Ok(self.put_time(thread, address, [time / SECOND, time % SECOND]).map(|()| 0)?)
    }

    pub(super) fn gettimeofday(&mut self, thread: ThreadId, address: u64) -> Answer {
        let time = self.read_clock(thread, REALTIME);
        Ok(self.put_time(thread, address, [time / SECOND, time % SECOND / 1000]).map(|()| 0)?)
    }

    pub(super) fn time(&mut self, thread: ThreadId, address: u64) -> Answer {
        let seconds = self.read_clock(thread, REALTIME) / SECOND;
        self.put(address, &[seconds]).map(|_| seconds)
    }

    /// The deadline of a wait of so many nanoseconds.
    pub(super) fn after(&self, delay: u64) -> Option<u64> {
        (delay <= self.settings.longest_wait).then(|| self.now + delay)
    }

    /// A negative number is no limit.
    pub(super) fn after_milliseconds(&self, count: u64) -> Option<u64> {
        self.after(u64::try_from(count as i32).ok()? * 1_000_000)
    }

    /// Reads a time-out, which is absolute if it has a clock. `unit` is the nanoseconds in one of
    /// its fractional part.
    pub(super) fn deadline(&mut self, clock: Option<u64>, address: u64, unit: u64) -> Answer<Option<u64>> {
        if address == 0 {
            return Ok(None);
        }
        let [seconds, fraction] = self.take(address)?;
        if (seconds as i64) < 0 || fraction >= SECOND / unit {
            return fail(EINVAL);
        }
        let time = seconds.saturating_mul(SECOND).saturating_add(fraction * unit);
        Ok(self.after(time.saturating_sub(clock.map_or(0, |clock| origin(clock) + self.now))))
    }

    pub(super) fn sleep(&mut self, thread: ThreadId, clock: Option<u64>, address: u64, unit: u64) -> Answer {
        let deadline = self.deadline(clock, address, unit)?;
        self.block(thread, WaitKind::Sleep, deadline)
    }
}
