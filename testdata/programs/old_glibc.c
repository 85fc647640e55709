/* conda-forge's OCaml 4.06 runtime calls a function that glibc has since renamed. */
#include <stdlib.h>

char *__secure_getenv(const char *name) { return getenv(name); }
