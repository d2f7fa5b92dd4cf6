//! The harness's mapping of the shared page.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use crate::plan::Rotation;
use crate::process::{Maps, memory_file};
use crate::shared_page::{OBJECTS_LENGTH, OBJECTS_OFFSET, Orders, Phase, Report, SharedPage, ThreadStatus};

pub struct Mapping {
    pub file: File,
    page: NonNull<SharedPage>,
    /// Copied from the orders, where the library could damage them.
    teams: Vec<Range<usize>>,
}

impl Mapping {
    pub fn new(write_orders: impl FnOnce(&mut Orders)) -> io::Result<Self> {
        let file = memory_file("shared_page", &[])?;
        file.set_len((OBJECTS_OFFSET + OBJECTS_LENGTH) as u64)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks a free place, and the file is as long as the mapping.
        let mapped = unsafe {
            libc::mmap(
                ptr::null_mut(),
                size_of::<SharedPage>(),
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        let Some(mut page) = NonNull::new(mapped.cast::<SharedPage>()).filter(|_| mapped != libc::MAP_FAILED)
        else {
            return Err(io::Error::last_os_error());
        };
        // SAFETY: zeroes are a valid shared page, and no worker shares it yet.
        let orders = unsafe { &mut page.as_mut().orders };
        write_orders(orders);
        let teams = (0..orders.teams)
            .map(|team| orders.team(team))
            .map(|team| team.start as usize..team.end as usize);
        Ok(Self { file, teams: teams.collect(), page })
    }

    pub fn phase(&self) -> Phase {
        Phase::from_number(self.phase.load(Acquire).into()).unwrap_or(Phase::Running)
    }

    /// Sleeps until the worker leaves `phase`, a signal arrives, or the time is up.
    pub fn wait_while(&self, phase: Phase, time: Duration) {
        let timeout = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: the word and the timeout outlive the call.
        unsafe {
            libc::syscall(libc::SYS_futex, self.phase.as_ptr(), libc::FUTEX_WAIT, phase as u32, &timeout)
        };
    }

    /// The threads of each team, its role 0 first.
    pub fn teams(&self) -> impl Iterator<Item = &[ThreadStatus]> {
        self.teams.iter().map(|members| &self.threads[members.clone()])
    }

    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.reports.iter().filter_map(|posted| posted.get())
    }

    /// Whether each value of these rotations has had a round, but for those of one parameter that the library
    /// declines. A refusal marks every value of its round, so it says little while two parameters lack one.
    pub fn has_tried(&self, rotations: &[Rotation]) -> bool {
        let untried = |parameter: usize| {
            let values = &self.tallies[parameter][..rotations[parameter].values.len()];
            values.iter().filter(|value| value.rounds.load(Acquire) == 0)
        };
        let mut lacking = (0..rotations.len()).filter(|parameter| untried(*parameter).next().is_some());
        let is_declined = |parameter| untried(parameter).all(|value| value.declined_by.load(Acquire) != 0);
        lacking.next().is_none_or(is_declined) && lacking.next().is_none()
    }

    /// The worker's memory map, once it has left `Phase::Starting`.
    pub fn maps(&self) -> Maps {
        let length = self.maps_length.load(Acquire) as usize;
        // SAFETY: the worker has finished writing whatever `maps_length` covers.
        let text = unsafe { &*self.maps.get() };
        Maps::parse(&text[..length.min(text.len())])
    }
}

impl Deref for Mapping {
    type Target = SharedPage;

    fn deref(&self) -> &SharedPage {
        // SAFETY: the mapping lives until `drop`, and what the worker changes is behind atomics or cells.
        unsafe { self.page.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        unsafe { libc::munmap(self.page.as_ptr().cast(), size_of::<SharedPage>()) };
    }
}
