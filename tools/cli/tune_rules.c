/* Rules, between the records of a report and the text of a config file. */
#include <string.h>

#include "tools/cli/arguments.h"
#include "tools/cli/tune.h"

struct rule rule_of(const char *record) {
  struct rule rule = {.method.chunk_size = field_number(record, "chunk_size"),
                      .min_bytes = field_number(record, "min_bytes"),
                      .max_bytes = field_number(record, "max_bytes"),
                      .min_ranks = field_number(record, "min_ranks"),
                      .max_ranks = field_number(record, "max_ranks")};
  snprintf(rule.method.algorithm, sizeof rule.method.algorithm, "%s",
           field_text(record, "algorithm"));
  return rule;
}

bool same_method(const struct method *method, const struct method *other) {
  return !strcmp(method->algorithm, other->algorithm) && method->chunk_size == other->chunk_size;
}

struct rule_text rule_text(struct rule rule) {
  struct rule_text result;
  char *end = stpcpy(result.text, rule.method.algorithm);
  if (rule.min_bytes > 0 || rule.max_bytes >= 0) {
    end += sprintf(end, ", bytes %s..%s", format_size(rule.min_bytes).text,
                   rule.max_bytes >= 0 ? format_size(rule.max_bytes).text : "");
  }
  if (rule.min_ranks > 1 || rule.max_ranks >= 0)
    end += sprintf(end, ", ranks %lld", rule.min_ranks);
  if (rule.max_ranks > rule.min_ranks) end += sprintf(end, "..%lld", rule.max_ranks);
  if (rule.min_ranks > 1 && rule.max_ranks < 0) end = stpcpy(end, "..");
  if (rule.method.chunk_size) {
    sprintf(end, ", chunk_size %s", format_size(rule.method.chunk_size).text);
  }
  return result;
}

struct rule_text method_text(struct method method) {
  return rule_text((struct rule){.method = method, .max_bytes = -1, .max_ranks = -1});
}

bool is_replaced(const struct tuning *tuning, const char *record) {
  const struct rule rule = rule_of(record);
  if (field_flag(record, "network") != (tuning->hosts > 1) || tuning->ranks < rule.min_ranks ||
      (rule.max_ranks >= 0 && tuning->ranks > rule.max_ranks)) {
    return false;
  }
  for (size_t i = 0; i < tuning->point_count; i++) {
    const struct point *point = &tuning->points[i];
    if (field_is(record, "collective", shape_of(point->collective)->name) &&
        (size_t)rule.min_bytes <= point->max_bytes) {
      return true;
    }
  }
  return false;
}
