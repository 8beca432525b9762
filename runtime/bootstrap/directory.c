/* A store in a shared directory: a file for each key, readable by its owner only. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/fork.h"
#include "runtime/bootstrap/store.h"

struct directory {
  struct store store;
  const struct plan *plan;
  char prefix[STORE_PREFIX_SIZE];
};

struct path {
  char text[SETTING_PATH_SIZE + STORE_PREFIX_SIZE + 2 * STORE_KEY_SIZE];
};

static struct path path_of(const struct directory *directory, const char *key) {
  struct path path;
  snprintf(path.text, sizeof path.text, "%s/%s%s", directory->plan->url.path, directory->prefix,
           key);
  return path;
}

/* Both return 0 or an errno value. */
static int write_new(const char *path, const char *value, size_t bytes) {
  const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (fd < 0) {
    return errno;
  }
  int number = 0;
  for (size_t done = 0; done < bytes && number == 0;) {
    const ssize_t written = write(fd, value + done, bytes - done);
    number = written < 0 ? errno : 0;
    done += (size_t)written;
  }
  return close(fd) == 0 || number != 0 ? number : errno;
}

static int read_whole(int fd, char *value, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = read(fd, value + done, bytes - done);
    if (got <= 0) {
      return got < 0 ? errno : ENOENT;
    }
    done += (size_t)got;
  }
  return 0;
}

static flocc_status directory_set(struct store *store, const char *key, const void *value,
                                  size_t bytes) {
  const struct directory *directory = (struct directory *)store;
  const struct path path = path_of(directory, key);
  struct path draft = path;
  uint64_t unique = 0;
  random_fill(&unique, sizeof unique);
  text_append(draft.text, sizeof draft.text, ".%" PRIx64, unique);
  int number = write_new(draft.text, value, bytes);
  /* A draft that has vanished was swept up with the finished meeting that it belongs to. */
  if (number == 0 && rename(draft.text, path.text) != 0 && errno != ENOENT) {
    number = errno;
  }
  if (number != 0) {
    unlink(draft.text);
    return error_system(number, "cannot write to %s", directory->plan->url.text);
  }
  return FLOCC_OK;
}

static flocc_status directory_get(struct store *store, const char *key, void *value,
                                  size_t capacity, size_t *bytes, int wait_ms) {
  (void)wait_ms;
  const struct directory *directory = (struct directory *)store;
  /* Opening the directory makes an NFS client forget that the file was missing a moment ago. */
  int fd = open(directory->plan->url.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  fd_close(&fd);

  *bytes = STORE_ABSENT;
  fd = open(path_of(directory, key).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  struct stat file;
  int number = 0;
  if (fd < 0 || fstat(fd, &file) != 0) {
    number = errno;
  } else if (!directory->plan->has_secret && file.st_uid != geteuid()) {
    number = EACCES; /* without a secret, only its owner vouches for a file */
  } else {
    number = (size_t)file.st_size == capacity ? read_whole(fd, value, capacity) : 0;
    *bytes = number == 0 ? (size_t)file.st_size : STORE_ABSENT;
  }
  fd_close(&fd);
  if (number == EACCES) {
    return error_set(FLOCC_ERR_CONFIG,
                     "%s belongs to another user; choose another directory or FLOCC_JOB",
                     path_of(directory, key).text);
  }
  return number == 0 || number == ENOENT || number == ESTALE
             ? FLOCC_OK
             : error_system(number, "cannot read from %s", directory->plan->url.text);
}

static void directory_sweep(struct store *store, key_filter doomed, const void *context) {
  const struct directory *directory = (struct directory *)store;
  DIR *listing = opendir(directory->plan->url.path);
  if (!listing) {
    return;
  }
  const size_t length = strlen(directory->prefix);
  for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    if (strncmp(entry->d_name, directory->prefix, length) == 0 &&
        doomed(context, entry->d_name + length)) {
      unlinkat(dirfd(listing), entry->d_name, 0);
    }
  }
  closedir(listing);
}

static void directory_close(struct store *store) { free(store); }

flocc_status directory_open(const struct plan *plan, struct store **store) {
  if ((mkdir(plan->url.path, S_IRWXU) != 0 && errno != EEXIST) ||
      faccessat(AT_FDCWD, plan->url.path, R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    return error_set(FLOCC_ERR_CONFIG, "cannot use the directory of %s: %s", plan->url.text,
                     strerror(errno));
  }
  struct directory *directory = malloc(sizeof *directory);
  if (!directory) {
    return report_no_memory();
  }
  *directory = (struct directory){.store = {.set = directory_set,
                                            .get = directory_get,
                                            .close = directory_close,
                                            .sweep = directory_sweep},
                                  .plan = plan};
  store_prefix(plan, directory->prefix);
  *store = &directory->store;
  return FLOCC_OK;
}
