#include "store/patch.h"

#include <git2.h>
#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bundle/redaction.h"

namespace backtrail {
namespace {

void check_git(int status) {
  if (status >= 0) return;
  const git_error* error = git_error_last();
  throw Error(fmt::format("cannot compare two files: {}", error == nullptr ? "libgit2 failed" : error->message));
}

void start_libgit2() {
  static const int status = git_libgit2_init();
  check_git(status);
}

git_diff_options diff_options(uint32_t flags) {
  start_libgit2();
  git_diff_options options{};
  check_git(git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION));
  options.flags = flags;
  return options;
}

/// libgit2's patch from the first line that starts with `marker`, which leaves its header out.
std::string patch_body(std::string_view before, std::string_view after, uint32_t flags, std::string_view marker) {
  if (before == after) return {};
  const git_diff_options options = diff_options(flags);
  git_patch* made = nullptr;
  check_git(git_patch_from_buffers(&made, before.data(), before.size(), "file", after.data(), after.size(), "file",
                                   &options));
  const std::unique_ptr<git_patch, decltype(&git_patch_free)> patch(made, git_patch_free);
  git_buf buffer{};
  const std::unique_ptr<git_buf, decltype(&git_buf_dispose)> owner(&buffer, git_buf_dispose);
  check_git(git_patch_to_buf(&buffer, patch.get()));
  const std::string_view text(buffer.ptr, buffer.size);
  const size_t start = text.find(fmt::format("\n{}", marker));
  if (start == std::string_view::npos) throw Error("cannot compare two files: libgit2 gave no patch");
  return std::string(text.substr(start + 1));
}

std::string binary_diff(std::string_view before, std::string_view after) {
  return patch_body(before, after, GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY, "GIT binary patch");
}

/// A file as git sees it.
struct GitBlob {
  uint32_t mode = 0;  ///< 0 if there is no file.
  std::string bytes;

