/* Editing the user's config file. The library says which lines hold which rules; every other line
 * is copied as it is, and a replaced line that a person wrote stays as a comment. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/fatal.h"
#include "tools/cli/tune.h"

/* Files in the field carry these marks, so they must not change. */
#define RULE_MARK "# flocc tune: "
#define TITLE_MARK "# Measured by flocc tune for "
#define REPLACED_MARK "# replaced by flocc tune: "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { FILE_LIMIT = 1 << 20, LINE_LIMIT = 1024, MOST_RANKS = 1 << 20 };

struct edit {
  const struct tuning *tuning;
  struct records config;
  FILE *out;
  const char *newline;
  char title[96]; /* how this layout's title begins */
  bool in_rules;  /* the last section is [rules] */
};

static flocc_status report_config(const char *path, struct records *config) {
  flocc_options *options;
  check(flocc_options_create(&options));
  check(flocc_options_set_config(options, path ? path : ""));
  check(flocc_options_set(options, "log.level", "off"));
  const flocc_status status = flocc_report_machine(options, records_add, config);
  flocc_options_destroy(options);
  return status;
}

struct records read_config(const char *path) {
  struct records config = {0};
  check(report_config(path, &config));
  return config;
}

/* The largest size of the collective that the tuning speaks for. */
static long long measured_up_to(const struct tuning *tuning, const char *record) {
  size_t bytes = 0;
  for (size_t i = 0; i < tuning->point_count; i++) {
    const struct point *point = &tuning->points[i];
    if (field_is(record, "collective", shape_of(point->collective)->name)) bytes = point->max_bytes;
  }
  return (long long)bytes;
}

/* What is left of a rule outside the rank count and sizes that were measured. */
static int remains_of(const struct tuning *tuning, const char *record, struct rule remains[3]) {
  const struct rule rule = remains[0] = remains[1] = remains[2] = rule_of(record);
  if (!is_replaced(tuning, record)) return 1;
  const long long top = measured_up_to(tuning, record);
  int count = 0;
  if (rule.min_ranks < tuning->ranks && tuning->ranks > 2) {
    remains[count++].max_ranks = tuning->ranks - 1;
  }
  if (rule.max_ranks != tuning->ranks && tuning->ranks < MOST_RANKS) {
    remains[count++].min_ranks = tuning->ranks + 1;
  }
  if (!tuning->complete && (rule.max_bytes < 0 || rule.max_bytes > top)) {
    remains[count].min_ranks = remains[count].max_ranks = tuning->ranks;
    remains[count++].min_bytes = top + 1;
  }
  return count;
}

static void replace_line(const struct edit *edit, const char *line, int number) {
  if (!strstr(line, RULE_MARK)) {
    fprintf(edit->out, REPLACED_MARK "%.*s%s", LINE_LIMIT - (int)strlen(REPLACED_MARK), line,
            edit->newline);
  }
  FOR_RECORDS(record, &edit->config, "rule") {
    if (field_number(record, "line") != number) continue;
    struct rule remains[3];
    const int count = remains_of(edit->tuning, record, remains);
    for (int i = 0; i < count; i++) {
      fprintf(edit->out, "%.*s %s%s", (int)strcspn(line, "=:") + 1, line,
              rule_text(remains[i]).text, edit->newline);
    }
  }
}

static void copy_line(struct edit *edit, const char *line, int number) {
  if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) {
    if (number == 1) fputs(BYTE_ORDER_MARK, edit->out);
    line += strlen(BYTE_ORDER_MARK);
  }
  FOR_RECORDS(record, &edit->config, "rule") {
    if (field_number(record, "line") == number && is_replaced(edit->tuning, record)) {
      replace_line(edit, line, number);
      return;
    }
  }
  const char *text = line + strspn(line, " \t");
  if (*text == '[') edit->in_rules = !strncasecmp(text, "[rules]", strlen("[rules]"));
  if (strncmp(line, edit->title, strlen(edit->title)) != 0) {
    fprintf(edit->out, "%s%s", line, edit->newline);
  }
}

static void copy_base(struct edit *edit) {
  char *text = allocate(FILE_LIMIT + 1, 1);
  FILE *in = fopen(edit->tuning->base, "re");
  if (!in || (fread(text, 1, FILE_LIMIT, in) < FILE_LIMIT && ferror(in))) {
    die("cannot read %s: %m", edit->tuning->base);
  }
  fclose(in);
  if (strstr(text, "\r\n")) edit->newline = "\r\n";
  int number = 0;
  for (char *line = text, *end; *line; line = end) {
    end = line + strcspn(line, "\r\n");
    const size_t ending = !strncmp(end, "\r\n", 2) ? 2 : *end != '\0';
    *end = '\0';
    end += ending;
    copy_line(edit, line, ++number);
  }
  free(text);
}

