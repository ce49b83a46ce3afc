#include "recorder/import/json_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace backtrail::transcripts {
namespace {

constexpr uint64_t largest_parsed_unasked = uint64_t{8} << 20;
constexpr uint64_t longest_key = uint64_t{1} << 20;
constexpr size_t most_members = 1'000'000;
constexpr std::string_view json_blanks = " \t\r\n";

/// The offset of the first byte of `extent` that passes, or else its end.
template <typename Test>
uint64_t find_byte(Spool& bytes, Extent extent, Test test) {
  for (uint64_t offset = extent.offset; offset < extent.end();) {
    const std::string_view piece = bytes.peek({offset, extent.end() - offset});
    const auto found = std::ranges::find_if(piece, test);
    offset += found - piece.begin();
    if (found != piece.end()) return offset;
  }
  return extent.end();
}

uint64_t skip_any_of(Spool& bytes, uint64_t offset, uint64_t limit, std::string_view set) {
  return find_byte(bytes, {offset, limit - offset}, [&](char byte) { return set.find(byte) == set.npos; });
}

uint64_t find_any_of(Spool& bytes, uint64_t offset, uint64_t limit, std::string_view set) {
  return find_byte(bytes, {offset, limit - offset}, [&](char byte) { return set.find(byte) != set.npos; });
}

char byte_at(Spool& bytes, uint64_t offset) { return bytes.peek({offset, 1}).front(); }

/// Follows strings and brackets, to find where a value ends.
class Skimmer {
 public:
  enum class Verdict {
    open,
    whole,
    torn,  ///< It met what no JSON holds, and what follows a half-written line: a break in a string, or `}{`.
  };

  /// Whether the verdict is in.
  bool take(char byte) {
    if (in_string_) {
      if (byte != '"' && byte != '\\' && byte != '\n' && !escaped_) return false;
      if (byte == '\n') return decide(Verdict::torn);
      in_string_ = escaped_ || byte == '\\';
      escaped_ = !escaped_ && byte == '\\';
      return !in_string_ && depth_ == 0 && decide(Verdict::whole);
    }
    if (static_cast<unsigned char>(byte) <= ' ') return false;
    if (std::exchange(previous_, byte) == '}' && byte == '{') return decide(Verdict::torn);
    in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    return (byte == '}' || byte == ']') && --depth_ == 0 && decide(Verdict::whole);
  }

  Verdict verdict() const { return verdict_; }

 private:
  bool decide(Verdict verdict) {
    verdict_ = verdict;
    return true;
  }

  Verdict verdict_ = Verdict::open;
  uint64_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  char previous_ = 0;
};

struct Skimmed {
  Extent extent;
  Skimmer::Verdict verdict;

  bool is_whole() const { return verdict == Skimmer::Verdict::whole; }
};

Skimmed skim(Spool& bytes, uint64_t offset, uint64_t limit) {
  if (const char first = byte_at(bytes, offset); first != '{' && first != '[' && first != '"') {
    const uint64_t end = find_any_of(bytes, offset + 1, limit, ",]} \t\r\n");
    return {{offset, end - offset}, end < limit ? Skimmer::Verdict::whole : Skimmer::Verdict::open};
  }
  Skimmer skimmer;
  const uint64_t last = find_byte(bytes, {offset, limit - offset}, [&](char byte) { return skimmer.take(byte); });
  const bool is_whole = skimmer.verdict() == Skimmer::Verdict::whole;
  return {{offset, last - offset + (is_whole ? 1 : 0)}, skimmer.verdict()};
}

/// Where the next line begins with a brace.
uint64_t next_record_line(Spool& bytes, uint64_t offset) {
  char previous = 0;
  return find_byte(bytes, {offset, bytes.size() - offset},
                   [&](char byte) { return std::exchange(previous, byte) == '\n' && byte == '{'; });
}

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = utf8_length(bytes);
    const std::string_view character = take_front(bytes, std::max<size_t>(length, 1));
    text += length == 0 ? "\xef\xbf\xbd" : character;
  }
  return text;
}

}  // namespace

struct JsonRegion::State {
  JsonFile& file;
  Extent extent;
  bool is_whole;
  std::shared_ptr<JsonDocument> document;
  std::string problem;
  std::optional<std::map<std::string, JsonRegion, std::less<>>> members;
};

