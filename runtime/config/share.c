/* The settings that all ranks must agree on. */
#include <inttypes.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/config/options.h"
#include "runtime/config/table.h"

void settings_share(const struct settings *settings, struct shared_settings *shared) {
  memset(shared, 0, sizeof *shared);
  int64_t *value = shared->values;
  for (int i = 0; i < SETTING_COUNT; i++) {
    const struct setting *setting = &setting_table()[i];
    if (setting->shared) {
      *value++ = setting_number(setting, settings);
    }
    if (setting->type == SETTING_RULES) {
      setting_append_value(setting, settings, shared->rules[setting->collective],
                           sizeof *shared->rules);
    }
  }
}

struct side {
  char text[128];
};

/* `shared` comes from the wire. */
static struct side describe(const struct setting *setting, int rank,
                            const struct shared_settings *shared, int index) {
  struct side side = {""};
  text_append(side.text, sizeof side.text, "rank %d has ", rank);
  if (setting->type != SETTING_RULES) {
    setting_append_number(setting, shared->values[index], side.text, sizeof side.text);
    return side;
  }
  const char *rules = shared->rules[setting->collective];
  const size_t longest = sizeof *shared->rules - 1;
  text_append(side.text, sizeof side.text, "\"%.*s\"", (int)longest, rules);
  if (strnlen(rules, longest) == longest) {
    text_append(side.text, sizeof side.text, "... (digest %08" PRIx32 ")",
                (uint32_t)shared->values[index]);
  }
  return side;
}

flocc_status settings_compare(int rank, const struct shared_settings *shared, int other_rank,
                              const struct shared_settings *other) {
  int index = 0;
  for (int i = 0; i < SETTING_COUNT; i++) {
    const struct setting *setting = &setting_table()[i];
    if (setting->shared && shared->values[index] != other->values[index]) {
      return error_set(FLOCC_ERR_CONFIG, "all ranks must agree on %s, but %s and %s",
                       setting_name(setting).text, describe(setting, rank, shared, index).text,
                       describe(setting, other_rank, other, index).text);
    }
    index += setting->shared;
  }
  return FLOCC_OK;
}
