# shellcheck shell=bash
# Shared by the scripts that fetch packages. Source it.

# Runs $LOCKRATTLE, or else a binary that cargo builds.
lockrattle() {
    if [[ -n ${LOCKRATTLE:-} ]]; then
        "$LOCKRATTLE" "$@"
    else
        cargo run --quiet --manifest-path "$(dirname "${BASH_SOURCE[0]}")/../Cargo.toml" -- "$@"
    fi
}

# unpack_debian_packages DIR PATTERN...
# Unpacks into DIR/root the first package whose name matches each pattern. apt keeps its state in DIR,
# so this needs no root and changes nothing else.
unpack_debian_packages() {
    local apt=$1 pattern package
    mkdir -p "$apt"/{lists/partial,archives/partial}
    : >"$apt/status"
    cat >"$apt/settings" <<-END
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
		Dir::State "$apt";
		Dir::State::status "$apt/status";
		Dir::Cache "$apt";
		APT::Sandbox::User "$(id -un)";
	END
    apt-get -qq -c "$apt/settings" update || true
    apt-cache -c "$apt/settings" pkgnames >"$apt/names" || return
    for pattern in "${@:2}"; do
        package=$(grep -E -x -m1 "$pattern" "$apt/names") || return
        (cd "$apt" && apt-get -qq -c settings download "$package") || return
        dpkg-deb --extract "$apt/$package"_*.deb "$apt/root" || return
    done
}

# unpack_glibc_source DIR
# Unpacks the upstream tarball from Debian's glibc-source, without Debian's own patches.
unpack_glibc_source() {
    rm -rf "$1" "$1.apt"
    unpack_debian_packages "$1.apt" glibc-source
    mkdir "$1"
    tar -xf "$1".apt/root/usr/src/glibc/glibc-*.tar.xz -C "$1" --strip-components=1 --no-same-owner
    rm -r "$1.apt"
}
