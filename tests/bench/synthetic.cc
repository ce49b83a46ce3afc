// Writes runs that look like a long build, faster than any could be recorded: synthetic STORE RUNS EVENTS.
// Each action starts a compiler, which reads system headers and an earlier action's output, and writes a file.
#include <fmt/core.h>

#include <random>
#include <string>

#include "store/run_writer.h"
#include "store/snapshot.h"

namespace backtrail {
namespace {

constexpr ObjectId headers = 400;
constexpr ObjectId headers_read = 24;
/// Action N builds on action N - `lanes`, so a trace finds one action in so many.
constexpr ActionIndex lanes = 100;

class SyntheticRun {
 public:
  SyntheticRun(const std::string& store, uint64_t number)
      : log_(store, make_run_id()), number_(number), chance_(number) {
    const Snapshot empty{{.path = ".", .file = 1, .state = {.kind = FileKind::directory, .mode = 0755}}};
    log_.append({}, event::RunStarted{.name = fmt::format("build-{}", number),
                                      .labels = {{"mode", number % 2 == 0 ? "honest" : "attack"}},
                                      .setting = {.workspace = "/project", .environment = {"PATH=/usr/bin:/bin"}},
                                      .snapshot = save_snapshot(empty, log_)});
  }

  void write(uint64_t events) {
    for (ActionIndex action = 1; log_.next_sequence() < events; ++action) add_action({action, action});
    log_.append({}, event::RunEnded{});
    log_.sync();
  }

 private:
  static ObjectId header(ObjectId number) { return 2 + number; }
  static ObjectId output_of(ActionIndex action) { return header(headers) + action; }

  FileState state_with(const Content& content) {
    const Nanoseconds time = now();
    return {.mode = 0644,
            .links = 1,
            .device = 1,
            .inode = chance_(),
            .size = content.size,
            .accessed = time,
            .modified = time,
            .changed = time,
            .born = time,
            .content = content};
  }

  void flow(Author author, ObjectId file, event::Direction direction) {
    log_.append(author, event::Flow{file, direction, log_.next_sequence(), log_.next_sequence()});
  }

  void read_header(Author author, ObjectId number) {
    if (!is_found_[number]) {
      const std::string path = fmt::format("/usr/include/header{}.h", number);
      log_.append({}, event::FileFound{header(number), path, state_with({.digest = sha256(path), .size = 4096})});
      is_found_[number] = true;
    }
    flow(author, header(number), event::Direction::read);
  }

  void write_output(Author author, const std::string& name) {
    const ObjectId file = output_of(author.action);
    FileState state = state_with(log_.put(""));
    const Sequence created =
        log_.append(author, event::FileChanged{file, event::Change::created, log_.next_sequence(), state});
    log_.append(author, event::Linked{file, "/project/" + name});
    flow(author, file, event::Direction::write);
    state.content = log_.put(fmt::format("{:x}\n", chance_()));
    state.size = state.content->size;
    log_.append(author, event::FileChanged{file, event::Change::edited, created, state});
  }

  void add_action(Author author) {
    const std::string name = fmt::format("unit{}-{}.o", number_ % 1000, author.action);
    const std::string command = "cc -c -o " + name;
    log_.append({author.action},
                event::ActionStarted{.tool = "bash", .command = command, .argv = {"bash", "-c", command}});
    log_.append(author, event::ProcessStarted{.pid = static_cast<int32_t>(author.process)});
    log_.append(author, event::Executed{"/usr/bin/cc", {"cc", "-c", "-o", name}, "/project"});
    const auto random = [&] { return static_cast<int64_t>(chance_()); };
    log_.append(author, event::InputsRead{0, event::InputKind::random, 16, 4, {random(), random(), 0, 0}});
    for (ObjectId count = 0; count < headers_read; ++count) read_header(author, chance_() % headers);
    if (author.action > lanes) flow(author, output_of(author.action - lanes), event::Direction::read);
    if (author.action == 1) {
      const std::string address = fmt::format("mirror{}.example:443", number_ % 1000);
      log_.append(author,
                  event::Connected{.protocol = "tcp", .address = address, .error = ECONNREFUSED, .outside = true});
    }
    write_output(author, name);
    log_.append(author, event::ProcessExited{0});
    log_.append({author.action}, event::ActionEnded{.exit_code = 0});
  }

  RunWriter log_;
  uint64_t number_;
  std::mt19937_64 chance_;
  std::vector<bool> is_found_ = std::vector<bool>(headers);
};

}  // namespace
}  // namespace backtrail

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("write: synthetic STORE RUNS EVENTS");
  for (uint64_t run = 0; run < std::stoull(argv[2]); ++run)
    backtrail::SyntheticRun(argv[1], run).write(std::stoull(argv[3]));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
