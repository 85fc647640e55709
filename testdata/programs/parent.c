/* Waits in epoll while its children end, with other threads busy that could take the ignored SIGCHLD.
   Prints how many waits failed. The arguments are the busy threads and the children. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static void *spin(void *unused) {
  for (volatile unsigned turns = 0;; turns++) {}
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  struct epoll_event event;
  int epoll = epoll_create1(0), interrupted = 0;
  if (argc < 3) return 2;
  for (int busy = 0; busy < atoi(argv[1]); busy++) pthread_create(&thread, NULL, spin, NULL);
  for (int children = 0; children < atoi(argv[2]); children++) {
    pid_t child = fork();
    if (child < 0) return 2;
    if (child == 0) usleep(500), _exit(0);
    interrupted += epoll_wait(epoll, &event, 1, 2) < 0 && errno == EINTR;
    waitpid(child, NULL, 0);
  }
  printf("%d interrupted\n", interrupted);
}
