// The stored bytes that an undo writes back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

namespace backtrail::undo {

/// Whether the run's record may hold a mask (store/key_masks.h) where the real file held a key.
bool may_hold_masks(const RunSetting& setting);

class Contents {
 public:
  /// `store` must outlive this.
  Contents(Store& store, const RunSetting& setting);

  /// Why the store cannot give back the file that was at `path`, if it cannot.
  std::optional<std::string> obstacle_to(const std::string& path, const FileState& state);
  void read(const FileState& state, const ByteSink& sink) { store_.read_content(state.content.value(), sink); }
  /// Whether `file` is what writing the content would leave if it were cut short.
  bool is_begun_in(const Fd& file, const FileState& state);

 private:
  bool has_mask(std::string_view text) const;

  Store& store_;
  std::vector<std::string> signs_;  ///< Every mask begins with one of these.
};

}  // namespace backtrail::undo
