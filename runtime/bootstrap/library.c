#include "runtime/bootstrap/library.h"

#include <dlfcn.h>
#include <string.h>

flocc_status library_load(const char *soname, const char *user, const struct symbol *symbols,
                          size_t count) {
  /* Global, because libpmix's plugins look for its symbols there. */
  void *address = dlopen(soname, RTLD_NOW | RTLD_GLOBAL);
  void *library = address;
  for (size_t i = 0; address && i < count; i++) {
    address = dlsym(library, symbols[i].name);
    memcpy(symbols[i].function, &address, sizeof address);
  }
  return address
             ? FLOCC_OK
             : error_set(FLOCC_ERR_UNSUPPORTED,
                         "%s needs %s; install it or set FLOCC_RENDEZVOUS to tcp://HOST:PORT (%s)",
                         user, soname, dlerror());
}
