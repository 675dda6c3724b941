# shellcheck shell=bash
# What the tests of an installed tree share.
# shellcheck source=tests/examples/common.sh
. "$SOURCE/tests/examples/common.sh"

prefix=$PWD/moved
export PKG_CONFIG_PATH=$prefix/$LIBDIR/pkgconfig

# Install that build in one place, and move it to $prefix.
install_and_move() {
    cmake --install "$1" --prefix "$PWD/first" >/dev/null
    mv first "$prefix"
}

# compile COMPILER PACKAGE ARGUMENT...: with the flags that pkg-config gives.
compile() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs "$2")
    "$1" -std=c11 -Wall -Wextra -Werror "${@:3}" "${flags[@]}" -Wl,-rpath,"$prefix/$LIBDIR"
}

# check_saves PROGRAM...: it saves a value that the installed command then lists.
check_saves() {
    rm -rf store
    "$@" store greeting
    [[ $("$prefix/bin/cairn" show store) == *greeting* ]] || fail "$* saved nothing"
}

configure_consumer() {
    cmake -S "$SOURCE/tests/install/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix" "$@"
}

# The build's generator may be the only one installed.
CMAKE_GENERATOR=$(sed -n 's/^CMAKE_GENERATOR:INTERNAL=//p' "$BUILD/CMakeCache.txt")
export CMAKE_GENERATOR
