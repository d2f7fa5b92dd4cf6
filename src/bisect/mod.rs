//! Finds the build or commit at which a failure appears or goes away.
