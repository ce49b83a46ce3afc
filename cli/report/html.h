// The frame of the page, around blocks of data that a browser never takes for markup or code.
#pragma once

#include <string_view>

#include "base/fd.h"
#include "cli/json.h"

namespace backtrail::reporting {

class HtmlWriter {
 public:
  /// Writes all that comes before the data. `sink` must outlive this.
  explicit HtmlWriter(const ByteSink& sink);

  void add_block(std::string_view id, const Json& data);
  void finish();

 private:
  /// Writes page.html up to its next mark, which must be `mark`, and then `text`.
  void replace(std::string_view mark, std::string_view text);

  const ByteSink& sink_;
  std::string_view rest_;
};

}  // namespace backtrail::reporting
