// Writing the redacted copy of one run after another.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/redaction/masking.h"
#include "store/store.h"

namespace backtrail::redaction {

struct CopiedFile {
  Content content;
  Outcome outcome;
  bool is_database = false;
};

/// What the copies of several runs share.
struct Copying {
  Store& source;
  std::string destination;  ///< A store's directory.
  SecretSet& secrets;
  const std::unordered_map<Digest, Content>& stored;  ///< All that the runs have the bytes of.
  std::map<std::string, std::string> ids;             ///< Of the copies, by those of their originals.

  // What has been worked out before.
  std::unordered_map<Digest, CopiedFile> files;
  std::map<std::pair<TextKind, std::string>, std::pair<std::string, Outcome>> texts;
  std::map<std::string, std::string> authorities;
};

/// `events` are those of a run or a note. They keep their numbers, times and authors, and gaps that list what was
/// masked or withheld are added at the end. Returns once the copy is durable.
void copy_run(Copying& copying, const std::string& id, std::vector<Event> events);

}  // namespace backtrail::redaction
