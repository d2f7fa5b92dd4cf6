//! The real workloads under loom, on Rust models of the POSIX primitives.
//!
//! A search that ends with no finding on a correct model shows that a workload is legal, since the models refuse
//! what POSIX leaves undefined. One that finds a model's planted fault shows that the workload's check works.

mod faults;
mod legality;
mod misuse;
mod posix;
mod scheduler;
mod search;
mod world;
