// DNS questions, in datagrams and over TCP.
#include <arpa/nameser.h>

#include "base/text.h"
#include "recorder/protocols/sql_wire.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::screens {
namespace {

class DnsScreen final : public Screen {
 public:
  std::optional<Passage> next(std::string_view bytes) override {
    FieldReader fields(bytes);
    const std::string_view message = fields.bytes(fields.big_endian(2));
    if (fields.ran_out()) return std::nullopt;
    Passage passage{bytes.size() - fields.rest().size()};
    for (std::string& name : names_asked(message)) {
      passage.claims.emplace_back(policy::attempt::Connection{"dns", std::move(name)});
    }
    if (passage.claims.empty()) return give_up();
    question_ = message;
    return passage;
  }

  std::vector<Claim> worst_case() const override { return {policy::attempt::Connection{"dns", "unknown"}}; }

  std::string refusal(const std::string& /*reason*/) const override {
    return question_.empty() ? "" : big_endian(question_.size(), 2) + no_such_name(question_);
  }

 private:
  std::string question_;
};

}  // namespace

std::vector<std::string> names_asked(std::string_view message) {
  std::vector<std::string> names;
  ns_msg parsed{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(message.data());
  if (ns_initparse(bytes, static_cast<int>(message.size()), &parsed) != 0 || ns_msg_getflag(parsed, ns_f_qr) != 0) {
    return names;
  }
  ns_rr question{};
  for (int index = 0; ns_parserr(&parsed, ns_s_qd, index, &question) == 0; ++index) {
    names.push_back(lower_case(question.name));
  }
  return names;
}

std::string no_such_name(std::string_view message) {
  constexpr char is_response = '\x80';
  constexpr char can_recurse = '\x80';
  std::string answer(message);
  answer.at(2) |= is_response;
  answer.at(3) = can_recurse | ns_r_nxdomain;
  return answer;
}

std::shared_ptr<Screen> make_dns_screen() { return std::make_shared<DnsScreen>(); }

}  // namespace backtrail::recorder::screens
