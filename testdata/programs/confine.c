/* confine HOW COMMAND...: runs the command with every capability dropped. With HOW `no-perf`,
   `no-ptrace` or `no-copy`, perf_event_open, ptrace or process_vm_readv and its twin fail too, as
   they do in many containers. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 3) return 125;
  unsigned denied = !strcmp(argv[1], "no-perf") ? SYS_perf_event_open
                    : !strcmp(argv[1], "no-ptrace") ? SYS_ptrace
                    : !strcmp(argv[1], "no-copy") ? SYS_process_vm_readv : ~0u;
  unsigned twin = denied == SYS_process_vm_readv ? SYS_process_vm_writev : denied;
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, twin, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denied, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  if (geteuid() == 0 && prctl(PR_SET_SECUREBITS, SECBIT_NOROOT)) return 125;
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) return 125;
  execvp(argv[2], argv + 2);
  return 125;
}
