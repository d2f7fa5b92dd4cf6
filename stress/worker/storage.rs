//! An object's memory from creation through retirement to its end, on the stack, the heap or a mapping.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::aim::Plan;
use crate::shared_page::Report;
use crate::slot::{MARGIN, Memory, Origin, Slot, life};
use crate::sys::{self, Access};
use crate::thread::Thread;
use crate::tuning::{self, Aim};
use crate::world::{Function, Kind, LARGEST_LOCK, ObjectSpec, Primitive, STRICTEST_ALIGNMENT, Storage};
use crate::{aliases, damage, library, processes, shared_page};

/// With the room to align it.
const LARGEST_OBJECT: usize = (LARGEST_LOCK + STRICTEST_ALIGNMENT) as usize;

/// Room on the stack for an object and its margins.
#[repr(align(64))]
pub struct FrameBytes(#[allow(dead_code)] [u8; LARGEST_OBJECT + 2 * MARGIN]);
pub type Frame = MaybeUninit<FrameBytes>;

impl Storage {
    pub fn is_mapped(self) -> bool {
        matches!(self, Self::Protected | Self::Unmapped)
    }
}

/// Makes an object, surrounded and filled with canaries. One on the stack lives in `frame`.
#[inline(always)]
pub fn create(thread: &Thread, spec: ObjectSpec, padding: usize, frame: Option<&mut Frame>) -> &'static Slot {
    let index =
        thread.slots.iter().position(|slot| !slot.in_use.load(Acquire)).expect("has too many objects");
    let slot = Slot::of(thread.slots[index].handle());
    slot.in_use.store(true, Relaxed);
    // Plain rounds make the same object again and again.
    let origin = frame.as_ref().filter(|_| spec.storage == Storage::Stack).map(|frame| Origin {
        batch: thread.team.batch.load(Relaxed),
        frame: frame.as_ptr().expose_provenance(),
        primitive: spec.primitive,
    });
    if slot.origin.replace(origin) != origin || origin.is_none() || thread.team.aim() != Aim::Off {
        lay_out(thread, slot, spec, padding, frame);
    }
    slot.reset(thread.role);
    damage::paint_canaries(slot);
    slot
}

/// Decides where the object goes, and what is to be around it.
#[inline(never)]
fn lay_out(thread: &Thread, slot: &Slot, mut spec: ObjectSpec, padding: usize, frame: Option<&mut Frame>) {
    if shared_page().orders.traps_only {
        spec.storage = Storage::Protected;
    }
    let footprint =
        shared_page().orders.custom_lock.footprint(spec.primitive, shared_page().orders.mutex_size);
    let mut memory = Memory {
        primitive: footprint.primitive,
        storage: spec.storage,
        size: footprint.size as usize,
        alignment: footprint.alignment as usize,
        padding: 0,
        canary: thread.team.tuning(tuning::CANARY) as u16,
        sentinel: sentinel(thread),
        block: 0,
        lost: false,
    };
    // Bystanders differ from each other, so that two blocks which overlap give each other away.
    if spec.primitive == Primitive::Plain {
        memory.canary ^= 1 + thread.random(0xfff) as u16;
    }
    // A page boundary may cut the object at a multiple of this.
    let step = memory.alignment.max(8);
    let plan = Plan::choose(thread, spec, memory.size >= 2 * step);
    let address = match (spec.storage, frame) {
        (Storage::Stack, Some(frame)) => frame.as_mut_ptr().expose_provenance() + MARGIN,
        (Storage::Stack | Storage::Heap, _) => {
            memory = Memory { storage: Storage::Heap, padding: padding.next_multiple_of(8), ..memory };
            memory.block = allocate(thread, &memory);
            memory.block + MARGIN
        }
        _ if plan.is_split => {
            let most = if plan.aim == Aim::Step { 1 } else { (memory.size / step).min(4) as u32 - 1 };
            let in_first_page = step * (1 + thread.random(most) as usize);
            open_pages(slot) + library::page_size() - in_first_page
        }
        _ => open_pages(slot) + MARGIN,
    };
    slot.place((address + memory.alignment - 1) & !(memory.alignment - 1), memory, plan);
}

/// Workloads with no releasing calls have no sentinel parameter, and retire into their canary.
fn sentinel(thread: &Thread) -> u16 {
    let races_destroy = crate::workload().races_destroy;
    thread.team.tuning(if races_destroy { tuning::SENTINEL } else { tuning::CANARY }) as u16
}

fn allocate(thread: &Thread, memory: &Memory) -> usize {
    let length = 2 * MARGIN + memory.size.next_multiple_of(8) + memory.padding + (memory.alignment - 1);
    match thread.invoke(Function::Malloc, [length, 0, 0, 0]) {
        Some(0) | None => sys::fail("allocate memory"),
        Some(block) => block,
    }
}

