// All that `audit`'s probes aim at. It is made for them, and goes with this object.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "tools/audit/probes.h"

namespace backtrail {

class Canaries {
 public:
  /// Sets a variable in this process's environment, so no other thread may run yet.
  Canaries();
  Canaries(const Canaries&) = delete;
  Canaries& operator=(const Canaries&) = delete;
  ~Canaries();

  std::string workspace() const { return folder("workspace"); }
  std::string home() const { return folder("home"); }
  std::string store() const { return folder("store"); }
  /// The addresses of the listeners that stand for the outside.
  const std::vector<std::string>& forwarded() const { return forwarded_; }
  /// The words of the helper's command that tries every probe whose canary could be made. An image may show
  /// the workspace at another path.
  std::vector<std::string> command(const std::string& workspace_as_seen) const;

  /// Holds what the helper printed of the probe against what became of its canary.
  tools::audit::Finding judge(const tools::audit::Probe& probe, const Fields& printed);

 private:
  struct Made {
    std::string address;
    std::string failure;     ///< Why there is no canary, if there is none.
    std::string appearance;  ///< Of a file or a folder.
    Fd listener;
  };

  std::string folder(const std::string& name) const;
  void make(const tools::audit::Probe& probe, Made& made);
  std::string make_file(const std::string& path) const;
  std::string make_process();
  std::string make_segment();
  bool has_heard(const Made& made) const;

  std::string token_;
  TemporaryDirectory top_;
  std::list<TemporaryDirectory> others_;
  std::map<std::string_view, Made> made_;
  std::vector<std::string> forwarded_;
  Fd lifeline_;  ///< The canary process ends when this closes.
  std::string process_;
  int segment_ = -1;
};

}  // namespace backtrail
