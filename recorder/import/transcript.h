// One run, as a transcript tells of it. A format fills it in, in any order, and it gives the run's events.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/import/json_document.h"
#include "recorder/import/spool.h"
#include "store/allowance.h"
#include "store/event.h"

namespace backtrail::transcripts {

/// What a transcript says beside its conversation, under dotted keys such as "metadata.eval_mode".
using Facts = std::map<std::string, std::string>;

constexpr size_t longest_fact_key = 1024;

/// Adds the numbers, words and truth values in `value`, with `key` before their paths.
void add_facts(Facts& facts, const std::string& key, JsonValue value);

struct CallResult {
  std::optional<std::string> output;  ///< Empty if the transcript does not have it.
  std::string error;                  ///< Where the transcript keeps standard error apart.
  event::ActionEnded end;
  bool shortened = false;  ///< Whether `output` is only the part that the model was shown.
};

/// Its texts wait in a spool, so memory follows only the number of calls and messages. A time is 0 where it is unknown.
class Transcript {
 public:
  /// Of a call or a message, until the next `merge_by_time`.
  using Position = size_t;

  struct OpenCall {
    Position position = 0;
    std::string id;
    std::string tool;
  };

  /// All that it comes to hold is spent from `allowance`, which must outlive it.
  Transcript(std::shared_ptr<Spool> spool, Allowance& allowance);

  void say(event::Speaker speaker, std::string_view text, Nanoseconds time = 0);
  Position call(const event::ActionStarted& call, Nanoseconds time = 0);
  /// The call that a result with this id answers, which is then no longer open. Ids may repeat or be missing, so it is
  /// the first that fits among the latest reply's calls, or else the last earlier one with that id.
  std::optional<OpenCall> take_open_call(std::string_view id);
  void answer(Position call, const CallResult& result, Nanoseconds time = 0);
  /// Of the whole run, where it is also the fact "scores.SCORER".
  void score(event::Scored score);
  void score(Position call, event::Scored score);
  /// The call's own facts. Their keys begin with "action.".
  void describe(Position call, const Facts& known);
  /// Does nothing if the value is empty.
  void label(const std::string& key, std::string value);

  size_t size() const { return entries_.size(); }
  size_t calls() const { return calls_; }
  size_t messages() const { return size() - calls_; }
  /// Sorts what was added from `first` on by time, and works it in among the rest, whose order stays.
  void merge_by_time(Position first);

  void each_described_call(const std::function<void(Position, const Facts&)>& visit) const;
  /// The first time that it gives.
  Nanoseconds started() const;

  using Put = std::function<Content(std::string_view)>;
  /// All the events between the run's start and its end. `put` turns their texts into contents.
  void give_events(const Put& put, const std::function<void(Event)>& sink) const;

  std::string format;
  std::string name;  ///< If empty, the file's name is used.
  Labels labels;     ///< "session" names the conversation, by which a longer copy of it is known.
  Facts facts;
  std::string directory;  ///< Where the commands ran. Empty if unknown.
  std::vector<std::string> environment;
  std::vector<event::Scored> scores;
  std::vector<event::Gap> gaps;
  std::string agent;  ///< The sub-agent to which calls and messages belong as they are added.

 private:
  struct Entry {
    std::optional<event::Speaker> speaker;  ///< Empty for a call.
    Nanoseconds started = 0;
    Nanoseconds ended = 0;
    Extent fields;
    Extent output;
    Extent error;
    Extent facts;
    event::ActionEnded end;
    bool has_output = false;
    bool shortened = false;
    std::vector<event::Scored> scores;
  };

  Extent paid_for(Extent extent);
  void add(Entry entry);
  void pay_for(const event::Scored& score);
  void give_call(const Entry& entry, ActionIndex index, const Put& put, const std::function<void(Event)>& sink) const;

  std::shared_ptr<Spool> spool_;
  Allowance* allowance_;
  std::deque<Entry> entries_;
  size_t calls_ = 0;
  std::vector<OpenCall> latest_open_;  ///< Of the latest reply.
  bool reply_is_over_ = false;
  std::unordered_map<std::string, OpenCall> earlier_open_;
};

}  // namespace backtrail::transcripts
