#define _GNU_SOURCE
#include <caml/alloc.h>
#include <caml/mlvalues.h>
#include <caml/signals.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

/* Older headers lack this number. */
enum { EPOLL_PWAIT2 = 441 };

static int with_timeout(int socket, int milliseconds) {
  struct timeval time = {0, 1000 * milliseconds};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  return socket;
}

static int read_terminal(int milliseconds) {
  struct termios mode;
  int control = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(control);
  int terminal = open(ptsname(control), O_RDWR | O_NOCTTY);
  tcgetattr(terminal, &mode);
  cfmakeraw(&mode);
  mode.c_cc[VMIN] = 0;
  mode.c_cc[VTIME] = milliseconds / 100;
  tcsetattr(terminal, TCSANOW, &mode);
  return read(terminal, &mode, 1);
}

static int wait_for_semaphore(struct timespec *time) {
  struct sembuf take = {0, -1, 0};
  int set = semget(IPC_PRIVATE, 1, 0600), result = semtimedop(set, &take, 1, time), error = errno;
  semctl(set, 0, IPC_RMID);
  return errno = error, result;
}

static int wait_in(const char *call, int milliseconds) {
  struct timespec time = {0, 1000000 * milliseconds};
  struct sockaddr_un unnamed = {AF_UNIX};
  struct epoll_event event;
  int ends[2], listener = socket(AF_UNIX, SOCK_STREAM, 0);
  sigset_t none;
  sigemptyset(&none);
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  bind(listener, (struct sockaddr *)&unnamed, sizeof(sa_family_t));
  listen(listener, 1);
  if (!strcmp(call, "read")) return read(with_timeout(ends[0], milliseconds), &event, 1);
  if (!strcmp(call, "recv")) return recv(with_timeout(ends[0], milliseconds), &event, 1, 0);
  if (!strcmp(call, "accept")) return accept(with_timeout(listener, milliseconds), NULL, NULL);
  if (!strcmp(call, "sigtimedwait")) return sigtimedwait(&none, NULL, &time);
  if (!strcmp(call, "epoll_wait")) return epoll_wait(epoll_create1(0), &event, 1, milliseconds);
  if (!strcmp(call, "epoll_pwait2")) return syscall(EPOLL_PWAIT2, epoll_create1(0), &event, 1, &time, NULL, 8);
  if (!strcmp(call, "semtimedop")) return wait_for_semaphore(&time);
  if (!strcmp(call, "terminal")) return read_terminal(milliseconds);
  if (!strcmp(call, "poll")) return poll(NULL, 0, milliseconds);
  abort();
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

/* The last call's own time, without the wait for the runtime's lock that follows it. */
static double seconds_in_call;

value timeouts_last_seconds(value unit) { return caml_copy_double(seconds_in_call); }

value timeouts_wait(value call, value seconds) {
  char *name = strdup(String_val(call));
  int milliseconds = 1000 * Double_val(seconds);
  caml_enter_blocking_section();
  double start = now();
  int result = wait_in(name, milliseconds), error = errno;
  seconds_in_call = now() - start;
  caml_leave_blocking_section();
  free(name);
  return caml_copy_string(result == 0 || error == EAGAIN ? "timed out" : strerror(error));
}
