/* Stands in for perf where there is none, as under qemu-aarch64: on a timer it writes the
   program's own registers and stack to perf.data, in perf's pipe format. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { COPY = 8192, PERIOD_US = 1000, RECORD_HEADER_ATTR = 64 };
static int out;

static void record(uint32_t type, const void *body, size_t size) {
  struct perf_event_header header = {type, PERF_RECORD_MISC_USER, sizeof header + size};
  if (write(out, &header, sizeof header) < 0 || write(out, body, size) < 0) _exit(1);
}

static void sample(int signal, siginfo_t *info, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  static struct {
    uint64_t ip, thread, abi, registers[31], sp, pc, size;
    char stack[COPY];
    uint64_t copied;
  } s;
  s.ip = s.pc = machine->pc, s.sp = machine->sp, s.size = COPY;
  s.thread = 0x100000001, s.abi = PERF_SAMPLE_REGS_ABI_64;
  memcpy(s.registers, machine->regs, sizeof s.registers);
  uint64_t end = s.sp & ~4095UL;
  while (end < s.sp + COPY && msync((void *)end, 4096, MS_ASYNC) == 0) end += 4096;
  s.copied = end - s.sp < COPY ? end - s.sp : COPY;
  memcpy(s.stack, (void *)s.sp, s.copied);
  record(PERF_RECORD_SAMPLE, &s, sizeof s);
}

static __attribute__((constructor)) void start(void) {
  out = open("perf.data", O_WRONLY | O_CREAT | O_TRUNC, 0644);
  if (write(out, "PERFILE2\x10\0\0\0\0\0\0", 16) < 0) _exit(1);
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .sample_period = PERIOD_US * 1000,
      .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
      .sample_regs_user = (1UL << 33) - 1, .sample_stack_user = COPY};
  record(RECORD_HEADER_ATTR, &attr, sizeof attr);

  /* The linker's names for the program's first byte and the end of its code. */
  extern char __executable_start, etext;
  struct { uint64_t thread, start, length, offset; char path[1024]; } map = {
      0x100000001, (uint64_t)&__executable_start, (&etext - &__executable_start + 4095) & ~4095UL};
  if (readlink("/proc/self/exe", map.path, sizeof map.path - 1) < 0) _exit(1);
  record(PERF_RECORD_MMAP, &map, sizeof map);

  /* A fiber has no room for a signal's frame. */
  static char signal_stack[1 << 17];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = sample, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, PERIOD_US}, {0, PERIOD_US}}, NULL);
}
