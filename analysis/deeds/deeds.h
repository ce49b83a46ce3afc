// What a statement says to do, and to which tables, as a policy's rules name it. The catalog plays no part.
#pragma once

#include <string>
#include <vector>

#include "store/event.h"

namespace backtrail::lineage {

struct Deed {
  std::string kind;                 ///< A statement's first word in lower case, or "unknown".
  std::vector<std::string> tables;  ///< Without their schemas, or else keys. "*" stands for any.
  std::string text;                 ///< Of the statement that it is part of.
};

/// One statement can do several things, as `INSERT ... SELECT` does. A query that `is_cut` is unknown.
std::vector<Deed> deeds_of(const event::Query& query);

}  // namespace backtrail::lineage
