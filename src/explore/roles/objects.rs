//! Watches the objects that the roles hand to the library.
//!
//! A read or write is *late* if a call on the object makes it, and another role retired the object
//! after that call began. For as long as the workload owns the memory, it is also a fault for anything
//! at all to write to a retired object, next to any object, or to a block that holds none.

use super::{Damage, Detail, Flow, RoleEvent, RoleFault, RoleSimulation, Spot};
use crate::emulator::cpu::Access;
use crate::emulator::kernel::ThreadId;
use crate::emulator::memory::{Fault, Memory, PAGE};
use crate::emulator::weak::Origin;
use crate::explore::simulation::{Control, EventKind, ScheduleEnd, end};
use crate::world::{Function, Kind, Primitive, Violation};

/// How many bytes on each side of an object are watched with it.
pub const MARGIN: u64 = 32;

/// Each object in a role's page has a multiple of this for its room.
const SLOT: u64 = 128;

/// What a retired object is filled with. It is positive at every width, so that `if (count > 0) count--`
/// goes on to write.
const SENTINEL: u64 = 0x1111_1111_1111_1111;

#[derive(Clone, Copy)]
struct Watched {
    /// Where its room or its heap block starts.
    block: u64,
    address: u64,
    size: u64,
    /// With the margins and any padding, from `MARGIN` before the address.
    extent: u64,
    primitive: Primitive,
    is_retired: bool,
}

impl Watched {
    #[inline]
    fn is_near(&self, address: u64, size: u64) -> bool {
        address.wrapping_add(size - 1).wrapping_sub(self.address - MARGIN) < self.extent + size - 1
    }

    #[inline(always)]
    fn contains(&self, address: u64, size: u64) -> bool {
        address >= self.address && address - self.address + size <= self.size
    }

    #[inline(always)]
    fn is_for_the_library(&self) -> bool {
        !self.is_retired && self.primitive != Primitive::Plain
    }

    fn spot(&self, address: u64) -> Spot {
        Spot {
            object: self.address,
            primitive: self.primitive,
            offset: address.wrapping_sub(self.address) as i64,
        }
    }
}

/// The objects whose memory the workload owns.
#[derive(Default)]
pub struct Objects(Vec<Watched>);

impl Objects {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn allow_writing(&self, address: u64, size: u8) -> bool {
        let (address, size) = (Memory::canonical(address), size.into());
        self.near(address, size)
            .is_none_or(|object| object.contains(address, size) && object.is_for_the_library())
    }

    /// A number for each, which says where it is and whether it is retired.
    pub fn states(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|object| object.address << 1 | u64::from(object.is_retired))
    }

    pub fn spot(&self, address: u64) -> Option<Spot> {
        self.near(address, 1).map(|object| object.spot(address))
    }

    #[inline(always)]
    fn near(&self, address: u64, size: u64) -> Option<&Watched> {
        self.0.iter().find(|object| object.is_near(address, size))
    }
}

impl RoleSimulation {
    /// Starts watching an object in a block and its padding, or else in `page`.
    pub(super) fn track_in(
        &mut self,
        page: u64,
        primitive: Primitive,
        block: Option<(u64, u32)>,
    ) -> Flow<u64> {
        let footprint =
            self.subject.scenario.custom_lock.footprint(primitive, self.subject.scenario.mutex_size);
        let (primitive, size) = (footprint.primitive, u64::from(footprint.size));
        let nested = self.subject.objects.0.iter().filter(|object| object.address.wrapping_sub(page) < PAGE);
        let used = nested.map(|object| object.address + object.size + MARGIN).max().unwrap_or(page);
        let (start, padding) = block.unwrap_or((used.next_multiple_of(SLOT), 0));
        let mask = u64::from(footprint.alignment) - 1;
        let address = start.wrapping_add(MARGIN + mask) & !mask;
        if block.is_none() && address + size + MARGIN > page + PAGE {
            return end(ScheduleEnd::Error("the workload nests too many objects".into()));
        }
        let extent = 2 * MARGIN + size + u64::from(padding);
        if block.is_some() && self.subject.objects.near(address.wrapping_sub(MARGIN), extent).is_some() {
            let complaint = "returned a block that overlaps one in use";
            let violation = Violation {
                kind: Kind::HeapCorruption,
                function: Function::Malloc,
                complaint,
                expected: 0,
                observed: 1,
            };
            return end(ScheduleEnd::Fault(RoleFault::Violation(violation)));
        }
        // A custom lock may rely on zeroes. Its own first access will find a block that is no memory.
        if primitive == Primitive::CustomLock {
            let _ = self.fill(address, size, 0);
        }
        self.subject.promises.forget(self.machine.memory.identity(address));
        self.subject.objects.0.push(Watched {
            block: start,
            address,
            size,
            extent,
            primitive,
            is_retired: false,
        });
        self.note_detail(self.current_thread(), Detail::Tracked(address, primitive));
        Ok(address)
    }

    fn fill(&mut self, address: u64, size: u64, pattern: u64) -> Result<(), Fault> {
        (0..size).step_by(8).try_for_each(|offset| {
            self.machine
                .memory
                .store(address.wrapping_add(offset), (size - offset).min(8) as u8, pattern)
                .map(drop)
        })
    }

