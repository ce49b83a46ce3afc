// JSON of any size, whole or not. simdjson parses the values that are small and sound. The others are only skimmed, to
// find where their items and members lie.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "recorder/import/json_document.h"
#include "recorder/import/spool.h"

namespace backtrail::transcripts {

/// In bytes, for what has to be parsed at once, such as one message.
constexpr uint64_t largest_json_value = uint64_t{128} << 20;

class JsonFile;

/// A value in a JsonFile, or nothing. As with JsonValue, asking for what is not there gives an empty answer.
class JsonRegion {
 public:
  using Visitor = std::function<void(const JsonRegion&)>;

  /// About how many bytes one takes, however short its text.
  static constexpr uint64_t weight = 256;

  JsonRegion() = default;

  explicit operator bool() const { return state_ || value_; }
  bool is_array() const;

  JsonRegion operator[](std::string_view key) const;
  JsonRegion first_of(std::initializer_list<std::string_view> keys) const;
  void each_member(const std::function<void(std::string_view, const JsonRegion&)>& visit) const;
  /// The last item may be cut off.
  void each(const Visitor& visit) const;
  /// As `each`, for as long as the visitor returns true.
  void each_while(const std::function<bool(const JsonRegion&)>& visit) const;
  /// Whether one of the first `count` items passes.
  bool any_of_first(size_t count, const std::function<bool(const JsonRegion&)>& test) const;
  /// The whole items, each valid only during its call.
  void each_value(const std::function<void(JsonValue)>& visit) const;

  /// Parses it. The answer is valid as long as this region is, or the one that it is a member of. It is nothing if the
  /// text is damaged or too large, and the file takes note of that.
  JsonValue value() const;
  std::string_view text() const { return value().text(); }

 private:
  friend class JsonFile;
  struct State;

  JsonRegion(JsonFile& file, Extent extent, bool is_whole);
  JsonRegion(std::shared_ptr<JsonDocument> document, JsonValue value) : document_(std::move(document)), value_(value) {}

  /// Itself as a parsed value, if that is cheap. Otherwise it has to be skimmed.
  std::optional<JsonRegion> parsed() const;
  void parse() const;
  void skim_children(const std::function<bool(std::string_view key, JsonRegion)>& visit) const;
  const std::map<std::string, JsonRegion, std::less<>>& skimmed_members() const;

  // It is either text in the file, or part of a parsed document.
  std::shared_ptr<State> state_;
  std::shared_ptr<JsonDocument> document_;
  JsonValue value_;
};

/// Any number of JSON documents, on one line each or not.
class JsonFile {
 public:
  /// `progress` is told how far into the bytes parsing has come.
  explicit JsonFile(Spool& bytes, std::function<void(uint64_t)> progress = {})
      : bytes_(bytes), progress_(std::move(progress)) {}

  /// The one document in a part of the bytes.
  JsonRegion document(Extent extent);
  void each_document(const JsonRegion::Visitor& visit);
  /// The documents, with each array's items in its place.
  void each_record(const JsonRegion::Visitor& visit);
  void each_record_while(const std::function<bool(const JsonRegion&)>& visit);

  /// What was wrong with the parts that have been asked for, by where they begin. It stops at a thousand.
  const std::map<uint64_t, std::string>& damage() const { return damage_; }
  /// How often something was asked for that is lost, or may be.
  size_t losses() const { return losses_; }
  void forget_damage();
  uint64_t line_of(uint64_t offset);

 private:
  friend class JsonRegion;

  void each_document_while(const std::function<bool(const JsonRegion&)>& visit);
  /// Passes over blank lines and all else that cannot begin a document.
  uint64_t next_document(uint64_t offset);
  /// Reads the document at `offset`, and moves that past it.
  JsonRegion take_document(uint64_t& offset);
  void note_damage(uint64_t offset, const std::string& problem);
  void note_cut(Extent extent);

  Spool& bytes_;
  std::function<void(uint64_t)> progress_;
  std::map<uint64_t, std::string> damage_;
  size_t losses_ = 0;
  /// Kept with where the next one is looked for, since it is often the only one and is gone through several times.
  std::optional<std::pair<JsonRegion, uint64_t>> first_document_;
};

}  // namespace backtrail::transcripts
