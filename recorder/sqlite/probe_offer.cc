#include "recorder/sqlite/probe_offer.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/tracer/gaps.h"
#include "store/file_state.h"

asm(".pushsection .rodata\n"
    "backtrail_sqlite_probe: .incbin \"" BACKTRAIL_SQLITE_PROBE
    "\"\n"
    "backtrail_sqlite_probe_end:\n"
    ".popsection");
extern "C" const char backtrail_sqlite_probe[], backtrail_sqlite_probe_end[];

namespace backtrail::recorder::sqlite {
namespace {

/// In the path by which the probe asks for the real library.
constexpr std::string_view detour = "/././";
constexpr size_t placeholder_size = 1024;
constexpr size_t most_fittings = 64;

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Only glibc's: musl's loader is also its C library, so its opens look like any other.
bool is_loader(const Call& call) {
  const std::string maps = call.thread.task.entry("maps");
  for (const std::string_view line : split(maps, '\n')) {
    constexpr int hexadecimal = 16;
    Address start = 0;
    Address end = 0;
    const char* dash = std::from_chars(line.data(), line.data() + line.size(), start, hexadecimal).ptr;
    std::from_chars(dash + 1, line.data() + line.size(), end, hexadecimal);
    if (call.instruction < start || call.instruction >= end) continue;
    return file_name(line).starts_with("ld-linux") || file_name(line).starts_with("ld-2.");
  }
  return false;
}

/// As under ldd, which would print the probe.
bool only_lists_libraries(const Call& call) {
  const auto asks_for_list = [](const std::string& entry) { return entry.starts_with("LD_TRACE_LOADED_OBJECTS="); };
  const std::vector<std::string> words = call.thread.task.words("cmdline");
  return std::ranges::any_of(*call.process().environment, asks_for_list) ||
         (words.size() > 1 && file_name(words[0]).starts_with("ld") && words[1] == "--list");
}

template <typename Value>
std::optional<Value> read_at(int file, uint64_t offset) {
  Value value{};
  const auto size = retry([&] { return ::pread(file, &value, sizeof value, static_cast<off_t>(offset)); });
  return size == sizeof value ? std::optional(value) : std::nullopt;
}

struct DynamicNames {
  std::string table;  ///< Each is ended by a zero byte.
  bool are_versioned = false;

  bool contains(std::string_view name) const { return table.find(std::string(name) + '\0') != std::string::npos; }
};

/// Empty unless the file is a library for this architecture.
std::optional<DynamicNames> read_dynamic_names(int file) {
  constexpr size_t largest_table = size_t{4} << 20;
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_machine != EM_X86_64 || header->e_type != ET_DYN) {
    return std::nullopt;
  }
  const auto section = [&](size_t index) {
    return read_at<Elf64_Shdr>(file, header->e_shoff + index * sizeof(Elf64_Shdr)).value_or(Elf64_Shdr{});
  };
  DynamicNames names;
  for (size_t i = 0; i < header->e_shnum; ++i) {
    const Elf64_Shdr candidate = section(i);
    names.are_versioned = names.are_versioned || candidate.sh_type == SHT_GNU_verdef;
    if (candidate.sh_type != SHT_DYNSYM || !names.table.empty()) continue;
    const Elf64_Shdr strings = section(candidate.sh_link);
    names.table.resize(std::min<size_t>(strings.sh_size, largest_table));
    retry([&] { return ::pread(file, names.table.data(), names.table.size(), static_cast<off_t>(strings.sh_offset)); });
  }
  return names;
}

std::string fitted_image(const DynamicNames& library, const std::string& needed) {
  std::string image(backtrail_sqlite_probe, backtrail_sqlite_probe_end);
  // A program that asks dlsym for a function which this library lacks must not find the probe's.
  const std::string start = '\0' + std::string("sqlite3");
  for (size_t at = image.find(start); at != std::string::npos; at = image.find(start, at + 1)) {
    const std::string_view name = &image[at + 1];
    if (name.find(' ') == std::string_view::npos && !library.contains(name)) image[at + 1] = '_';
  }
  return image.replace(image.find(std::string(placeholder_size, '@')), needed.size() + 1, needed + '\0');
}

Fd sealed_file(std::string_view bytes) {
  Fd file(must([] { return ::memfd_create("libsqlite3.so.0", MFD_CLOEXEC | MFD_ALLOW_SEALING); }, "make a buffer"));
  write_all(file.get(), bytes);
  constexpr int seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  must([&] { return ::fcntl(file.get(), F_ADD_SEALS, seals); }, "seal the SQLite probe");
  return file;
}

}  // namespace

ProbeOffer::Fitting ProbeOffer::fit(const Location& library) {
  const std::optional<DynamicNames> names = read_dynamic_names(reopen_for_reading(library.pin().get()).get());
  if (!names) return {};
  if (names->are_versioned) return {.obstacle = "its symbols have versions"};
  for (const char* name : {"dlsym", "sqlite3_value_dup", "sqlite3_mutex_enter", "sqlite3_complete"}) {
    if (!names->contains(name)) return {.obstacle = fmt::format("it lacks {}", name)};
  }
  const std::string needed = fmt::format("{}{}{}", parent_path(library.path), detour, file_name(library.path));
  if (needed.size() >= placeholder_size || needed.find('$') != std::string::npos) {
    return {.obstacle = "the loader cannot be given its path"};
  }
  return {.probe = sealed_file(fitted_image(*names, needed))};
}

Fd ProbeOffer::offer(const Call& call, const std::string& path, const std::optional<Location>& place, int /*flags*/) {
  const std::string_view name = file_name(path);
  if (!name.starts_with("libsqlite3.so") || path.ends_with(std::string(detour) + std::string(name))) return {};
  if (!place || !place->state || place->state->kind != FileKind::regular || place->path.empty()) return {};
  if (!is_loader(call) || only_lists_libraries(call)) return {};

  const auto decline = [&](std::string_view obstacle) {
    const std::string detail = fmt::format("the statements given to {} are not recorded: {}", path, obstacle);
    if (!obstacle.empty()) log_gap(books_.log, call.process(), "sqlite-library", detail);
    return Fd();
  };
  if (!call.thread.attached) return decline("a debugger would take the probe for it");
  const auto by_path = books_.resolver.peek(call.thread.task, AT_FDCWD, place->path, FinalLink::follow);
  if (!by_path || Identity(*by_path) != Identity(*place->state)) return decline("the process has another root");

  const std::pair key(place->path, place->state->changed);
  if (!fittings_.contains(key)) {
    if (fittings_.size() == most_fittings) fittings_.clear();
    fittings_[key] = fit(*place);
  }
  const Fitting& fitting = fittings_[key];
  if (!fitting.probe) return decline(fitting.obstacle);
  Fd probe = reopen_for_reading(fitting.probe.get());
  if (!probe) return decline("the probe cannot be opened");
  call.process().has_sqlite_probe = true;
  return probe;
}

}  // namespace backtrail::recorder::sqlite
