//! Compares the translation of several instructions at once with that of one at a time, which the
//! references vouch for.

use libsla::OpCode;
use lockrattle::emulator::Probe;
use lockrattle::emulator::cpu::{Tier, Trap};
use lockrattle::libc::Arch;
use lockrattle::sleigh::Instruction;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::emulator::{Emulator, Outcome, Role};
use crate::forms::retarget;
use crate::judge::differences;
use crate::listing::Listing;
use crate::named;
use crate::operands::{Random, Steering, random_case, seeded};

const SNIPPETS: usize = 1200;
const CASES: usize = 6;
const LONGEST: u64 = 80;

/// Instructions, each with its offset.
type Snippet<'a> = Vec<(u64, &'a Instruction)>;

/// A stretch of a library as it stands, or instructions drawn from all over it.
fn draw<'a>(arch: Arch, listing: &'a Listing, random: &mut Random) -> Snippet<'a> {
    let mut snippet = Snippet::new();
    if random.random() {
        let stretch = &listing[random.random_range(0..listing.len())..];
        let placed = stretch.iter().map(|next| (next.address.wrapping_sub(stretch[0].address), &**next));
        snippet.extend(placed.take_while(|(offset, _)| *offset < LONGEST));
    } else {
        let mut offset = 0;
        for instruction in (0..random.random_range(2..12)).filter_map(|_| listing.choose(random)) {
            snippet.push((offset, instruction));
            offset += instruction.bytes.len() as u64;
        }
    }
    // These have state that a case does not set.
    snippet.retain(|(_, instruction)| named::test_of(arch, instruction).is_none());
    // The middle of an instruction may hold a call or a return, which `compare` would not know of.
    let spans: Vec<_> = snippet.iter().map(|(at, next)| at + 1..at + next.bytes.len() as u64).collect();
    snippet
        .retain(|&(at, next)| !jump_targets(at, next).any(|to| spans.iter().any(|span| span.contains(&to))));
    snippet
}

/// The offsets that an instruction at `offset` may jump to.
fn jump_targets(offset: u64, instruction: &Instruction) -> impl Iterator<Item = u64> {
    let operations = instruction.pcode.iter().flatten();
    let jumps = operations.filter(|op| matches!(op.opcode, OpCode::Branch | OpCode::BranchConditional));
    jumps.map(move |op| op.inputs[0].offset.wrapping_sub(instruction.address).wrapping_add(offset))
}

/// A page of code in which whatever is not the snippet fails to decode, and so may read any flag.
fn assemble(arch: Arch, snippet: &Snippet) -> Vec<u8> {
    let filler = match arch {
        Arch::X86_64 => 0x06,
        Arch::Aarch64 => 0xff,
        Arch::Ppc64le | Arch::Riscv64 => 0,
    };
    let mut page = vec![filler; 4096];
    for &(offset, instruction) in snippet {
        let moved = retarget(arch, &instruction.bytes, Probe::DATA + 128 - offset);
        let bytes = moved.as_ref().unwrap_or(&instruction.bytes);
        page[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    page
}

fn compare(emulator: &Emulator, snippet: &Snippet, exact: &Outcome, fast: &Outcome) -> Vec<String> {
    if (exact.pc, exact.trap, &exact.accesses) != (fast.pc, fast.trap, &fast.accesses) {
        let end = |outcome: &Outcome| format!("{:x?}", (outcome.pc, outcome.trap, &outcome.accesses));
        return vec![format!("it ends in {}, not {}", end(fast), end(exact))];
    }
    // The ABI lets flags go at a call or a return, and a signal ends the guest.
    let crosses_functions = snippet
        .iter()
        .flat_map(|(_, instruction)| instruction.pcode.iter().flatten())
        .any(|op| matches!(op.opcode, OpCode::Call | OpCode::CallIndirect | OpCode::Return));
    let may_drop_flags = crosses_functions || matches!(exact.trap, Some(Trap::Signal(_) | Trap::SystemCall));
    differences(emulator, &fast.state, &exact.state, |word, _, _| {
        // A fault leaves the registers as they were at the last branch.
        exact.faulted() || may_drop_flags && matches!(word.role, Role::Flag(_))
    })
}

/// Returns how many cases ran without a fault.
pub fn check(arch: Arch, listings: &[Listing]) -> usize {
    let random = &mut seeded(arch.name());
    let mut exact = Emulator::new(arch, Tier::Exact);
    let mut faster = [Tier::Quick, Tier::Optimised].map(|tier| (tier, Emulator::new(arch, tier)));
    let mut completed = 0;
    for _ in 0..SNIPPETS {
        let snippet = draw(arch, listings.choose(random).unwrap(), random);
        let page = assemble(arch, &snippet);
        exact.load_page(&page);
        faster.iter_mut().for_each(|(_, emulator)| emulator.load_page(&page));
        let mut steering = Steering::default();
        for _ in 0..CASES {
            let mut case = random_case(&exact, random);
            let Some(expected) = steering.aim(&mut exact, &mut case, random) else { continue };
            for (tier, emulator) in &mut faster {
                let outcome = emulator.run(&case).expect("longer traces take fewer steps");
                let differences = compare(emulator, &snippet, &expected, &outcome);
                let text =
                    snippet.iter().map(|(offset, next)| format!("\n{offset:3x} {:02x?} {next}", next.bytes));
                assert!(
                    differences.is_empty(),
                    "{tier:?}: {}{}",
                    differences.join("; "),
                    text.collect::<String>()
                );
            }
            completed += usize::from(!expected.faulted());
        }
    }
    assert!(completed > SNIPPETS * CASES / 3, "only {completed} cases ran without a fault");
    completed
}
