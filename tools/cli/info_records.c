#include "tools/cli/info_records.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/fatal.h"
#include "tools/cli/table.h"

enum { MAX_FIELDS = 32 };

static void *resize(void *memory, size_t bytes) {
  void *resized = realloc(memory, bytes ? bytes : 1);
  if (!resized) die("cannot allocate %zu bytes", bytes);
  return resized;
}

void records_add(void *records, const char *kind, const flocc_field *fields, size_t count) {
  struct records *list = records;
  size_t bytes = strlen(kind) + 2;
  for (size_t i = 0; i < count; i++) bytes += strlen(fields[i].name) + strlen(fields[i].value) + 3;
  list->bytes = resize(list->bytes, list->size + bytes);
  char *end = stpcpy(list->bytes + list->size, kind) + 1;
  for (size_t i = 0; i < count; i++) {
    end = stpcpy(end, fields[i].name) + 1;
    *end++ = (char)('0' + fields[i].type);
    end = stpcpy(end, fields[i].value) + 1;
  }
  *end = '\0';
  list->size += bytes;
}

void records_append(struct records *records, const struct records *more) {
  records->bytes = resize(records->bytes, records->size + more->size);
  if (more->size) memcpy(records->bytes + records->size, more->bytes, more->size);
  records->size += more->size;
}

void records_free(struct records *records) {
  free(records->bytes);
  *records = (struct records){0};
}

struct records records_gather(const struct records *records, flocc_comm *comm) {
  const int ranks = flocc_size(comm);
  size_t *sizes = allocate(2 * (size_t)ranks, sizeof *sizes), *offsets = sizes + ranks;
  check(flocc_gather(&records->size, sizes, 1, FLOCC_U64, 0, comm));
  struct records all = {0};
  for (int rank = 0; rank < ranks; rank++) {
    offsets[rank] = all.size;
    all.size += sizes[rank];
  }
  all.bytes = resize(NULL, all.size);
  check(flocc_gatherv(records->bytes, records->size, all.bytes, sizes, offsets, FLOCC_U8, 0, comm));
  free(sizes);
  return all;
}

void records_broadcast(struct records *records, flocc_comm *comm) {
  check(flocc_broadcast(&records->size, 1, FLOCC_U64, 0, comm));
  records->bytes = resize(records->bytes, records->size);
  check(flocc_broadcast(records->bytes, records->size, FLOCC_U8, 0, comm));
}

static const char *after(const char *text) { return text + strlen(text) + 1; }

static const char *after_record(const char *record) {
  const char *name = after(record);
  while (*name) name = after(after(name));
  return name + 1;
}

const char *record_next(const struct records *records, const char *kind, const char *previous) {
  if (!records->size) return NULL;
  const char *record = previous ? after_record(previous) : records->bytes;
  for (; record < records->bytes + records->size; record = after_record(record)) {
    if (!strcmp(record, kind)) return record;
  }
  return NULL;
}

const char *field_text(const char *record, const char *name) {
  for (const char *at = record ? after(record) : ""; *at; at = after(after(at))) {
    if (!strcmp(at, name)) return after(at) + 1;
  }
  return "";
}

long long field_number(const char *record, const char *name) {
  return strtoll(field_text(record, name), NULL, 10);
}

bool field_is(const char *record, const char *name, const char *text) {
  return !strcmp(field_text(record, name), text);
}

bool field_flag(const char *record, const char *name) { return field_is(record, name, "true"); }

static void print_record(const char *record) {
  flocc_field fields[MAX_FIELDS];
  size_t count = 0;
  for (const char *at = after(record); *at && count < MAX_FIELDS; at = after(after(at))) {
    fields[count++] = (flocc_field){at, after(at) + 1, (flocc_field_type)(*after(at) - '0')};
  }
  print_json_object(stdout, fields, count);
}

void records_print_json(const struct records *records, const char *const *kinds) {
  for (size_t i = 0; kinds[i]; i++) {
    printf("%s\n  \"%s\": [", i ? "," : "{", kinds[i]);
    size_t count = 0;
    FOR_RECORDS(record, records, kinds[i]) {
      fputs(count++ ? ",\n    " : "\n    ", stdout);
      print_record(record);
    }
    fputs(count ? "\n  ]" : "]", stdout);
  }
  puts("\n}");
}

void rank_list_add(struct rank_list *list, long long rank) {
  enum { RUN_SIZE = 48 };
  if (!list->count++ || rank != list->last + 1) {
    list->run = list->text ? strlen(list->text) : 0;
    list->first = rank;
  }
  list->last = rank;
  list->text = resize(list->text, list->run + RUN_SIZE);
  char *end = list->text + list->run;
  end += sprintf(end, "%s%lld", list->run ? "," : "", list->first);
  if (rank != list->first) sprintf(end, "-%lld", rank);
}
