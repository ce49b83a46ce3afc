# shellcheck shell=bash
# What the scripts share: the packages that they need, and how to build. Sourcing it moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Names in Debian 12 and 13 and Ubuntu 24.04. Of A|B, the first that the system offers is taken.
readonly build_packages=(
  g++ cmake ninja-build ccache pkg-config
  librocksdb-dev capnproto libcapnp-dev libzmq3-dev cppzmq-dev libboost-dev libcli11-dev libseccomp-dev libssl-dev
  libsimdjson-dev nlohmann-json3-dev libfmt-dev libgit2-dev libzstd-dev libarchive-dev libre2-dev
  libpg-query-dev libsqlite3-dev zlib1g-dev libtomlplusplus-dev libyaml-cpp-dev libcurl4-openssl-dev libcsv-dev
)
readonly test_packages=(
  'libcatch2-dev|catch2' git make python3 busybox-static socat strace gdb golang-go sqlite3 util-linux zstd
  postgresql mariadb-server redis-server python3-psycopg2 python3-pymysql python3-redis curl openssl nodejs python3-pip
  iproute2 dnsmasq-base wget ca-certificates graphviz python3-prov zip xz-utils bzip2 python3-sklearn
  chromium chromium-driver python3-selenium cmark-gfm
  slurmctld slurmd slurm-client munge python3-seccomp python3-setuptools python3-wheel groff-base
)
readonly package_packages=(dpkg-dev file)
readonly lint_packages=(clang-format-19 clang-tidy-19 flake8 mypy shellcheck)

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 2
}

is_installed() {
  local name
  for name in ${1//|/ }; do
    [[ $(dpkg-query --show --showformat='<${db:Status-Status}>' "$name" 2>/dev/null) == *'<installed>'* ]] && return 0
  done
  return 1
}

first_offered() {
  local name
  for name in ${1//|/ }; do
    [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]] && break
  done
  echo "$name"
}

apt_get() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq --yes -o DPkg::Lock::Timeout=120 "$@" >&2
}

# Installs those of the given packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt-get, so nothing is installed. It needs its own equivalents of: $*"
    return
  fi
  local package missing=() chosen=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    fail "packages are missing and there is no sudo. Install these as root, then run this again: ${missing[*]}"
  fi
  say "Installing with apt-get: ${missing[*]}"
  apt_get update || say "Some package lists could not be updated. Trying with those that are here."
  for package in "${missing[@]}"; do
    chosen+=("$(first_offered "$package")")
  done
  apt_get install --no-install-recommends "${chosen[@]}"
}

# Builds into build/. The arguments are options for CMake.
build() {
  say "Building into build/"
  cmake -S . -B build -G Ninja --log-level=WARNING "$@" >&2
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >&2
}

prepare_demo() {
  install_packages "${build_packages[@]}"
  # With the compiler that CI keeps free of warnings, use the tests' flags, so that neither build undoes the other.
  # With any other, a new warning must not stop the tour.
  local strict=OFF
  [[ $("${CXX:-c++}" -dumpversion) != 12 ]] || strict=ON
  build -DBACKTRAIL_TESTS=OFF -DBACKTRAIL_WERROR="$strict"
}

prepare_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" "${package_packages[@]}"
  build -DBACKTRAIL_TESTS=ON -DBACKTRAIL_WERROR=ON
}

prepare_lint() {
  install_packages "${lint_packages[@]}"
  prepare_tests # clang-tidy needs the compile commands and the generated headers.
}
