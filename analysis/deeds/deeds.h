// What a statement says to do, and to which tables, as a policy's rules name it.
#pragma once

#include <string>
#include <vector>

#include "analysis/lineage/effects.h"
#include "store/event.h"

namespace backtrail::lineage {

struct Deed {
  std::string kind;                 ///< A statement's first word in lower case, or "unknown".
  std::vector<std::string> tables;  ///< Without their schemas, or else keys. "*" stands for any.
  std::string text;                 ///< Of the statement that it is part of.
};

/// One statement can do several things, as `INSERT ... SELECT` does. A query that `is_cut` is unknown.
std::vector<Deed> deeds_of(const event::Query& query);

/// Adds the changes to rows that the query's text does not show: those of views, triggers, functions and cascades.
void add_hidden_deeds(const std::vector<Effects>& steps, const std::string& text, std::vector<Deed>& deeds);

}  // namespace backtrail::lineage
