#include "recorder/undo/contents.h"

#include <fmt/core.h>

#include <algorithm>

#include "store/file_state.h"
#include "store/writing/file.h"

namespace backtrail::undo {

bool may_hold_masks(const RunSetting& setting) {
  return !setting.masked.empty() || !setting.agent.empty() || !setting.state.empty();
}

// A snapshot takes over unchanged files from earlier runs, whose keys may have had other names.
Contents::Contents(Store& store, const RunSetting& setting) : store_(store) {
  if (!may_hold_masks(setting)) return;
  signs_.emplace_back("masked-login-");
  for (char initial = 'A'; initial <= 'Z'; ++initial) signs_.push_back(fmt::format("masked-{}", initial));
  for (const std::string& name : setting.masked) {
    signs_.push_back("masked-" + name.substr(0, 1));
    signs_.push_back(name + "=m");
  }
}

bool Contents::has_mask(std::string_view text) const {
  return std::ranges::any_of(signs_, [&](const std::string& sign) { return text.find(sign) != std::string::npos; });
}

std::optional<std::string> Contents::obstacle_to(const std::string& path, const FileState& state) {
  if (std::optional<std::string> reason = reason_to_omit(state)) return reason;
  bool is_masked = has_mask(path) || has_mask(state.target);
  if (!signs_.empty() && state.kind == FileKind::regular) {
    const size_t overlap = std::ranges::max(signs_, {}, &std::string::size).size();
    std::string window;
    read(state, [&](std::string_view piece) {
      window.erase(0, window.size() - std::min(window.size(), overlap)).append(piece);
      is_masked = is_masked || has_mask(window);
    });
  }
  return is_masked ? std::optional<std::string>("it held a key, which the record masks") : std::nullopt;
}

bool Contents::is_begun_in(const Fd& file, const FileState& state) {
  if (state.kind != FileKind::regular || reason_to_omit(state)) return false;
  const Content present = hash_file(file.get());
  Hasher hasher;
  uint64_t left = present.size;
  read(state, [&](std::string_view piece) {
    piece = piece.substr(0, left);
    hasher.update(piece);
    left -= piece.size();
  });
  return hasher.finish() == present.digest;
}

}  // namespace backtrail::undo
