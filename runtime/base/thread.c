#include "runtime/base/thread.h"

#include <signal.h>

#include "runtime/base/error.h"

flocc_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                          void *context) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int number = pthread_create(thread, NULL, run, context);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (number != 0) {
    return error_system(number, "cannot start the thread %s (see ulimit -u and -v)", name);
  }
  pthread_setname_np(*thread, name);
  return FLOCC_OK;
}
