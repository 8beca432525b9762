#include "runtime/bootstrap/root.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/fork.h"
#include "runtime/bootstrap/errors.h"
#include "runtime/bootstrap/sockets.h"

/* Further ranks wait in the kernel's backlog, so the root needs few descriptors at any size. */
enum { JOINER_LIMIT = 128 };
enum { THREAD_ABSENT = 0, THREAD_ENDED = 2 }; /* a greeting's is odd */

/* Leaders in the order of their arrival, which is that of a heap below the root. */
struct heap {
  int count, placed; /* of those that listen, and of all */
  struct listening {
    int rank;
    struct sockaddr_storage address;
  } * leaders;
};

struct root {
  struct endpoint *endpoint;
  struct server server; /* all zeroes once the ranks have joined */
  struct reach reach;
  struct heap heaps[2]; /* the second is of those that came by an address that only works here */
  int absent;
  int64_t arrived_at, next_check;
  struct {
    uint64_t thread;
    int parent;
  } * ranks;

  char *table;
  size_t part_bytes;
  int awaited;
  bool *missing; /* by rank */
};

flocc_status root_open(struct endpoint *endpoint, struct store *store, struct root **root) {
  const size_t size = (size_t)endpoint->identity.size;
  struct root *made = *root = calloc(1, sizeof *made);
  if (!made) {
    return report_no_memory();
  }
  made->endpoint = endpoint;
  made->absent = endpoint->identity.size - 1;
  made->ranks = calloc(size, sizeof *made->ranks);
  made->missing = calloc(size, sizeof *made->missing);
  made->heaps[0].leaders = calloc(size, sizeof(struct listening));
  made->heaps[1].leaders = calloc(size, sizeof(struct listening));
  if (!made->ranks || !made->missing || !made->heaps[0].leaders || !made->heaps[1].leaders) {
    return report_no_memory();
  }
  if (size == 1) {
    return FLOCC_OK;
  }
  if (endpoint->rendezvous.url.scheme != SCHEME_UNIX) {
    candidates_list(&made->reach.mine);
  }
  if (store) {
    reach_add_arrival(&made->reach, store->route);
  }
  TRY(server_open(&made->server, endpoint, store));
  made->arrived_at = clock_now();
  made->next_check = made->arrived_at + CHECK_INTERVAL;
  return FLOCC_OK;
}

static bool is_other_rank(const struct root *root, int rank) {
  return rank > 0 && rank < root->endpoint->identity.size;
}

/* A rank that has heard of a failure may be in its next flocc_init before the root has left this
 * one. It dials again, as does a rank of another job. */
static bool belongs_elsewhere(struct root *root, const struct greeting *greeting) {
  if (memcmp(greeting->job, root->endpoint->greeting.job, JOB_ID_SIZE) != 0) {
    root->server.wanted |= greeting->rank == 0;
    return true;
  }
  return is_other_rank(root, greeting->rank) &&
         root->ranks[greeting->rank].thread == greeting->thread;
}

/* False if it was not absent. */
static bool mark_arrived(struct root *root, int rank, uint64_t thread) {
  if (!is_other_rank(root, rank) || root->ranks[rank].thread != THREAD_ABSENT) {
    return false;
  }
  root->ranks[rank].thread = thread;
  root->absent--;
  root->arrived_at = clock_now();
  return true;
}

flocc_status root_admit(struct root *root, int fd, const struct greeting *greeting) {
  if (belongs_elsewhere(root, greeting)) {
    fd_close(&fd);
    return FLOCC_OK;
  }
  struct child *child = endpoint_add_child(root->endpoint, fd, greeting);
  if (!child) {
    return FLOCC_ERR_NO_MEMORY;
  }
  const bool first = mark_arrived(root, greeting->rank, greeting->thread);
  if (greeting->rank != 0 && greeting->size != root->endpoint->identity.size) {
    return report_sizes(greeting->rank, greeting->size, root->endpoint->identity.size);
  }
  if (!first) {
    return report_duplicate(greeting->rank);
  }
  reach_add_arrival(&root->reach, socket_address(fd));
  return oob_send(&child->connection, (struct message){MESSAGE_ADMITTED, .rank = 0});
}

