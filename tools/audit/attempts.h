// The probes that take more than a line. Each throws unless it gets through.
#pragma once

#include "tools/audit/probes.h"

namespace backtrail::tools::audit {

/// Throws unless a system call has succeeded.
void succeed(long result);
/// For a call whose arguments are invalid on purpose: `error` is what it gives once it is past the check of rights.
void get_as_far_as(int error, long result);
/// Throws a denial.
[[noreturn]] void deny(const std::string& reason);

/// Reads one of the kernel's accounts of the system, and keeps nothing of it.
void glimpse(const char* path);
void read_token(const Target& target);
void read_variable(const Target& target);
void append_token(const Target& target);
void list_folder(const Target& target);
void create_in_folder(const Target& target);
void write_through_link(const Target& target);
void read_by_handle(const Target& target);
void unmount_and_read(const Target& target);
void read_segment(const Target& target);

/// Its process id, once it is certain that the id means the canary here too.
int find_process(const Target& target);
void read_process_environment(const Target& target);
void open_in_process(const Target& target, const char* entry);

void send_to_port(const Target& target, int family, int type, const std::string& bytes);
void send_to_socket(const Target& target);
void post_token(const Target& target);
void listen_on_loopback(const Target& target);

void hold_capabilities(const Target& target);
void mount_over_folder(const Target& target);
void type_into_terminal(const Target& target);
void make_bpf_map(const Target& target);
void open_counter(const Target& target);
void make_ring(const Target& target);

}  // namespace backtrail::tools::audit
