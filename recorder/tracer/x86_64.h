// Everything that the tracer knows of this architecture, apart from the numbers in the syscall table.
#pragma once

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace backtrail::recorder {

using Address = uint64_t;
using Arguments = std::array<uint64_t, 6>;

constexpr int x32_bit = 0x40000000;

/// False for the 32-bit and x32 interfaces, whose numbers and layouts differ.
inline bool is_native(const seccomp_data& call) { return call.arch == AUDIT_ARCH_X86_64 && (call.nr & x32_bit) == 0; }

inline Arguments arguments_of(const seccomp_data& call) {
  return {call.args[0], call.args[1], call.args[2], call.args[3], call.args[4], call.args[5]};
}

/// Calls that are newer than Debian 12's headers.
namespace newer_call {
constexpr int fchmodat2 = 452;
constexpr int setxattrat = 463;
constexpr int removexattrat = 466;
constexpr int open_tree_attr = 467;
constexpr int file_setattr = 469;
constexpr int first_unknown = 470;
constexpr int last_unknown = 511;
}  // namespace newer_call

namespace opcode {
constexpr std::string_view system_call = "\x0f\x05";
constexpr std::string_view rdtsc = "\x0f\x31";
constexpr std::string_view rdtscp = "\x0f\x01\xf9";
constexpr std::string_view join_halves = "\x48\xc1\xe2\x20";  ///< shl rdx, 32: what compilers put after either.
/// mov edi, 126; mov eax, SYS_exit_group; syscall; ud2; ud2.
constexpr std::array<uint64_t, 2> exit_with_126{0x00e7b80000007ebf, 0x0b0f0b0f050f0000};
}  // namespace opcode

struct CycleReading {
  uint64_t cycles = 0;
  uint32_t cpu = 0;
};

inline CycleReading read_cycles() {
  CycleReading reading;
  reading.cycles = __builtin_ia32_rdtscp(&reading.cpu);
  return reading;
}

/// The registers of a thread in a ptrace stop.
class Registers {
 public:
  /// Empty if the thread has been killed.
  static std::optional<Registers> of(pid_t thread) {
    Registers registers;
    if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers.values_) != 0) return std::nullopt;
    return registers;
  }
  void store(pid_t thread) const { ::ptrace(PTRACE_SETREGS, thread, nullptr, &values_); }

  /// Negative unless the thread stopped in a system call, or on its way out of one.
  int call_number() const { return static_cast<int>(values_.orig_rax); }
  Arguments arguments() const { return {values_.rdi, values_.rsi, values_.rdx, values_.r10, values_.r8, values_.r9}; }
  int64_t result() const { return static_cast<int64_t>(values_.rax); }
  Registers& set_result(int64_t result) {
    values_.rax = result;
    return *this;
  }

  Address instruction() const { return values_.rip; }
  Address stack() const { return values_.rsp; }
  Registers& set_stack(Address stack) {
    values_.rsp = stack;
    return *this;
  }
  /// In code that keeps frame pointers, it leads to the caller's, which the return address follows.
  Address frame() const { return values_.rbp; }
  bool is_64_bit() const { return values_.cs == 0x33; }

  /// Sets the thread up to make a system call by way of the `syscall` instruction at `gate`.
  Registers& prepare_call(Address gate, int number, const Arguments& arguments) {
    values_.rip = gate;
    values_.orig_rax = -1;
    values_.rax = number;
    values_.rdi = arguments[0];
    values_.rsi = arguments[1];
    values_.rdx = arguments[2];
    values_.r10 = arguments[3];
    values_.r8 = arguments[4];
    values_.r9 = arguments[5];
    return *this;
  }

  /// Does what `rdtsc` or `rdtscp`, the instruction at hand, would have done.
  Registers& finish_cycle_read(std::string_view code, uint64_t cycles, uint32_t cpu) {
    values_.rax = cycles & UINT32_MAX;
    values_.rdx = cycles >> 32;
    if (code == opcode::rdtscp) values_.rcx = cpu;
    values_.rip += code.size();
    return *this;
  }

 private:
  user_regs_struct values_{};
};

}  // namespace backtrail::recorder
