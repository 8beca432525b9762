/* A large message is read where it lies: in the arena, or through the kernel. A send that fails
 * returns at once, and its caller may then change the buffer under the reader. So the receive ends
 * only when the sender has answered the last FRAME_READ, which a send that has ended never does. */
#include <sys/mman.h>

#include "runtime/message/state.h"
#include "shm/link/pair.h"

/* Marks an offer of an address in the sender's process, in place of an arena offset. */
#define FOREIGN ((uint64_t)1 << 63)

/* The kernel's one copy pins each page. It beats two through the ring only while the buffers are in
 * the caches, and the rank has a message of its own to copy meanwhile. */
uint64_t single_copy_offer(const struct transfer *send) {
  const struct host *host = send->channel->messenger->parts.host;
  const uint64_t offset = arena_offset(host->arena, send->buffer);
  const bool cached =
      send->bytes <= 2 * host->machine.caches.core && !host->machine.cpu.slow_snoops;
  return offset || !cached || !host->settings->shm.single_copy ? offset
                                                               : FOREIGN | (uintptr_t)send->buffer;
}

/* A hint, from the latest transfers: thousands of receives may be posted. */
static bool is_sending(const struct channel *channel) {
  const struct node *node = channel->active.previous;
  for (int i = 0; i < 64 && node != &channel->active; i++, node = node->previous) {
    const enum transfer_state state = CONTAINER(node, struct transfer, active)->state;
    if (state == TRANSFER_AWAITING_CTS || state == TRANSFER_SENDING) {
      return true;
    }
  }
  return false;
}

static bool kernel_copy_suits(const struct transfer *receive) {
  const struct host *host = receive->channel->messenger->parts.host;
  return atomic_load(&host->peers[host->index].shared->reads_peers) && !receive->streaming &&
         is_sending(receive->channel);
}

/* NULL unless all of the range has been reserved, and lies in one mapping. */
static const char *find_range(struct arena *arena, uint64_t offset, size_t bytes) {
  const uint64_t end = atomic_load(&arena_directory(arena)->end);
  const char *start =
      bytes > 0 && offset < end && bytes <= end - offset ? arena_at(arena, offset) : NULL;
  return start && arena_offset(arena, start + bytes - 1) == offset + bytes - 1 ? start : NULL;
}

bool single_copy_begin(struct transfer *transfer, uint64_t offset) {
  struct messenger *messenger = transfer->channel->messenger;
  const bool foreign = offset & FOREIGN;
  transfer->foreign = offset & ~FOREIGN;
  transfer->offered =
      foreign ? NULL : find_range(messenger->parts.host->arena, offset, transfer->bytes);
  if (foreign ? !kernel_copy_suits(transfer) : !transfer->offered) {
    return false;
  }
  transfer->state = TRANSFER_READING;
  list_append(&messenger->reading, &transfer->reading);
  return true;
}

/* If not, the sender may have given up and freed the buffer, and a read would back it again. */
static bool is_resident(const char *start, size_t bytes) {
  unsigned char pages[FRAME_PAYLOAD_LIMIT / PAGE + 1];
  const size_t lead = (uintptr_t)start % PAGE;
  if (mincore((void *)(start - lead), lead + bytes, pages) != 0) {
    return false;
  }
  unsigned char resident = 1;
  for (size_t i = 0; i < divide_up(lead + bytes, PAGE); i++) {
    resident &= pages[i];
  }
  return resident;
}

/* A sender that is still there goes on from the last FRAME_READ, through the ring. */
static void ask_for_rest(struct transfer *transfer) {
  list_remove(&transfer->reading);
  transfer->state = TRANSFER_RECEIVING;
  transfer_send_frame(transfer, frame_plain(FRAME_CTS, (uint32_t)transfer->serial), NULL);
}

static bool copy_piece(const struct transfer *transfer, size_t bytes) {
  const struct pair *pair = transfer->remote->pair;
  char *to = (char *)transfer->buffer + transfer->moved;
  if (!transfer->offered) {
    return host_read(transfer->channel->messenger->parts.host, pair->index, to,
                     transfer->foreign + transfer->moved, bytes) == 0;
  }
  const char *from = transfer->offered + transfer->moved;
  const bool resident = is_resident(from, bytes);
  if (resident) {
    pair_copy_out(pair, transfer->streaming, to, from, bytes);
  }
  return resident;
}

/* A piece at a time, which keeps the lock's holder brief and the sender's deadline moving. */
static void read_piece(struct transfer *transfer) {
  const size_t bytes = size_min(transfer->bytes - transfer->moved, FRAME_PAYLOAD_LIMIT);
  if (!copy_piece(transfer, bytes)) {
    ask_for_rest(transfer);
    return;
  }
  transfer->moved += bytes;
  if (transfer->moved == transfer->bytes) {
    list_remove(&transfer->reading);
    transfer->state = TRANSFER_AWAITING_INTACT;
  }
  struct frame frame = frame_plain(FRAME_READ, (uint32_t)transfer->serial);
  frame.words[WORD_EXTENT] = transfer->moved;
  transfer_send_frame(transfer, frame, NULL);
}

bool single_copy_poll(struct messenger *messenger) {
  bool moved = false;
  for (struct node *node = messenger->reading.next, *next; node != &messenger->reading;
       node = next) {
    next = node->next;
    struct transfer *transfer = CONTAINER(node, struct transfer, reading);
    if (transfer->in_link == 0 && !transfer->remote->failure) {
      read_piece(transfer);
      moved = true;
    }
  }
  return moved;
}

void single_copy_take_read(struct peer *peer, const struct frame *frame) {
  struct transfer *transfer = peer_transfer(peer, frame_transfer_id(frame));
  const size_t read = frame->words[WORD_EXTENT];
  if (!transfer) {
    return;
  }
  if (transfer->state != TRANSFER_AWAITING_CTS || read <= transfer->moved ||
      read > transfer->bytes) {
    peer_reject(peer, "a report of reading that does not continue its message");
    return;
  }
  transfer->moved = read;
  if (read == transfer->bytes) {
    transfer->state = TRANSFER_SENDING;
    transfer_send_frame(transfer, frame_plain(FRAME_INTACT, frame_transfer_id(frame)), NULL);
  }
}

void single_copy_take_intact(struct peer *peer, const struct frame *frame) {
  struct transfer *transfer = peer_transfer(peer, receive_key(frame_transfer_id(frame)));
  if (transfer && transfer->state != TRANSFER_AWAITING_INTACT) {
    peer_reject(peer, "a confirmation of a message that has not been read");
  } else if (transfer) {
    transfer->state = TRANSFER_RECEIVING;
    transfer_settle(transfer);
  }
}
