#include <caml/mlvalues.h>
#include <stdlib.h>
#include <string.h>

void *volatile resident_entry;

value resident_fill_cache(value bytes) {
  for (long filled = 0; filled < Long_val(bytes); filled += 50000)
    resident_entry = memset(malloc(50000), 1, 50000);
  return Val_unit;
}