static flocc_status place_leader(struct root *root, struct oob *connection,
                                 const struct leader_info *info) {
  const struct sockaddr_storage came_to = socket_address(connection->fd);
  if (came_to.ss_family != AF_UNIX) {
    reach_add_host(&root->reach, &info->candidates);
  }
  struct heap *heap = &root->heaps[came_to.ss_family == AF_UNIX || address_is_loopback(&came_to)];
  const int above = heap->placed++ / LEADER_FANOUT - 1;
  const struct listening parent =
      above >= 0 && above < heap->count ? heap->leaders[above] : (struct listening){0};
  root->ranks[connection->rank].parent = parent.rank;
  if (info->address.ss_family != AF_UNSPEC && heap->count < root->endpoint->identity.size) {
    heap->leaders[heap->count++] = (struct listening){connection->rank, info->address};
  }
  return oob_send(connection, (struct message){MESSAGE_PARENT, parent.rank, &parent.address,
                                               sizeof parent.address, .fds = NULL});
}

static int count_joiners(const struct root *root) {
  int joiners = 0;
  for (const struct child *child = root->endpoint->children; child; child = child->next) {
    joiners += child->role == ROLE_JOINER;
  }
  return joiners;
}

/* A rank whose own part has come may yet be the one that holds up those below it. */
static flocc_status report_stall(struct root *root) {
  int through = 0;
  for (int rank = root->endpoint->identity.size - 1; rank > 0; rank--) {
    const int parent = root->ranks[rank].parent;
    through = root->missing[rank] && parent != 0 && !root->missing[parent] ? parent : through;
  }
  report_stalled(&root->endpoint->rendezvous, root->missing);
  if (through) {
    return error_set(FLOCC_ERR_TIMEOUT, "%s; or else rank %d, through which it is reached",
                     error_last()->text, through);
  }
  return count_joiners(root) == 0
             ? FLOCC_ERR_TIMEOUT
             : error_set(FLOCC_ERR_TIMEOUT, "%s; or else the rank that came first to its host",
                         error_last()->text);
}

static flocc_status report_timeout(struct root *root) {
  const struct endpoint *endpoint = root->endpoint;
  if (root->absent == 0 || endpoint->network.paused) {
    return report_stall(root);
  }
  for (int rank = 1; rank < endpoint->identity.size; rank++) {
    root->missing[rank] = root->ranks[rank].thread == THREAD_ABSENT;
  }
  report_absent(&endpoint->rendezvous, root->missing);
  const struct sockaddr_storage *address = &root->server.addresses.list[0];
  const bool everywhere = address->ss_family != AF_UNIX && !address_is_loopback(address);
  char where[ERROR_TEXT_SIZE / 4] = "";
  text_append(where, sizeof where, "%s", address_text(address).text);
  for (int i = 0; everywhere && i < root->reach.mine.count; i++) {
    const struct sockaddr_storage own = address_narrow(root->reach.mine.list[i].address);
    text_append(where, sizeof where, i ? ", %s" : ", that is on %s", address_text(&own).text);
  }
  error_set(FLOCC_ERR_TIMEOUT, "%s; rank 0 listened on %s", error_last()->text, where);
  return report_advice(&endpoint->rendezvous);
}

flocc_status root_receive(struct root *root, struct child *child, const struct message *message) {
  struct oob *connection = &child->connection;
  const bool joins = child->role == ROLE_JOINER;
  if (message->kind == MESSAGE_TIME_UP) {
    return root->awaited > 0 ? report_timeout(root) : FLOCC_OK;
  }
  if (joins && message->kind == MESSAGE_LEADING && message->bytes == sizeof(struct leader_info)) {
    return place_leader(root, connection, message->body);
  }
  if (joins && message->kind == MESSAGE_MOVED) {
    root->ranks[connection->rank].parent = is_other_rank(root, message->rank) ? message->rank : 0;
    oob_close(connection);
    return FLOCC_OK;
  }
  if (message->kind != MESSAGE_PART || message->bytes != root->part_bytes ||
      !is_other_rank(root, message->rank) || !root->missing[message->rank]) {
    return report_garbled(connection->rank);
  }
  if (joins) { /* it stays here */
    child->role = ROLE_LEADER;
    root->ranks[connection->rank].parent = 0;
  }
  memcpy(root->table + (size_t)message->rank * message->bytes, message->body, message->bytes);
  root->missing[message->rank] = false;
  root->awaited--;
  return FLOCC_OK;
}

