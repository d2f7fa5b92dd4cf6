//! What the roles' requests and steps touch of the state that they share. Any that is not listed here
//! conflicts with every step, which is always safe. So must `retire`: an access may be late and touch
//! nothing that another does.

use super::world::{Request, RoleAction};
use super::{RoleSimulation, RoleStep};
use crate::explore::schedule::Footprint;
use crate::explore::simulation::Readiness;
use crate::world::Arg;

impl Request {
    /// That of making the request. An action has its own, once it is taken.
    ///
    /// # Safety
    /// The role must still be suspended in it.
    #[inline(always)]
    pub unsafe fn footprint(&self) -> Footprint {
        match self {
            Self::Call { arguments, .. } => {
                // SAFETY: the caller has promised just that.
                let arguments = unsafe { arguments.get() }.iter();
                arguments.fold(Footprint::NOTHING, |all, argument| match argument {
                    Arg::Int(_) | Arg::Object(_) | Arg::Function(_) => all,
                    Arg::Deadline(_) => all | Footprint::READS_CLOCK,
                    _ => Footprint::EVERYTHING,
                })
            }
            Self::Act(_)
            | Self::Choose(_)
            | Self::Reached
            | Self::Observe(_)
            | Self::Mark
            | Self::Forget(_)
            | Self::Finish(_) => Footprint::NOTHING,
            _ => Footprint::EVERYTHING,
        }
    }
}

impl RoleStep {
    #[inline(always)]
    pub(super) fn footprint(self) -> Footprint {
        use RoleAction::*;
        match self {
            Self::Act(Load(word) | WaitUntil(word, _) | Protected(word, None)) => {
                Footprint::variable(word.0, false)
            }
            Self::Act(Store(word, _) | Add(word, _) | Count(word, _) | Protected(word, Some(_))) => {
                Footprint::variable(word.0, true)
            }
            Self::Return(_) | Self::Act(BackOff | ReachedIfSet(_)) => Footprint::NOTHING,
            _ => Footprint::EVERYTHING,
        }
    }
}

impl RoleSimulation {
    pub(super) fn awaited_by(&self, step: RoleStep) -> Footprint {
        use RoleAction::*;
        match step {
            RoleStep::Act(WaitUntil(word, _)) => Footprint::variable(word.0, false),
            RoleStep::Act(WaitAsleep(role)) => {
                let thread = self.player_of(role);
                let rests_though_ready =
                    self.readiness(thread) == Readiness::Ready && self.has_come_to_rest(thread);
                if rests_though_ready { Footprint::EVERYTHING } else { Footprint::NOTHING }
            }
            RoleStep::Return(_)
            | RoleStep::Act(
                Load(_) | ReachedIfSet(_) | Store(..) | Add(..) | Count(..) | Protected(..) | Join(_)
                | BackOff,
            ) => Footprint::NOTHING,
            _ => Footprint::EVERYTHING,
        }
    }
}
