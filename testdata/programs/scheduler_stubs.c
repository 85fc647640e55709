#include <caml/callback.h>
#include <caml/mlvalues.h>
#include <sys/prctl.h>

/* Lets a test attach, where Yama would only let a parent. */
__attribute__((constructor)) static void allow_tracing(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }

value scheduler_through_c(value f, value n) { return Val_long(Long_val(caml_callback(f, n)) + 1); }

value scheduler_mix(value n) {
  volatile long mixed = 1;
  for (long i = 0; i < Long_val(n); i++) mixed = mixed * 31 + i;
  return Val_long(mixed & 1);
}
