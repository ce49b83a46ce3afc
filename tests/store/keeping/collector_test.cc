// The races between a collection and writers, each forced to happen.
#include "store/upkeep/collector.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "store/backend.h"
#include "store/blob.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/layout.h"
#include "store/notes.h"
#include "store/snapshot.h"
#include "store/upkeep/removal.h"
#include "store/verify.h"
#include "tests/store/test_store.h"
#include "tests/support/catch.h"

namespace backtrail {
namespace {

/// A store whose run "old" has printed `output`.
class Kept : public TestStore {
 public:
  Kept() { record("old"); }

  void record(const std::string& run) const {
    RunWriter writer(path(), run);
    writer.append({}, event::RunStarted{});
    finish(writer, writer.put(output));
  }

  static void finish(RunWriter& writer, const Content& printed) {
    writer.append({}, event::StreamData{.content = printed});
    writer.append({}, event::RunEnded{});
    writer.sync();
  }

  void remove(const std::string& run) { remove_runs(Upkeep(store), plan_removal(store, {{run}}), "rm"); }

  /// Calls `interlude` the first time that the collection reports `step`.
  void collect(std::string_view step = {}, std::function<void()> interlude = {}) {
    collect_garbage(store, {}, [&](std::string_view status) {
      if (status == step && interlude) std::exchange(interlude, {})();
    });
    CHECK_FALSE(interlude);
  }

  bool has_output() { return store.backend().get(keys::of(keys::blobs, sha256(output).raw())).has_value(); }
  bool is_sound() { return verify_store(store).ok(); }

  const std::string output = noise(2 * chunk_size + 1);
  Store store{path()};
};

}  // namespace

TEST_CASE("what a live writer has sent and not yet named is kept, even across a restart of the service") {
  Kept test;
  std::optional<RunWriter> writer(std::in_place, test.path(), "new");
  writer->append({}, event::RunStarted{});
  const Content printed = writer->put(test.output);
  writer->sync();
  test.remove("old");
  test.kill_service();
  test.collect();
  CHECK(test.has_output());
  SECTION("and is whole once it is named") {
    Kept::finish(*writer, printed);
    CHECK(test.is_sound());
  }
  SECTION("until the writer is gone") {
    writer.reset();
    test.collect();
    CHECK(verify_store(test.store).unnamed == 0);
    CHECK_FALSE(test.has_output());
  }
}

TEST_CASE("garbage that a whole run takes over between the census and the sweep is spared") {
  Kept test;
  test.remove("old");
  test.collect("deleting contents", [&] { test.record("new"); });
  CHECK(test.has_output());
  CHECK(test.is_sound());
}

TEST_CASE("a collection waits for a run that has borrowed from the last snapshot of a removed one") {
  Kept test;
  const std::string workspace = test.scratch("work");
  make_directories(workspace);
  write_file(workspace + "/file", noise(5000, 2));
  ::usleep(50'000);  // A file that has only just changed is always read again.
  const auto start_in = [&](RunWriter& writer) {
    return event::RunStarted{.snapshot = save_snapshot(take_snapshot(workspace, {}, test.store, writer), writer)};
  };
  {
    RunWriter lender(test.path(), "lender");
    lender.append({}, start_in(lender));
    lender.sync();
  }
  test.remove("lender");

  SECTION("and then keeps what it borrowed") {
    make_directories(session_directory(test.path(), "new"));
    const Fd session = open_file(session_directory(test.path(), "new"), O_RDONLY);
    REQUIRE(::flock(session.get(), LOCK_EX) == 0);
    RunWriter writer(test.path(), "new");
    const event::RunStarted start = start_in(writer);
    test.collect("waiting for a run to start", [&] {
      writer.append({}, start);
      writer.sync();
    });
  }
  SECTION("and one that starts later borrows nothing") {
    test.collect("deleting contents", [&] {
      RunWriter writer(test.path(), "new");
      writer.append({}, start_in(writer));
      writer.sync();
    });
  }
  CHECK(test.is_sound());
}

TEST_CASE("a removed run's id is not used again, and a note that comes too late is collected") {
  Kept test;
  test.remove("old");
  CHECK_THROWS_WITH(test.record("old"), mentions("was removed"));
  write_labels(test.store, "old", {{"too", "late"}});
  test.collect();
  const VerifyReport report = verify_store(test.store);
  CHECK(report.ok());
  CHECK(report.runs.empty());
  CHECK(report.tombstones.size() == 2);
}

TEST_CASE("the service deletes no record of a run without a tombstone") {
  Kept test;
  CHECK_THROWS_WITH(test.store.backend().ask(request::Discard{{keys::of_run(keys::heads, "old")}}),
                    mentions("without a tombstone"));
  CHECK(test.is_sound());
}

TEST_CASE("nothing is collected while damage hides what a run uses, until that run is removed") {
  Kept test;
  const std::string_view table = GENERATE(keys::batches, keys::heads);
  test.tamper([&](Records& records) { records.erase(records.lower_bound(keys::of_run(table, "old"))); });
  CHECK_THROWS_WITH(test.collect(), mentions("cannot tell what run old uses"));
  CHECK(test.has_output());
  test.remove("old");
  test.collect();
  CHECK_FALSE(test.has_output());
  CHECK(test.is_sound());
}

TEST_CASE("a note betrays a run that was erased without a tombstone") {
  const Kept test;
  Store store(test.path());
  write_labels(store, "old", {{"mode", "attack"}});
  test.tamper([](Records& records) {
    std::erase_if(records, [](const auto& record) { return record.first.substr(1).starts_with("old/"); });
  });
  const VerifyReport report = verify_store(store);
  REQUIRE(report.problems.size() == 1);
  CHECK(report.problems[0].run == "old");
  CHECK_THAT(report.problems[0].description, mentions("gone without a tombstone"));
}

}  // namespace backtrail
