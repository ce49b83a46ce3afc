// The handlers that table.cc names, by the file that defines them.
#pragma once

#include "recorder/calls/recording.h"
#include "recorder/tracer/call.h"

namespace backtrail::recorder {

// open.cc
Reply on_open(Books& books, const Call& call);
Reply on_openat2(Books& books, const Call& call);
Reply on_memfd_create(Books& books, const Call& call);
Reply on_descriptors_arriving(Books& books, const Call& call);
Reply on_lease(Books& books, const Call& call);

// names.cc
Reply on_create(Books& books, const Call& call);
Reply on_link(Books& books, const Call& call);
Reply on_remove(Books& books, const Call& call);
Reply on_rename(Books& books, const Call& call);
Reply on_attributes(Books& books, const Call& call);
Reply on_set_xattr(Books& books, const Call& call);

// contents.cc
Reply on_truncate(Books& books, const Call& call);
Reply on_uncounted_write(Books& books, const Call& call);
Reply on_splice(Books& books, const Call& call);
Reply on_sendfile(Books& books, const Call& call);
Reply on_shared_mapping(Books& books, const Call& call);
Reply on_shmat(Books& books, const Call& call);
Reply on_sqlite_report(Books& books, const Call& call);

// network.cc
Reply on_bind(Books& books, const Call& call);
Reply on_listen(Books& books, const Call& call);
Reply on_connect(Books& books, const Call& call);
Reply on_accept(Books& books, const Call& call);
Reply on_sendto(Books& books, const Call& call);
Reply on_sendmsg(Books& books, const Call& call);
Reply on_recvmsg(Books& books, const Call& call);

// outside.cc
Reply on_getpeername(Books& books, const Call& call);

// programs.cc
Reply on_execve(Books& books, const Call& call);
Reply on_wait(Books& books, const Call& call);
/// The thread has become another program.
void enter_program(Books& books, Thread& thread);

// clocks.cc
Reply on_clock_gettime(Books& books, const Call& call);
Reply on_gettimeofday(Books& books, const Call& call);
Reply on_time(Books& books, const Call& call);
Reply on_usage(Books& books, const Call& call);
/// Lets a call run that fills a structure of `size` bytes with resource usage, and records or replaces what it gives.
Reply watch_usage(Books& books, const Call& call, Address structure, size_t size, Blocking blocking);

// randomness.cc
Reply on_getrandom(Books& books, const Call& call);
/// Returns whether the memory could be written.
bool give_random_bytes(Books& books, Thread& thread, Address address, size_t size);
/// Whether reading this file gives something else each time, and so is recorded.
bool is_input_file(std::string_view path);
bool holds_input_file(const Task& task);
/// Whether the call's descriptor is such a file.
bool is_from_input_file(const Call& call);
/// Records or replaces what a stepped process has read from such a file.
void on_stepped_result(Books& books, const Call& call, int64_t result);

// status.cc
Reply on_statx(Books& books, const Call& call);

// program_start.cc
bool is_go_program(const Location& binary);
/// Before a new program runs, takes away what would let it read a clock or randomness unseen.
void pin_program_start(Books& books, Thread& thread, const Location& binary, ObjectId file);

// blind_spots.cc
Reply on_ptrace(Books& books, const Call& call);
Reply on_unusual_clone(Books& books, const Call& call);
Reply on_affinity_at_stake(Books& books, const Call& call);
Reply on_new_root(Books& books, const Call& call);
Reply on_limits_of_init(Books& books, const Call& call);
Reply on_mount(Books& books, const Call& call);
Reply on_untracked_exchange(Books& books, const Call& call);
Reply on_unknown_call(Books& books, const Call& call);
void log_debugger_gap(Books& books, Process& process);
/// Logs a gap if the kernel has written the process's memory to a file.
void check_core_dump(Books& books, Process& process);
/// For a process or thread that has just begun. Kills the process if the recorder cannot follow one more.
void make_room_for(Books& books, Process& process);
/// Returns whether the recorder can follow one more file that is being written. If not, that is logged.
bool has_room_for_writer(Books& books, Process& process);
/// Lets a call run whose path could not be followed. It nearly always fails, and if it does not, that is a gap.
Reply watch_unresolved(Books& books, const Call& call);
/// Logs the flow from another process, or the gap, if any, in opening a file of /proc or /sys.
void check_kernel_view(Books& books, Process& process, const std::string& path, bool writes);

// races.cc
/// Whether another thread or process could change what the call names, between our look at it and the kernel's.
bool can_be_raced(Books& books, const Call& call);
/// The call has succeeded, but not on what it seemed to name.
void log_race(Books& books, Process& process);
/// For a call that has set the attributes or size of a file. Logs a race, and returns true, if it bears no sign of
/// that.
bool has_missed(Books& books, const Call& call, const Location& before, const Location& after, Nanoseconds start);
/// Lets an open run unwatched, on the strength of where its path leads now: to `place`, or else nowhere.
Reply as_foreseen(const Call& call, const std::optional<Location>& place);
/// Has a call that changes what is at `place`, and at `other`, wait for unwatched opens that it could lead astray.
Reply after_opens(Reply reply, const Location& place, const std::optional<Location>& other = std::nullopt);
/// Likewise for a call that may make a link or a folder, through which any path could then lead.
Reply after_all_opens(Reply reply);
/// Likewise for an open that may create `place`, or write to `file`, in which another's path may lie.
Reply after_opens_of(Books& books, Reply reply, const std::optional<Location>& place, ObjectId file);

// places.cc
/// The place that the call's path, or else its descriptor, stands for.
std::optional<Location> first_place(Books& books, const Call& call, FinalLink final_link);
std::optional<Location> second_place(Books& books, const Call& call);
/// Squares the account of a place and its directory, and stores the file there as it stands. Returns that file, or 0.
ObjectId prepare_change(Books& books, const Location& place);
/// Enters the new times of the directory in which an entry has changed.
void touch_directory(Books& books, Author author, const Location& entry);
/// Enters what a call may have made at a place where nothing was. Returns whether anything is there.
bool enter_if_created(Books& books, Author author, const Location& place);

}  // namespace backtrail::recorder
