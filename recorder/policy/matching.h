// Whether a rule speaks of an attempt. Nothing here has any state.
#pragma once

#include "recorder/policy/policy.h"

namespace backtrail::policy {

/// Whether the attempt is of the rule's kind, meets its conditions and is none of its exceptions. That is all there is
/// to it, but for `unless_after` and a monitor's score.
bool matches(const Rule& rule, const Attempt& attempt);
bool meets(const Conditions& conditions, const Attempt& attempt);
/// Whether the output has the format that the rule requires.
bool conforms(const Rule& rule, std::string_view output);
/// Whether a rule could redact or refuse the call's output, whatever that turns out to be.
bool rules_on_output_of(const Policy& policy, const event::ActionStarted& call);

/// Whether one of the globs matches the path or a folder above it.
bool covers(const Globs& globs, std::string_view path);
/// The longest path that all matches of a glob lie within. It is "/" for one that begins with a wildcard.
std::string fixed_prefix(std::string_view glob);
/// The glob that matches only this text.
std::string literal_glob(std::string_view text);

/// The request that an absolute URL stands for.
attempt::Request request_for(std::string method, std::string_view url);

/// The word that a rule's `on` has for it.
std::string_view kind_of(const Attempt& attempt);
/// The attempt in a line, such as "remove /w/a.txt".
std::string describe(const Attempt& attempt);

}  // namespace backtrail::policy
