/* Does one of several things that a tracer's restarts and detaching could spoil, and prints the
   outcome. The argument says which. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static char buffer[16 << 20];
static int events = -1;

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void compute(double duration) {
  for (double start = seconds(CLOCK_THREAD_CPUTIME_ID); seconds(CLOCK_THREAD_CPUTIME_ID) - start < duration;)
    for (volatile int i = 0; i < 100000; i++) {}
}

static void *wait_for_events(void *milliseconds) {
  struct epoll_event event = {EPOLLIN};
  int epoll = epoll_create1(0);
  if (events >= 0) epoll_ctl(epoll, EPOLL_CTL_ADD, events, &event);
  double start = seconds(CLOCK_MONOTONIC);
  int result = epoll_wait(epoll, &event, 1, (long)milliseconds);
  puts(result == 0 && seconds(CLOCK_MONOTONIC) - start < 0.002 * (long)milliseconds ? "in time" : "not in time");
  return NULL;
}

static pthread_t start(void *(*body)(void *), long argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, body, (void *)argument);
  return thread;
}

/* The recorder detaches from the new thread, and for its sake from this one. */
static void start_interrupted_wait(long milliseconds) {
  pthread_t waiter = start(wait_for_events, milliseconds);
  usleep(100000);
  pthread_kill(waiter, SIGWINCH);
  usleep(50000);
  compute(0.03);
}

static void on_alarm(int signal) {}

static void read_under_a_timer(void) {
  struct itimerval often = {{0, 2000}, {0, 2000}};
  int random = open("/dev/urandom", O_RDONLY);
  signal(SIGALRM, on_alarm);
  setitimer(ITIMER_REAL, &often, NULL);
  for (size_t done = 0; done < sizeof buffer;) done += read(random, buffer + done, sizeof buffer - done);
  puts("read");
}

/* An empty event wakes the thread inside its call, as one does that another worker takes. */
static void wait_through_empty_events(void) {
  events = eventfd(0, 0);
  if (!fork()) {
    close(1);
    for (int round = 0; round < 15; round++)
      usleep(50000), kill(getppid(), SIGWINCH), usleep(50000), eventfd_write(events, 0);
    _exit(0);
  }
  wait_for_events((void *)500);
}

static void *read_line(void *fd) { return (void *)read((long)fd, buffer, 1); }

static void *end_later(void *unused) {
  usleep(900000);
  puts("still writing");
  exit(0);
}

static void write_while_a_wait_ends(void) {
  int ends[2];
  if (pipe(ends)) exit(1);
  start(end_later, 0);
  start_interrupted_wait(400);
  printf("wrote %zd\n", write(ends[1], buffer, sizeof buffer));
}

static void compute_beside_a_terminal(void) {
  int control = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(control);
  pthread_t reader = start(read_line, open(ptsname(control), O_RDWR | O_NOCTTY));
  usleep(100000);
  pthread_kill(reader, SIGWINCH);
  compute(0.3);
}

static void fork_beside_a_wait(void) {
  start(wait_for_events, 60000);
  for (int child = 0; child < 100; child++) {
    if (!fork()) _exit(0);
    compute(0.005);
  }
}

__attribute__((noinline)) static void *in_new_thread(void *unused) {
  compute(0.3);
  return unused;
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  if (!strcmp(argv[1], "timer")) read_under_a_timer();
  if (!strcmp(argv[1], "empty-events")) wait_through_empty_events();
  if (!strcmp(argv[1], "write")) write_while_a_wait_ends();
  if (!strcmp(argv[1], "terminal")) compute_beside_a_terminal();
  if (!strcmp(argv[1], "thread")) start_interrupted_wait(60000), pthread_join(start(in_new_thread, 0), NULL);
  if (!strcmp(argv[1], "fork")) fork_beside_a_wait();
  if (!strcmp(argv[1], "wait")) wait_for_events((void *)60000);
}
