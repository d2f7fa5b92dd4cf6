//! From options to cells.

mod bounds;
mod cell;
mod duration;
mod matrix;
mod parameters;
mod preload;
mod program;

pub use bounds::Bounds;
pub use cell::{Cell, Subject};
pub use duration::parse_duration;
pub use matrix::Matrix;
pub use parameters::{Rotation, parameters_of, parse_value, value_name};
pub use preload::{Model, Preload};
pub use program::Program;
