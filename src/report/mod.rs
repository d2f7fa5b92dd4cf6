//! Records as people read them. Nothing here knows more than the records say.

mod bisect;
mod cell;
mod closing;
mod finding;
pub mod text;

pub use bisect::{describe_bisect, short_name};
pub use cell::{describe_cell, describe_control};
pub use closing::{describe_closing, describe_opening};
pub use finding::describe_finding;
