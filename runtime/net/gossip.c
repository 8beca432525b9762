#include "runtime/net/gossip.h"

#include <stdlib.h>
#include <string.h>

enum parsed record_parse(const char *bytes, size_t count, int size, struct record *record) {
  if (count < sizeof *record) {
    return PARSED_TOO_FEW;
  }
  memcpy(record, bytes, sizeof *record);
  if (record->kind >= RECORD_KIND_COUNT || record->bytes > RECORD_PAYLOAD_LIMIT ||
      record->rank < 0 || record->rank >= size || record->addressee < RECORD_EVERYONE ||
      record->addressee >= size) {
    return PARSED_NONSENSE;
  }
  return count - sizeof *record < record->bytes ? PARSED_TOO_FEW : PARSED_RECORD;
}

bool gossip_open(struct gossip *gossip, int size) {
  *gossip = (struct gossip){.size = size, .end = &gossip->first};
  gossip->ranks = calloc((size_t)size, sizeof *gossip->ranks);
  return gossip->ranks != NULL;
}

void gossip_close(struct gossip *gossip) {
  while (gossip->first) {
    struct rumour *rumour = gossip->first;
    gossip->first = rumour->next;
    free(rumour);
  }
  free(gossip->ranks);
}

const struct rumour *gossip_add(struct gossip *gossip, const struct record *record,
                                const void *payload, int64_t now) {
  if (!gossip_has_present(gossip, record->rank) ||
      (record->kind == RECORD_NOTE && record->sequence <= gossip->ranks[record->rank].notes)) {
    return NULL;
  }
  struct rumour *rumour = calloc(1, sizeof *rumour + record->bytes + 1);
  if (!rumour) {
    return NULL; /* it will come again on another edge */
  }
  rumour->time = now;
  rumour->record = *record;
  if (record->bytes) {
    memcpy(rumour->payload, payload, record->bytes);
  }
  if (record->kind == RECORD_NOTE) {
    gossip->ranks[record->rank].notes = record->sequence;
  } else {
    gossip->ranks[record->rank].standing =
        record->kind == RECORD_GOODBYE ? STANDING_FINISHED : STANDING_LOST;
  }
  *gossip->end = rumour;
  gossip->end = &rumour->next;
  gossip->unread = gossip->unread ? gossip->unread : rumour;
  return rumour;
}

const struct rumour *gossip_read(struct gossip *gossip) {
  const struct rumour *rumour = gossip->unread;
  if (rumour) {
    gossip->unread = rumour->next;
  }
  return rumour;
}

void gossip_forget(struct gossip *gossip, int64_t before) {
  struct rumour **place = &gossip->first;
  while (*place != gossip->unread && (*place)->time < before) {
    struct rumour *rumour = *place;
    if (rumour->record.kind == RECORD_NOTE) {
      *place = rumour->next;
      free(rumour);
    } else {
      place = &rumour->next;
    }
  }
  if (!*place) {
    gossip->end = place;
  }
}
