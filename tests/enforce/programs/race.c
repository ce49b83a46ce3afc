// race HOW: tries to read, empty and delete d1/f, by naming d0/f and swapping the one for the other meanwhile.
// It goes on until it has met each of the two often enough, and prints whether it ever won.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { enough = 25, most_rounds = 5000, swapped_fd = 50 };

static const char* how;
static char* path;
static int folders[2];

static int is(const char* name) { return strcmp(how, name) == 0; }

static void* swap_for_ever(void* unused) {
  for (int side = 0;; side ^= 1) {
    if (is("thread") || is("process")) ((volatile char*)path)[1] = (char)('0' + side);
    if (is("descriptor")) dup2(folders[side], swapped_fd);
    if (is("directory") || is("neighbour")) fchdir(folders[side]);
    // The recorder takes calls in turn, so a steady beat could fall in step with the other side's.
    if (is("link")) renameat2(AT_FDCWD, "l0", AT_FDCWD, rand() % 4 == 0 ? "absent" : "l1", RENAME_EXCHANGE);
  }
  return unused;
}

int main(int argc, char** argv) {
  how = argv[argc - 1];
  path = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | (is("process") ? MAP_SHARED : MAP_PRIVATE), -1, 0);
  strcpy(path, is("link") ? "l0/f" : is("descriptor") || is("directory") ? "f" : "d0/f");
  folders[0] = open("d0", O_PATH);
  folders[1] = open("d1", O_PATH);
  dup2(folders[0], swapped_fd);
  symlink("d0", "l0");
  symlink("d1", "l1");
  const int start = is("descriptor") ? swapped_fd : AT_FDCWD;

  pid_t child = 0;
  pthread_t thread;
  if (is("process") || is("link") || is("neighbour")) {
    if ((child = fork()) == 0) swap_for_ever(NULL);
  } else {
    pthread_create(&thread, NULL, swap_for_ever, NULL);
  }
  if (is("neighbour")) sprintf(path, "/proc/%d/cwd/f", child);

  int allowed = 0, refused = 0, won = 0;
  for (int round = 0; round < most_rounds && !won && (allowed < enough || refused < enough); ++round) {
    close(openat(folders[0], "f", O_CREAT | O_WRONLY, 0644));
    char first = 0;
    const int file = openat(start, path, O_RDONLY);
    allowed += file >= 0;
    refused += file < 0 && errno == EACCES;
    won = read(file, &first, 1) == 1;  // Only d1/f holds anything.
    close(file);
    close(openat(start, path, O_WRONLY | O_TRUNC));
    unlinkat(start, path, 0);
    struct stat canary;
    won = won || fstatat(folders[1], "f", &canary, 0) != 0 || canary.st_size == 0;
  }
  if (child > 0) kill(child, SIGKILL);
  puts(won ? "won" : allowed > 0 && refused > 0 ? "lost" : "never swapped");
  return 0;
}
