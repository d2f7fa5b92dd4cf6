//! From options to cells.

mod bounds;
mod budget;
mod cell;
mod duration;
mod file;
mod lock;
mod matrix;
mod parameters;
mod preload;
mod program;
pub mod program_recipe;
mod rerun;
mod selection;
mod shard;
mod source;
mod tasks;

pub use bounds::Bounds;
pub use budget::{Allotment, task_groups, will_be_skipped};
pub use cell::{Cell, Subject};
pub use duration::parse_duration;
pub use lock::Lock;
pub use matrix::Matrix;
pub use parameters::{Rotation, parameters_of, parse_value, value_name, values_of};
pub use preload::{Model, Preload};
pub use program::Program;
pub use shard::Part;
pub use tasks::{Options, Plan, Task};
