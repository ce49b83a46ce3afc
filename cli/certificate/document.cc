#include "cli/certificate/document.h"

#include <set>
#include <vector>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"

namespace backtrail::certificates {
namespace {

constexpr int deepest = 16;

/// Json writes a byte that is not UTF-8 as a lone surrogate, which strict readers refuse. Here it becomes the text
/// \xNN.
std::string without_surrogates(std::string_view json) {
  constexpr std::string_view surrogate = "\\udc";
  std::string text;
  while (!json.empty()) {
    if (json.starts_with(surrogate)) {
      text += "\\\\x";
      json.remove_prefix(surrogate.size());
    } else {
      text += take_front(json, json.front() == '\\' ? 2 : 1);
    }
  }
  return text;
}

/// Refuses whatever two readers might take in two ways.
Document parse_strictly(std::string_view text) {
  using Step = Document::parse_event_t;
  std::vector<std::set<std::string>> names;
  const auto check = [&](int depth, Step step, const Document& value) {
    if (depth > deepest) throw Error("it is nested more deeply than any certificate");
    if (step == Step::object_start) names.emplace_back();
    if (step == Step::object_end) names.pop_back();
    if (step == Step::key && !names.back().insert(value.get<std::string>()).second) {
      throw Error(fmt::format("the field {} is given twice", value.dump()));
    }
    return true;
  };
  if (text.find('\0') != std::string_view::npos) throw Error("it is not JSON: it holds a zero byte");
  try {
    return Document::parse(text, check);
  } catch (const Document::exception& error) {
    const std::string_view reason = error.what();
    throw Error(fmt::format("it is not JSON: {}", reason.substr(reason.find(' ') + 1, 200)));
  }
}

/// For names in ASCII and whole numbers, which are all that a certificate has, `dump` gives the form of RFC 8785.
std::string text_to_sign(const Document& unsigned_document) {
  return fmt::format("{}\n{}\n", format_name, to_base64(sha256(unsigned_document.dump()).raw()));
}

std::string string_in(const Document& document, const std::string& name) {
  const auto member = document.find(name);
  if (member == document.end() || !member->is_string()) throw Error(fmt::format("it has no \"{}\"", name));
  return member->get<std::string>();
}

}  // namespace

Document as_written(const Json& value) { return parse_strictly(without_surrogates(value.compact())); }

std::string sign(Json claims, const NoteSigner& signer) {
  claims.set("issuer", signer.verifier().encode());
  const std::string note = signer.sign(text_to_sign(as_written(claims)));
  claims.set("signature", without_blanks(std::string_view(note).substr(note.rfind(' '))));
  return without_surrogates(claims.indented()) + '\n';
}

Document open(std::string_view text) {
  Document document = parse_strictly(text);
  if (const std::string format = string_in(document, "format"); format != format_name) {
    throw Error(fmt::format("its format is '{}', and this program reads {}", format, format_name));
  }
  const std::string issuer = string_in(document, "issuer");
  const std::string signature = string_in(document, "signature");
  if (!from_exact_base64(signature)) throw Error("its signature is malformed");
  document.erase("signature");
  const NoteVerifier key = NoteVerifier::parse(issuer);
  try {
    key.open(fmt::format("{}\n\u2014 {} {}\n", text_to_sign(document), issuer.substr(0, issuer.find('+')), signature));
  } catch (const Error&) {
    throw Error("it was changed after it was signed");
  }
  return document;
}

}  // namespace backtrail::certificates
