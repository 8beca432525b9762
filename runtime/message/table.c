#include "runtime/message/table.h"

#include <stdlib.h>

static void use_buckets(struct table *table, struct node *buckets, unsigned bits) {
  table->buckets = buckets;
  table->bits = bits;
  for (size_t i = 0; i < (size_t)1 << bits; i++) {
    list_init(&buckets[i]);
  }
}

void table_init(struct table *table) {
  table->count = 0;
  use_buckets(table, table->first_buckets, TABLE_FIRST_BITS);
}

void table_free(struct table *table) {
  if (table->buckets != table->first_buckets) {
    free(table->buckets);
  }
}

void table_grow(struct table *table) {
  struct node *old = table->buckets;
  const size_t old_count = (size_t)1 << table->bits;
  struct node *buckets = malloc(4 * old_count * sizeof *buckets);
  if (!buckets) {
    return;
  }
  use_buckets(table, buckets, table->bits + 2);
  for (size_t i = 0; i < old_count; i++) {
    while (!list_empty(&old[i])) {
      struct node *node = old[i].next;
      list_remove(node);
      list_append(table_bucket(table, ((struct entry *)node)->key), node);
    }
  }
  if (old != table->first_buckets) {
    free(old);
  }
}

struct entry *table_last(const struct table *table, uint64_t key) {
  const struct node *bucket = table_bucket(table, key);
  for (struct node *node = bucket->previous; node != bucket; node = node->previous) {
    if (((struct entry *)node)->key == key) {
      return (struct entry *)node;
    }
  }
  return NULL;
}
