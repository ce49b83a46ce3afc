// The kinds of field that many events have.
#pragma once

#include <capnp/list.h>
#include <capnp/schema.h>

#include <string>
#include <vector>

#include "store/format/message.h"

namespace backtrail {

[[noreturn]] inline void refuse_unknown(std::string_view what, unsigned number) {
  throw Error(fmt::format("an event has {} {}, which this backtrail does not know", what, number),
              "a newer backtrail may have recorded it: upgrade");
}

/// Each enumeration lists its values in the same order in C++ and in the schema.
template <typename Plain, typename Stored>
Plain read_enum(Stored stored) {
  static const unsigned known = capnp::Schema::from<Stored>().getEnumerants().size();
  if (static_cast<unsigned>(stored) >= known) refuse_unknown("the value", static_cast<unsigned>(stored));
  return static_cast<Plain>(stored);
}

inline void write(capnp::List<capnp::Data>::Builder out, const std::vector<std::string>& strings) {
  for (unsigned index = 0; index < strings.size(); ++index) out.set(index, as_data(strings[index]));
}

inline std::vector<std::string> read(capnp::List<capnp::Data>::Reader in) {
  std::vector<std::string> strings;
  strings.reserve(in.size());
  for (const capnp::Data::Reader data : in) strings.push_back(as_string(data));
  return strings;
}

}  // namespace backtrail
