#include "cli/report/html.h"

#include <fmt/core.h>

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"
#include "cli/report/page_text.h"

namespace backtrail::reporting {
namespace {

/// Nothing may be fetched, only the page's own script and style apply, and no string can be made into markup.
std::string security_policy() {
  return fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; base-uri 'none'; form-action 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'",
      to_base64(sha256(page_script()).raw()), to_base64(sha256(page_style()).raw()));
}

/// These characters occur only within JSON's strings, where an escape means the same.
std::string without_markup(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (const char byte : json) {
    if (byte == '<' || byte == '>' || byte == '&') {
      (text += "\\u00") += to_hex({&byte, 1});
    } else {
      text += byte;
    }
  }
  return text;
}

}  // namespace

HtmlWriter::HtmlWriter(const ByteSink& sink) : sink_(sink), rest_(page_html()) {
  replace("{{policy}}", security_policy());
  replace("{{style}}", page_style());
  replace("{{data}}", "");
}

void HtmlWriter::add_block(std::string_view id, const Json& data) {
  sink_(fmt::format("<script type=\"application/json\" id=\"{}\">{}</script>\n", id, without_markup(data.compact())));
}

void HtmlWriter::finish() {
  replace("{{script}}", page_script());
  sink_(rest_);
}

void HtmlWriter::replace(std::string_view mark, std::string_view text) {
  sink_(take_front(rest_, rest_.find(mark)));
  take_front(rest_, mark.size());
  sink_(text);
}

}  // namespace backtrail::reporting
