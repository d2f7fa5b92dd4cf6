//! What a thread can end with, and the libraries that a round can load.

/// How a thread that a round has created ends, with the value for its joiner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Return(u64),
    /// By `pthread_exit`.
    Exit(u64),
}

/// What a role runs as a key's destructor, an exit handler or a clean-up handler, with the value that was given for it.
pub type Handler<W> = fn(&W, u64);

numbered! {
    /// A library with no code, and one thread-local variable of eight bytes.
    pub enum TlsLibrary {
        First = "first",
        Second = "second",
        Third = "third",
        /// Its variable is of the initial-exec model, and so has a fixed place in every thread.
        Static = "static",
    }
}

impl TlsLibrary {
    /// The symbol of the argument for which `__tls_get_addr` gives the variable.
    pub const INDEX: &str = "index";

    /// What the variable holds when a thread starts.
    pub const fn initial_value(self) -> u64 {
        1001 + self as u64
    }
}