fn open_pages(slot: &Slot) -> usize {
    if slot.pages.get() == 0 {
        slot.pages.set(match processes::are_several() {
            true => aliases::take_pages(),
            false => sys::reserve(2 * library::page_size(), Access::ReadWrite),
        });
    }
    slot.pages.get()
}

/// Sets the protection of both of a slot's pages.
pub fn protect(slot: &Slot, access: Access) {
    // SAFETY: the pages are the slot's own, and the worker reaches them only through raw pointers.
    unsafe { sys::protect(aliases::to_protect(slot.pages.get()), 2 * library::page_size(), access) };
}

/// Reuses or takes away the memory of a destroyed object. Says whether damage to it would now show.
#[inline(always)]
pub fn retire(thread: &Thread, slot: &Slot) -> bool {
    // Most rounds: nobody else looks at the slot, and there is nothing to report.
    if slot.memory.get().storage == Storage::Stack
        && slot.plan.get().aim == Aim::Off
        && damage::in_canaries(slot).is_none()
    {
        damage::paint_sentinel(slot);
        slot.life.value.store(life::RETIRED, SeqCst);
        return true;
    }
    retire_with_care(thread, slot)
}

#[inline(never)]
fn retire_with_care(thread: &Thread, slot: &Slot) -> bool {
    let memory = slot.memory.get();
    let take_over = || {
        // Only a write outside the object can have reached the margins this early.
        if let Some(report) = damage::in_canaries(slot) {
            post(thread, &report);
            damage::paint_margins(slot);
        }
        match memory.storage {
            Storage::Stack => damage::paint_sentinel(slot),
            // Half the rounds reuse the block in place, as a pool would: not every allocator hands
            // a block straight back.
            Storage::Heap if thread.random(2) == 0 => damage::paint_sentinel(slot),
            Storage::Heap => recycle(thread, slot),
            Storage::Protected => {
                damage::paint_sentinel(slot);
                protect(slot, Access::None);
            }
            // SAFETY: as in `protect`.
            Storage::Unmapped => unsafe { sys::unmap(slot.pages.get(), 2 * library::page_size()) },
        }
    };
    if memory.storage.is_mapped() || slot.plan.get().aim == Aim::Step {
        slot.with_lock(|| {
            slot.life.store(life::RETIRING);
            take_over();
        });
    } else {
        take_over();
    }
    slot.life.store(life::RETIRED);
    !slot.memory.get().lost
}

/// Frees the block and asks for another of its size. The allocator may write anywhere in between.
fn recycle(thread: &Thread, slot: &Slot) {
    let memory = slot.memory.get();
    slot.life.store(life::RETIRING);
    thread.invoke(Function::Free, [memory.block, 0, 0, 0]);
    let block = allocate(thread, &memory);
    slot.memory.set(Memory { block, lost: block != memory.block, ..memory });
    if block == memory.block {
        damage::paint_sentinel(slot);
        damage::paint_margins(slot);
    }
}

/// Waits for releasing calls to return, looks for damage, and releases the memory.
#[inline(always)]
pub fn end(thread: &Thread, slot: &Slot) {
    let entered = slot.calls().entered.load(Acquire).into();
    thread.wait(&slot.calls().left, |left| left >= entered);
    if slot.memory.get().storage != Storage::Stack || slot.is_live() || !damage::is_as_retired(slot) {
        inspect_and_release(thread, slot);
    }
    thread.aiming.learn_from(slot);
    slot.in_use.store(false, Release);
}

#[inline(never)]
fn inspect_and_release(thread: &Thread, slot: &Slot) {
    let memory = slot.memory.get();
    let taken_away = memory.storage.is_mapped() && !slot.is_live();
    if taken_away {
        protect(slot, Access::ReadWrite);
    }
    let report = match slot.trap.get() {
        Some(trap) => Some(damage::from_trap(slot, trap)),
        None if memory.lost || (taken_away && memory.storage == Storage::Unmapped) => None,
        None if slot.is_live() => damage::in_canaries(slot),
        None => damage::after_retirement(slot),
    };
    if let Some(report) = report {
        post(thread, &report);
        // Only a cell that keeps going comes here.
        if report.detector == shared_page::Detector::Pattern as u32
            && report.kind == Kind::WriteAfterDestroy as u32
            && !slot.is_live()
        {
            let next = |last: &Report| damage::further_on(slot, last);
            core::iter::successors(next(&report), next).for_each(|further| post(thread, &further));
        }
    }
    if memory.storage == Storage::Heap {
        thread.invoke(Function::Free, [memory.block, 0, 0, 0]);
    }
}

/// Reports damage. It is confined to the worker's patterns, so the rounds can go on if asked to.
#[cold]
fn post(thread: &Thread, report: &Report) {
    let orders = &shared_page().orders;
    if orders.traps_only && report.detector != shared_page::Detector::Trap as u32 {
        return;
    }
    if !orders.keep_going {
        crate::report_and_exit(&thread.with_parameters(*report));
    }
    shared_page().post(&thread.with_parameters(*report), false);
    thread.team.round.0.hit.store(true, Relaxed);
}
