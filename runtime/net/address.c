#include "runtime/net/address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/fork.h"
#include "runtime/bootstrap/sockets.h"

enum { V4_OFFSET = 12, ADDRESS_BITS = 128, DISCARD_PORT = 9 };

union address {
  struct sockaddr_storage any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

static struct in6_addr widen(union address address) {
  if (address.any.ss_family != AF_INET) {
    return address.v6.sin6_addr;
  }
  struct in6_addr wide = {.s6_addr = {[V4_OFFSET - 2] = 0xff, 0xff}};
  memcpy(wide.s6_addr + V4_OFFSET, &address.v4.sin_addr, sizeof address.v4.sin_addr);
  return wide;
}

static struct sockaddr_storage narrow(struct in6_addr wide) {
  union address address = {{0}};
  if (IN6_IS_ADDR_V4MAPPED(&wide)) {
    address.v4.sin_family = AF_INET;
    memcpy(&address.v4.sin_addr, wide.s6_addr + V4_OFFSET, sizeof address.v4.sin_addr);
  } else {
    address.v6.sin6_family = AF_INET6;
    address.v6.sin6_addr = wide;
  }
  return address.any;
}

static uint32_t prefix_of(const struct sockaddr *mask) {
  const union address view = {address_of_any(mask)};
  const struct in6_addr bits = widen(view);
  const int first = view.any.ss_family == AF_INET ? V4_OFFSET : 0;
  int prefix = first * 8;
  for (int i = first; i < ADDRESS_BITS / 8; i++) {
    prefix += __builtin_popcount(bits.s6_addr[i]);
  }
  return (uint32_t)prefix;
}

static bool is_link_local(union address address) {
  return address.any.ss_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr);
}

static int compare_candidates(const void *a, const void *b) {
  return memcmp(a, b, sizeof(struct in6_addr)); /* IPv4 sorts first */
}

flocc_status address_list(struct candidates *mine) {
  memset(mine, 0, sizeof *mine);
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) != 0) {
    return error_system(errno, "cannot list the network interfaces");
  }
  for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
    const union address address = {address_of_any(each->ifa_addr)};
    if (address.any.ss_family != AF_UNSPEC && (each->ifa_flags & IFF_UP) &&
        !address_is_loopback(&address.any) && !is_link_local(address) &&
        mine->count < CANDIDATE_LIMIT) {
      mine->list[mine->count].address = widen(address);
      mine->list[mine->count++].prefix = prefix_of(each->ifa_netmask);
    }
  }
  freeifaddrs(interfaces);
  qsort(mine->list, (size_t)mine->count, sizeof *mine->list, compare_candidates);
  return FLOCC_OK;
}

/* Among an interface's addresses: the one towards the rendezvous, else one of its family, else
 * IPv4; link-local ones last. */
static int merit_of(union address address, const struct sockaddr_storage *route) {
  const struct in6_addr wide = widen(address);
  const struct in6_addr wide_route = widen((union address){*route});
  return 1 + (address.any.ss_family == AF_INET) + 2 * (address.any.ss_family == route->ss_family) +
         4 * !is_link_local(address) + 8 * IN6_ARE_ADDR_EQUAL(&wide, &wide_route);
}

static flocc_status find_setting(const char *interface, const struct sockaddr_storage *route,
                                 struct sockaddr_storage *chosen) {
  const union address spelled = {address_parse(interface)};
  const struct in6_addr wanted = widen(spelled);
  if (address_is_loopback(&spelled.any)) { /* all of 127/8 is local, though it is not listed */
    *chosen = spelled.any;
    return FLOCC_OK;
  }
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) != 0) {
    return error_system(errno, "cannot list the network interfaces");
  }
  char known[ERROR_TEXT_SIZE / 2] = "";
  int best = 0;
  for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
    const union address address = {address_of_any(each->ifa_addr)};
    if (address.any.ss_family == AF_UNSPEC || !(each->ifa_flags & IFF_UP)) {
      continue;
    }
    text_append(known, sizeof known, "%s%s (%s)", *known ? ", " : "", each->ifa_name,
                address_text(&address.any).text);
    const struct in6_addr wide = widen(address);
    const bool meant = strcmp(each->ifa_name, interface) == 0 || IN6_ARE_ADDR_EQUAL(&wide, &wanted);
    if (meant && merit_of(address, route) > best) {
      best = merit_of(address, route);
      *chosen = address.any;
    }
  }
  freeifaddrs(interfaces);
  return best ? FLOCC_OK
              : error_set(FLOCC_ERR_CONFIG,
                          "[net] interface = %s is no interface or address that is up here; there "
                          "is %s",
                          interface, *known ? known : "none");
}

