/* What the parts of flocc tune share. */
#pragma once

#include <stdio.h>

#include "tools/cli/info_records.h"
#include "tools/cli/workload.h"

/* An algorithm with a chunk size: the part of a rule that says how. */
struct method {
  char algorithm[16]; /* empty: flocc's own choice */
  size_t chunk_size;  /* 0: the default */
};

/* One collective at one size. It speaks for the sizes within a factor of 2. */
struct point {
  enum collective collective;
  size_t bytes, min_bytes, max_bytes; /* as rules count them: of a block, where there are blocks */
  struct method winner;
  double gain; /* the default's time over the winner's */
  double before_us, after_us;
};

struct tuning {
  const char *base; /* the config file that the measurements start from, or NULL */
  bool fresh;
  bool complete; /* the sizes go as far as flocc tune normally looks */
  flocc_comm *comm;
  int ranks, hosts; /* on one host its rules are tuned, and on several those of the network */
  size_t point_count;
  struct point *points; /* by collective, then ascending */
};

/* ---- tune_rules.c ---- */

/* Ranges are inclusive; a maximum of -1 is no limit. */
struct rule {
  struct method method;
  long long min_bytes, max_bytes, min_ranks, max_ranks;
};

struct rule rule_of(const char *record);
bool same_method(const struct method *method, const struct method *other);
/* As a config file has it. */
struct rule_text {
  char text[160];
};
struct rule_text rule_text(struct rule rule);
struct rule_text method_text(struct method method);
/* Whether a "rule" record governs any call that this tuning measures. */
bool is_replaced(const struct tuning *tuning, const char *record);

/* ---- tune_file.c ---- */

/* The machine report under that config file, which may be NULL. */
struct records read_config(const char *path);
/* Dies now if write_config would. */
void check_writable(const char *path);
/* Writes the base file with the winners in place of the rules that they replace. All or nothing. */
void write_config(const struct tuning *tuning, const char *path);

/* ---- tune_measure.c: all are collective ---- */

/* A communicator with the base file's settings, and the rules of this report; NULL for none. */
flocc_comm *open_with_rules(const struct tuning *tuning, const struct records *config);
/* Fills in each point's winner and gain, trying the config's own methods too. */
void find_winners(const struct tuning *tuning, const struct records *config, double seconds);
/* Drops the winners that do not win again, on new communicators. */
void confirm_winners(const struct tuning *tuning, double seconds);
/* Fills in each point's times. */
void compare_configs(const struct tuning *tuning, const struct records *before,
                     const struct records *after, double seconds);
