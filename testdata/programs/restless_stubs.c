#define _GNU_SOURCE
#include <caml/mlvalues.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Lets a test attach, where Yama would only let a parent. */
__attribute__((constructor)) static void allow_tracing(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }

value restless_is_traced(value unit) {
  char status[4096] = {0};
  int file = open("/proc/self/status", O_RDONLY);
  if (read(file, status, sizeof status - 1) < 0) abort();
  close(file);
  return Val_bool(!strstr(status, "TracerPid:\t0\n"));
}

/* Says whether the wait ran to its end. The last way unblocks all signals meanwhile. */
value restless_wait_briefly(value way) {
  static int epoll;
  struct epoll_event event;
  struct timeval select_time = {0, 50};
  struct timespec time = {0, 50000};
  sigset_t none;
  sigemptyset(&none);
  switch (Int_val(way)) {
  case 0: return Val_bool(select(0, NULL, NULL, NULL, &select_time) == 0);
  case 1: return Val_bool(nanosleep(&time, NULL) == 0);
  case 2: return Val_bool(epoll_wait(epoll ? epoll : (epoll = epoll_create1(0)), &event, 1, 1) == 0);
  default: return Val_bool(pselect(0, NULL, NULL, NULL, &time, &none) == 0);
  }
}

/* From here on, the calls of the recorder's handler, and that which withdraws it, kill the process. */
value restless_confine(value unit) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigaction, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIGURG, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) abort();
  return Val_unit;
}
