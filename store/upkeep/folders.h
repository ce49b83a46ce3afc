// What a store keeps outside its database: the working folders of runs, and unpacked images.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"

namespace backtrail {

/// The bytes that a file or a tree takes on its disk, as `du` counts them. What cannot be seen counts as nothing.
uint64_t disk_usage(const std::string& path);

/// The folders in `sessions`, at a moment that lasts as long as this object: no run can begin meanwhile.
class SessionFreeze {
 public:
  explicit SessionFreeze(const std::string& store);

  /// A run can end at any time.
  bool is_still_live(const std::string& run) const;

  /// The ids of the runs that have a recorder, or are about to.
  std::vector<std::string> live;
  /// The paths of the folders whose recorder has died.
  std::vector<std::string> dead;

 private:
  Fd sessions_;  ///< Locked as `make_session_directory` locks it. Empty in a read-only store that lacks it.
};

struct StoredImage {
  std::string id;  ///< sha256:HEX.
  std::string path;
};

std::vector<StoredImage> list_images(const std::string& store);

/// The turn to change the store's images, if nobody is unpacking one.
class ImageTurn {
 public:
  explicit ImageTurn(const std::string& store);

  /// Takes an image out of use in one step. Does nothing without the turn.
  void set_aside(const StoredImage& image) const;
  /// Deletes what was set aside, at any time, and what an interrupted unpacking left. Does nothing without the turn.
  void clear_away() const;

 private:
  std::string path_;
  Fd images_;
};

}  // namespace backtrail
