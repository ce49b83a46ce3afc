#include "cli/policy/rulings.h"

#include "base/text.h"
#include "cli/record_json.h"
#include "cli/record_text.h"
#include "cli/terminal.h"
#include "recorder/policy/arbiter.h"

namespace backtrail {

void Rulings::apply(const Event& event) {
  const ActionIndex action = event.author.action;
  if (event.as<event::ActionStarted>() != nullptr) next_ = action + 1;
  if (const auto* decided = event.as<event::Decided>())
    (action == 0 ? outside_[next_] : by_action_[action]).push_back(*decided);
}

std::string describe_ruling(const event::Decided& decided, size_t width) {
  const auto cut = [&](std::string_view text) { return width == 0 ? printable(text) : abbreviated(text, width); };
  std::string details = "rule " + printable(decided.rule);
  if (decided.ruling == event::Ruling::held && !decided.ticket.empty())
    details += ", ticket " + printable(decided.ticket);
  if (!decided.approver.empty()) details += ", by " + printable(decided.approver);
  if (decided.waited > 0) details += ", " + format_duration(decided.waited);
  if (!decided.reason.empty()) details += ": " + cut(decided.reason);
  return fmt::format(
      "{}{}  {}",
      styled(policy::is_refusal(decided.ruling) ? Style::red : Style::yellow, line_label(name_of(decided.ruling))),
      cut(decided.subject), styled(Style::dim, '(' + details + ')'));
}

std::vector<std::string> describe_rulings(const Rulings::List& rulings, size_t width) {
  std::vector<std::string> lines;
  for (const event::Decided& decided : rulings) {
    const bool is_routine = decided.ruling == event::Ruling::allowed && decided.ticket.empty();
    if (width == 0 || !is_routine) lines.push_back(describe_ruling(decided, width));
  }
  return lines;
}

Json rulings_json(const Rulings::List& rulings) { return Json::array(rulings, fields_of); }

}  // namespace backtrail
