//! RISC-V's atomic instructions and fences. SLEIGH says nothing of their order.

use super::fields::{RS1, RS2, Word};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{AccessKind, Binary, mask};
use crate::emulator::cpu::wide::Wide;
use crate::emulator::cpu::{Fence, Order};

const LOAD_RESERVED: u32 = 2;
const STORE_CONDITIONAL: u32 = 3;

/// The sets that compilers do not use get the next stronger fence.
pub fn fence(word: Word) -> Option<Fence> {
    const TSO: u32 = 8;
    const WRITES: u32 = 1;
    const READS: u32 = 2;
    Some(match (word.bits(24, 2), word.bits(20, 2)) {
        _ if word.bits(28, 4) == TSO => Fence::Light,
        (0, _) | (_, 0) => return None,
        (READS, READS) => Fence::BetweenLoads,
        (READS, _) => Fence::Loads,
        (WRITES, WRITES) => Fence::Stores,
        (_, WRITES) => Fence::BeforeStores,
        _ => Fence::Full,
    })
}

pub fn atomic(lifter: &mut Lifter, word: Word) -> Lifted {
    let (operation, acquires, releases) = (word.bits(27, 5), word.bits(26, 1) != 0, word.bits(25, 1) != 0);
    let size = *[4, 8].get(word.funct3().wrapping_sub(2) as usize).ok_or(Unsupported)?;
    let (address, operand) = (word.get(lifter, RS1)?, word.get(lifter, RS2)?);
    let operand = lifter.graph.masked(operand, mask(size));
    let order = |is_set, order| if is_set { order } else { Order::Relaxed };
    lifter.orders = [order(acquires, Order::Acquire), order(releases, Order::Release)];
    // An access that both acquires and releases is a full fence. Either bit alone promises nothing on the other half.
    let is_fence = acquires && releases;
    if operation == STORE_CONDITIONAL {
        let succeeded = lifter.store_conditional(address, Wide::new(size, operand))?;
        is_fence.then(|| lifter.fence(Fence::Full));
        let failed = lifter.graph.not(succeeded);
        return word.set(lifter, 8, failed);
    }
    (is_fence && operation == LOAD_RESERVED).then(|| lifter.fence(Fence::Full));
    lifter.access = if operation == LOAD_RESERVED { AccessKind::Reserve } else { AccessKind::Atomic };
    let old = lifter.load(address, size)?.low();
    let graph = &mut lifter.graph;
    let new = match operation {
        LOAD_RESERVED => return word.set(lifter, size, old),
        0 => graph.binary(Binary::Add, size, old, operand),
        1 => operand,
        4 => graph.binary(Binary::Xor, size, old, operand),
        8 => graph.or(old, operand),
        12 => graph.and(old, operand),
        16 => graph.prefer(Binary::Less, size, old, operand),
        20 => graph.prefer(Binary::Greater, size, old, operand),
        24 => graph.prefer(Binary::Below, size, old, operand),
        28 => graph.prefer(Binary::Above, size, old, operand),
        _ => return Err(Unsupported),
    };
    lifter.store(address, Wide::new(size, new))?;
    word.set(lifter, size, old)
}