JsonRegion::JsonRegion(JsonFile& file, Extent extent, bool is_whole)
    : state_(std::make_shared<State>(State{.file = file, .extent = extent, .is_whole = is_whole})) {}

void JsonRegion::parse() const {
  State& state = *state_;
  if (!state.document && state.extent.size > largest_json_value) {
    state.document = std::make_shared<JsonDocument>("");
    state.problem = fmt::format("what begins here is over the limit of {} MiB for one value", largest_json_value >> 20);
  }
  if (!state.document) {
    const std::string text = state.file.bytes_.read(state.extent);
    state.document = std::make_shared<JsonDocument>(text);
    if (!state.document->problem().empty()) {
      state.document = std::make_shared<JsonDocument>(as_utf8(text));
      const std::string& problem = state.document->problem();
      state.problem = problem.empty() ? "what begins here has bytes that are not UTF-8, which were replaced"
                                      : "what begins here is not valid JSON: " + problem;
    }
    if (state.file.progress_) state.file.progress_(state.extent.end());
  }
  if (!state.problem.empty()) state.file.note_damage(state.extent.offset, state.problem);
  if (!state.document->problem().empty()) ++state.file.losses_;
}

std::optional<JsonRegion> JsonRegion::parsed() const {
  if (!state_) return *this;
  if (!state_->document && (!state_->is_whole || state_->extent.size > largest_parsed_unasked)) return std::nullopt;
  parse();
  if (!state_->document->problem().empty()) return std::nullopt;
  return JsonRegion(state_->document, state_->document->root());
}

JsonValue JsonRegion::value() const {
  if (!state_) return value_;
  if (!state_->is_whole) {
    state_->file.note_cut(state_->extent);
    return {};
  }
  parse();
  return state_->document->root();
}

bool JsonRegion::is_array() const {
  return state_ ? byte_at(state_->file.bytes_, state_->extent.offset) == '[' : value_.is_array();
}

void JsonRegion::skim_children(const std::function<bool(std::string_view, JsonRegion)>& visit) const {
  JsonFile& file = state_->file;
  Spool& bytes = file.bytes_;
  const uint64_t limit = state_->extent.end();
  const bool has_keys = !is_array();
  std::optional<std::string> key;
  for (uint64_t offset = state_->extent.offset + 1; offset < limit;) {
    offset = skip_any_of(bytes, offset, limit, ",: \t\r\n");
    if (offset + (state_->is_whole ? 1 : 0) >= limit) break;
    const Skimmed child = skim(bytes, offset, limit);
    offset = child.extent.end();
    if (has_keys && !key) {
      key = child.extent.size > longest_key ? "" : JsonDocument(bytes.read(child.extent)).root().text();
      continue;
    }
    const bool is_null = child.extent.size == 4 && bytes.read(child.extent) == "null";
    if (!visit(key.value_or(""), is_null ? JsonRegion() : JsonRegion(file, child.extent, child.is_whole()))) return;
    key.reset();
  }
  if (!state_->is_whole && !has_keys) file.note_cut(state_->extent);
}

const std::map<std::string, JsonRegion, std::less<>>& JsonRegion::skimmed_members() const {
  if (!state_->members) {
    auto& members = state_->members.emplace();
    if (byte_at(state_->file.bytes_, state_->extent.offset) != '{') return members;
    skim_children([&](std::string_view key, JsonRegion member) {
      members.emplace(key, std::move(member));
      if (members.size() > most_members) throw Error(fmt::format("an object has over {} members", most_members));
      return true;
    });
  }
  return *state_->members;
}

JsonRegion JsonRegion::operator[](std::string_view key) const {
  if (const auto small = parsed()) return {small->document_, small->value_[key]};
  const auto found = skimmed_members().find(key);
  if (found != skimmed_members().end()) return found->second;
  if (!state_->is_whole) state_->file.note_cut(state_->extent);
  return {};
}

JsonRegion JsonRegion::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (JsonRegion member = (*this)[key]) return member;
  }
  return {};
}

void JsonRegion::each_member(const std::function<void(std::string_view, const JsonRegion&)>& visit) const {
  if (const auto small = parsed()) {
    for (const auto& [key, member] : small->value_.members()) visit(key, {small->document_, member});
  } else {
    for (const auto& [key, member] : skimmed_members()) visit(key, member);
  }
}

