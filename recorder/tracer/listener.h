// The receiving end of a seccomp filter; see seccomp_unotify(2).
#pragma once

#include <linux/seccomp.h>

#include <cstdint>
#include <optional>

#include "base/fd.h"

namespace backtrail::recorder {

class Listener {
 public:
  explicit Listener(Fd fd);

  int fd() const { return fd_.get(); }

  bool has_call() const;
  /// Call only when the descriptor is readable. Empty if a signal took the call back in the meantime.
  std::optional<seccomp_notif> receive() const;
  /// Whether the thread still waits, and its id therefore still means that thread.
  bool is_waiting(uint64_t id) const;
  // An answer to a thread that has since been killed is lost, which does no harm.
  void let_run(uint64_t id) const;
  void answer(uint64_t id, int64_t result) const;
  /// Answers with a new descriptor of the thread's for the same open file as ours.
  void give(uint64_t id, int file, uint32_t flags) const;
  /// Makes the waiting thread's descriptor `number` lead to the same open file as ours.
  void replace(uint64_t id, int number, int file) const;

 private:
  Fd fd_;
};

}  // namespace backtrail::recorder
