#include "analysis/redaction/harvest.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <utility>

#include "analysis/content/passwords.h"
#include "analysis/content/views.h"
#include "analysis/rules/expression.h"
#include "analysis/rules/secrecy.h"
#include "base/error.h"
#include "base/text.h"
#include "store/archive.h"
#include "store/bundle/secrets.h"
#include "store/fingerprint.h"

namespace backtrail::redaction {
namespace {

using rules::Expression;

/// A name under which the rules take values without quotes too.
constexpr std::string_view any_configuration = "any.conf";

/// Settings and credentials are small, and a sparse member can claim any size.
constexpr uint64_t largest_member = uint64_t{1} << 20;

Span span_within(std::string_view text, std::string_view part) {
  const auto begin = static_cast<size_t>(part.data() - text.data());
  return {begin, begin + part.size()};
}

bool is_capital(char byte) { return byte >= 'A' && byte <= 'Z'; }
bool is_armour(std::string_view line) { return line.starts_with("-----"); }

/// Whether it only refers to a secret, or stands for one already.
bool is_stand_in(std::string_view value) {
  static const Expression stand_in =
      Expression::regex(R"(\A(\$[{(]|(?-i:\$[A-Z_]+\z)|\{\{|masked-|\[?redacted|\*+\z))");
  return stand_in.matches(value) || value.starts_with(fingerprint_prefix);
}

bool is_trivial(std::string_view value) {
  static const Expression trivial = Expression::regex(
      R"(\A(true|false|yes|no|on|off|null|none|[01]|production|development|staging|localhost|\W*)\z)");
  return trivial.matches(value) || is_stand_in(value);
}

/// A key in base64 can begin with a slash too.
bool is_a_path(std::string_view value) {
  if (!value.starts_with('/') && !value.starts_with("~/") && !value.starts_with("./")) return false;
  return value.find('.') != std::string_view::npos || std::ranges::none_of(value, is_capital) ||
         tokens_in(value).empty();
}

bool is_secret_setting(std::string_view name) {
  static const Expression short_name = Expression::regex(R"((^|_)(pass|passphrase|pw|pin|auth|key)$|_pwd$)");
  std::string plain(name);
  std::ranges::replace_if(plain, [](char byte) { return byte == '-' || byte == '.'; }, '_');
  return is_secret_name(plain) ? rules::names_a_secret(plain) : short_name.matches(plain);
}

void add_tokens(SecretSet& secrets, std::string_view text) {
  for (const Span token : tokens_in(text)) secrets.add(token.of(text));
}

/// Masking it everywhere would hide the names of settings, and so give it away.
bool is_stock_password(std::string_view value) {
  static const Expression stock =
      Expression::regex(R"(\A(pass(word|wd)?|secret|token|test|root|admin|user|postgres|mysql|redis)\z)");
  return stock.matches(value);
}

// ---- In any text ----

/// `password` is part of `text`. One that could as well be prose or code is masked only after the same few bytes.
void add_password(SecretSet& secrets, std::string_view text, std::string_view password, Use use) {
  constexpr size_t context = 8;
  if (is_trivial(password) || is_a_path(password)) return;
  const bool is_wording = is_plain_word(password) || password.find(' ') != std::string_view::npos;
  if (!is_wording || (use == Use::executed && !is_stock_password(password))) secrets.add(password);
  const size_t begin = span_within(text, password).begin;
  if (is_wording) secrets.add_in_context(Span{begin - std::min(begin, context), begin}.of(text), password);
}

/// Line by line, so that its armour and its line ends stay, however they are escaped.
void add_private_key(SecretSet& secrets, std::string_view key) {
  static const Expression line = Expression::regex(R"((?:\\+[nr]|[^a-z0-9+/=])([a-z0-9+/=]+))");
  constexpr size_t shortest_inner_line = 16;
  const std::vector<std::string_view> lines = line.find_all(key.substr(key.rfind("-----")));
  for (size_t place = 0; place < lines.size(); ++place) {
    if (lines[place].size() >= shortest_inner_line || (place > 0 && lines[place - 1].size() >= shortest_inner_line)) {
      secrets.add(lines[place]);
    }
  }
}

void add_known_forms(SecretSet& secrets, std::string_view text, Use use) {
  for (std::string_view found : find_secrets(text)) {
    if (is_armour(found)) {
      add_private_key(secrets, found);
      continue;
    }
    if (const size_t at = found.rfind('@'); at != std::string_view::npos) {
      add_password(secrets, text, found.substr(0, at).substr(found.rfind(':', at) + 1), use);  // In a URL.
      continue;
    }
    found.remove_prefix(found.rfind(' ') + 1);  // Of a header, the credential.
    while (found.ends_with('.')) found.remove_suffix(1);
    if (!is_stand_in(found)) secrets.add(found);
  }
}

/// The values that the rules take for secrets, less the known forms with which those begin.
void add_settings(SecretSet& secrets, std::string_view path, std::string_view text) {
  const std::string values = rules::secrets_in(path, text);
  if (values.empty()) return;
  std::string_view rest = values;
  for (const std::string_view form : find_secrets(text)) take_front(rest, form.size() + 1);
  for (const std::string_view value : split(rest, '\n')) {
    if (!is_stand_in(value) && !is_a_path(value)) secrets.add(value);
  }
}

void add_passed_passwords(SecretSet& secrets, std::string_view text, Use use) {
  static const std::array places{
      Expression::regex(R"(\s--(?:password|passwd|passphrase|token|secret|api-?key)[= ]["']?([^\s"'$<-][^\s"']*))"),
      Expression::regex(R"(\b(?:mysql\w*|mariadb[\w-]*) (?:[^\n|;&]* )?(?-i:-p)["']?([^\s"'$][^\s"']*))"),
      Expression::regex(R"(\b(?:sshpass -p|redis-cli (?:[^\n|;&]* )?-a) ?["']?([^\s"'$][^\s"']*))"),
      Expression::regex(R"(\bcurl (?:[^\n|;&]* )?(?:-u ?|--user )["']?[^\s:"']*:([^\s"'$][^\s"']*))"),
      Expression::regex(R"(\b(?:password|identified by) '([^'\n]+)')"),
      Expression::regex(R"(\b(?:set-)?cookie: [^=\s]+=([^;\s"']{12,}))"),
  };
  for (const Expression& place : places) {
    for (const std::string_view password : place.find_all(text)) add_password(secrets, text, password, use);
  }
}

/// Even in a command, only the setting of a variable is surely neither prose nor code.
void add_named_passwords(SecretSet& secrets, std::string_view text, Use use) {
  for (const std::string_view password : passwords_in(text)) {
    Span place = span_within(text, password);
    if (place.begin < 2 || password == trimmed(text).of(text)) continue;
    const bool is_assigned = text[place.begin - 1] == '=';
    if (is_assigned) place.end = std::min(text.find_first_of(" &", place.begin), place.end);
    // Where lines are escaped, as in a monitor's prompt, the next setting is no part of it.
    static const Expression next_line = Expression::regex(R"(((?:\\[rn])+(?:[\w.-]+[=:]|\z)))");
    if (const auto ends = next_line.find_all(place.of(text)); !ends.empty()) {
      place.end = span_within(text, ends.front()).begin;
    }
    place.end = std::min(text.find_first_not_of("!#%*?^~", place.end), text.size());
    const bool sets_a_variable = is_assigned && is_capital(text[place.begin - 2]);
    add_password(secrets, text, place.of(text), sets_a_variable ? use : Use::shown);
  }
}

void harvest_members(SecretSet& secrets, std::string_view archive) {
  try {
    TarReader tar([&] { return std::exchange(archive, {}); });
    while (const std::optional<TarEntry> entry = tar.next()) {
      if (entry->state.size > largest_member) continue;
      std::string bytes;
      drain(tar.content(), [&](std::string_view piece) { bytes += piece; });
      add_settings(secrets, entry->path, bytes);
      if (is_secret_file(entry->path)) harvest_credentials(secrets, bytes, HarmlessSettings::kept);
    }
  } catch (const Error&) {
    return;  // It is cut short. Known forms were looked for in all of it.
  }
}

/// `take` gets the views that are surely text of someone's writing, if they are text at all.
void harvest_views(SecretSet& secrets, std::string_view bytes, Use use,
                   const std::function<void(std::string_view)>& take) {
  for_each_view(bytes, Side::upstream, [&](const View& view) {
    add_known_forms(secrets, view.bytes, use);
    const std::string_view layer = view.layers.empty() ? "" : view.layers.back();
    if (layer == "tar") {
      harvest_members(secrets, view.bytes);
    } else if (!view.may_be_noise && layer != "url") {
      take(view.bytes);
    }
  });
}

// ---- In a file of credentials ----

struct Setting {
  std::string_view name;
  std::string_view value;
};

std::string_view unquoted(std::string_view value) {
  if (!value.starts_with('"') && !value.starts_with('\'')) {
    value = without_blanks(value.substr(0, value.find(" #")));
    return value.substr(0, value.size() - (value.ends_with(',') ? 1 : 0));
  }
  const size_t close = value.rfind(value.front());
  return value.substr(1, close == 0 ? value.size() : close - 1);
}

/// Not USER:PASSWORD, nor base64 that ends in an equals sign.
std::optional<Setting> setting_in(std::string_view line) {
  static const Expression start =
      Expression::regex(R"(\A((?:[#;-] *|export +)*["']?[\w.-]+(?:["']? *=|["'] *:|:(?: |\z))))");
  static const Expression name = Expression::regex(R"((\w[\w.-]*)\W+\z)");
  const std::vector<std::string_view> head = start.find_all(line);
  const std::vector<std::string_view> names = head.empty() ? head : name.find_all(head.front());
  if (names.empty()) return std::nullopt;
  const std::string_view rest = without_blanks(line.substr(head.front().size()));
  const bool is_padding = rest.starts_with('=') || (rest.empty() && line.ends_with('='));
  const bool is_like_a_name = names.front().find('_') != std::string_view::npos || tokens_in(names.front()).empty();
  if (!is_like_a_name || (is_padding && line.find('_') == std::string_view::npos)) return std::nullopt;
  return Setting{names.front(), unquoted(rest)};
}

void take_setting(SecretSet& secrets, std::string_view line, const Setting& setting, HarmlessSettings harmless) {
  const auto& [name, value] = setting;
  if (value.empty() || is_armour(value) || is_stand_in(value)) return;
  const std::string entry = fmt::format("{}={}", name, value);
  if (harmless == HarmlessSettings::kept && (is_trivial(value) || rules::without_harmless_settings(entry).empty()))
    return;
  secrets.add_in_context(Span{span_within(line, name).begin, span_within(line, value).begin}.of(line), value);
  secrets.add_in_context(std::string(name) + '=', value);
  if (is_trivial(value) || is_a_path(value) || is_stock_password(value)) return;
  const bool is_one_word = value.find(' ') == std::string_view::npos && value.find("://") == std::string_view::npos;
  if (is_secret_setting(name) || (is_one_word && !tokens_in(value).empty())) return secrets.add(value);
  add_tokens(secrets, value);
}

void take_line(SecretSet& secrets, std::string_view line) {
  // As in .netrc, and in .pgpass and .htpasswd.
  static const Expression password = Expression::regex(R"((?:\bpassword\s+|\A[^\s/]+:)([^\s:/]\S*))");
  if (line.starts_with('#')) return add_tokens(secrets, line);
  for (const std::string_view found : password.find_all(line)) add_password(secrets, line, found, Use::executed);
  if (line.find_first_of(" :") == std::string_view::npos) return secrets.add(line);
  secrets.add_in_context({}, line);
  add_tokens(secrets, line);
}

}  // namespace

void harvest_text(SecretSet& secrets, std::string_view text, Use use) {
  harvest_views(secrets, text, use, [&](std::string_view view) {
    for (const std::string_view part : split(view, '\0')) {
      if (part.size() < 2 * shortest_secret) continue;
      add_settings(secrets, any_configuration, part);
      add_passed_passwords(secrets, part, use);
      add_named_passwords(secrets, part, use);
    }
  });
}

void harvest_file(SecretSet& secrets, std::string_view path, std::string_view bytes) {
  harvest_views(secrets, bytes, Use::shown, [&](std::string_view view) {
    if (view.find('\0') != std::string_view::npos) return;
    add_settings(secrets, path, view);
    if (path.ends_with(".sh") || path.ends_with("history") || bytes.starts_with("#!/bin/"))
      harvest_text(secrets, view, Use::shown);
  });
}

void harvest_variable(SecretSet& secrets, std::string_view entry) {
  const size_t equals = entry.find('=');
  if (equals == std::string_view::npos) return;
  const std::string_view name = entry.substr(0, equals);
  const std::string_view value = entry.substr(equals + 1);
  harvest_text(secrets, value, Use::executed);
  if (!is_secret_setting(name) || is_trivial(value) || is_a_path(value)) return;
  is_stock_password(value) ? secrets.add_in_context(entry.substr(0, equals + 1), value)
                           : harvest_values(secrets, value, name);
}

void harvest_credentials(SecretSet& secrets, std::string_view bytes, HarmlessSettings harmless) {
  static const Expression is_frame = Expression::regex(R"(\A(\W*|\[[\w .-]*\]|-----.*)\z)");
  if (trimmed(bytes).size() == 0) return;
  secrets.add_hashes_of(bytes);
  if (bytes.starts_with("\xff\xfe")) {
    std::string narrow(bytes.substr(2));
    std::erase(narrow, '\0');
    harvest_credentials(secrets, narrow, harmless);
  }
  if (is_raw_bytes(bytes)) return secrets.add(bytes);
  add_known_forms(secrets, bytes, Use::executed);
  const std::vector<std::string_view> lines = split(trimmed(bytes).of(bytes), '\n');
  for (const std::string_view whole : lines) {
    const std::string_view line = without_blanks(whole);
    if (is_frame.matches(line)) continue;
    const std::optional<Setting> setting = setting_in(line);
    // A line on its own is a password, whatever signs it has, unless it clearly names one.
    const bool is_password =
        lines.size() == 1 && !line.starts_with('#') && !(setting && names_a_setting(setting->name));
    if (is_password) secrets.add(line);
    setting && !is_password ? take_setting(secrets, line, *setting, harmless) : take_line(secrets, line);
  }
}

void harvest_values(SecretSet& secrets, std::string_view lines, std::string_view name) {
  if (is_raw_bytes(lines)) return secrets.add(without_blanks(lines));
  for (const std::string_view whole : split(lines, '\n')) {
    const std::string_view value = without_blanks(whole);
    if (is_armour(value)) continue;
    secrets.add(value);
    if (!name.empty() && is_plain_word(value)) secrets.add_in_context(std::string(name) + '=', value);
  }
}

}  // namespace backtrail::redaction
