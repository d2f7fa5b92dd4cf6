//! The explore engine: searches the interleavings of a library's emulated machine code.