/* Neighbours with one winner make one rule. Returns how many points it took. */
static size_t write_rule(const struct edit *edit, const struct point *first,
                         const struct point *end) {
  const struct point *last = first;
  double gain = first->gain;
  for (; last + 1 < end && last[1].collective == first->collective &&
         same_method(&last[1].winner, &first->winner);
       last++) {
    gain = last[1].gain < gain ? last[1].gain : gain;
  }
  const struct rule rule = {first->winner, (long long)first->min_bytes, (long long)last->max_bytes,
                            edit->tuning->ranks, edit->tuning->ranks};
  if (*first->winner.algorithm) {
    fprintf(edit->out, "%s = %s  " RULE_MARK "%s%.2f times as fast as the default%s",
            shape_of(first->collective)->name, rule_text(rule).text,
            last > first ? "at least " : "", gain, edit->newline);
  }
  return last + 1 - first;
}

static void write_text(struct edit *edit) {
  const struct tuning *tuning = edit->tuning;
  snprintf(edit->title, sizeof edit->title, TITLE_MARK "%d ranks on %s", tuning->ranks,
           tuning->hosts > 1 ? "several hosts" : "one host");
  if (tuning->base) {
    copy_base(edit);
  } else {
    fputs(
        "# Settings for flocc. Name this file in FLOCC_CONFIG; \"flocc info -v\" lists the keys.\n",
        edit->out);
  }
  if (!edit->in_rules) fprintf(edit->out, "%s[rules]%s", edit->newline, edit->newline);

  char date[16];
  const time_t now = time(NULL);
  strftime(date, sizeof date, "%F", gmtime(&now));
  fprintf(edit->out, "%s, %s, version %s. Sizes without a rule keep the default.%s", edit->title,
          date, flocc_version(), edit->newline);
  const struct point *end = tuning->points + tuning->point_count;
  for (const struct point *point = tuning->points; point < end;) {
    point += write_rule(edit, point, end);
  }
}

/* The new text, beside the file that it will replace; a symbolic link is followed. */
struct draft {
  char target[PATH_MAX], path[PATH_MAX + 16];
  FILE *file;
};

static void open_draft(const char *path, struct draft *draft) {
  const mode_t mask = umask(0);
  umask(mask);
  struct stat old = {.st_mode = S_IFREG | (0666 & ~mask), .st_uid = -1, .st_gid = -1};
  if (!realpath(path, draft->target)) snprintf(draft->target, sizeof draft->target, "%s", path);
  if (stat(draft->target, &old) ? errno != ENOENT : access(draft->target, W_OK)) {
    die("cannot write %s: %m", path);
  }
  if (!S_ISREG(old.st_mode)) die("cannot write %s: it is not a regular file", path);
  snprintf(draft->path, sizeof draft->path, "%s.XXXXXX", draft->target);
  const int fd = mkstemp(draft->path);
  if (fd < 0 || !(draft->file = fdopen(fd, "w"))) die("cannot write beside %s: %m", path);
  if (fchown(fd, old.st_uid, old.st_gid) && errno != EPERM) complain("%s: %m", draft->path);
  fchmod(fd, old.st_mode & 0777);
}

void check_writable(const char *path) {
  struct draft draft;
  open_draft(path, &draft);
  fclose(draft.file);
  unlink(draft.path);
}

void write_config(const struct tuning *tuning, const char *path) {
  struct edit edit = {.tuning = tuning, .config = read_config(tuning->base), .newline = "\n"};
  struct draft draft;
  open_draft(path, &draft);
  edit.out = draft.file;
  write_text(&edit);
  records_free(&edit.config);
  if (fflush(edit.out) || ferror(edit.out) || fsync(fileno(edit.out)) || fclose(edit.out)) {
    const int cause = errno;
    unlink(draft.path);
    die("cannot write %s, which is unchanged: %s", path, strerror(cause));
  }
  if (report_config(draft.path, &edit.config) != FLOCC_OK) {
    complain("%s is unchanged; the results are in %s, which does not load:", path, draft.path);
    check(FLOCC_ERR_CONFIG);
  }
  records_free(&edit.config);
  if (rename(draft.path, draft.target)) die("cannot rename %s to %s: %m", draft.path, path);
}
