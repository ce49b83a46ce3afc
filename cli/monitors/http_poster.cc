#include "cli/monitors/http_poster.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "analysis/monitors/prompt.h"
#include "base/error.h"
#include "base/text.h"

namespace backtrail {
namespace {

struct Transfer {
  HttpPoster::Result result;
  size_t longest_body = 0;
};

size_t take_body(char* bytes, size_t /*one*/, size_t size, void* state) {
  auto& [result, longest] = *static_cast<Transfer*>(state);
  result.is_too_long = result.body.size() + size > longest;
  result.body.append(bytes, size);
  return result.is_too_long ? 0 : size;
}

size_t take_header(char* bytes, size_t /*one*/, size_t size, void* state) {
  std::string_view line(bytes, size);
  const std::string name = lower_case(take_front(line, line.find(':')));
  if (!line.empty()) static_cast<Transfer*>(state)->result.headers[name] = without_blanks(line.substr(1));
  return size;
}

bool is_on_this_host(std::string_view url) {
  take_front(url, url.find("://") + 3);
  const std::string_view host = url.substr(0, url.find_first_of(url.starts_with('[') ? "]" : ":/"));
  return host == "localhost" || host == "127.0.0.1" || host == "[::1";
}

}  // namespace

HttpPoster::HttpPoster(const std::string& url, const std::vector<std::string>& headers, Nanoseconds timeout,
                       size_t longest_body)
    : longest_body_(longest_body), handle_(::curl_easy_init(), ::curl_easy_cleanup) {
  if (!handle_) throw Error("cannot set up libcurl");
  curl_slist* list = ::curl_slist_append(nullptr, "Expect:");
  for (const std::string& header : headers) list = ::curl_slist_append(list, header.c_str());
  header_list_.reset(list, ::curl_slist_free_all);
  CURL* curl = handle_.get();
  ::curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  ::curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
  ::curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  ::curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
  ::curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(timeout / (one_second / 1000)));
  ::curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
  ::curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
  if (is_on_this_host(url)) ::curl_easy_setopt(curl, CURLOPT_PROXY, "");
  if (const char* authorities = std::getenv("SSL_CERT_FILE")) ::curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
}

HttpPoster::Result HttpPoster::post(const std::string& body) {
  Transfer transfer{.longest_body = longest_body_};
  std::array<char, CURL_ERROR_SIZE> trouble{};
  CURL* curl = handle_.get();
  ::curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
  ::curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  ::curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  ::curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  ::curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, trouble.data());
  const CURLcode code = ::curl_easy_perform(curl);
  ::curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (code == CURLE_OK) {
    ::curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.result.status);
  } else {
    transfer.result.trouble = trouble.front() != '\0' ? trouble.data() : ::curl_easy_strerror(code);
    transfer.result.is_lasting =
        code == CURLE_URL_MALFORMAT || code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  }
  return std::move(transfer.result);
}

Nanoseconds delay_in_header(const std::string& value) {
  constexpr double one_day = 86400;
  std::optional<double> seconds = monitors::number_in(value);
  if (const time_t date = seconds ? -1 : ::curl_getdate(value.c_str(), nullptr); date >= 0) {
    seconds = std::max(0.0, static_cast<double>(date) - in_seconds(now()));
  }
  return static_cast<Nanoseconds>(std::clamp(seconds.value_or(-1), -1.0, one_day) * one_second);
}

}  // namespace backtrail
