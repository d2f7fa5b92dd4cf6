//! How a schedule can end.

use crate::emulator::cpu::Abort;

#[derive(Clone, Debug)]
pub enum ScheduleEnd<RoleFault, Declined> {
    Clean,
    Fault(RoleFault),
    /// The library does not offer what the subject asks for.
    Declined(Declined),
    /// The scheduler has seen all that could follow.
    Pruned,
    /// It did not end cleanly, but its weak accesses are not sure to be possible on the architecture.
    Forbidden,
    /// It went on for longer than any schedule should, yet was not provably stuck.
    TooLong,
    /// `Control::must_stop` said so.
    Stopped,
    /// The emulator could not go on.
    Error(String),
    /// The running transaction cannot commit. `Simulation::run` deals with this itself.
    Aborted(Abort),
}
