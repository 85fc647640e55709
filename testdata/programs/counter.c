/* Sends itself signals until the file `done` exists, and prints how many never arrived. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t arrived;

static void note(int number) { arrived = number; }

int main(void) {
  int lost = 0;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  signal(SIGUSR1, note);
  while (access("done", F_OK)) {
    arrived = 0;
    raise(SIGUSR1);
    lost += !arrived;
  }
  printf("%d lost\n", lost);
}
