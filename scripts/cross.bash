# shellcheck shell=bash
# Shared by the scripts that build for other architectures. Source it.

# The crate's minimum version, which cross-building therefore checks too.
rust_version=1.93.1

# gnu_cpu ARCH: what compilers call the architecture.
gnu_cpu() {
    echo "${1/ppc/powerpc}"
}

# rust_for TARGET: prints the folder of a cargo and a rustc that have the target's standard library.
# If the usual ones lack it, a Rust that has it is fetched with micromamba into the XDG cache directory.
rust_for() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/lockrattle/rust-$rust_version
    if [[ -d $(rustc --print target-libdir --target "$1") ]]; then
        dirname "$(command -v rustc)"
        return
    fi
    if [[ ! -d $prefix/lib/rustlib/$1 ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "rustc lacks $1; run: rustup target add $1" >&2
            return 1
        fi
        micromamba create --yes --quiet --no-deps --channel conda-forge --prefix "$prefix" "rust=$rust_version" \
            rust-std-{x86_64,powerpc64le,aarch64}-unknown-linux-gnu"=$rust_version" >&2 || return
    fi
    echo "$prefix/bin"
}