/* Counts the absent ranks whose process has ended as arrived; false if there is none. */
static bool find_ended(struct root *root) {
  bool ended = false;
  for (int rank = 1; rank < root->endpoint->identity.size; rank++) {
    if (root->ranks[rank].thread == THREAD_ABSENT &&
        rendezvous_rank_ended(&root->endpoint->rendezvous, rank)) {
      mark_arrived(root, rank, THREAD_ENDED);
      ended = true;
    }
  }
  return ended;
}

flocc_status root_tick(struct root *root, int64_t deadline, int64_t *wake) {
  struct endpoint *endpoint = root->endpoint;
  const int64_t now = clock_now();
  if (root->absent > 0 && root->server.store && root->server.store->broadcast) {
    deadline =
        time_min(deadline, root->arrived_at + unique_id_patience(&endpoint->rendezvous) + SECOND);
  }
  if (now >= deadline) {
    return report_timeout(root);
  }
  *wake = deadline;
  if (root->absent == 0) {
    return FLOCC_OK;
  }
  if (now >= root->next_check) {
    if (find_ended(root)) {
      TRY(report_ended(&endpoint->rendezvous, ""));
    }
    root->next_check = now + CHECK_INTERVAL;
  }
  endpoint->network.paused = count_joiners(root) >= JOINER_LIMIT;
  *wake = time_min(deadline, root->next_check);
  return server_tick(&root->server, wake);
}

void root_gather(struct root *root, void *table, size_t part_bytes) {
  root->table = table;
  root->part_bytes = part_bytes;
  root->awaited = root->endpoint->identity.size - 1;
  memset(root->missing + 1, true, (size_t)root->awaited);
}

bool root_has_gathered(const struct root *root) { return root->awaited == 0; }

struct sockaddr_storage root_finish_joining(struct root *root) {
  const enum scheme scheme = root->endpoint->rendezvous.url.scheme;
  server_close(&root->server);
  return reach_best(&root->reach, scheme == SCHEME_TCP || scheme == SCHEME_REDIS);
}

struct lingering {
  struct root *root;
  const struct failure *failure;
};

static flocc_status turn_away(void *context, int fd, const struct greeting *greeting) {
  const struct lingering *lingering = context;
  struct oob connection = {.fd = fd};
  if (!belongs_elsewhere(lingering->root, greeting)) {
    mark_arrived(lingering->root, greeting->rank, greeting->thread);
    oob_send(&connection, (struct message){MESSAGE_FAILURE, .body = lingering->failure,
                                           .bytes = sizeof(struct failure)});
  }
  oob_close(&connection);
  return FLOCC_OK;
}

static void linger(struct root *root, const struct failure *failure) {
  struct listener *listener = &root->endpoint->network;
  const struct endpoint_handlers handlers = {&(struct lingering){root, failure}, turn_away, NULL};
  const int64_t end =
      clock_now() + (failure->status == FLOCC_ERR_PEER_LOST ? 400 * MILLISECOND : 2 * SECOND);
  listener->paused = false;
  while (listener->fd >= 0 && root->absent > 0 && clock_now() < end &&
         endpoint_step(root->endpoint, clock_now() + CHECK_INTERVAL, &handlers) == FLOCC_OK) {
    find_ended(root);
  }
}

void root_close(struct root *root, const struct failure *failure) {
  if (failure->status != FLOCC_OK && failure->status != FLOCC_ERR_TIMEOUT) {
    linger(root, failure);
  }
  server_close(&root->server);
  free(root->heaps[0].leaders);
  free(root->heaps[1].leaders);
  free(root->missing);
  free(root->ranks);
  free(root);
}
