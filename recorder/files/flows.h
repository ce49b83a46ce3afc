// Works out what each process read and wrote, without stopping it at `read` or `write`.
//
// Data can only move through what a process holds open or mapped. So at each checkpoint (an open, fork, exec, wait or
// exit, and the end of an action) the process's holds are checked, and each is credited with the stretch of time since
// the last checkpoint, unless there is proof that it lay idle: the thread's byte counters or the file's times stood
// still. The counters are what keeps a shell, which holds both ends of every pipe that it builds, out of its pipelines.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "recorder/files/channels.h"
#include "recorder/files/flow_observer.h"
#include "recorder/files/sockets.h"
#include "recorder/files/written_files.h"
#include "recorder/tracer/process.h"

namespace backtrail::recorder {

class FlowTracker {
 public:
  FlowTracker(RunWriter& log, FileLedger& ledger, Channels& channels, Sockets& sockets)
      : log_(log), ledger_(ledger), channels_(channels), sockets_(sockets), written_(log, ledger) {}

  void set_observer(FlowObserver* observer) { observer_ = observer; }

  // The life of a process.
  void start(Process& process, Process* parent);
  /// Ends the old program's flows. `rescan` begins the new one's.
  void end_program(Process& process);
  void exit(Process& process);

  /// Ends the process's flows so far, and credits what it holds to `action` from the next event on.
  void reassign(Process& process, ActionIndex action);
  /// Ends the flows of a process that is about to become a program which owes nothing to its past.
  void let_go(Process& process);
  /// A resident has given the file to an action to write, and is not taken for its writer just because it holds it.
  void lend(ObjectId file);

  /// Brings the holds of a process that is in a trapped call up to date.
  void checkpoint(Process& process);
  /// A checkpoint if it could tell a flow from none, before the process gains an input or goes to sleep.
  void checkpoint_if_useful(Process& process);
  /// A checkpoint that also finds descriptors that came without an open: inherited, received or new pipes.
  void rescan(Process& process);

  /// The process opened a file to read or execute it.
  void read(Process& process, ObjectId file, event::Direction direction = event::Direction::read);
  /// The process opened `path`, which shows part of the memory of the thread with this inner id.
  void inspect(Process& process, pid_t subject, const std::string& path);
  /// The process has the file open as `fd`, or did a moment ago if that is -1. Call `checkpoint` before the open.
  void hold_file(Process& process, int fd, ObjectId file, const Location& place, OpenMode mode);
  void hold_channel(Process& process, int fd, const FileState& state, std::shared_ptr<Endpoint> endpoint);
  void hold_socket(Process& process, int fd);
  /// Shared memory, held until the program ends.
  void hold_memory(Process& process, const std::shared_ptr<Channel>& channel);
  /// The descriptor is being mapped shared, so that data can move with no call at all.
  void mark_mapped(Process& process, int fd);
  /// The process is moving data in a way that the counters miss.
  void mark_uncounted(Process& process) { holdings(process).uncounted = true; }
  /// The process is sending a datagram.
  void send(Process& process, const std::shared_ptr<Channel>& inbox);

  /// A process other than `except` that holds the socket, if any does.
  const Process* holder_of(const Endpoint& endpoint, const Process& except);

  bool is_being_written(ObjectId file) const { return written_.has_writers(file); }
  /// Whether the process can have the file mapped. No call that maps one privately is trapped.
  bool may_map(const Process& process, ObjectId file) { return holdings(process).may_map(file); }
  /// Whether another process may be able to change some of its memory: what is shared, or mapped from a file.
  bool has_exposed_memory(const Process& process);
  /// Lets the file's last writers, if they have closed it, be seen to have done so.
  void notice_closes(ObjectId file);
  /// As `notice_closes`, and stores what a process of `action` is about to build on, if another action wrote it.
  void prepare_write(ObjectId file, ActionIndex action);
  /// Stores the file as it stands, even if it is still open.
  void cut(ObjectId file);
  void cut_within(const std::string& directory);
  /// Logs every flow and stores every file so far.
  void settle();

  /// Checkpoints those who hold the channel, so that it is free if they have closed it.
  void notice_closes(const std::shared_ptr<Channel>& channel);

  /// What every process held at its last checkpoint.
  std::vector<Reach> reaches() const;
  /// Whether the counters leave it open that the process has read since then.
  bool may_have_read(Process& process);
  /// Checkpoints every process.
  void verify_all();

 private:
  enum class Motion { stopped, running };

  struct Span {
    Sequence since = 0;
    Sequence until = 0;
  };

  /// One way through one open file or channel.
  struct Hold {
    int fd = -1;  ///< Where it was last seen.
    Author author;
    FileState state;
    ObjectId file = 0;
    std::shared_ptr<Endpoint> endpoint;  ///< If it is no file.
    OpenMode mode;
    bool mapped = false;
    bool is_memory = false;
    bool presumed_busy = false;
    bool is_lent = false;
    Sequence checked = 0;
    Nanoseconds looked = 0;  ///< When `state` was taken.
    std::optional<Span> read;
    std::optional<Span> written;

    /// Whether a mapping can keep it alive. Even a private one shows what others write, in pages that it has not
    /// changed.
    bool may_be_mapped() const { return mapped || (file != 0 && !mode.writes); }
  };

  using FileSet = std::unordered_set<ObjectId>;

  struct Holdings {
    Process* process = nullptr;
    /// Whose its channels are. An agent may open a file for one action while it works for none.
    ActionIndex action = 0;
    std::vector<Hold> holds;
    /// Files opened for reading while nobody wrote them, with the event that said so. The process may hold them still.
    std::unordered_map<ObjectId, Sequence> read_files;
    std::vector<ObjectId> open_files;    ///< Those of them that the last scan found open.
    std::vector<ObjectId> mapped_files;  ///< Those of them that it mapped shared.
    /// The files that its program has opened for reading: in each process that it was forked from, and last in this.
    std::vector<std::shared_ptr<FileSet>> mappable{std::make_shared<FileSet>()};
    std::map<std::shared_ptr<Channel>, Span> datagrams;
    std::optional<Traffic> traffic;
    bool uncounted = false;
    size_t skipped_checkpoints = 0;

    bool may_map(ObjectId file) const;
  };

  struct Descriptor {
    int number = 0;
    FileState state;
    OpenMode mode;
  };

  Holdings& holdings(const Process& process) { return processes_.at(process.author.process); }
  /// The moment between the last event and the next.
  Sequence moment() const { return log_.next_sequence() - 1; }

  static void add_reaches(Process& process, const Hold& hold, OpenMode ways, std::vector<Reach>& reaches);
  void credit(Holdings& holdings, Motion motion);
  static bool may_have_written(const Hold& hold, const FileState& seen, bool process_wrote);
  void verify(Holdings& holdings, Motion motion);
  void reconcile(Holdings& holdings, Motion motion);
  std::vector<Descriptor> list_descriptors(Process& process);
  void adopt(Holdings& holdings, const Descriptor& descriptor);
  void add(Holdings& holdings, Hold hold);
  void flush(Hold& hold);
  void flush(Holdings& holdings);
  void release_if(Holdings& holdings, const std::function<bool(const Hold&)>& is_gone);
  void wake_readers(ObjectId file);
  std::vector<Holdings*> writers_of(ObjectId file);

  RunWriter& log_;
  FileLedger& ledger_;
  Channels& channels_;
  Sockets& sockets_;
  WrittenFiles written_;
  std::map<ProcessId, Holdings> processes_;
  FlowObserver* observer_ = nullptr;
};

}  // namespace backtrail::recorder
