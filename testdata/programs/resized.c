/* Waits in epoll and reads /dev/zero while its child sends it SIGWINCH, which it ignores and a busy
   thread could take. Prints what failed after the first signal. The argument is the signals. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[1 << 20];

static void *spin(void *unused) {
  for (volatile unsigned turns = 0;; turns++) {}
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  struct epoll_event event;
  int epoll = epoll_create1(0), zero = open("/dev/zero", O_RDONLY), interrupted = 0, short_reads = 0;
  if (argc < 2) return 2;
  pthread_create(&thread, NULL, spin, NULL);
  kill(getpid(), SIGWINCH);
  pid_t child = fork();
  if (child < 0) return 2;
  if (child == 0) {
    for (int sent = 0; sent < atoi(argv[1]); sent++) usleep(1000 + rand() % 2000), kill(getppid(), SIGWINCH);
    _exit(0);
  }
  while (waitpid(child, NULL, WNOHANG) == 0) {
    interrupted += epoll_wait(epoll, &event, 1, 5) < 0 && errno == EINTR;
    short_reads += read(zero, buffer, sizeof buffer) != sizeof buffer;
  }
  printf("%d interrupted, %d short reads\n", interrupted, short_reads);
}
