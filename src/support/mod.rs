//! Plumbing that knows nothing of locks: time, shell words, spelling suggestions and text.

pub mod clock;
pub mod shell;
pub mod suggest;
pub mod text;
