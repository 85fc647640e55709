#include <caml/callback.h>
#include <caml/memory.h>
#include <caml/mlvalues.h>

static __attribute__((noinline)) long churn(long rounds) {
  unsigned long acc = 1;
  for (long i = 0; i < rounds; i++) acc = (acc * 1103515245 + i) ^ (acc >> 7);
  return acc & 0xFFFF;
}

value tour_spin(value rounds) { return Val_long(1 + churn(Long_val(rounds))); }

value tour_spin_noalloc(value rounds) { return Val_long(2 + churn(Long_val(rounds))); }

value tour_spin_eight(value rounds, value b, value c, value d, value e, value f, value g, value h) {
  return Val_long(churn(Long_val(rounds)) + b + c + d + e + f + g + h);
}

value tour_through_c(value closure, value argument) {
  CAMLparam2(closure, argument);
  CAMLreturn(Val_long(1 + Long_val(caml_callback(closure, argument))));
}
