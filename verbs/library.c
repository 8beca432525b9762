#include "verbs/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/numbers.h"

flocc_status ibverbs_load(struct ibverbs *library) {
  void *handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NODELETE);
  if (handle == NULL) {
    return error_set(FLOCC_ERR_UNSUPPORTED, "cannot load libibverbs: %s", dlerror());
  }
  const struct {
    const char *name;
    void *pointer;
  } functions[] = {
#define LOCATE(name) {#name, (void *)&library->name},
      IBVERBS_FUNCTIONS(LOCATE)
#undef LOCATE
  };
  flocc_status status = FLOCC_OK;
  for (size_t i = 0; i < LENGTH(functions) && status == FLOCC_OK; i++) {
    void *address = dlsym(handle, functions[i].name);
    memcpy(functions[i].pointer, (void *)&address, sizeof address);
    if (address == NULL) {
      status = error_set(FLOCC_ERR_UNSUPPORTED, "libibverbs has no %s; rdma-core 35 or later has",
                         functions[i].name);
    }
  }
  dlclose(handle);
  return status;
}

/* The exported function fills in an older, shorter structure, which has all that is used here. */
int ibverbs_query_port(const struct ibverbs *library, struct ibv_context *context, int number,
                       struct ibv_port_attr *attributes) {
  memset(attributes, 0, sizeof *attributes);
  return library->ibv_query_port(context, (uint8_t)number,
                                 (struct _compat_ibv_port_attr *)attributes);
}

flocc_status ibverbs_open_device(const struct ibverbs *library, const char *name,
                                 struct ibv_context **context) {
  struct ibv_device **devices = library->ibv_get_device_list(NULL);
  if (devices == NULL) {
    return error_system(errno, "cannot list the RDMA devices");
  }
  struct ibv_device **device = devices;
  while (*device != NULL && strcmp((*device)->name, name) != 0) {
    device++;
  }
  errno = ENODEV;
  *context = *device == NULL ? NULL : library->ibv_open_device(*device);
  const int number = errno;
  library->ibv_free_device_list(devices);
  return *context == NULL ? error_system(number, "cannot open %s", name) : FLOCC_OK;
}
