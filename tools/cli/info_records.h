/* A report's records, kept so that they can be looked up, sent to another rank and printed. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

/* Zero it first. Each record is a run of strings: its kind, then each field's name and its value
 * after a byte for the type, then an empty one. So two lists can be joined end to end. */
struct records {
  char *bytes;
  size_t size;
};

/* A flocc_record_fn, with a struct records as its context. */
void records_add(void *records, const char *kind, const flocc_field *fields, size_t count);
void records_append(struct records *records, const struct records *more);
void records_free(struct records *records);
/* Collective. Rank 0 gets all ranks' records in rank order, and the others none. */
struct records records_gather(const struct records *records, flocc_comm *comm);
/* Collective. Every rank's records become rank 0's. */
void records_broadcast(struct records *records, flocc_comm *comm);

/* A record is named by its first byte. Returns the next of that kind after `previous`, or the first
 * after NULL; NULL if there is none. */
const char *record_next(const struct records *records, const char *kind, const char *previous);
#define FOR_RECORDS(record, records, kind) \
  for (const char *record = NULL; (record = record_next(records, kind, record));)

/* An absent field is "", 0 or false. */
const char *field_text(const char *record, const char *name);
long long field_number(const char *record, const char *name);
bool field_flag(const char *record, const char *name);
bool field_is(const char *record, const char *name, const char *text);

/* {"kind": [{field: value, ...}, ...], ...}, with an array for each of `kinds`, up to NULL. */
void records_print_json(const struct records *records, const char *const *kinds);

/* Builds "0-3,8" from ascending ranks. Zero it first, and free `text`, which is NULL if empty. */
struct rank_list {
  char *text;
  size_t run; /* where the last run's text begins */
  long long first, last, count;
};
void rank_list_add(struct rank_list *list, long long rank);
