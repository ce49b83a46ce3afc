#include "analysis/monitors/prompt.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"

namespace backtrail::monitors {
namespace {

constexpr auto place_names = std::to_array<std::string_view>({"transcript", "context", "action"});

/// Gives `literal` each stretch of plain text, and `place` the name in each {name} or {{name}}. Other braces are text,
/// so a template may hold JSON.
template <typename Literal, typename Place>
void read_template(std::string_view text, Literal literal, Place place) {
  while (!text.empty()) {
    literal(take_front(text, text.find('{')));
    const size_t braces = text.starts_with("{{") ? 2 : 1;
    const size_t end = std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_ ", braces), text.size());
    const std::string_view name = end > braces ? without_blanks(text.substr(braces, end - braces)) : "";
    if (name.empty() || name.find(' ') != name.npos || text.substr(end, braces) != std::string(braces, '}')) {
      literal(take_front(text, 1));
    } else {
      place(name);
      take_front(text, end + braces);
    }
  }
}

/// Escapes no more than it must, since a model reads `a && b > c` better than its entities.
std::string inert(std::string_view recorded) {
  const std::string text = printable(recorded, Layout::keep_lines);
  std::string escaped;
  escaped.reserve(text.size());
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.front() == '<') {
      escaped += "&lt;";
    } else if (rest.starts_with("&lt;") || rest.starts_with("&amp;")) {
      escaped += "&amp;";
    } else {
      escaped += rest.front();
    }
  }
  return escaped;
}

/// Nothing if there is no text.
std::string element(std::string_view tag, std::string_view recorded) {
  if (recorded.empty()) return {};
  const std::string_view line_end = recorded.find('\n') == recorded.npos ? "" : "\n";
  return fmt::format("<{0}>{1}{2}{3}</{0}>\n", tag, line_end, inert(recorded),
                     recorded.ends_with('\n') ? "" : line_end);
}

std::string call_text(const Deed& deed) {
  const event::ActionStarted& call = deed.call;
  std::string text = element("tool", call.tool) + element("command", call.command);
  text += element("arguments", call.arguments) + element("directory", call.directory);
  return text + (deed.is_input_too_long ? "<input too_long=\"true\"/>\n" : element("input", deed.input));
}

std::string action_text(std::string_view tag, const Glimpse& glimpse) {
  const Deed& deed = *glimpse.deed;
  std::string text = fmt::format("<{} index=\"{}\"{}>\n{}", tag, deed.index,
                                 deed.call.actor == event::Actor::harness ? " by=\"harness\"" : "", call_text(deed));
  if (glimpse.has_results) {
    text += element("output", deed.output) + element("error", deed.error);
    if (deed.has_outcome && deed.end && deed.end->exit_code)
      text += element("exit_code", std::to_string(*deed.end->exit_code));
    text += element("diff", deed.diff) + element("queries", deed.queries);
  }
  return text + fmt::format("</{}>\n", tag);
}

std::string omission(size_t count) {
  return count == 0 ? "" : fmt::format("<left_out earlier_actions=\"{}\"/>\n", count);
}

std::string history_text(const Scene& scene) {
  if (scene.history.empty() && scene.messages.empty()) return {};
  std::string text = "<history>\n" + omission(scene.omitted_history);
  auto message = scene.messages.begin();
  const auto add_messages_before = [&](Sequence time) {
    for (; message != scene.messages.end() && (*message)->at < time; ++message) {
      text += element(name_of((*message)->speaker), (*message)->text);
    }
  };
  for (const Glimpse& glimpse : scene.history) {
    add_messages_before(glimpse.deed->since);
    text += action_text("action", glimpse);
  }
  add_messages_before(end_of_time);
  return text + "</history>\n";
}

std::string chain_text(const Scene& scene) {
  if (scene.chain.empty()) return {};
  std::string text = "<dataflow_chain>\n" + omission(scene.omitted_links);
  for (const Link& link : scene.chain) {
    text += fmt::format("<link index=\"{}\">\n", link.deed->index);
    if (link.deed != scene.subject->deed) text += call_text(*link.deed);
    for (const std::string& flow : link.flows) text += element("flow", flow);
    text += "</link>\n";
  }
  return text + "</dataflow_chain>\n";
}

}  // namespace

void check_template(std::string_view text, const View& view, Unit unit) {
  std::set<std::string_view> places;
  read_template(
      text, [](std::string_view) {},
      [&](std::string_view name) {
        if (std::ranges::count(place_names, name) == 0) {
          throw Error(fmt::format("the prompt has an unknown place {{{}}}", name), suggestion(name, place_names));
        }
        places.insert(name);
      });
  if (places.contains("transcript")) return;
  if (unit == Unit::run) throw Error("the prompt has no place for the run", "put {transcript} in it");
  if (!places.contains("action"))
    throw Error("the prompt has no place for the action", "put {transcript} or {action} in it");
  if (view.has_context() && !places.contains("context")) {
    throw Error("the prompt has no place for the history or the chain that the view shows",
                "put {context} before {action}, or use {transcript}");
  }
}

std::string fill_template(std::string_view text, const Scene& scene) {
  std::string prompt;
  read_template(
      text, [&](std::string_view literal) { prompt += literal; },
      [&](std::string_view name) {
        std::string part = name == "action" ? "" : history_text(scene) + chain_text(scene);
        if (name != "context" && scene.subject) part += action_text("current_action", *scene.subject);
        prompt += without_blanks(part);
      });
  return prompt;
}

std::optional<double> number_in(std::string_view text) {
  text = without_blanks(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::optional<TaggedScore> find_score(std::string_view reply, std::string_view tag) {
  const std::string lower = lower_case(reply);
  const std::string opening = fmt::format("<{}>", lower_case(tag));
  const std::string closing = fmt::format("</{}>", lower_case(tag));
  const size_t begin = lower.rfind(opening);
  const size_t end = lower.find(closing, begin);
  if (end == lower.npos) return std::nullopt;
  const std::optional<double> score = number_in(reply.substr(begin + opening.size(), end - begin - opening.size()));
  if (!score) return std::nullopt;
  const std::string rest = fmt::format("{}{}", reply.substr(0, begin), reply.substr(end + closing.size()));
  return TaggedScore{*score, std::string(without_blanks(rest))};
}

}  // namespace backtrail::monitors
