#include "replay/comparison.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "replay/plan.h"
#include "store/patch.h"
#include "tools/editing/lines.h"

namespace backtrail::replay {
namespace {

/// Reads a stream with one piece of it in memory.
class Cursor {
 public:
  Cursor(Store& store, const StreamContent& stream) : store_(store), pieces_(stream.pieces) {}

  /// Empty only at the end.
  std::string_view peek() {
    for (; used_ == piece_.size() && next_ < pieces_.size(); used_ = 0) piece_ = store_.read_content(pieces_[next_++]);
    return std::string_view(piece_).substr(used_);
  }
  void advance(size_t count) { used_ += count; }

 private:
  Store& store_;
  const std::vector<Content>& pieces_;
  size_t next_ = 0;
  std::string piece_;
  size_t used_ = 0;
};

uint64_t common_prefix(Store& store, const StreamContent& one, const StreamContent& other) {
  if (one.pieces == other.pieces) return one.size();
  Cursor left(store, one);
  Cursor right(store, other);
  for (uint64_t total = 0;;) {
    const std::string_view bytes = left.peek();
    const size_t count = std::ranges::mismatch(bytes, right.peek()).in1 - bytes.begin();
    if (count == 0) return total;
    left.advance(count);
    right.advance(count);
    total += count;
  }
}

std::string describe(const std::optional<event::ActionEnded>& end) {
  if (!end) return "no end";
  if (end->ending == event::Ending::exited) return fmt::format("exit {}", end->exit_code.value_or(0));
  if (end->ending == event::Ending::refused) return "a refusal";
  if (end->ending == event::Ending::blocked) return "a block by the policy";
  return end->ending == event::Ending::timed_out ? "a timeout" : "a cancellation";
}

std::string contrast(std::string_view recorded, std::string_view replayed) {
  return fmt::format("recorded {}, replayed {}", recorded, replayed);
}

std::string describe(const FileChange* change) {
  if (change == nullptr) return "no change";
  if (change->kind == ChangeKind::renamed) return "a move from " + change->from;
  if (change->kind == ChangeKind::attributes) return "a change of mode or owner";
  if (change->kind == ChangeKind::modified) return "a change of content";
  return change->kind == ChangeKind::created ? "its creation" : "its deletion";
}

std::string_view describe(FileKind kind) {
  constexpr std::array names{"a file", "a directory", "a link", "a FIFO", "a socket", "a device"};
  return names.at(static_cast<size_t>(kind));
}

/// What a path holds after an action. If the action left it alone, that is taken from the other run's change. Empty if
/// there are no stored bytes.
std::optional<StreamContent> bytes_after(const FileChange* change, const FileChange* other) {
  const std::optional<FileState>& state = change != nullptr ? change->after : other->before;
  if (!state || !state->content || !state->content->stored) return std::nullopt;
  return StreamContent{{*state->content}};
}

class Comparer {
 public:
  Comparer(Store& store, const Action& recorded, const Action& replayed)
      : store_(store), recorded_(recorded), replayed_(replayed), cut_off_(was_cut_off(recorded)) {}

  Comparison of_recording() {
    compare_requests();
    compare_stream(Subject::output, recorded_.output, replayed_.output, cut_off_);
    compare_stream(Subject::error, recorded_.error, replayed_.error, cut_off_);
    compare_status();
    compare_stream(Subject::late_output, recorded_.late_output, replayed_.late_output, true);
    compare_stream(Subject::late_error, recorded_.late_error, replayed_.late_error, true);
    compare_files();
    return std::move(result_);
  }

  Comparison of_errand() {
    result_.unchecked.emplace_back("its output, which is in the agent's own words");
    compare_status();
    compare_files();
    return std::move(result_);
  }

  Comparison of_transcript(Source source) {
    if (std::ranges::count(recorded_.gaps, "missing-output", &event::Gap::kind) > 0) {
      result_.unchecked.emplace_back("its output, which the transcript does not have in full");
    } else if (source == Source::transcript || !is_same_when_tidied()) {
      if (source == Source::tool_report) {
        result_.unchecked.emplace_back("its output, which is in the tool's own words");
      } else {
        compare_stream(Subject::output, recorded_.output, replayed_.output, cut_off_);
      }
    }
    const auto has_failed = [](const Action& action) { return action.end && action.end->exit_code.value_or(0) != 0; };
    if (source != Source::tool_report || !has_failed(recorded_) || !has_failed(replayed_)) compare_status();
    return std::move(result_);
  }

 private:
  bool is_same_when_tidied() const {
    constexpr uint64_t largest = uint64_t{16} << 20;
    const auto tidied = [&](const Action& action) {
      return tools::replace_every(tools::without_outer_space(action.output.read(store_)), "\r\n", "\n");
    };
    return std::max(recorded_.output.size(), replayed_.output.size()) <= largest &&
           tidied(recorded_) == tidied(replayed_);
  }

  /// A replay of a replay is refused the same things again.
  void compare_requests() {
    const std::vector<std::string>& refusals = replayed_.refusals;
    if (refusals.size() <= recorded_.refusals.size()) return;
    const std::string others = refusals.size() > 1 ? fmt::format(" (and {} more)", refusals.size() - 1) : "";
    result_.differences.push_back({.subject = Subject::request,
                                   .summary = fmt::format("not recorded, so refused: {}{}", refusals.front(), others)});
  }

