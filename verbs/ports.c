#include "verbs/ports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "verbs/library.h"

struct survey {
  struct ibverbs library;
  const struct settings *settings;
  int numa_node;
  struct ports *ports;
};

/* The number that a file in the device's sysfs folder starts with. */
static int sysfs_number(const struct ibv_device *device, const char *file, int otherwise) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", device->ibdev_path, file);
  FILE *stream = fopen(path, "re");
  if (stream == NULL) {
    return otherwise;
  }
  char line[32];
  const int number = fgets(line, sizeof line, stream) ? (int)strtol(line, NULL, 10) : otherwise;
  fclose(stream);
  return number;
}

static enum fabric fabric_of(const struct ibv_gid_entry *entry) {
  if (entry->gid_type != IBV_GID_TYPE_ROCE_V2) {
    return entry->gid_type == IBV_GID_TYPE_IB ? FABRIC_INFINIBAND : FABRIC_ROCE_V1;
  }
  struct in6_addr address;
  memcpy(&address, entry->gid.raw, sizeof address);
  if (IN6_IS_ADDR_V4MAPPED(&address)) {
    return FABRIC_ROCE_V2_IPV4;
  }
  return IN6_IS_ADDR_LINKLOCAL(&address) ? FABRIC_ROCE_V2_LINK_LOCAL : FABRIC_ROCE_V2_IPV6;
}

/* Leaves the port's fabric at FABRIC_NONE if no GID will do. */
static void choose_gid(const struct survey *survey, struct ibv_context *context, int table_length,
                       struct port *port) {
  const int wanted = survey->settings->verbs.gid_index;
  /* A queue pair's path has 8 bits for the index. */
  for (int index = 0; index < table_length && index <= UINT8_MAX; index++) {
    struct ibv_gid_entry entry;
    if ((wanted >= 0 && index != wanted) ||
        survey->library._ibv_query_gid_ex(context, (uint32_t)port->number, (uint32_t)index, &entry,
                                          0, sizeof entry) != 0) {
      continue;
    }
    if (port->address.fabric == FABRIC_NONE || fabric_of(&entry) < port->address.fabric) {
      port->address.fabric = (uint8_t)fabric_of(&entry);
      port->gid_index = index;
      memcpy(port->address.gid, entry.gid.raw, sizeof port->address.gid);
    }
  }
}

static void locate(const struct survey *survey, const struct ibv_device *device,
                   struct port *port) {
  char rate[32];
  snprintf(rate, sizeof rate, "ports/%d/rate", port->number);
  port->gigabits = sysfs_number(device, rate, 0);
  port->numa_node = sysfs_number(device, "device/numa_node", -1);
  if (port->numa_node >= 0 && survey->numa_node >= 0) {
    port->distance = numa_distance(survey->numa_node, port->numa_node);
  }
}

/* Lists the port, or returns what is wrong with it. */
static const char *survey_port(struct survey *survey, struct ibv_context *context, int number) {
  struct port port = {.number = number};
  snprintf(port.device, sizeof port.device, "%s", context->device->name);
  struct ibv_port_attr attributes;
  if (ibverbs_query_port(&survey->library, context, number, &attributes) != 0 ||
      attributes.state != IBV_PORT_ACTIVE) {
    return "is not active";
  }
  choose_gid(survey, context, attributes.gid_tbl_len, &port);
  if (port.address.fabric == FABRIC_NONE) {
    return survey->settings->verbs.gid_index < 0 ? "has no GID" : "has no GID at that index";
  }
  port.address.lid = attributes.lid;
  port.address.mtu = (uint8_t)attributes.active_mtu;
  port.address.needs_grh =
      port.address.fabric != FABRIC_INFINIBAND || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  port.mtu = 128 << attributes.active_mtu;
  locate(survey, context->device, &port);
  if (survey->ports->count < PORT_LIMIT) {
    survey->ports->list[survey->ports->count++] = port;
  }
  return NULL;
}

static void reject(struct ports *ports, const char *name, const char *flaw) {
  text_append(ports->others, sizeof ports->others, "%s%s %s", ports->others[0] ? "; " : "", name,
              flaw);
}

