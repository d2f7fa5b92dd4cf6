//! Symbols as they are written in source.

use cpp_demangle::{DemangleOptions, Symbol};

/// A C++ or Rust symbol as it is written in source. Anything else stays as it is.
pub fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new())
}

/// The same, with no parameters and no suffix such as `.cold`.
pub fn function_name(symbol: &str) -> String {
    let whole = symbol.split('.').next().filter(|_| !symbol.contains("..")).unwrap_or(symbol);
    demangle_with(whole, DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> String {
    // Rust's older scheme is a subset of C++'s, and ends in a hash.
    let is_rust = symbol.starts_with("_R") || symbol.contains("17h");
    let as_rust =
        || rustc_demangle::try_demangle(symbol).ok().filter(|_| is_rust).map(|name| format!("{name:#}"));
    let as_cpp = || {
        Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?.demangle_with_options(&options).ok()
    };
    as_rust().or_else(as_cpp).unwrap_or_else(|| symbol.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_cpp_and_rust_and_leaves_c_alone() {
        assert_eq!(demangle("_ZN4pool4Task3runEi"), "pool::Task::run(int)");
        assert_eq!(demangle("_ZN4pool3run17h0123456789abcdefE"), "pool::run");
        // These are also the mangled forms of the types `int` and `float`.
        assert_eq!([demangle("i"), demangle("f")], ["i", "f"]);
    }
}
