#include <caml/mlvalues.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WORDS = 1 << 19, BYTES = 8 * WORDS, ROUNDS = 48 };
static uint64_t words[WORDS];

value stream_send(value fd) {
  for (uint64_t round = 0; round < ROUNDS; round++) {
    for (int at = 0; at < WORDS; at++) words[at] = round * WORDS + at;
    for (long done = 0, moved; done < BYTES; done += moved)
      if ((moved = write(Int_val(fd), (char *)words + done, BYTES - done)) <= 0) exit(1);
  }
  return Val_unit;
}

value stream_receive(value fd, value is_socket) {
  for (uint64_t round = 0; round < ROUNDS; round++) {
    for (long done = 0, moved; done < BYTES; done += moved) {
      char *rest = (char *)words + done;
      moved = Bool_val(is_socket) ? recv(Int_val(fd), rest, BYTES - done, MSG_WAITALL)
                                  : read(Int_val(fd), rest, BYTES - done);
      if (moved <= 0) return Val_false;
    }
    for (int at = 0; at < WORDS; at++)
      if (words[at] != round * WORDS + at) return Val_false;
  }
  return Val_bool(read(Int_val(fd), words, 1) == 0);
}
