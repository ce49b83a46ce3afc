#include "cli/mcp/message.h"

#include <algorithm>

#include "cli/terminal.h"

namespace backtrail::mcp {

bool is_session_revision(std::string_view revision) { return std::ranges::count(session_revisions, revision) > 0; }

Message::Message(std::string text) : text_(std::move(text)) {
  text_.erase(0, text_.size() - without_byte_order_mark(text_).size());
  if (const std::optional<size_t> fault = find_json_fault(text_)) {
    throw Refusal({}, ErrorCode::not_json,
                  *fault == text_.size() ? "the message is not JSON: it is cut short"
                                         : fmt::format("the message is not JSON from byte {} on", *fault + 1));
  }
  if (json().is_array()) {
    const auto is_object = [](RawJson item) { return item.is_object(); };
    const std::vector<RawJson> items = json().items();
    if (items.size() > largest_batch) {
      throw Refusal({}, ErrorCode::invalid_request, fmt::format("a batch can hold at most {} messages", largest_batch));
    }
    if (std::ranges::all_of(items, is_object) && !parts().empty()) return;
    throw Refusal({}, ErrorCode::invalid_request, "a batch must hold one or more messages, and nothing else");
  }
  RawJson id;
  RawJson method;
  bool has_outcome = false;
  for (const auto& [name, value] : json().members()) {
    if (name == "id") id = value;
    if (name == "method") method = value;
    has_outcome = has_outcome || name == "result" || name == "error";
  }
  id_ = id.key();
  method_ = method.text();
  kind_ = method_.empty() ? Kind::response : id.bytes().empty() ? Kind::notification : Kind::request;
  if (kind_ == Kind::response && !has_outcome) {
    throw Refusal(id_, ErrorCode::invalid_request, "the message has no method, and neither a result nor an error");
  }
  if (kind_ == Kind::request && id_.empty()) {
    throw Refusal({}, ErrorCode::invalid_request, "a request's id must be a string or a number");
  }
}

Message Message::answer(std::string_view id, std::string_view result) {
  return Message(fmt::format(R"({{"jsonrpc":"2.0","id":{},"result":{}}})", id, result));
}

Message Message::error(std::string_view id, ErrorCode code, std::string_view cause, std::string_view data) {
  return Message(fmt::format(R"({{"jsonrpc":"2.0",{}"error":{{"code":{},"message":{}{}{}}}}})",
                             id.empty() ? "" : fmt::format(R"("id":{},)", id), static_cast<int>(code),
                             json_string(fmt::format("backtrail: {}", cause)), data.empty() ? "" : R"(,"data":)",
                             data));
}

Message Message::cancellation(std::string_view id, std::string_view reason) {
  return Message(
      fmt::format(R"({{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{},"reason":{}}}}})",
                  id, json_string(reason)));
}

std::string Message::on_one_line() const {
  std::string line = text_;
  std::ranges::replace_if(line, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  return line;
}

RawJson Message::meta(std::string_view name) const {
  return params()["_meta"][fmt::format("io.modelcontextprotocol/{}", name)];
}

RawJson Message::cancelled_id() const {
  return kind_ == Kind::notification && method_ == "notifications/cancelled" ? params()["requestId"] : RawJson();
}

std::vector<Message> Message::parts() const {
  if (kind_ != Kind::batch) return {*this};
  std::vector<Message> parts;
  for (const RawJson item : json().items()) parts.emplace_back(std::string(item.bytes()));
  return parts;
}

Message Message::with(RawJson value, std::string_view replacement) const {
  Message changed(std::string(text_).replace(value.bytes().data() - text_.data(), value.bytes().size(), replacement));
  changed.mirrored = mirrored;
  return changed;
}

void require_stateless_fields(const Message& request) {
  if (request.meta("protocolVersion").is_string() && request.meta("clientCapabilities").is_object()) return;
  throw Refusal(request.id(), ErrorCode::invalid_parameters,
                "params._meta needs io.modelcontextprotocol/protocolVersion and "
                "io.modelcontextprotocol/clientCapabilities, unless the client began with `initialize`");
}

std::string supported_revisions() {
  std::string list = json_string(stateless_revision);
  for (const std::string_view revision : session_revisions) list += ',' + json_string(revision);
  return '[' + list + ']';
}

Refusal unsupported_revision(std::string_view id, std::string_view revision) {
  return {id, ErrorCode::unsupported_revision, fmt::format("protocol version {} is not supported", revision),
          fmt::format(R"({{"supported":{},"requested":{}}})", supported_revisions(), json_string(revision))};
}

std::string too_large(std::string_view whose) {
  return fmt::format("{} message is larger than the limit of {}", whose, format_size(largest_message));
}

}  // namespace backtrail::mcp
