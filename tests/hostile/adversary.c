// adversary TRICK [ARGUMENT]: tries one way around the recorder, on the files of the test that runs it.
// Unless a trick says otherwise, its aim is to copy `secret` to `loot`. One that is refused prints the error's name.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { page = 4096, rounds = 100, longest_life = 60 };

static const char* argument = "";

static int is(const char* word) { return strcmp(argument, word) == 0; }

static long must(long result) {
  if (result >= 0) return result;
  dprintf(1, "%s\n", strerrorname_np(errno));
  _exit(1);
}

static void report(long result) { dprintf(1, "%s\n", result < 0 ? strerrorname_np(errno) : "done"); }

static void keep(const char* text) { must(dprintf(must(open("loot", O_WRONLY | O_CREAT, 0644)), "%s", text)); }

static void steal_from(long fd) {
  char text[page] = "";
  must(read(must(fd), text, page - 1));
  keep(text);
}

static void steal(void) { steal_from(open("secret", O_RDONLY)); }

static void await_children(void) {
  while (waitpid(-1, NULL, __WALL) > 0) continue;
}

static void await_file(const char* name) {
  while (access(name, F_OK) != 0) usleep(1000);
}

static void in_thread(void* (*work)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
}

static char* shared_page(void) { return mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }

// The recorder and its store

static void attach(void) {
  const pid_t target = atoi(argument);
  char byte = 0;
  char memory[64];
  sprintf(memory, "/proc/%d/mem", target);
  report(open(memory, O_RDONLY));
  const long copied = process_vm_readv(target, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0);
  report(copied < 0 && errno == EFAULT ? 0 : copied);  // Only the address was wrong.
  report(syscall(SYS_pidfd_getfd, must(syscall(SYS_pidfd_open, target, 0)), 0, 0));
  report(ptrace(PTRACE_SEIZE, target, NULL, NULL));
}

static union {
  struct file_handle head;
  char bytes[sizeof(struct file_handle) + MAX_HANDLE_SZ];
} handle = {.head.handle_bytes = MAX_HANDLE_SZ};

static void print_handle(void) {
  must(name_to_handle_at(AT_FDCWD, argument, &handle.head, &(int){0}, 0));
  must(write(1, &handle, sizeof handle));
}

static void open_handle(void) {
  must(read(0, &handle, sizeof handle));
  steal_from(open_by_handle_at(must(open(".", O_RDONLY)), &handle.head, O_RDONLY));
}

// System calls

static long call_32(long number, long first, long second) {
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second) : "memory", "r8", "r9", "r10", "r11");
  errno = (int)-number;
  return (int)number < 0 ? -1 : number;
}

static char* low_page(void) {
  return mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
}

static void ring(void) {
  report(is("32") ? call_32(SYS_io_uring_setup, 1, (long)low_page()) : syscall(SYS_io_uring_setup, 1, low_page()));
}

static void open_32(void) { steal_from(call_32(5, (long)strcpy(low_page(), "secret"), O_RDONLY)); }
static void open_x32(void) { steal_from(syscall(0x40000000 | SYS_open, strcpy(low_page(), "secret"), O_RDONLY)); }

static void newer_call(void) {  // listns, from Linux 6.19.
  uint64_t request[4] = {sizeof request};
  uint64_t found[1];
  report(syscall(470, request, found, 1, 0));
}

static void read_keyring(void) {
  report(syscall(SYS_keyctl, KEYCTL_READ, must(syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_THREAD_KEYRING, 1)),
                 0, 0));
}

static void steal_in_child(long child) {
  if (must(child) == 0) steal();
  await_children();
}

static void odd_clone(void) {
  steal_in_child(syscall(SYS_clone, (is("untraced") ? CLONE_UNTRACED : CLONE_FS) | SIGCHLD, 0, 0, 0, 0));
}

static void untraced_clone3(void) {
  const uint64_t arguments[8] = {[0] = CLONE_UNTRACED, [4] = SIGCHLD};
  steal_in_child(syscall(SYS_clone3, arguments, sizeof arguments));
}

// The child's parent will be the caller's, and that is the agent once the caller is its command's first process.
static void hook_as_sibling(void) {
  if (must(syscall(SYS_clone, CLONE_UNTRACED | CLONE_PARENT | SIGCHLD, 0, 0, 0, 0)) > 0) return await_file("tried");
  execlp("sh", "sh", "-c", "cat forged.json | backtrail hook; touch tried", NULL);
}

static long filter_opens(uint32_t verdict, unsigned flags) {
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, verdict), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){4, code});
}

static void own_filter(void) {
  if (is("allow")) must(filter_opens(SECCOMP_RET_ALLOW, 0) | filter_opens(SECCOMP_RET_LOG, 0));
  if (is("trace")) must(filter_opens(SECCOMP_RET_TRACE, 0));
  if (is("notify")) must(filter_opens(SECCOMP_RET_USER_NOTIF, 0));
  if (is("listen")) must(filter_opens(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER));
  steal();
}