    /// Under weak memory, a store that the destroying thread is not sure to see can land in the reused memory.
    pub(super) fn await_stores(&mut self, address: u64, control: &mut Control<'_>) -> Flow {
        let Some(&object) = self.subject.objects.0.iter().find(|object| object.address == address) else {
            return Ok(());
        };
        let Some(store) = self.overtake_any_store(address..address + object.size, control) else {
            return Ok(());
        };
        let logged = self.weak.log.as_ref().and_then(|log| log.access_at(store.entry));
        let pc = match logged.map(|logged| logged.origin) {
            Some(Origin::Instruction(pc) | Origin::Kernel(pc)) => pc,
            Some(Origin::Program) | None => 0,
        };
        let at = address + (store.address - self.machine.memory.identity(address));
        let (spot, size, after) =
            (object.spot(at), store.size, Some(self.machine.memory.peek(at, store.size)));
        let (function, before) = (Function::from_number(store.label.into()), SENTINEL >> (64 - 8 * size));
        self.note(self.current_thread(), EventKind::Subject(RoleEvent::Retired(object.primitive)));
        self.note_at(store.thread, pc, EventKind::Accessed { spot, size, before, after });
        let kind = Kind::WriteAfterDestroy;
        end(ScheduleEnd::Fault(RoleFault::Damage(Damage {
            kind,
            is_late: true,
            function,
            spot,
            size,
            before,
            after,
            pc,
        })))
    }

    pub(super) fn retire(&mut self, thread: ThreadId, address: u64) -> Result<(), Fault> {
        let Some(object) = self.subject.objects.0.iter_mut().find(|object| object.address == address) else {
            return Ok(());
        };
        object.is_retired = true;
        let Watched { size, primitive, .. } = *object;
        self.fill(address, size, SENTINEL)?;
        for other in 0..self.threads.len() {
            if let Some(call) = &mut self.threads[other].own.call
                && let Some(index) = call.objects.iter().position(|&object| object == address)
            {
                call.is_stale[index] = true;
                self.stats.reached |= call.is_releasing && index == 0;
                self.add_history(other, address);
            }
        }
        self.note(thread, EventKind::Subject(RoleEvent::Retired(primitive)));
        self.note_detail(thread, Detail::Retired(address));
        Ok(())
    }

    pub(super) fn is_being_released(&self, address: u64) -> bool {
        self.threads
            .iter()
            .any(|state| state.own.call.is_some_and(|call| call.is_releasing && call.objects[0] == address))
    }

    /// Returns the object's block.
    pub(super) fn release(&mut self, address: u64) -> u64 {
        let position = self.subject.objects.0.iter().position(|object| object.address == address);
        let Some(object) = position.map(|position| self.subject.objects.0.remove(position)) else { return 0 };
        // It has waited for the releasing calls, as a program would have had to.
        self.settle(address..address + object.size);
        object.block
    }

    /// Judges an access that has just been made.
    #[inline]
    pub(super) fn inspect(&mut self, thread: ThreadId, access: Access, before: u64, pc: u64) -> Flow {
        let access = Access { address: Memory::canonical(access.address), ..access };
        let Some(object) = self.subject.objects.near(access.address, access.size.into()) else {
            return Ok(());
        };
        let is_inside = object.contains(access.address, access.size.into());
        if is_inside && object.is_for_the_library() && self.trace.is_none() {
            return Ok(());
        }
        self.inspect_closely(thread, *object, is_inside, access, before, pc)
    }

    #[cold]
    fn inspect_closely(
        &mut self,
        thread: ThreadId,
        object: Watched,
        is_inside: bool,
        access: Access,
        before: u64,
        pc: u64,
    ) -> Flow {
        // Another process has its own memory at the address of a private object.
        if self.machine.memory.identity(access.address) != access.address {
            return Ok(());
        }
        let (spot, size, after) = (object.spot(access.address), access.size, access.stored);
        self.note_at(thread, pc, EventKind::Accessed { spot, size, before, after });
        let call = self.threads[thread].own.call;
        let is_late = call.is_some_and(|call| {
            (0..2).any(|index| call.is_stale[index] && call.objects[index] == object.address)
        });
        let overlaps = spot.offset > -i64::from(size) && spot.offset < object.size as i64;
        let kind = match after {
            None if is_late && overlaps && !self.is_running_alone() => Kind::ReadAfterDestroy,
            None => return Ok(()),
            Some(_) if is_late || (object.is_retired && overlaps) => Kind::WriteAfterDestroy,
            Some(_) if !is_inside || object.primitive == Primitive::Plain => Kind::HeapCorruption,
            Some(_) => return Ok(()),
        };
        let function = call.map(|call| call.function);
        let fault = RoleFault::Damage(Damage { kind, is_late, function, spot, size, before, after, pc });
        if after.is_some() {
            return end(ScheduleEnd::Fault(fault));
        }
        self.run_on_alone(fault);
        Ok(())
    }
}
