#include <cstdlib>

#include "analysis/monitors/prompt.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/monitors/asker.h"
#include "cli/monitors/http_poster.h"
#include "cli/monitors/json_input.h"

namespace backtrail {
namespace {

using json_input::text_at;
using monitors::Kind;

std::string key_for(const monitors::ModelSetting& endpoint) {
  if (endpoint.key_variable.empty()) return {};
  const char* value = std::getenv(endpoint.key_variable.c_str());
  std::string key(without_blanks(value == nullptr ? "" : value));
  if (key.empty() || key != printable(key)) {
    throw Error(fmt::format("the variable {} holds no key", endpoint.key_variable),
                "set it, or leave key_variable out");
  }
  return key;
}

std::vector<std::string> headers_for(Kind kind, const std::string& key) {
  std::vector<std::string> headers{"Content-Type: application/json", "User-Agent: backtrail"};
  if (kind == Kind::anthropic) headers.emplace_back("anthropic-version: 2023-06-01");
  if (!key.empty()) headers.push_back((kind == Kind::anthropic ? "x-api-key: " : "Authorization: Bearer ") + key);
  return headers;
}

bool mentions_any(const std::string& text, std::initializer_list<std::string_view> phrases) {
  const std::string lower = lower_case(text);
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return lower.find(phrase) != lower.npos; });
}

/// Text, or a list of blocks of which some are text.
std::string text_in_content(const json_input::Value& content) {
  if (!content.is_array()) return content.is_string() ? content.get<std::string>() : "";
  std::string text;
  for (const json_input::Value& block : content) text += text_at(block, "/text");
  return text;
}

class EndpointAsker : public Asker {
 public:
  explicit EndpointAsker(const monitors::Monitor& monitor)
      : monitor_(monitor),
        key_(key_for(monitor.endpoint)),
        poster_(monitor.endpoint.url, headers_for(monitor.kind, key_), monitor.pace.timeout, longest_reply) {}

  Response ask(const std::string& input) override {
    HttpPoster::Result result = poster_.post(input);
    if (result.is_lasting) throw Error(fmt::format("cannot reach {}: {}", monitor_.endpoint.url, result.trouble));
    mask_key(result.body);
    Response response;
    if (result.status == 0) {
      response.fail(result.is_too_long ? event::Failure::overlong : event::Failure::failed,
                    result.is_too_long ? "the reply is over 4 MiB" : result.trouble);
      response.may_pass = !result.is_too_long;
      return response;
    }
    const json_input::Value body = json_input::parse(result.body);
    result.status / 100 == 2 ? read_reply(body, response) : read_refusal(result, body, response);
    response.reply = std::move(result.body);
    return response;
  }

 private:
  /// Some servers repeat a key that they refuse, and replies are stored.
  void mask_key(std::string& text) const {
    constexpr size_t shortest_key = 8;
    if (key_.size() < shortest_key) return;
    for (size_t at = 0; (at = text.find(key_, at)) != text.npos;) text.replace(at, key_.size(), "[key]");
  }

  void read_reply(const json_input::Value& body, Response& response) const {
    const bool is_anthropic = monitor_.kind == Kind::anthropic;
    for (const char* name :
         {"prompt_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"}) {
      if (is_anthropic == (name[0] != 'p'))
        response.answer.input_tokens += json_input::count_at(body, std::string("/usage/") + name);
    }
    response.answer.output_tokens =
        json_input::count_at(body, is_anthropic ? "/usage/output_tokens" : "/usage/completion_tokens");
    const std::string text =
        text_in_content(json_input::at(body, is_anthropic ? "/content" : "/choices/0/message/content"));
    const std::string stop = text_at(body, is_anthropic ? "/stop_reason" : "/choices/0/finish_reason");
    // A tag in a reply that was cut short may be one that it was only quoting.
    if (stop == "length" || stop == "max_tokens")
      return response.fail(event::Failure::overlong, "the reply was cut off at max_output_tokens");
    if (std::optional<monitors::TaggedScore> found = monitors::find_score(text, monitor_.endpoint.score_tag)) {
      return response.give(monitor_, found->score, std::move(found->reason));
    }
    if (const std::string error = text_at(body, "/error/message"); !error.empty()) {
      response.may_pass = true;
      return response.fail(event::Failure::failed, error);
    }
    response.fail(event::Failure::unparsable,
                  text.empty() ? "the reply holds no message"
                               : fmt::format("the reply has no number in <{}>", monitor_.endpoint.score_tag));
  }

