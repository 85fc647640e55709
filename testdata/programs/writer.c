/* Sends megabytes in single blocking calls to a child that checks each byte, and prints how many
   calls came back short. The arguments are the channel and the rounds. Without them, nobody reads,
   and it prints what an alarm and then the reader's leaving do to such a call. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };
static unsigned char bytes[SIZE], seen[SIZE];
static volatile sig_atomic_t last_signal;

static void note(int signal) { last_signal = signal; }

static void open_terminal(int ends[2]) {
  struct termios mode;
  ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(ends[0]);
  ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
  tcgetattr(ends[1], &mode);
  cfmakeraw(&mode);
  tcsetattr(ends[1], TCSANOW, &mode);
}

static ssize_t send_once(int fd, int round, int is_socket) {
  struct iovec parts[] = {{bytes, 1000}, {bytes, 0}, {bytes + 1000, SIZE - 1000}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
  switch (round % (is_socket ? 4 : 2)) {
    case 0: return write(fd, bytes, SIZE);
    case 1: return writev(fd, parts, 3);
    case 2: return send(fd, bytes, SIZE, MSG_NOSIGNAL);
    default: return sendmsg(fd, &message, 0);
  }
}

static int is_received(int fd, int is_socket) {
  ssize_t count = 0, more = 1;
  if (is_socket) count = recv(fd, seen, SIZE, MSG_WAITALL);
  while (!is_socket && count < SIZE && more > 0) count += more = read(fd, seen + count, SIZE - count);
  return count == SIZE && !memcmp(seen, bytes, SIZE);
}

/* A child's end sends SIGCHLD, which we ignore, and which cuts a traced thread's call short. */
static void stuck(void) {
  struct sigaction action = {.sa_handler = note};
  sigaction(SIGALRM, &action, NULL);
  sigaction(SIGPIPE, &action, NULL);
  for (int reader_leaves = 0; reader_leaves < 2; reader_leaves++) {
    int ends[2];
    if (pipe(ends)) exit(1);
    if (!fork()) _exit(usleep(100000));
    if (reader_leaves && !fork()) _exit(usleep(400000));
    if (reader_leaves) close(ends[0]); else ualarm(400000, 0);
    last_signal = 0;
    ssize_t count = write(ends[1], bytes, SIZE);
    printf("%s after %s\n", count == fcntl(ends[1], F_GETPIPE_SZ) ? "a full pipe" : "another count", strsignal(last_signal));
  }
}

int main(int argc, char **argv) {
  if (argc < 3) return stuck(), 0;
  int ends[2], rounds = atoi(argv[2]), is_socket = !strcmp(argv[1], "socket"), wrong = 0, status;
  for (int at = 0; at < SIZE; at++) bytes[at] = at % 251;
  if (!strcmp(argv[1], "terminal")) open_terminal(ends);
  else if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) return 1;
  if (!fork()) {
    close(ends[1]);
    for (int round = 0; round < rounds; round++) wrong += !is_received(ends[0], is_socket);
    return wrong > 0;
  }
  for (int round = 0; round < rounds; round++) wrong += send_once(ends[1], round, is_socket) != SIZE;
  if (wrong) close(ends[1]);
  wait(&status);
  printf("%d short, %s\n", wrong, status ? "damaged" : "intact");
}
