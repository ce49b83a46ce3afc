#include "cli/profile/compose.h"

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include <charconv>

#include "base/error.h"

namespace backtrail::profile {
namespace {

/// Aliases let a small file name one large node many times over.
constexpr size_t most_steps = 100'000;
constexpr size_t bytes_in_a_step = 256;

class ComposeReader {
 public:
  explicit ComposeReader(const Lookup& lookup) : lookup_(lookup) {}

  std::vector<ComposeService> read(const YAML::Node& top) {
    std::vector<ComposeService> services;
    for (const auto& [name, definition] : members_of(members_of(top)["services"])) {
      Members members = members_of(definition);
      ComposeService& service = services.emplace_back(ComposeService{.name = name});
      for (const YAML::Node& item : items_of(members["ports"])) {
        if (const PublishedPort port = port_of(item); port.on_host != 0) service.ports.push_back(port);
      }
      for (const auto& [key, value] : members_of(members["environment"])) service.environment[key] = text_of(value);
      for (const YAML::Node& item : items_of(members["environment"])) {
        const std::string entry = text_of(item);
        const size_t equals = entry.find('=');
        if (equals != std::string::npos) service.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
      }
    }
    return services;
  }

 private:
  using Members = std::map<std::string, YAML::Node>;

  void step(size_t count) {
    steps_ += count;
    if (steps_ > most_steps) throw Error("its aliases repeat too much");
  }

  /// With what `<<` merges in, which the library leaves to its caller. None unless the node is a map.
  Members members_of(const YAML::Node& node) {
    Members members;
    for (std::vector<YAML::Node> maps{node}; !maps.empty();) {
      const YAML::Node map = maps.back();
      maps.pop_back();
      if (!map.IsMap()) continue;
      step(map.size() + 1);
      for (const auto& member : map) {
        step(member.first.Scalar().size() / bytes_in_a_step);
        if (member.first.Scalar() != "<<") {
          members.emplace(member.first.Scalar(), member.second);
          continue;
        }
        const std::vector<YAML::Node> merged = items_of(member.second);
        std::copy(merged.rbegin(), merged.rend(), std::back_inserter(maps));
        maps.push_back(member.second);
      }
    }
    return members;
  }

  std::vector<YAML::Node> items_of(const YAML::Node& node) {
    std::vector<YAML::Node> items;
    if (!node.IsSequence()) return items;
    step(node.size());
    for (const YAML::Node& item : node) items.push_back(item);
    return items;
  }

  std::string text_of(const YAML::Node& node) {
    step(node.Scalar().size() / bytes_in_a_step);
    return node.IsScalar() ? interpolate(node.Scalar(), lookup_).value_or("") : "";
  }

  PublishedPort port_of(const YAML::Node& node) {
    static const RE2 short_form(R"((?:(?:127\.0\.0\.1|0\.0\.0\.0|\[?::1?\]?)?:)?(\d+):(\d+)(?:/tcp)?)");
    std::string text = text_of(node);
    if (node.IsMap()) {
      Members members = members_of(node);
      const std::string protocol = text_of(members["protocol"]);
      text = fmt::format("{}:{}:{}/{}", text_of(members["host_ip"]), text_of(members["published"]),
                         text_of(members["target"]), protocol.empty() ? "tcp" : protocol);
    }
    std::string on_host;
    std::string in_container;
    if (!RE2::FullMatch(text, short_form, &on_host, &in_container)) return {};
    return {port_in(on_host), port_in(in_container)};
  }

  const Lookup& lookup_;
  size_t steps_ = 0;
};

}  // namespace

std::vector<ComposeService> read_compose(const std::string& text, const Lookup& lookup) {
  try {
    return ComposeReader(lookup).read(YAML::Load(text));
  } catch (const YAML::Exception& error) {
    throw Error(fmt::format("line {} is not YAML: {}", error.mark.line + 1, error.msg));
  }
}

uint16_t port_in(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end() ? port : 0;
}

}  // namespace backtrail::profile
