/* Registered memory: the link's own, and arena buffers. Nothing else is ever registered. */
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/log.h"
#include "verbs/state.h"

/* SIZE_MAX if the process may lock any amount. */
static size_t lock_limit(void) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
  syscall(SYS_capget, &header, sets);
  struct rlimit limit;
  if ((sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 ||
      getrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
    return SIZE_MAX;
  }
  return limit.rlim_cur;
}

flocc_status memory_refused(const struct verbs *verbs, int number, const char *what) {
  struct rlimit limit;
  if ((number != ENOMEM && number != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return error_system(number, "cannot %s with %s", what, verbs->port.device);
  }
  return error_set(FLOCC_ERR_NO_MEMORY,
                   "cannot %s with %s: RLIMIT_MEMLOCK is %zu KiB; raise it (ulimit -l) or set "
                   "[net] transport = io_uring",
                   what, verbs->port.device, (size_t)limit.rlim_cur / KIB);
}

/* Relaxed ordering is safe because only completions announce data. A device may ignore it. */
static struct ibv_mr *register_range(const struct verbs *verbs, const char *start, size_t bytes,
                                     unsigned access) {
  return verbs->library.ibv_reg_mr_iova2(verbs->pd, (void *)start, bytes, (uintptr_t)start,
                                         access | IBV_ACCESS_RELAXED_ORDERING);
}

static flocc_status pin(struct verbs *verbs, size_t bytes, unsigned access, struct pinned *pinned) {
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return error_system(errno, "cannot map %zu KiB for RDMA", bytes / KIB);
  }
  /* After a fork, copy-on-write could part this process from the pages that the device uses. */
  madvise(start, bytes, MADV_DONTFORK);
  struct ibv_mr *mr = register_range(verbs, start, bytes, IBV_ACCESS_LOCAL_WRITE | access);
  if (mr == NULL) {
    const int number = errno;
    munmap(start, bytes);
    char what[64] = "";
    text_append(what, sizeof what, "register %zu KiB", bytes / KIB);
    return memory_refused(verbs, number, what);
  }
  *pinned = (struct pinned){start, bytes, mr};
  return FLOCC_OK;
}

void memory_unpin(struct verbs *verbs, struct pinned *pinned) {
  if (pinned->mr != NULL) {
    verbs->library.ibv_dereg_mr(pinned->mr);
    munmap(pinned->start, pinned->bytes);
    *pinned = (struct pinned){0};
  }
}

flocc_status memory_pin_eager(struct verbs *verbs, struct pinned *pinned) {
  return pin(verbs, EAGER_BYTES, IBV_ACCESS_REMOTE_WRITE, pinned);
}

bool memory_pin_bulk(struct verbs *verbs, struct pinned *pinned) {
  if (verbs->spare_bytes < BULK_BYTES) {
    return false;
  }
  if (pin(verbs, BULK_BYTES, IBV_ACCESS_REMOTE_WRITE, pinned) != FLOCC_OK) {
    verbs->spare_bytes = 0; /* or every large frame would try again */
    return false;
  }
  verbs->spare_bytes -= BULK_BYTES;
  return true;
}

struct ibv_mr *memory_register(struct verbs *verbs, struct region region) {
  for (const struct registration *known = verbs->registrations; known; known = known->next) {
    if (known->region.start == region.start) {
      return known->mr;
    }
  }
  struct registration *added = malloc(sizeof *added);
  if (added == NULL) {
    return NULL;
  }
  *added = (struct registration){.next = verbs->registrations, .region = region};
  verbs->registrations = added;
  if (region.bytes <= verbs->spare_bytes) {
    added->mr = register_range(verbs, region.start, region.bytes, 0);
  }
  if (added->mr != NULL) {
    verbs->spare_bytes -= region.bytes;
  } else {
    log_line(verbs->parts.settings, FLOCC_LOG_INFO, verbs->parts.rank,
             "cannot register an arena buffer of %zu KiB with %s, so it is copied when sent; raise "
             "RLIMIT_MEMLOCK (ulimit -l)",
             region.bytes / KIB, verbs->port.device);
  }
  return added->mr;
}

void memory_forget(struct verbs *verbs, struct region region) {
  struct registration **place = &verbs->registrations;
  while (*place != NULL && (*place)->region.start != region.start) {
    place = &(*place)->next;
  }
  struct registration *known = *place;
  if (known != NULL) {
    if (known->mr != NULL) {
      verbs->library.ibv_dereg_mr(known->mr);
      verbs->spare_bytes += known->region.bytes;
    }
    *place = known->next;
    free(known);
  }
}

flocc_status memory_open(struct verbs *verbs) {
  TRY(pin(verbs, (size_t)STAGING_SLOTS * BULK_SEGMENT + PROBE_BYTES, 0, &verbs->staging));
  for (int slot = 0; slot < STAGING_SLOTS; slot++) {
    verbs->free_slots[verbs->free_slot_count++] = slot;
  }
  /* The other half is kept for connections, which cannot do without. */
  const size_t limit = lock_limit();
  verbs->spare_bytes = (limit - size_min(limit, verbs->staging.bytes)) / 2;
  return FLOCC_OK;
}

void memory_close(struct verbs *verbs) {
  while (verbs->registrations != NULL) {
    memory_forget(verbs, verbs->registrations->region);
  }
  for (int i = 0; i < verbs->loan_count; i++) {
    memory_unpin(verbs, &verbs->loans[i].memory);
  }
  memory_unpin(verbs, &verbs->staging);
}