static void survey_device(struct survey *survey, struct ibv_device *device) {
  if (device->transport_type != IBV_TRANSPORT_IB) {
    reject(survey->ports, device->name, "is neither InfiniBand nor RoCE");
    return;
  }
  struct ibv_context *context = survey->library.ibv_open_device(device);
  if (context == NULL) {
    error_system(errno, "cannot be opened");
    reject(survey->ports, device->name, error_last()->text);
    return;
  }
  struct ibv_device_attr attributes = {0};
  survey->library.ibv_query_device(context, &attributes);
  for (int number = 1; number <= attributes.phys_port_cnt; number++) {
    char name[2 * PORT_TEXT_SIZE];
    snprintf(name, sizeof name, "%s:%d", device->name, number);
    const char *wanted = survey->settings->verbs.device;
    const char *flaw = wanted[0] && strcmp(wanted, name) != 0 && strcmp(wanted, device->name) != 0
                           ? "is not the one named"
                           : survey_port(survey, context, number);
    if (flaw != NULL) {
      reject(survey->ports, name, flaw);
    }
  }
  survey->library.ibv_close_device(context);
}

/* The fabric comes before the distance, or ranks on different sockets could not reach each other.
 */
static int compare_ports(const void *left, const void *right) {
  const struct port *a = left;
  const struct port *b = right;
  if (a->address.fabric != b->address.fabric) {
    return a->address.fabric - b->address.fabric;
  }
  if (a->distance != b->distance) {
    return (a->distance ? a->distance : INT_MAX) - (b->distance ? b->distance : INT_MAX);
  }
  if (a->gigabits != b->gigabits) {
    return b->gigabits - a->gigabits;
  }
  const int order = strverscmp(a->device, b->device);
  return order != 0 ? order : a->number - b->number;
}

static flocc_status explain_absence(const struct survey *survey) {
  const struct settings *settings = survey->settings;
  const char *others = survey->ports->others;
  char wanted[2 * SETTING_TEXT_SIZE] = "";
  if (settings->verbs.device[0] != '\0') {
    text_append(wanted, sizeof wanted, " with [verbs] device = %s", settings->verbs.device);
  }
  if (settings->verbs.gid_index >= 0) {
    text_append(wanted, sizeof wanted, " %s [verbs] gid_index = %d", wanted[0] ? "and" : "with",
                settings->verbs.gid_index);
  }
  return error_set(wanted[0] ? FLOCC_ERR_CONFIG : FLOCC_ERR_UNSUPPORTED,
                   "no RDMA port is usable%s: %s", wanted,
                   others[0] ? others : "this machine has no RDMA device");
}

flocc_status ports_probe(const struct settings *settings, int numa_node, struct ports *ports) {
  struct survey survey = {.settings = settings, .numa_node = numa_node, .ports = ports};
  ports->count = 0;
  ports->others[0] = '\0';
  TRY(ibverbs_load(&survey.library));
  struct ibv_device **devices = survey.library.ibv_get_device_list(NULL);
  if (devices != NULL) {
    for (struct ibv_device **device = devices; *device != NULL; device++) {
      survey_device(&survey, *device);
    }
    survey.library.ibv_free_device_list(devices);
  }
  qsort(ports->list, (size_t)ports->count, sizeof *ports->list, compare_ports);
  return ports->count > 0 ? FLOCC_OK : explain_absence(&survey);
}

const char *fabric_name(enum fabric fabric) {
  if (fabric == FABRIC_INFINIBAND) {
    return "InfiniBand";
  }
  return fabric == FABRIC_ROCE_V1 ? "RoCE v1" : "RoCE v2";
}

struct port_text port_address_text(const struct port_address *address) {
  struct port_text result = {""};
  if (address->fabric == FABRIC_ROCE_V2_IPV4) {
    inet_ntop(AF_INET, address->gid + 12, result.text, sizeof result.text);
  } else {
    inet_ntop(AF_INET6, address->gid, result.text, sizeof result.text);
  }
  if (address->fabric == FABRIC_INFINIBAND) {
    text_append(result.text, sizeof result.text, " LID %d", address->lid);
  }
  return result;
}
