/* What an OCaml runtime that was built against glibc needs in order to link with musl. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int __vfprintf_chk(FILE *file, int flag, const char *format, va_list arguments) {
  return vfprintf(file, format, arguments);
}

int __vsnprintf_chk(char *to, size_t size, int flag, size_t room, const char *format, va_list arguments) {
  return vsnprintf(to, size, format, arguments);
}

int __fprintf_chk(FILE *file, int flag, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vfprintf(file, format, arguments);
  va_end(arguments);
  return length;
}

int __snprintf_chk(char *to, size_t size, int flag, size_t room, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(to, size, format, arguments);
  va_end(arguments);
  return length;
}

void *__memcpy_chk(void *to, const void *from, size_t size, size_t room) {
  return memcpy(to, from, size);
}
