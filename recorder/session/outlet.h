// One of an action's two outputs, from the supervisor's side.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/poller.h"

namespace backtrail::recorder {

/// What is waiting in a socket or a non-blocking pipe: no bytes at its end, and nothing if it is too early to say.
std::optional<std::string> read_waiting(int fd);

class Outlet {
 public:
  Outlet() = default;
  /// Reads a pipe or a terminal of ours. `onward`, if given, is a socket or a non-blocking pipe that gets every byte
  /// too. Each end's closing is passed on to the other.
  static Outlet of_pipe(Fd reader, Fd onward = {});
  /// Reads what is added to a regular file from now on, but only when it is drained.
  static Outlet of_file(Fd file);

  /// The pipe, the terminal or the file. -1 once it is closed.
  int source() const { return source_.get(); }
  bool is_open() const { return source_ || onward_; }
  bool is_file() const { return offset_.has_value(); }

  void watch(Poller& poller, const ByteSink& sink);
  /// Takes only what is there now, since a background job could keep a pipe from ever running dry.
  void drain(const ByteSink& sink);
  /// Puts bytes of ours after all that has been drained.
  void add(std::string_view bytes, const ByteSink& sink);

 private:
  size_t read(size_t most, const ByteSink& sink);
  void drain_file(const ByteSink& sink);
  void pass_on();

  Fd source_;
  std::optional<uint64_t> offset_;
  Fd onward_;
  std::string backlog_;
};

}  // namespace backtrail::recorder
