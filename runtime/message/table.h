/* Intrusive lists, and a hash table that keeps the entries of one key in the order they came. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* A list is a ring of nodes, one of which is its head. */
struct node {
  struct node *previous, *next;
};

static inline void list_init(struct node *list) { list->previous = list->next = list; }
static inline bool list_empty(const struct node *list) { return list->next == list; }

static inline void list_append(struct node *list, struct node *node) {
  node->previous = list->previous;
  node->next = list;
  list->previous->next = node;
  list->previous = node;
}

static inline void list_remove(struct node *node) {
  node->previous->next = node->next;
  node->next->previous = node->previous;
}

struct entry {
  struct node node;
  uint64_t key;
};

enum { TABLE_FIRST_BITS = 2 };

/* Must stay in place. Adding cannot fail: without memory to grow, the table only gets slower. */
struct table {
  struct node *buckets;
  unsigned bits;
  size_t count;
  struct node first_buckets[1 << TABLE_FIRST_BITS];
};

void table_init(struct table *table);
/* Does not touch the entries. */
void table_free(struct table *table);
void table_grow(struct table *table);

static inline struct node *table_bucket(const struct table *table, uint64_t key) {
  return &table->buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits)];
}

static inline void table_add(struct table *table, struct entry *entry, uint64_t key) {
  if (++table->count >> table->bits > 1) {
    table_grow(table);
  }
  entry->key = key;
  list_append(table_bucket(table, key), &entry->node);
}

static inline void table_remove(struct table *table, struct entry *entry) {
  table->count--;
  list_remove(&entry->node);
}

/* The oldest entry with the key, or NULL. */
static inline struct entry *table_first(const struct table *table, uint64_t key) {
  const struct node *bucket = table_bucket(table, key);
  for (struct node *node = bucket->next; node != bucket; node = node->next) {
    if (((struct entry *)node)->key == key) {
      return (struct entry *)node;
    }
  }
  return NULL;
}

/* The newest. */
struct entry *table_last(const struct table *table, uint64_t key);
