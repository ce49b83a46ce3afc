#include "replay/network/recorded_world.h"

#include <algorithm>

#include "base/error.h"
#include "replay/network/recorded_stream.h"
#include "replay/network/traffic.h"

namespace backtrail::replay {
namespace {

using recorder::Destination;
using recorder::Line;

constexpr uint16_t dns_port = 53;
constexpr size_t dns_id_size = 2;

/// One datagram of a client's, and those that answered it.
struct Question {
  std::string bytes;
  std::vector<Piece> answers;
  ActionIndex action = 0;
  bool is_dns = false;
  bool is_used = false;

  /// A DNS client makes up a new id each time.
  std::string_view gist(std::string_view datagram) const {
    return datagram.substr(is_dns ? std::min(dns_id_size, datagram.size()) : 0);
  }
};

void read_questions(Store& store, const Episode& episode, ActionIndex action, std::vector<Question>& questions) {
  const size_t first = questions.size();
  for (const Episode::Part& part : episode.parts) {
    for (Piece& piece : parse_pieces(store.read_content(part.pieces))) {
      if (piece.kind == PieceKind::client) {
        questions.push_back({.bytes = std::move(piece.bytes), .action = action, .is_dns = episode.is_dns});
        continue;
      }
      const auto is_its = [&](const Question& question) {
        return !episode.is_dns || piece.kind != PieceKind::server ||
               question.bytes.starts_with(piece.bytes.substr(0, dns_id_size));
      };
      const auto oldest = questions.rend() - static_cast<ptrdiff_t>(first);
      const auto question = std::find_if(questions.rbegin(), oldest, is_its);
      if (question != oldest) question->answers.push_back(std::move(piece));
    }
  }
}

class RecordedDatagrams : public Line {
 public:
  RecordedDatagrams(Stage stage, int outcome, ActionIndex action, std::vector<Question>& questions)
      : stage_(std::move(stage)), outcome_(outcome), action_(action), questions_(questions) {}

  std::optional<int> outcome() const override { return outcome_; }

  void send(std::string_view bytes) override {
    const auto is_same = [&](const Question& question) {
      return question.gist(question.bytes) == question.gist(bytes);
    };
    auto found = std::ranges::find_if(questions_, [&](const Question& question) {
      return !question.is_used && question.action == action_ && is_same(question);
    });
    if (found == questions_.end()) {  // Looking a name up once more is no new request.
      found = std::ranges::find_if(questions_, [&](const Question& question) {
        return question.is_dns && !question.answers.empty() && is_same(question);
      });
    }
    if (found == questions_.end()) {
      stage_.refuse(fmt::format("sent the datagram \"{}\"", bytes.substr(0, 160)));
      return answers_.push_back({PieceKind::reset});
    }
    found->is_used = true;
    for (Piece answer : found->answers) {
      if (found->is_dns && answer.kind == PieceKind::server)
        answer.bytes.replace(0, dns_id_size, bytes.substr(0, dns_id_size));
      answers_.push_back(std::move(answer));
    }
  }

  std::optional<Piece> receive() override {
    if (answers_.empty()) return std::nullopt;
    Piece answer = std::move(answers_.front());
    answers_.pop_front();
    return answer;
  }

 private:
  Stage stage_;
  int outcome_;
  ActionIndex action_;
  std::vector<Question>& questions_;
  std::deque<Piece> answers_;
};

class RecordedWorld : public recorder::World {
 public:
  RecordedWorld(Store& store, Traffic traffic, const std::map<ActionIndex, ActionIndex>& origins, RunWriter& log)
      : store_(store), traffic_(std::move(traffic)), origins_(origins), log_(log) {}

  bool claims(const Destination& destination) const override {
    const auto found = traffic_.dealings.lower_bound({destination.protocol, destination.address, 0});
    return is_lookup(destination) ||
           (found != traffic_.dealings.end() && std::get<0>(found->first) == destination.protocol &&
            std::get<1>(found->first) == destination.address);
  }

  std::unique_ptr<Line> dial(Author author, const Destination& destination) override {
    const ActionIndex origin = origins_.at(author.action);
    const auto found = traffic_.dealings.find({destination.protocol, destination.address, origin});
    Dealings* dealings = found == traffic_.dealings.end() ? nullptr : &found->second;
    Stage stage{store_, [this](Juncture juncture) { return has_reached(juncture); },
                [this, author, address = destination.address](const std::string& deed) {
                  log_.append(author, event::Strayed{"unrecorded-request", fmt::format("{}: it {}", address, deed)});
                }};
    if (destination.protocol == "udp") {
      const int outcome = dealings == nullptr ? 0 : dealings->attempts.front().error;
      return std::make_unique<RecordedDatagrams>(std::move(stage), outcome, origin, questions_for(destination));
    }
    for (event::SchemaFound& schema : std::exchange(traffic_.schemas, {})) {
      on_schema(schema);
      log_.append({}, std::move(schema));
    }
    if (dealings == nullptr) stage.refuse("connected");
    return play_stream(std::move(stage), dealings == nullptr ? nobody_ : *dealings);
  }

  void note_return() override { returned_ = last_begun(); }

 private:
  static bool is_lookup(const Destination& destination) {
    return destination.protocol == "udp" && destination.internet->port() == dns_port;
  }

  /// By its number in the recording. A setup or a check has none.
  ActionIndex last_begun() const {
    const auto last =
        std::find_if(origins_.rbegin(), origins_.rend(), [](const auto& each) { return each.second > 0; });
    return last == origins_.rend() ? 0 : last->second;
  }

  bool has_reached(Juncture juncture) const {
    const ActionIndex begun = last_begun();
    return juncture.has_returned ? returned_ >= juncture.action || begun > juncture.action : begun >= juncture.action;
  }

  /// All name servers count as one, since a replay on another host asks that host's.
  std::vector<Question>& questions_for(const Destination& destination) {
    const auto [entry, is_new] = questions_.try_emplace(is_lookup(destination) ? "" : destination.address);
    if (!is_new) return entry->second;
    for (const auto& [key, dealings] : traffic_.dealings) {
      const auto& [protocol, address, action] = key;
      const bool is_there =
          is_lookup(destination) ? address.ends_with(fmt::format(":{}", dns_port)) : address == destination.address;
      if (protocol != "udp" || !is_there) continue;
      for (const Episode& episode : dealings.episodes) read_questions(store_, episode, action, entry->second);
    }
    return entry->second;
  }

  Store& store_;
  Traffic traffic_;
  const std::map<ActionIndex, ActionIndex>& origins_;
  RunWriter& log_;
  ActionIndex returned_ = 0;
  Dealings nobody_{.attempts = {{ECONNREFUSED}}};
  std::map<std::string, std::vector<Question>> questions_;
};

}  // namespace

std::unique_ptr<recorder::World> make_recorded_world(Store& store, const std::string& run,
                                                     const std::vector<ActionIndex>& planned,
                                                     const std::map<ActionIndex, ActionIndex>& origins,
                                                     RunWriter& log) {
  return std::make_unique<RecordedWorld>(store, load_traffic(store, run, planned), origins, log);
}

}  // namespace backtrail::replay
