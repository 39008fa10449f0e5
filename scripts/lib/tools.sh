# shellcheck shell=bash
# Installs what the other scripts need, on Debian or Ubuntu. Each function does nothing when its
# tool is already there.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bailee
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export CARGO_TARGET_DIR

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# at_least MINIMUM VERSION
at_least() { printf '%s\n' "$1" "$2" | sort --version-sort --check=quiet; }

need_packages() {
  if ! have apt-get; then
    say "No apt here, so assuming that you have the equivalents of: $*"
    return
  fi
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    have sudo || die "as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# need_command COMMAND PACKAGE
need_command() { have "$1" || need_packages "$2"; }

need_rust() {
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  if ! have cargo; then
    need_packages ca-certificates curl
    say "Installing Rust"
    curl --proto '=https' -sSf https://sh.rustup.rs |
      sh -s -- -y --no-modify-path --profile minimal >&2
  fi
  local minimum
  minimum=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
  at_least "$minimum" "$(cargo --version | cut -d' ' -f2)" && return
  have rustup || die "$(cargo --version) is too old: Bailee needs Rust $minimum"
  rustup toolchain install --no-self-update --profile minimal "$minimum" >&2
  export RUSTUP_TOOLCHAIN=$minimum
}

need_java() {
  need_command javac default-jdk-headless
  # Ubuntu 22.04's default is Java 11.
  javac --release 17 --version &>/dev/null || need_packages openjdk-17-jdk-headless
  need_command mvn maven
}

need_python() {
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
}

need_haproxy() {
  PATH=$PATH:/usr/sbin
  need_command haproxy haproxy
}

# need_go VERSION. Distributions lag, but any Go can fetch a newer one, as a module.
need_go() {
  need_command go golang-go
  at_least "go$1" "$(go env GOVERSION)" && return
  local toolchain=$cache/go-$1 module
  if [[ ! -d $toolchain ]]; then
    say "Installing Go $1"
    need_packages ca-certificates
    module=golang.org/toolchain@v0.0.1-go$1.$(go env GOHOSTOS)-$(go env GOHOSTARCH)
    (cd / && go mod download "$module")
    mkdir -p "$cache"
    rm -rf "$toolchain.partial"
    cp -R --no-preserve=mode "$(go env GOMODCACHE)/$module" "$toolchain.partial"
    # Modules carry no file modes.
    chmod -R +x "$toolchain.partial"/{bin,pkg/tool}
    mv "$toolchain.partial" "$toolchain"
  fi
  unset GOROOT
  PATH=$toolchain/bin:$PATH
}

# Everything that `cargo build` needs.
need_build_tools() {
  need_packages build-essential ca-certificates libclang-dev
  need_rust
  need_rocksdb
}

# Cargo would compile RocksDB once per profile and target folder. This compiles it once per
# machine, optimised, and has every later Cargo command of the script link that archive.
need_rocksdb() {
  local version
  version=$(sed -n '/^name = "librocksdb-sys"/{n;s/^version = "\(.*\)"/\1/p}' "$root/Cargo.lock")
  [[ $version ]] || die "Cargo.lock does not list librocksdb-sys"
  local folder
  folder=$cache/rocksdb-$version-$(uname -m)
  mkdir -p "$folder"
  (
    flock 9
    [[ -f $folder/librocksdb.a ]] && exit
    say "Compiling RocksDB, once: about 20 minutes on two cores"
    cd "$root" || exit
    # The folder's name stands for the target features in .cargo/config.toml, so nothing may
    # override them.
    unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS ROCKSDB_LIB_DIR
    cargo build --locked --release --package librocksdb-sys --target-dir "$folder/target"
    mv "$folder"/target/release/build/librocksdb-sys-*/out/librocksdb.a "$folder"
    rm -rf "$folder/target"
  ) 9>"$folder/lock"
  export ROCKSDB_LIB_DIR=$folder ROCKSDB_STATIC=1
}

# Leaves the binary at $CARGO_TARGET_DIR/release/bailee.
build_release() {
  # Cargo reads .cargo/config.toml from the working directory.
  (cd "$root" && cargo build --locked --release --package bailee)
}
