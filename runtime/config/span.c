/* Cutting and comparing text. */
#include <string.h>

#include "runtime/base/numbers.h"
#include "runtime/config/values.h"

struct span span_of(const char *text) {
  return (struct span){text, strlen(text)};
}

struct span span_from(struct span span, size_t offset) {
  offset = size_min(offset, span.length);
  return (struct span){span.start + offset, span.length - offset};
}

/* The bytes of the blank at one end, or 0. Text pasted from a web page has no-break spaces. */
static size_t blank_bytes(struct span span, bool at_end) {
  if (span.length >= 2 && !memcmp(span.start + (at_end ? span.length - 2 : 0), "\u00a0", 2)) {
    return 2;
  }
  const int c = span.length > 0 ? span.start[at_end ? span.length - 1 : 0] : 0;
  return c == ' ' || (c >= '\t' && c <= '\r');
}

struct span span_trim(struct span span) {
  while (blank_bytes(span, false)) {
    span = span_from(span, blank_bytes(span, false));
  }
  while (blank_bytes(span, true)) {
    span.length -= blank_bytes(span, true);
  }
  return span;
}

size_t span_find(struct span span, const char *characters) {
  size_t offset = 0;
  while (offset < span.length && !strchr(characters, span.start[offset])) {
    offset++;
  }
  return offset;
}

struct span span_take(struct span *rest, const char *separators) {
  const struct span taken = {rest->start, span_find(*rest, separators)};
  *rest = span_from(*rest, taken.length + 1);
  return span_trim(taken);
}

static int fold(char c) {
  if (c == '-' || c == ' ') {
    return '_';
  }
  return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool span_is(struct span span, const char *name) {
  size_t same = 0;
  while (same < span.length && name[same] && fold(span.start[same]) == fold(name[same])) {
    same++;
  }
  return same == span.length && !name[same];
}

static size_t edit_distance(struct span word, const char *name) {
  enum { LONGEST = 64 };
  const size_t length = size_min(word.length, LONGEST);
  size_t row[LONGEST + 1];
  for (size_t i = 0; i <= length; i++) {
    row[i] = i;
  }
  for (; *name; name++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      const size_t replaced = diagonal + (fold(word.start[i - 1]) != fold(*name));
      diagonal = row[i];
      row[i] = size_min(replaced, size_min(row[i], row[i - 1]) + 1);
    }
  }
  return row[length];
}

bool nearest_offer(struct nearest *nearest, const char *name) {
  const size_t distance = edit_distance(nearest->word, name);
  if (nearest->name && distance >= nearest->distance) {
    return false;
  }
  nearest->name = name;
  nearest->distance = distance;
  return true;
}
