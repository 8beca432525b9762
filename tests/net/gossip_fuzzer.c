/* Whatever records come, a rank ends once, and its notes come in order and before that. */
#include <stdlib.h>

#include "runtime/net/gossip.h"

enum { SIZE = 5 };

struct seen {
  uint64_t sequence;
  bool ended;
};

static void check(struct gossip *gossip, struct seen *seen) {
  for (const struct rumour *rumour; (rumour = gossip_read(gossip));) {
    const struct record *record = &rumour->record;
    struct seen *rank = &seen[record->rank];
    if (rank->ended || rumour->payload[record->bytes] != 0 ||
        (record->kind == RECORD_NOTE && record->sequence <= rank->sequence)) {
      abort();
    }
    *rank = (struct seen){record->sequence, record->kind != RECORD_NOTE};
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct gossip gossip;
  struct seen seen[SIZE] = {{0}};
  struct record record;
  const char *rest = (const char *)data;
  const bool opened = gossip_open(&gossip, SIZE);
  for (int64_t time = 0; opened && record_parse(rest, size, SIZE, &record) == PARSED_RECORD;
       time++) {
    if (record.kind == RECORD_HEARTBEAT) {
      check(&gossip, seen);
    } else if (record.kind == RECORD_RELEASE) {
      gossip_forget(&gossip, time - record.rank);
    } else {
      gossip_add(&gossip, &record, rest + sizeof record, time);
    }
    rest += sizeof record + record.bytes;
    size -= sizeof record + record.bytes;
  }
  check(&gossip, seen);
  gossip_close(&gossip);
  return 0;
}