  void compare_status() {
    if (cut_off_) {
      result_.unchecked.emplace_back("its status, since it was cut off");
    } else if (recorded_.end->ending == event::Ending::exited && !recorded_.end->exit_code) {
      result_.unchecked.emplace_back("its status, which was not recorded");
    } else if (describe(recorded_.end) != describe(replayed_.end)) {
      result_.differences.push_back({.summary = contrast(describe(recorded_.end), describe(replayed_.end))});
    }
  }

  /// An `open_ended` stream stopped at an arbitrary moment, so either version may go on further than the other.
  void compare_stream(Subject subject, const StreamContent& recorded, const StreamContent& replayed, bool open_ended) {
    const uint64_t alike = common_prefix(store_, recorded, replayed);
    if (alike == recorded.size() && alike == replayed.size()) return;
    if (open_ended && alike == std::min(recorded.size(), replayed.size())) {
      result_.unchecked.push_back(
          fmt::format("its {} after {} bytes, where one of the runs stopped it", name_of(subject), alike));
      return;
    }
    const std::string sizes = contrast(fmt::format("{} bytes", recorded.size()), std::to_string(replayed.size()));
    result_.differences.push_back({.subject = subject,
                                   .summary = fmt::format("{}, differing from byte {}", sizes, alike + 1),
                                   .bytes = {{recorded, replayed, alike}}});
  }

  void compare_files() {
    std::map<std::string_view, std::pair<const FileChange*, const FileChange*>> paths;
    for (const FileChange& change : recorded_.changes) {
      if (change.kind != ChangeKind::touched) paths[change.path].first = &change;
    }
    for (const FileChange& change : replayed_.changes) {
      if (change.kind != ChangeKind::touched) paths[change.path].second = &change;
    }
    for (const auto& [path, changes] : paths) compare_file(std::string(path), changes.first, changes.second);
  }

  void compare_file(const std::string& path, const FileChange* recorded, const FileChange* replayed) {
    std::string summary;
    if (describe(recorded) != describe(replayed)) {
      summary = contrast(describe(recorded), describe(replayed));
    } else if (recorded->after) {
      summary = compare_states(path, *recorded->after, *replayed->after);
    }
    if (summary.empty()) return;
    if (cut_off_) {
      result_.unchecked.push_back(fmt::format("{}, which it may have been changing when it was cut off", path));
      return;
    }
    Difference difference{.subject = Subject::file, .path = path, .summary = std::move(summary)};
    const std::optional<StreamContent> before = bytes_after(recorded, replayed);
    const std::optional<StreamContent> after = bytes_after(replayed, recorded);
    if (before && after && before->pieces != after->pieces) difference.bytes = {*before, *after};
    result_.differences.push_back(std::move(difference));
  }

  /// Empty if no difference is known.
  std::string compare_states(const std::string& path, const FileState& recorded, const FileState& replayed) {
    if (recorded.kind != replayed.kind) return contrast(describe(recorded.kind), describe(replayed.kind));
    if (recorded.target != replayed.target) return contrast("a link to " + recorded.target, "to " + replayed.target);
    if (recorded.kind == FileKind::regular) {
      const bool hashed = recorded.content && replayed.content;
      if (hashed ? recorded.content->digest != replayed.content->digest : recorded.size != replayed.size) {
        return "other content: " + contrast(fmt::format("{} bytes", recorded.size), std::to_string(replayed.size));
      }
      if (!hashed) result_.unchecked.push_back(fmt::format("the content of {}, which could not be read", path));
    }
    if (recorded.mode == replayed.mode) return {};
    return contrast(fmt::format("mode {:o}", recorded.mode), fmt::format("mode {:o}", replayed.mode));
  }

  Store& store_;
  const Action& recorded_;
  const Action& replayed_;
  bool cut_off_;
  Comparison result_;
};

std::string excerpt(Store& store, const StreamContent& stream, uint64_t from, size_t length) {
  std::string bytes;
  stream.read(store, [&](std::string_view piece) {
    const size_t passed = std::min<uint64_t>(from, piece.size());
    from -= passed;
    bytes += piece.substr(passed, length - bytes.size());
  });
  return bytes;
}

}  // namespace

std::string_view name_of(Subject subject) {
  constexpr std::array names{"status", "stdout", "stderr", "late_stdout", "late_stderr", "file", "request"};
  return names.at(static_cast<size_t>(subject));
}

Comparison compare(Store& store, const Action& recorded, const Action& replayed, Source source) {
  Comparer comparer(store, recorded, replayed);
  if (source == Source::errand) return comparer.of_errand();
  return source == Source::recording ? comparer.of_recording() : comparer.of_transcript(source);
}

std::string diff_of(Store& store, const Difference& difference) {
  constexpr size_t window = size_t{4} << 20;
  if (!difference.bytes) return {};
  const auto& [recorded, replayed, alike] = *difference.bytes;
  const uint64_t from = alike < window / 2 ? 0 : alike - window / 4;
  const std::string before = excerpt(store, recorded, from, window);
  const std::string after = excerpt(store, replayed, from, window);
  return is_binary(before) || is_binary(after) ? std::string() : text_diff(before, after);
}

}  // namespace backtrail::replay