  std::string id() const {
    git_oid oid{};
    start_libgit2();
    if (mode != 0) check_git(git_odb_hash(&oid, bytes.data(), bytes.size(), GIT_OBJECT_BLOB));
    return git_oid_tostr_s(&oid);
  }
};

uint32_t git_mode(const std::optional<FileState>& state) {
  if (state && state->kind == FileKind::symlink) return GIT_FILEMODE_LINK;
  if (!state || state->kind != FileKind::regular) return 0;
  return (state->mode & S_IXUSR) != 0 ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

/// In C's quotes, unless every byte is plain.
std::string quoted(const std::string& path) {
  const auto plain = [](unsigned char byte) { return byte > ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
  if (std::ranges::all_of(path, plain)) return path;
  std::string text = "\"";
  for (const char byte : path) {
    text +=
        plain(byte) || byte == ' ' ? std::string(1, byte) : fmt::format("\\{:03o}", static_cast<unsigned char>(byte));
  }
  return text + '"';
}

std::string file_patch(const std::string& path, const GitBlob& before, const GitBlob& after) {
  const std::string old_name = quoted("a/" + path);
  const std::string new_name = quoted("b/" + path);
  std::string text = fmt::format("diff --git {} {}\n", old_name, new_name);
  if (before.mode == 0) {
    text += fmt::format("new file mode {:o}\n", after.mode);
  } else if (after.mode == 0) {
    text += fmt::format("deleted file mode {:o}\n", before.mode);
  } else if (before.mode != after.mode) {
    text += fmt::format("old mode {:o}\nnew mode {:o}\n", before.mode, after.mode);
  }
  if (before.bytes == after.bytes) return text;
  text += fmt::format("index {}..{}", before.id(), after.id());
  text += before.mode == after.mode ? fmt::format(" {:o}\n", after.mode) : "\n";
  if (is_binary(before.bytes) || is_binary(after.bytes)) return text + binary_diff(before.bytes, after.bytes);
  text += fmt::format("--- {}\n+++ {}\n", before.mode == 0 ? "/dev/null" : old_name,
                      after.mode == 0 ? "/dev/null" : new_name);
  return text + text_diff(before.bytes, after.bytes);
}

bool is_gits_own(std::string_view path) {
  const auto is_dot_git = [](std::string_view name) {
    return name.size() == 4 && ::strncasecmp(name.data(), ".git", name.size()) == 0;
  };
  return std::ranges::any_of(split(path, '/'), is_dot_git);
}

std::optional<std::string> reason_not_to_diff(const std::optional<FileState>& state) {
  if (!state || state->kind != FileKind::regular) return std::nullopt;
  if (is_withheld(state->content)) return withheld_reason;
  if (!state->content || !state->content->stored) return "its content was not recorded";
  if (state->content->size > largest_diff_input) return fmt::format("it is over {} MiB", largest_diff_input >> 20);
  return std::nullopt;
}

struct PatchWriter {
  Store& store;
  const std::string& root;
  const ByteSink& sink;
  PatchOmissions omissions;

  void add(const std::string& absolute, const std::optional<FileState>& before, const std::optional<FileState>& after) {
    const uint32_t old_mode = git_mode(before);
    const uint32_t new_mode = git_mode(after);
    const bool same = before && after && same_content(*before, *after);
    if (!is_within(absolute, root) || (old_mode == new_mode && (same || old_mode == 0))) return;
    const std::string path(relative_path(absolute, root));
    if (is_gits_own(path)) {
      ++omissions.git_paths;
    } else if (same) {
      sink(file_patch(path, {.mode = old_mode}, {.mode = new_mode}));
    } else if (const auto reason = reason_not_to_diff(reason_not_to_diff(before) ? before : after)) {
      omissions.files.push_back({path, *reason});
    } else if (old_mode != 0 && new_mode != 0 && before->kind != after->kind) {
      sink(file_patch(path, load(before), {}));
      sink(file_patch(path, {}, load(after)));
    } else {
      sink(file_patch(path, load(before), load(after)));
    }
  }

  GitBlob load(const std::optional<FileState>& state) const {
    const uint32_t mode = git_mode(state);
    if (mode == 0) return {};
    return {.mode = mode, .bytes = mode == GIT_FILEMODE_LINK ? state->target : store.read_content(*state->content)};
  }
};

}  // namespace

bool is_binary(std::string_view bytes) { return bytes.find('\0') != std::string_view::npos; }

std::string text_diff(std::string_view before, std::string_view after) {
  return patch_body(before, after, GIT_DIFF_FORCE_TEXT, "@@ ");
}

std::vector<Hunk> hunks_between(std::string_view before, std::string_view after) {
  git_diff_options options = diff_options(GIT_DIFF_FORCE_TEXT);
  options.context_lines = 0;
  const auto collect = [](const git_diff_delta*, const git_diff_hunk* hunk, void* hunks) {
    // git counts from 1, and places an empty range at the line before it.
    const auto first = [](int start, int count) { return static_cast<uint32_t>(count == 0 ? start : start - 1); };
    static_cast<std::vector<Hunk>*>(hunks)->push_back(
        {first(hunk->old_start, hunk->old_lines), static_cast<uint32_t>(hunk->old_lines),
         first(hunk->new_start, hunk->new_lines), static_cast<uint32_t>(hunk->new_lines)});
    return 0;
  };
  std::vector<Hunk> hunks;
  check_git(git_diff_buffers(before.data(), before.size(), "file", after.data(), after.size(), "file", &options,
                             nullptr, nullptr, collect, nullptr, &hunks));
  return hunks;
}

PatchOmissions write_patch(Store& store, const std::vector<FileChange>& changes, const std::string& root,
                           const ByteSink& sink) {
  PatchWriter writer{.store = store, .root = root, .sink = sink};
  for (const FileChange& change : changes) {
    const bool moved = change.kind == ChangeKind::renamed;
    if (moved) writer.add(change.from, change.before, std::nullopt);
    writer.add(change.path, moved ? std::nullopt : change.before, change.after);
  }
  return std::move(writer.omissions);
}

}  // namespace backtrail
