/* Each effective setting and rule, with where it came from. */
#include "runtime/base/error.h"
#include "runtime/config/rules.h"
#include "runtime/report/machine.h"

static void report_setting(const struct reader *reader, int index, const struct settings *settings,
                           const struct origins *origins) {
  static const char *const sources[] = {"default", "file", "environment", "api"};
  const struct setting *setting = &setting_table()[index];
  const enum source source = origins->sources[index];
  const struct setting_name name = setting_name(setting);
  const struct setting_name variable = setting_variable(setting);
  char value[RULE_LIMIT * RULE_TEXT_SIZE] = "";
  char accepts[128] = "";
  char origin[SETTING_PATH_SIZE + 16] = "";
  setting_append_value(setting, settings, value, sizeof value);
  setting_append_range(setting, accepts, sizeof accepts);
  if (source == SOURCE_FILE) {
    text_append(origin, sizeof origin, "%s:%d", origins->path, origins->lines[index]);
  } else {
    text_append(origin, sizeof origin, "%s",
                source == SOURCE_ENVIRONMENT ? variable.text : sources[source]);
  }
  RECORD(reader, "setting", TEXT("name", name.text), TEXT("value", value),
         TEXT("source", sources[source]), TEXT("origin", origin), TEXT("variable", variable.text),
         TEXT("default", setting->initial), TEXT("accepts", accepts),
         FLAG("must_agree", setting->shared), TEXT("help", setting->help));
}

void report_settings(const struct reader *reader, const struct settings *settings,
                     const struct origins *origins) {
  for (int i = 0; i < SETTING_COUNT; i++) {
    report_setting(reader, i, settings, origins);
  }
  for (int i = 0; i < settings->rule_count; i++) {
    const struct rule *rule = &settings->rules[i];
    RECORD(reader, "rule", TEXT("collective", collective_name(rule->collective)),
           TEXT("algorithm", algorithm_name(rule->algorithm)),
           FLAG("network", rule->algorithm >= ALGORITHM_LATENCY),
           NUMBER("min_bytes", rule->min_bytes),
           NUMBER("max_bytes", rule->max_bytes == SIZE_MAX ? -1 : (int64_t)rule->max_bytes),
           NUMBER("min_ranks", rule->min_ranks),
           NUMBER("max_ranks", rule->max_ranks == RANK_LIMIT ? -1 : rule->max_ranks),
           NUMBER("chunk_size", rule->chunk_size), NUMBER("line", origins->rule_lines[i]));
  }
}
