/* Blocks in each of the usual ways, in threads of its own and between bursts of work, and then while
   children end. Prints what a tracer could have disturbed. The argument is the rounds. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static _Atomic int interrupted, short_reads, handled, timeouts;
static int idle[2], epoll;
static char buffer[1 << 20];

static void on_signal(int number) { handled += number > 0; }

static void block(long way, int microseconds) {
  struct epoll_event event;
  struct timeval select_time = {microseconds / 1000000, microseconds % 1000000};
  struct timespec sleep_time = {select_time.tv_sec, select_time.tv_usec * 1000};
  int result = way == 0 ? select(0, NULL, NULL, NULL, &select_time)
               : way == 1 ? nanosleep(&sleep_time, NULL)
               : way == 2 ? epoll_wait(epoll, &event, 1, (microseconds + 999) / 1000)
                          : read(idle[0], buffer, 1);
  interrupted += result < 0 && errno == EINTR;
}

static void *stay_blocked(void *way) {
  while (epoll) block((long)way, 100000000);
  return NULL;
}

/* Its children's ends are signals that it ignores, and come faster than its timeout, which
   counts if it still expires before the last of them. */
static void time_out(void) {
  pid_t last = 0;
  for (int child = 0; child < 25; child++)
    if ((last = fork()) == 0) usleep(20000 * child), _exit(0);
  block(2, 50000);
  timeouts += waitpid(last, NULL, WNOHANG) == 0;
  waitpid(last, NULL, 0);
}

int main(int argc, char **argv) {
  pthread_t thread;
  int zero = open("/dev/zero", O_RDONLY);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (argc < 2 || pipe(idle)) return 2;
  epoll = epoll_create1(0);
  int signals[] = {SIGURG, SIGTRAP, SIGPROF, SIGRTMIN + 1};
  for (int i = 0; i < 4; i++) signal(signals[i], on_signal);
  for (long way = 0; way < 4; way++) pthread_create(&thread, NULL, stay_blocked, (void *)way);
  for (int round = 0; round < atoi(argv[1]); round++) {
    for (volatile int i = 0; i < 50000; i++) {}
    block(round % 3, 100);
    short_reads += read(zero, buffer, sizeof buffer) != sizeof buffer;
    if (round < 100) raise(signals[round % 4]);
  }
  time_out();
  printf("%d interrupted, %d short reads, %d signals, %d timeouts\n", interrupted, short_reads, handled, timeouts);
}
