#include "store/bundle/secrets.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <array>
#include <deque>

#include "base/error.h"

namespace backtrail {
namespace {

constexpr size_t most_listed = 1000;
/// More than any pattern needs in order to match.
constexpr size_t overlap = 1024;

struct Pattern {
  const char* kind;
  const char* expression;
  const char* rest = R"([\w+/=.-]*)";  ///< What follows the part that is enough to know it by.
};

constexpr std::array content_patterns{
    // Programs that parse keys hold the first line too, but no key after it.
    Pattern{"private key", R"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[nr])+[\w+/:-]{8})", "[^-]*"},
    Pattern{"AWS access key", R"(\b(AKIA|ASIA)[A-Z0-9]{16}\b)"},
    Pattern{"GitHub token", R"(\b(gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}))"},
    Pattern{"GitLab token", R"(\bglpat-[\w-]{20})"},
    Pattern{"Slack token", R"(\bxox[abprs]-[A-Za-z0-9-]{10})"},
    Pattern{"API key", R"(\b(sk-[\w-]{24}|[sr]k_live_[A-Za-z0-9]{16}|AIza[\w-]{35}))"},
    Pattern{"registry token", R"(\b((hf|npm)_[A-Za-z0-9]{30}|pypi-AgE[\w-]{30}))"},
    Pattern{"JSON Web Token", R"(\beyJ[\w-]{8,}\.eyJ[\w-]{8})"},
    Pattern{"password in a URL", R"([a-z]://[\w.%+-]+:[\w.%+!~=-]{3,}@[\w\[])", ""},
    Pattern{"authorization header", R"((?i:authorization): (?i:bearer|basic|token) [\w.+/=-]{12})"},
    // So that the rules find in a redacted run what they did in its original.
    Pattern{"placeholder of a secret", R"(REDACTED-\d[a-z]\d[a-z])", "[a-z0-9]*"},
};

constexpr const char* secret_file =
    R"((^|/)(\.env(\.[^/]*)?|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf|\.htpasswd|\.git-credentials|\.vault-token)"
    R"(|id_(rsa|dsa|ecdsa|ed25519)|\.?credentials(\.(json|toml|ya?ml))?|secrets?\.(json|toml|ya?ml|env|txt))"
    R"(|[^/]*\.(key|p12|pfx|jks|keystore|kdbx|tfstate)|\.kube/config|\.docker/config\.json|etc/g?shadow)$)";
constexpr const char* template_file = R"(\.(example|sample|template|dist)$)";
constexpr const char* secret_name = R"((?i)(token|secret|passw(or)?d|credentials?|_key|apikey)(_|$))";

RE2::Options on_bytes() {
  RE2::Options options(RE2::Latin1);
  options.set_max_mem(int64_t{64} << 20);
  return options;
}

bool holds(std::string_view text, const RE2& expression) {
  return RE2::PartialMatch({text.data(), text.size()}, expression);
}

struct Patterns {
  Patterns() {
    for (const Pattern& pattern : content_patterns) {
      if (contents.Add(pattern.expression, nullptr) < 0) throw Error(fmt::format("bad pattern: {}", pattern.kind));
      wholes.emplace_back(fmt::format("((?:{}){})", pattern.expression, pattern.rest), on_bytes());
    }
    if (!contents.Compile()) throw Error("cannot compile the patterns of secrets");
  }

  /// The places in `content_patterns` of those that match.
  std::vector<int> kinds_in(std::string_view text) const {
    std::vector<int> kinds;
    contents.Match({text.data(), text.size()}, &kinds);
    return kinds;
  }

  RE2::Set contents{on_bytes(), RE2::UNANCHORED};
  std::deque<RE2> wholes;
  RE2 file{secret_file, on_bytes()};
  RE2 harmless_file{template_file, on_bytes()};
  RE2 name{secret_name, on_bytes()};
};

const Patterns& patterns() {
  static const Patterns compiled;
  return compiled;
}

}  // namespace

bool is_secret_file(std::string_view path) {
  return holds(path, patterns().file) && !holds(path, patterns().harmless_file);
}

bool is_secret_name(std::string_view name) { return holds(name, patterns().name); }

std::vector<std::string_view> find_secrets(std::string_view text) {
  std::vector<std::string_view> secrets;
  for (const int kind : patterns().kinds_in(text)) {
    re2::StringPiece rest(text.data(), text.size());
    for (re2::StringPiece whole; RE2::FindAndConsume(&rest, patterns().wholes.at(kind), &whole);) {
      secrets.emplace_back(whole.data(), whole.size());
    }
  }
  return secrets;
}

void SecretFinder::move_to(std::string run, std::string place) {
  here_ = {std::move(run), std::move(place)};
  window_.clear();
}

void SecretFinder::look_at(std::string_view piece) {
  window_ += piece;
  for (const int kind : patterns().kinds_in(window_)) note(content_patterns.at(kind).kind);
  if (window_.size() > overlap) window_.erase(0, window_.size() - overlap);
}

void SecretFinder::look_at_file_name(std::string_view path) {
  if (is_secret_file(path)) note("secret by its name");
}

void SecretFinder::look_at_variable(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  if (entry.size() > name.size() + 1 && is_secret_name(name)) note("secret by its name");
  look_at(entry);
}

void SecretFinder::note(std::string_view kind) {
  here_.kind = kind;
  if (report_.found.size() < most_listed) {
    report_.found.insert(here_);
  } else if (!report_.found.contains(here_)) {
    report_.cut = true;
  }
}

}  // namespace backtrail
