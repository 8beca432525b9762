#include "runtime/bootstrap/own_name.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <string.h>

#include "runtime/bootstrap/sockets.h"

/* In the order of preference. */
enum merit { NAMED_IPV4, NAMED_IPV6, OTHER_IPV4, OTHER_IPV6, UNFIT };

static bool is_own_name(const char *host, const struct addresses *addresses) {
  for (int i = 0; i < addresses->count; i++) {
    if (!address_is_loopback(&addresses->list[i])) {
      return false;
    }
  }
  return address_parse(host).ss_family == AF_UNSPEC && !strcasestr(host, "localhost") &&
         !strcasestr(host, "loopback");
}

static enum merit merit_of(const struct ifaddrs *entry, const char *interface,
                           const struct sockaddr_storage *spelled) {
  const union {
    struct sockaddr_storage any;
    struct sockaddr_in6 v6;
  } address = {address_of_any(entry->ifa_addr)};
  const bool v6 = address.any.ss_family == AF_INET6;
  if (address.any.ss_family == AF_UNSPEC || !(entry->ifa_flags & IFF_UP) ||
      (v6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))) {
    return UNFIT;
  }
  if (strcmp(entry->ifa_name, interface) == 0 ||
      strcmp(address_text(&address.any).text, address_text(spelled).text) == 0) {
    return v6 ? NAMED_IPV6 : NAMED_IPV4;
  }
  if (address_is_loopback(&address.any) || !(entry->ifa_flags & IFF_RUNNING)) {
    return UNFIT;
  }
  return v6 ? OTHER_IPV6 : OTHER_IPV4;
}

flocc_status own_name_replace(const struct plan *plan, struct addresses *addresses) {
  if (!is_own_name(plan->url.host, addresses)) {
    return FLOCC_OK;
  }
  const char *interface = plan->settings->net.interface;
  const struct sockaddr_storage spelled = address_parse(interface);
  if (address_is_loopback(&spelled)) {
    return FLOCC_OK;
  }
  struct ifaddrs *entries = NULL;
  if (getifaddrs(&entries) != 0) {
    return error_system(errno, "cannot list the network interfaces");
  }
  const bool strict = plan->rank == 0 && *interface;
  const int limit = plan->rank == 0 ? 1 : ADDRESS_LIMIT;
  struct addresses own = {.guessed = true};
  for (enum merit merit = NAMED_IPV4; merit < (strict ? OTHER_IPV4 : UNFIT); merit++) {
    for (const struct ifaddrs *each = entries; each && own.count < limit; each = each->ifa_next) {
      if (merit_of(each, interface, &spelled) == merit) {
        own.list[own.count] = address_of_any(each->ifa_addr);
        address_set_port(&own.list[own.count++], plan->url.port);
      }
    }
  }
  freeifaddrs(entries);
  if (own.count > 0) {
    *addresses = own;
  } else if (strict) {
    return error_set(FLOCC_ERR_CONFIG,
                     "cannot serve %s: [net] interface = %s is no interface or address that is up "
                     "here",
                     plan->url.text, interface);
  }
  return FLOCC_OK;
}
