// One thread changes files while others are in the middle of calls, none of which may notice.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2], bell[2];
static char large[1 << 20];

static void* write_much(void* unused) {
  assert(write(ends[1], large, sizeof large) == sizeof large);
  return unused;
}

static void* await_bell(void* unused) {
  struct epoll_event event = {.events = EPOLLIN};
  const int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, bell[0], &event);
  assert(epoll_wait(poller, &event, 1, -1) == 1);
  return unused;
}

static void* open_fifo(void* unused) {
  assert(open("fifo", O_WRONLY) >= 0);
  return unused;
}

static void* spawn_some(void* unused) {
  for (int count = 0; count < 10; ++count) {
    pid_t child = 0;
    int status = 1;
    assert(posix_spawnp(&child, "touch", NULL, NULL, (char*[]){"touch", "touched", NULL}, environ) == 0);
    assert(waitpid(child, &status, 0) == child && status == 0);
  }
  return unused;
}

int main(int argc, char** argv) {
  if (argc > 1) assert(open(argv[1], O_RDONLY) >= 0);  // An input file, which has the recorder step every thread.
  assert(pipe(ends) == 0 && pipe(bell) == 0 && mkfifo("fifo", 0600) == 0);
  void* (*jobs[])(void*) = {write_much, await_bell, open_fifo, spawn_some};
  pthread_t threads[4];
  for (int job = 0; job < 4; ++job) pthread_create(&threads[job], NULL, jobs[job], NULL);
  static char piece[16384];
  for (size_t taken = 0; taken < sizeof large; taken += read(ends[0], piece, sizeof piece)) {
    assert(mkdir("folder", 0700) == 0 && rmdir("folder") == 0);
  }
  assert(write(bell[1], "", 1) == 1 && open("fifo", O_RDONLY) >= 0);
  for (int job = 0; job < 4; ++job) pthread_join(threads[job], NULL);
  return unlink("fifo");
}
