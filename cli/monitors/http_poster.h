// POST requests to one address, over a connection that is kept.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"

namespace backtrail {

/// For one thread. It follows no redirect, which could lead a key elsewhere, and takes the environment's proxy for any
/// host but this one.
class HttpPoster {
 public:
  struct Result {
    long status = 0;                             ///< 0 if no whole response came.
    std::map<std::string, std::string> headers;  ///< By their names in lower case.
    std::string body;
    std::string trouble;  ///< Why none came.
    bool is_too_long = false;
    bool is_lasting = false;  ///< Whether the trouble is of a kind that waiting does not mend.
  };

  /// `headers` are whole lines.
  HttpPoster(const std::string& url, const std::vector<std::string>& headers, Nanoseconds timeout, size_t longest_body);

  Result post(const std::string& body);

 private:
  size_t longest_body_;
  std::shared_ptr<void> header_list_;
  std::shared_ptr<void> handle_;
};

/// From a Retry-After header, which holds seconds or a date. Negative if it is neither.
Nanoseconds delay_in_header(const std::string& value);

}  // namespace backtrail
