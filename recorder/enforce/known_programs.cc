#include "recorder/enforce/known_programs.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/policy/matching.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr auto system_program_folders =
    std::to_array<std::string_view>({"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"});
constexpr std::array loaders{"/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"};
constexpr std::array multi_call_binaries{"busybox", "toybox", "coreutils"};

struct Extent {
  uint64_t start = 0;
  uint64_t size = 0;
};

template <typename Header>
std::optional<Header> header_at(const Fd& file, uint64_t offset) {
  Header header{};
  if (::pread(file.get(), &header, sizeof header, static_cast<off_t>(offset)) != sizeof header) return std::nullopt;
  return header;
}

/// The largest executable segment, without the headers if it holds them. Of anything else, the whole file.
Extent code_of(const Fd& file) {
  const uint64_t file_size = stat_file(file.get(), "").value_or(FileState{}).size;
  const std::optional<Elf64_Ehdr> header = is_elf(file) ? header_at<Elf64_Ehdr>(file, 0) : std::nullopt;
  Extent code;
  for (size_t index = 0; header && index < header->e_phnum; ++index) {
    const auto segment = header_at<Elf64_Phdr>(file, header->e_phoff + index * sizeof(Elf64_Phdr));
    if (!segment || segment->p_type != PT_LOAD || (segment->p_flags & PF_X) == 0) continue;
    const uint64_t headers = segment->p_offset == 0 ? sizeof(Elf64_Ehdr) + header->e_phnum * sizeof(Elf64_Phdr) : 0;
    if (segment->p_filesz > headers + code.size) code = {segment->p_offset + headers, segment->p_filesz - headers};
  }
  return code.size == 0 ? Extent{0, file_size} : code;
}

policy::Globs programs_named_by(const policy::Policy& policy) {
  policy::Globs globs(multi_call_binaries.begin(), multi_call_binaries.end());
  const auto take = [&](const policy::Conditions& conditions) {
    globs.insert(globs.end(), conditions.program.begin(), conditions.program.end());
  };
  for (const policy::Rule& rule : policy.rules) {
    take(rule.conditions);
    std::ranges::for_each(rule.exceptions, take);
  }
  std::erase(globs, "*");  // It needs no help to match.
  return globs;
}

}  // namespace

bool is_elf(const Fd& file) {
  const auto magic = header_at<std::array<char, SELFMAG>>(file, 0);
  return magic && std::string_view(magic->data(), SELFMAG) == ELFMAG;
}

bool names_loader(std::string_view path) {
  return glob_matches("ld-linux*.so*", base_name(path)) || glob_matches("ld-musl*.so*", base_name(path));
}

bool names_multi_call_binary(std::string_view path) {
  return std::ranges::count(multi_call_binaries, base_name(path)) > 0;
}

KnownPrograms::KnownPrograms(const policy::Policy& policy, const RunSetting& setting, int root) {
  const policy::Globs globs = programs_named_by(policy);
  std::set<std::string> folders(system_program_folders.begin(), system_program_folders.end());
  folders.insert(setting.workspace);
  const std::string search_path = variable(setting, "PATH");
  for (const std::string_view folder : split(search_path, ':')) {
    if (folder.starts_with('/')) folders.insert(normal_path(folder));
  }
  for (const std::string& glob : globs) {
    if (!glob.starts_with('/')) continue;
    folders.insert(policy::fixed_prefix(glob));
    folders.emplace(parent_path(policy::fixed_prefix(glob)));
  }
  for (const std::string& folder : folders) {
    const Fd listing = open_in_root(root, folder, O_RDONLY | O_DIRECTORY);
    if (!listing) continue;
    for (const std::string& name : list_directory(listing.get())) {
      const std::string path = join_path(folder, name);
      const auto names_it = [&](const std::string& glob) {
        return glob_matches(glob, glob.find('/') == std::string::npos ? name : path);
      };
      if (std::ranges::any_of(globs, names_it)) learn(root, path);
    }
  }
  for (const char* loader : loaders) learn(root, loader);
}

void KnownPrograms::learn(int root, const std::string& path) {
  const Fd pinned = open_in_root(root, path, O_PATH);
  const std::optional<FileState> state = pinned ? stat_file(pinned.get(), "") : std::nullopt;
  const Fd file =
      state && state->kind == FileKind::regular && state->size > 0 ? reopen_for_reading(pinned.get()) : Fd();
  if (file) by_size_[code_of(file).size].emplace(digest_of(file), path);
}

Digest KnownPrograms::digest_of(const Fd& file) {
  const FileState state = stat_file(file.get(), "").value_or(FileState{});
  const auto known = digests_.find(Identity(state));
  if (known != digests_.end() && looks_unchanged(known->second.first, state)) return known->second.second;

  const Nanoseconds seen = now();
  Hasher hasher;
  std::string piece(256 << 10, '\0');
  for (auto [offset, left] = code_of(file); left > 0;) {
    const ssize_t count = ::pread(file.get(), piece.data(), std::min(piece.size(), left), static_cast<off_t>(offset));
    if (count <= 0) break;
    hasher.update({piece.data(), static_cast<size_t>(count)});
    offset += count;
    left -= count;
  }
  const Digest digest = hasher.finish();
  if (!is_racy(state, seen)) digests_.insert_or_assign(Identity(state), std::pair{state, digest});
  return digest;
}

std::vector<std::string> KnownPrograms::twins_of(const Fd& file) {
  std::vector<std::string> twins;
  const auto alike = by_size_.find(code_of(file).size);
  if (alike == by_size_.end()) return twins;
  for (auto [twin, end] = alike->second.equal_range(digest_of(file)); twin != end; ++twin)
    twins.push_back(twin->second);
  return twins;
}

}  // namespace backtrail::recorder