  /// As the providers' own clients do: 408, 409, 429 and every 5xx pass, unless x-should-retry says otherwise.
  void read_refusal(HttpPoster::Result& result, const json_input::Value& body, Response& response) const {
    constexpr size_t longest_message = 300;
    const long status = result.status;
    const std::string message = text_at(body, "/error/message");
    const std::string cause = fmt::format(
        "HTTP {}: {}", status, without_blanks((message.empty() ? result.body : message).substr(0, longest_message)));
    const bool is_out_of_money = status == 402 || mentions_any(result.body, {"insufficient_quota", "credit_balance",
                                                                             "credit balance", "spend_limit"});
    if (status / 100 == 3 || status == 401 || status == 403 || status == 404 || status == 405 || is_out_of_money) {
      throw Error(
          fmt::format("{} answers {}", monitor_.endpoint.url, cause),
          is_out_of_money ? "the same command goes on from here" : "check the monitor's url, model and key_variable");
    }
    const bool is_overlong =
        status == 413 || (status == 400 && mentions_any(result.body, {"context_length", "context length",
                                                                      "context size", "context window", "too long"}));
    response.fail(is_overlong ? event::Failure::overlong : event::Failure::failed, cause);
    response.is_rate_limit = status == 429;
    response.may_pass = status == 408 || status == 409 || status == 429 || status >= 500;
    if (const std::string& advice = result.headers["x-should-retry"]; !advice.empty())
      response.may_pass = advice == "true";
    const Nanoseconds precise = delay_in_header(result.headers["retry-after-ms"]);
    const Nanoseconds delay = precise >= 0 ? precise / 1000 : delay_in_header(result.headers["retry-after"]);
    if (delay >= 0) response.retry_after = delay;
  }

  const monitors::Monitor& monitor_;
  std::string key_;
  HttpPoster poster_;
};

}  // namespace

std::string endpoint_input(const monitors::Monitor& monitor, const monitors::Scene& scene) {
  const monitors::ModelSetting& endpoint = monitor.endpoint;
  json_input::Value body = json_input::parse(endpoint.options);
  json_input::Value& messages = body["messages"] = json_input::Value::array();
  if (!endpoint.system.empty() && monitor.kind == Kind::openai)
    messages.push_back({{"role", "system"}, {"content", endpoint.system}});
  messages.push_back({{"role", "user"}, {"content", monitors::fill_template(endpoint.prompt, scene)}});
  if (!endpoint.system.empty() && monitor.kind == Kind::anthropic) body["system"] = endpoint.system;
  body["model"] = endpoint.model;
  if (!body.contains("max_completion_tokens")) body["max_tokens"] = endpoint.max_output_tokens;
  return body.dump(-1, ' ', false, json_input::Value::error_handler_t::replace);
}

std::unique_ptr<Asker> make_endpoint_asker(const monitors::Monitor& monitor) {
  return std::make_unique<EndpointAsker>(monitor);
}

std::string readable_input(const std::string& input) {
  const json_input::Value body = json_input::parse(input);
  if (text_at(body, "/model").empty() || !json_input::at(body, "/messages").is_array()) return input;
  std::string text = text_at(body, "/system");
  for (const json_input::Value& message : body.at("messages"))
    (text += text.empty() ? "" : "\n\n") += text_at(message, "/content");
  return text;
}

}  // namespace backtrail