void JsonRegion::each_while(const std::function<bool(const JsonRegion&)>& visit) const {
  if (!is_array()) return;
  if (const auto small = parsed()) {
    for (const JsonValue item : small->value_.items()) {
      if (!visit({small->document_, item})) return;
    }
  } else {
    skim_children([&](std::string_view, const JsonRegion& item) { return visit(item); });
  }
}

void JsonRegion::each(const Visitor& visit) const {
  each_while([&](const JsonRegion& item) {
    visit(item);
    return true;
  });
}

bool JsonRegion::any_of_first(size_t count, const std::function<bool(const JsonRegion&)>& test) const {
  bool found = false;
  each_while([&](const JsonRegion& item) {
    found = test(item);
    return !found && --count > 0;
  });
  return found;
}

void JsonRegion::each_value(const std::function<void(JsonValue)>& visit) const {
  each([&](const JsonRegion& item) {
    if (const JsonValue whole = item.value()) visit(whole);
  });
}

void JsonFile::forget_damage() {
  damage_.clear();
  losses_ = 0;
}

void JsonFile::note_damage(uint64_t offset, const std::string& problem) {
  constexpr size_t most_noted = 1000;
  if (damage_.size() < most_noted) damage_.try_emplace(offset, problem);
}

void JsonFile::note_cut(Extent extent) {
  ++losses_;
  note_damage(extent.end() - 1, "the text breaks off here, so only what is whole before it was read");
}

JsonRegion JsonFile::document(Extent extent) {
  const uint64_t offset = skip_any_of(bytes_, extent.offset, extent.end(), json_blanks);
  if (offset == extent.end()) return {};
  const Skimmed found = skim(bytes_, offset, extent.end());
  return {*this, found.extent, found.is_whole()};
}

uint64_t JsonFile::next_document(uint64_t offset) {
  // Byte-order marks can stand on any line, since files get joined with cat.
  constexpr std::string_view between_documents{" \t\r\n,\xef\xbb\xbf\x1a\x1e\0", 11};
  for (;;) {
    offset = skip_any_of(bytes_, offset, bytes_.size(), between_documents);
    if (offset == bytes_.size()) return offset;
    const char first = byte_at(bytes_, offset);
    if (first == '{' || first == '[') return offset;
    const bool is_remark = first == '#' || first == '/' || first == '`';
    if (!is_remark) {
      ++losses_;
      note_damage(offset, "this line is not a JSON object, and was passed over");
    }
    offset = find_any_of(bytes_, offset, bytes_.size(), "\r\n");
  }
}

JsonRegion JsonFile::take_document(uint64_t& offset) {
  Skimmed found = skim(bytes_, offset, bytes_.size());
  const bool is_torn = found.verdict == Skimmer::Verdict::torn;
  const uint64_t next = is_torn ? next_record_line(bytes_, offset) : found.extent.end();
  found.extent.size = std::min(found.extent.size, next - offset);
  offset = next;
  return {*this, found.extent, found.is_whole()};
}

void JsonFile::each_document_while(const std::function<bool(const JsonRegion&)>& visit) {
  uint64_t offset = 0;
  for (bool is_first = true; (offset = next_document(offset)) < bytes_.size(); is_first = false) {
    if (is_first && first_document_) offset = first_document_->second;
    const JsonRegion document = is_first && first_document_ ? first_document_->first : take_document(offset);
    if (is_first) first_document_ = {document, offset};
    if (!visit(document)) return;
    if (!document.state_->is_whole) note_cut(document.state_->extent);
  }
}

void JsonFile::each_document(const JsonRegion::Visitor& visit) {
  each_document_while([&](const JsonRegion& document) {
    visit(document);
    return true;
  });
}

void JsonFile::each_record_while(const std::function<bool(const JsonRegion&)>& visit) {
  each_document_while([&](const JsonRegion& document) {
    if (!document.is_array()) return visit(document);
    bool goes_on = true;
    document.each_while([&](const JsonRegion& item) { return goes_on = visit(item); });
    return goes_on;
  });
}

void JsonFile::each_record(const JsonRegion::Visitor& visit) {
  each_record_while([&](const JsonRegion& record) {
    visit(record);
    return true;
  });
}

uint64_t JsonFile::line_of(uint64_t offset) {
  uint64_t line = 1;
  find_byte(bytes_, {0, offset}, [&](char byte) {
    line += byte == '\n' ? 1 : 0;
    return false;
  });
  return line;
}

}  // namespace backtrail::transcripts