static bool in_subnet(const struct candidate *subnet, const struct in6_addr *address) {
  uint32_t bit = 0;
  while (bit < subnet->prefix &&
         !((subnet->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8))) {
    bit++;
  }
  return bit == subnet->prefix;
}

/* Its index, or -1. */
static int find_candidate(const struct candidates *candidates, struct in6_addr address) {
  for (int i = 0; i < candidates->count && i < CANDIDATE_LIMIT; i++) {
    if (IN6_ARE_ADDR_EQUAL(&candidates->list[i].address, &address)) {
      return i;
    }
  }
  return -1;
}

static bool same_candidates(const struct candidates *mine, const struct candidates *theirs) {
  bool same = mine->count == theirs->count;
  for (int i = 0; same && i < mine->count; i++) {
    same = IN6_ARE_ADDR_EQUAL(&mine->list[i].address, &theirs->list[i].address);
  }
  return same;
}

/* Which of this rank's addresses the kernel would send from, or -1. Connecting a datagram socket
 * only looks up the route. */
static int source_towards(const struct candidates *mine, struct in6_addr target) {
  struct sockaddr_storage to = narrow(target);
  address_set_port(&to, DISCARD_PORT);
  int fd = fd_track(socket(to.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int source = -1;
  if (fd >= 0 && connect(fd, (const struct sockaddr *)&to, address_length(&to)) == 0) {
    source = find_candidate(mine, widen((union address){socket_address(fd)}));
  }
  fd_close(&fd);
  return source;
}

struct reach {
  int routed, adjacent; /* how many ranks it leads to, and how many of those share its subnet */
  bool ambiguous;       /* another namespace has it too, as every host has its container bridge */
};

static void add_reach(const struct candidates *mine, const struct candidates *theirs,
                      struct reach *reaches) {
  bool routed[CANDIDATE_LIMIT] = {0};
  bool adjacent[CANDIDATE_LIMIT] = {0};
  for (int i = 0; i < theirs->count && i < CANDIDATE_LIMIT; i++) {
    const struct in6_addr target = theirs->list[i].address;
    const int same = find_candidate(mine, target);
    const int source = same < 0 ? source_towards(mine, target) : -1;
    if (same >= 0) {
      reaches[same].ambiguous = true;
    } else if (source >= 0) {
      routed[source] = true;
      adjacent[source] |= in_subnet(&mine->list[source], &target);
    }
  }
  for (int i = 0; i < mine->count; i++) {
    reaches[i].routed += routed[i];
    reaches[i].adjacent += adjacent[i];
  }
}

/* The address that leads to the most ranks; of equals, the most direct, and then the lowest. */
static int best_reach(const struct reach *reaches, int count) {
  int best = -1;
  struct reach record = {0};
  for (int i = 0; i < count; i++) {
    const struct reach reach = reaches[i];
    if (!reach.ambiguous && (reach.routed > record.routed ||
                             (reach.routed == record.routed && reach.adjacent > record.adjacent))) {
      best = i;
      record = reach;
    }
  }
  return best;
}

flocc_status address_choose(const char *interface, const struct sockaddr_storage *route,
                            const struct candidates *all, int rank, int size,
                            struct sockaddr_storage *address) {
  if (*interface) {
    return find_setting(interface, route, address);
  }
  const bool has_route = route->ss_family == AF_INET || route->ss_family == AF_INET6;
  if (has_route && !address_is_loopback(route)) {
    *address = *route;
    return FLOCC_OK;
  }
  struct reach reaches[CANDIDATE_LIMIT] = {{0}};
  int elsewhere = -1;
  for (int other = 0; other < size; other++) {
    if (!same_candidates(&all[rank], &all[other])) {
      elsewhere = other;
      add_reach(&all[rank], &all[other], reaches);
    }
  }
  if (elsewhere < 0) {
    *address = has_route ? *route : address_parse("127.0.0.1");
    return FLOCC_OK;
  }
  const int best = best_reach(reaches, all[rank].count);
  if (best < 0) {
    return error_set(FLOCC_ERR_CONFIG,
                     "none of this host's addresses has a route to rank %d; set [net] interface",
                     elsewhere);
  }
  *address = narrow(all[rank].list[best].address);
  return FLOCC_OK;
}
