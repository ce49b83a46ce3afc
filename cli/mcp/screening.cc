#include "cli/mcp/screening.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace backtrail::mcp {
namespace {

using recorder::TextKind;

std::string text_block(std::string_view text) {
  return fmt::format(R"({{"type":"text","text":{}}})", json_string(without_blanks(text)));
}

/// The spelling of a value whose strings have been through the policy, or nothing if one is refused. It goes by the
/// bytes and not by recursion, since a server chooses how deeply its values nest.
std::optional<std::string> with_strings_screened(RawJson value, const std::vector<const char*>& results,
                                                 recorder::AssignedAction& action) {
  std::string spelling;
  for (std::string_view rest = value.bytes(); !rest.empty();) {
    spelling += take_front(rest, rest.find('"'));
    if (rest.empty()) break;
    size_t end = 1;
    while (rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
    const std::string_view literal = take_front(rest, end + 1);
    const size_t next = rest.find_first_not_of(" \t\r\n");
    if (next != rest.npos && rest[next] == ':') {
      spelling += literal;
      continue;
    }
    const std::string text = RawJson(literal).string().value_or(std::string(literal.substr(1, end - 1)));
    const bool is_result = std::ranges::count(results, literal.data()) > 0;
    const recorder::Verdict verdict = action.screen(is_result ? TextKind::result : TextKind::detail, text);
    if (verdict.is_refused) return std::nullopt;
    spelling += verdict.text == text ? std::string(literal) : json_string(verdict.text);
  }
  return spelling;
}

}  // namespace

Message blocked_answer(std::string_view id, const recorder::AssignedAction& action) {
  return Message::answer(
      id, fmt::format(R"({{"content":[{}],"isError":true,"resultType":"complete"}})", text_block(action.notes())));
}

Message screened(const Message& response, recorder::AssignedAction& action, bool screens_texts) {
  const RawJson error = response.json()["error"];
  const RawJson outcome = error ? error : response.json()["result"];
  std::vector<const char*> results;
  if (!error && !outcome["isError"].boolean().value_or(false)) {
    for (const RawJson block : outcome["content"].items()) results.push_back(block["text"].bytes().data());
  }
  const std::optional<std::string> spelling =
      screens_texts ? with_strings_screened(outcome, results, action) : std::string(outcome.bytes());
  if (!spelling) return blocked_answer(response.json()["id"].bytes(), action);
  action.screen(TextKind::detail, "");  // The notes that are on their way come before its reply.
  Message passed = *spelling == outcome.bytes() ? response : response.with(outcome, *spelling);
  const RawJson content = passed.json()["result"]["content"];
  if (action.notes().empty() || !content.is_array()) return passed;
  const std::string_view open = content.bytes().substr(0, content.bytes().size() - 1);
  return passed.with(content,
                     fmt::format("{}{}{}]", open, content.items().empty() ? "" : ",", text_block(action.notes())));
}

}  // namespace backtrail::mcp
