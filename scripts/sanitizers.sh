# shellcheck shell=bash
# What scripts/fuzz and scripts/sanitize share: builds with clang and a sanitizer.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

readonly sanitizer_packages=(clang-19 libclang-rt-19-dev llvm-19)
# One build serves the tests and the fuzzers. It is not optimised, which would take several times as long.
readonly address_flags='-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'

# build_sanitized FOLDER FLAGS TARGET...: builds into FOLDER, and empties FOLDER/reports, where findings go.
build_sanitized() {
  local folder=$PWD/$1 flags=$2
  install_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
  say "Building into $1/"
  rm -rf "$folder/reports"
  mkdir -p "$folder/reports"
  clang-19 -c -DREPORTS="\"$folder/reports\"" tests/fuzz/sanitizer_options.c -o "$folder/options.o"
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_COMPILER=clang-19 \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS="$flags -w" -DCMAKE_EXE_LINKER_FLAGS="$folder/options.o" >&2
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:3}" >&2
}

build_with_address_sanitizer() { build_sanitized build/sanitize "$address_flags" "$@"; }

# Prints the reports in FOLDER/reports, and fails if there are any.
has_no_reports() {
  [[ -z $(ls -A "$1/reports") ]] || ! tail -v -n +1 "$1"/reports/* >&2
}
