#include "cli/mcp/http/mirror.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace backtrail::mcp {
namespace {

constexpr std::string_view base64_opening = "=?base64?";
constexpr std::string_view base64_closing = "?=";

bool looks_encoded(std::string_view value) {
  return value.starts_with(base64_opening) && value.substr(base64_opening.size()).ends_with(base64_closing);
}

std::string encode_header_value(const std::string& value) {
  const auto is_visible = [](char byte) { return byte >= ' ' && byte <= '~'; };
  if (std::ranges::all_of(value, is_visible) && without_blanks(value) == value && !looks_encoded(value)) return value;
  std::string digits(value.size() / 3 * 4 + 5, '\0');
  digits.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(digits.data()),
                                reinterpret_cast<const unsigned char*>(value.data()), static_cast<int>(value.size())));
  return fmt::format("{}{}{}", base64_opening, digits, base64_closing);
}

std::string decode_header_value(std::string_view value) {
  if (!looks_encoded(value)) return std::string(value);
  value.remove_prefix(base64_opening.size());
  value.remove_suffix(base64_closing.size());
  std::string plain(value.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(plain.data()),
                      reinterpret_cast<const unsigned char*>(value.data()), static_cast<int>(value.size()));
  const int padding = value.ends_with("==") ? 2 : value.ends_with('=') ? 1 : 0;  // It decodes as zeros.
  return size < padding ? std::string(value) : plain.substr(0, size - padding);
}

std::string plain_value(RawJson value) { return value.is_string() ? value.text() : std::string(value.bytes()); }

}  // namespace

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(byte) != std::string_view::npos;
  });
}

void HeaderMirror::learn(const Message& response) {
  for (const RawJson tool : response.json()["result"]["tools"].items()) {
    find_marks(tool["inputSchema"], {}, marks_[tool["name"].text()] = {});
  }
}

void HeaderMirror::find_marks(RawJson schema, const ArgumentPath& path, std::map<std::string, ArgumentPath>& marks) {
  constexpr size_t deepest = 32;
  const std::string name = schema["x-mcp-header"].text();
  if (is_header_name(name)) marks[fmt::format("{}{}", parameter_header_prefix, lower_case(name))] = path;
  if (path.size() == deepest) return;
  for (const auto& [property, inner] : schema["properties"].members()) {
    ArgumentPath longer = path;
    longer.push_back(property);
    find_marks(inner, longer, marks);
  }
}

std::map<std::string, RawJson> HeaderMirror::sources(const Message& message) const {
  const RawJson params = message.params();
  std::map<std::string, RawJson> sources{{"mcp-protocol-version", message.meta("protocolVersion")},
                                         {"mcp-method", message.json()["method"]}};
  if (message.is_request("resources/read")) sources["mcp-name"] = params["uri"];
  if (message.is_request("tools/call") || message.is_request("prompts/get")) sources["mcp-name"] = params["name"];
  if (const auto tool = marks_.find(params["name"].text()); tool != marks_.end() && message.is_request("tools/call")) {
    for (const auto& [header, path] : tool->second) {
      RawJson& value = sources[header] = params["arguments"];
      for (const std::string& step : path) value = value[step];
    }
  }
  std::erase_if(sources, [](const auto& source) {
    return !source.second || source.second.is_object() || source.second.is_array();
  });
  return sources;
}

Headers HeaderMirror::headers_for(const Message& message) const {
  Headers headers = message.mirrored;
  for (const auto& [name, value] : sources(message)) headers[name] = encode_header_value(plain_value(value));
  return headers;
}

void HeaderMirror::check(const Message& request, const HttpHead& head) const {
  for (const auto& [name, value] : sources(request)) {
    if (!head.headers.contains(name)) {
      throw Refusal(request.id(), ErrorCode::header_mismatch, fmt::format("the header {} is missing", name));
    }
    const std::string given = decode_header_value(head.header(name));
    const bool is_same_number = value.number() && !find_json_fault(given) && RawJson(given).number() == value.number();
    if (given == plain_value(value) || is_same_number) continue;
    throw Refusal(request.id(), ErrorCode::header_mismatch,
                  fmt::format("the header {} says '{}', but the body says '{}'", name, given, plain_value(value)));
  }
}

}  // namespace backtrail::mcp