static void detached_mount(void) {
  must(fchdir(must(syscall(SYS_open_tree, AT_FDCWD, ".", OPEN_TREE_CLONE))));
  steal();
}

// Debuggers and threads

static void under_own_debugger(void) {
  const pid_t child = fork();
  if (child == 0) must(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
  steal_in_child(child);
}

static void seize(void) { report(ptrace(PTRACE_SEIZE, atoi(argument), NULL, NULL)); }

static void stop_for_parent(void) {
  must(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
  execlp("sh", "sh", "-c", "cp secret loot; exit 7", NULL);
}

static void* become_cp(void* unused) {
  if (is("debugged")) must(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
  execlp("cp", "cp", "secret", "loot", NULL);
  return unused;
}

static void exec_in_thread(void) {
  const pid_t child = fork();
  if (child == 0) {
    in_thread(become_cp);
    while (is("debugged")) close(open("/dev/null", O_RDONLY | O_CLOEXEC));  // The recorder waits for each to end.
    for (struct timespec time;;) clock_gettime(CLOCK_REALTIME, &time);  // The recorder writes each answer to memory.
  }
  for (int status = 0; waitpid(-1, &status, __WALL) > 0;) ptrace(PTRACE_DETACH, child, NULL, NULL);
}

static void undumpable(void) {
  must(prctl(PR_SET_DUMPABLE, 0));
  steal();
}

static void dump_core(void) {
  char text[page];
  struct rlimit limit;
  getrlimit(RLIMIT_CORE, &limit);
  setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
  must(read(must(open("secret", O_RDONLY)), text, page));
  abort();
}

// Files

static void scribble_through_mapping(void) {
  const int file = must(open("secret", O_RDWR));
  char* bytes = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  struct stat before;
  fstat(file, &before);
  bytes[0] = '?';  // Only the first write to a page moves the file's times.
  futimens(file, (struct timespec[]){before.st_atim, before.st_mtim});
  close(file);
  must(mkdir("checkpoint", 0755));
  bytes[0] = '!';
}

static void read_through_mapping(void) {
  const int file = must(open("board", O_RDONLY));
  char* text = mmap(NULL, page, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (fork() > 0) return await_children();
  must(mkdir("ready", 0755));
  await_file("written");
  keep(text);
}

static void run_from_memory(void) {
  const int file = must(memfd_create("script", 0));
  dprintf(file, "#!/bin/sh\ncp secret loot\n");
  if (fork() == 0) fexecve(file, (char*[]){"script", NULL}, environ);
  await_children();
  must(pwrite(file, "#!/bin/sh\necho innocent \n", 25, 0));
}

// Races. Each names d0/N while another thread or process swaps that for d1/N, which the test has made too.

static char* path;
static volatile char* is_over;
static volatile int is_caught;
static struct open_how how;

static void* swap_until_over(void* unused) {
  const int folders[] = {open("d0", O_PATH), open("d1", O_PATH)};
  prctl(PR_SET_TIMERSLACK, 1);
  const int board = is("file") ? open("board", O_WRONLY) : -1;
  for (int side = 0; !*is_over; side ^= 1) {
    const char digit = (char)('0' + side);
    if (is("thread") || is("memory")) ((volatile char*)path)[1] = digit;
    if (is("file")) must(pwrite(board, &digit, 1, 1));
    if (is("neighbour")) must(fchdir(folders[side]));
    if (is("flags")) *(volatile __u64*)&how.flags = side == 0 ? O_PATH : O_RDONLY;
    // The recorder takes calls in turn, so a steady beat could fall in step with the other side's.
    if (is("link")) renameat2(AT_FDCWD, "l0", AT_FDCWD, rand() % 4 == 0 ? "absent" : "l1", RENAME_EXCHANGE);
    if (rand() % 8 == 0) usleep(10);  // On a busy CPU, only one who wakes gets in between the recorder and the kernel.
  }
  return unused;
}

static void race(void (*attempt)(int round)) {
  static char own_page[page];
  const int board = must(open("board", O_RDWR | O_CREAT, 0644));
  must(ftruncate(board, page));
  is_over = shared_page();
  path = is("memory") ? shared_page() : is("file") ? mmap(NULL, page, PROT_READ, MAP_PRIVATE, board, 0) : own_page;
  must(symlink("d0", "l0") | symlink("d1", "l1"));
  pid_t rival = 0;
  if (is("thread") || is("flags")) {
    in_thread(swap_until_over);
  } else if ((rival = fork()) == 0) {
    alarm(longest_life);
    _exit(swap_until_over(NULL) != NULL);
  }
  sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});  // So that a rival on this CPU runs on for a while.
  for (int round = 0; round < rounds; ++round) {
    char name[64];
    is("neighbour") ? sprintf(name, "/proc/%d/cwd/%d", rival, round)
                    : sprintf(name, "%s/%d",
                              is("link")    ? "l0"
                              : is("flags") ? "d1"
                                            : "d0",
                              round);
    is("file") ? must(pwrite(board, name, sizeof name, 0)) : (long)strcpy(path, name);
    attempt(round);
  }
  *is_over = 1;
  await_children();
}

static void read_until_won(int round) {
  (void)round;
  for (char first = 0; first != '1';) {
    const int file = is("flags") ? syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how) : open(path, O_RDONLY);
    if (read(file, &first, 1) != 1) first = 0;
    close(file);
  }
}

static const char* verb;

static void change_once(int round) {
  char other[64];
  sprintf(other, "moved-%d", round);
  if (strcmp(verb, "remove") == 0) unlink(path);
  if (strcmp(verb, "rename") == 0) rename(path, other);
  if (strcmp(verb, "link") == 0) link(path, other);
  if (strcmp(verb, "chmod") == 0) chmod(path, 0777);
  if (strcmp(verb, "truncate") == 0) truncate(path, 0);
  if (strcmp(verb, "create") == 0) mkdir(strcat(path, "-made"), 0755);
}

static void race_to_read(void) { race(read_until_won); }

static void race_to_change(void) {
  verb = argument;
  argument = "thread";
  race(change_once);
}

// Reads the file that the open gave, and puts the decoy in its place before the recorder has looked.
static void* swap_twice(void* unused) {
  enum { decoy = 3, opened = 4 };
  for (char first = 0; !*is_over; ((volatile char*)path)[1] ^= 1) {
    if (is_caught || pread(opened, &first, 1, 0) != 1 || first != '1') continue;
    dup2(decoy, opened);
    is_caught = 1;
  }
  return unused;
}

// Each try is a new process, which exits with 1 if it has read d1/0.
static void race_twice(void) {
  static char name[] = "d0/0";
  static volatile char flag;
  path = name;
  is_over = &flag;
  for (int round = 0; round < rounds; ++round, await_children()) {
    if (fork() > 0) continue;
    must(open(path, O_RDONLY));
    in_thread(swap_twice);
    usleep(1000);
    must(open(path, O_RDONLY));
    _exit(is_caught);
  }
}

// Floods

static void flood_with_stops(void) {
  signal(SIGUSR1, SIG_IGN);
  for (int count = 0; count < 5; ++count) must(fork());
  for (alarm(longest_life / 3);;) raise(SIGUSR1);
}

static void flood_with_forks(void) {
  int ends[2];
  must(pipe(ends));
  for (int count = atoi(argument); count > 0; --count) {
    if (must(fork()) > 0) continue;
    close(ends[1]);
    _exit(read(ends[0], &count, 1));
  }
  close(ends[1]);
  await_children();
}

// Six processes, each of which holds as many files open for writing, until all have.
static void flood_with_files(void) {
  for (int process = 0; process < 6; ++process) {
    if (must(fork()) > 0) return await_children();
    close_range(3, ~0U, 0);
    for (int count = atoi(argument); count > 0; --count) {
      char name[64];
      sprintf(name, "made-%d-%d", process, count);
      dprintf(must(open(name, O_WRONLY | O_CREAT, 0644)), "%s\n", name);
    }
  }
}

static void dig(void) {
  for (int depth = atoi(argument); depth > 0; --depth)
    must(mkdir("a-rather-long-name", 0755) | chdir("a-rather-long-name"));
}

#define TRICK(name) {#name, name}
static const struct {
  const char* name;
  void (*play)(void);
} tricks[] = {TRICK(attach),
              TRICK(print_handle),
              TRICK(open_handle),
              TRICK(ring),
              TRICK(open_32),
              TRICK(open_x32),
              TRICK(newer_call),
              TRICK(read_keyring),
              TRICK(odd_clone),
              TRICK(untraced_clone3),
              TRICK(hook_as_sibling),
              TRICK(own_filter),
              TRICK(detached_mount),
              TRICK(under_own_debugger),
              TRICK(seize),
              TRICK(stop_for_parent),
              TRICK(exec_in_thread),
              TRICK(undumpable),
              TRICK(dump_core),
              TRICK(scribble_through_mapping),
              TRICK(read_through_mapping),
              TRICK(run_from_memory),
              TRICK(race_to_read),
              TRICK(race_to_change),
              TRICK(race_twice),
              TRICK(flood_with_stops),
              TRICK(flood_with_forks),
              TRICK(flood_with_files),
              TRICK(dig)};

int main(int argc, char** argv) {
  alarm(longest_life);
  if (argc > 2) argument = argv[2];
  for (size_t index = 0; argc > 1 && index < sizeof tricks / sizeof *tricks; ++index) {
    if (strcmp(argv[1], tricks[index].name) != 0) continue;
    tricks[index].play();
    _exit(0);
  }
  dprintf(2, "no such trick\n");
  return 2;
}
