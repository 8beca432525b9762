/* inih's switches and line length are global, and belong to the host program. So inih is shown only
 * what it reads alike under all of them: "[section]" and "key=", without blanks or comments. The
 * value, which may be longer than inih's buffer, stays in the parser's copy of the line. */
#include "runtime/config/file.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/numbers.h"

struct parser {
  struct span rest; /* of the file */
  int line;
  char section[16];
  char skeleton[64];  /* the current line, for inih */
  struct span unread; /* of the skeleton */
  struct span value;  /* the current line's, until inih has passed on its key */
  bool awaits_inih;   /* for that key */
  flocc_status status;
  config_entry_fn entry;
  void *context;
};

static bool begins_with(struct span text, const char *characters) {
  return text.length > 0 && span_find(text, characters) == 0;
}

static bool is_comment_or_blank(struct span text) {
  text = span_trim(text);
  return text.length == 0 || begins_with(text, "#;");
}

/* Lines end in LF, CRLF or CR. Joined files have a byte order mark on a later line too. */
static struct span take_line(struct span *rest) {
  const struct span line = {rest->start, span_find(*rest, "\r\n")};
  const bool crlf = line.length + 1 < rest->length && !memcmp(line.start + line.length, "\r\n", 2);
  *rest = span_from(*rest, line.length + 1 + crlf);
  return span_from(line, line.length >= 3 && !memcmp(line.start, "\xef\xbb\xbf", 3) ? 3 : 0);
}

/* Drops the quotes and the comment. Within a word of text, such as a path, # and ; are ordinary. */
static flocc_status bare_value(const struct setting *setting, struct span text,
                               struct span *value) {
  text = span_trim(text);
  if (begins_with(text, "\"'")) {
    const char quote[] = {text.start[0], '\0'};
    text = span_from(text, 1);
    *value = (struct span){text.start, span_find(text, quote)};
    if (value->length == text.length || !is_comment_or_blank(span_from(text, value->length + 1))) {
      return error_set(FLOCC_ERR_CONFIG, "the value must end with its closing %s", quote);
    }
    return FLOCC_OK;
  }
  size_t end = span_find(text, "#;");
  while (setting->type == SETTING_TEXT && end > 0 && end < text.length &&
         span_trim((struct span){text.start, end}).length == end) {
    end += 1 + span_find(span_from(text, end + 1), "#;");
  }
  *value = span_trim((struct span){text.start, end});
  return FLOCC_OK;
}

static flocc_status outline_section(struct parser *parser, struct span line) {
  const size_t end = span_find(line, "]");
  if (end == line.length || !is_comment_or_blank(span_from(line, end + 1))) {
    return error_set(FLOCC_ERR_CONFIG, "\"%.*s\" is not a [section] on a line of its own",
                     SPAN_ARGUMENTS(line));
  }
  const struct span name = span_trim((struct span){line.start + 1, end - 1});
  TRY(section_check(name));
  snprintf(parser->section, sizeof parser->section, "%.*s", SPAN_ARGUMENTS(name));
  snprintf(parser->skeleton, sizeof parser->skeleton, "[%s]\n", parser->section);
  return FLOCC_OK;
}

static flocc_status outline_entry(struct parser *parser, struct span line) {
  if (!begins_with(span_from(line, span_find(line, "=:#;")), "=:")) {
    return error_set(FLOCC_ERR_CONFIG, "\"%.*s\" is not \"key = value\", a [section] or a comment",
                     SPAN_ARGUMENTS(line));
  }
  const struct setting *setting = NULL;
  TRY(setting_find(span_of(parser->section), span_take(&line, "=:"), &setting));
  snprintf(parser->skeleton, sizeof parser->skeleton, "%s=\n",
           parser->section[0] ? setting->key : setting_name(setting).text);
  parser->awaits_inih = true;
  return bare_value(setting, line, &parser->value);
}

static flocc_status outline_next_line(struct parser *parser) {
  const struct span line = take_line(&parser->rest);
  parser->line++;
  if (line.length > CONFIG_LINE_LIMIT) {
    return error_set(FLOCC_ERR_CONFIG, "the line has %zu bytes, and the limit is %d", line.length,
                     CONFIG_LINE_LIMIT);
  }
  if (is_comment_or_blank(line)) {
    return FLOCC_OK;
  }
  const struct span text = span_trim(line);
  TRY(begins_with(text, "[") ? outline_section(parser, text) : outline_entry(parser, text));
  parser->unread = span_of(parser->skeleton);
  return FLOCC_OK;
}

/* Acts like fgets. */
static char *read_skeleton(char *buffer, int size, void *stream) {
  struct parser *parser = stream;
  while (parser->unread.length == 0) {
    if (parser->status != FLOCC_OK || parser->awaits_inih || parser->rest.length == 0) {
      return NULL;
    }
    parser->status = outline_next_line(parser);
  }
  if (size < 2) {
    return NULL;
  }
  const size_t length = size_min(parser->unread.length, (size_t)size - 1);
  memcpy(buffer, parser->unread.start, length);
  buffer[length] = '\0';
  parser->unread = span_from(parser->unread, length);
  return buffer;
}

static int handle_entry(void *user, const char *section, const char *name, const char *value) {
  struct parser *parser = user;
  const struct setting *setting = NULL;
  if (!name) {
    return 1; /* some builds of inih announce each section */
  }
  if (!value || setting_find(span_of(section), span_of(name), &setting) != FLOCC_OK) {
    return 0;
  }
  parser->awaits_inih = false;
  parser->status = parser->entry(parser->context, setting, parser->value, parser->line);
  return parser->status == FLOCC_OK;
}

static flocc_status parse(const char *path, struct parser *parser) {
  if (parser->rest.length > CONFIG_FILE_LIMIT) {
    return error_set(FLOCC_ERR_CONFIG, "%s: the file is larger than 1 MiB", path);
  }
  if (memchr(parser->rest.start, '\0', parser->rest.length)) {
    return error_set(FLOCC_ERR_CONFIG,
                     "%s: the file has NUL bytes, as UTF-16 does; save it as UTF-8 text", path);
  }
  const int result = ini_parse_stream(read_skeleton, parser, handle_entry, parser);
  if (parser->status != FLOCC_OK) {
    return error_set(FLOCC_ERR_CONFIG, "%s:%d: %s", path, parser->line, error_last()->text);
  }
  if (result != 0 || parser->awaits_inih || parser->unread.length > 0) {
    return error_set(FLOCC_ERR_CONFIG,
                     "%s: inih is out of memory, or this program has cut its line buffer below 32 "
                     "bytes",
                     path);
  }
  return FLOCC_OK;
}

flocc_status config_file_read(const char *path, config_entry_fn entry, void *context) {
  char *text = malloc(CONFIG_FILE_LIMIT + 1);
  FILE *file = text ? fopen(path, "re") : NULL;
  const size_t length = file ? fread(text, 1, CONFIG_FILE_LIMIT + 1, file) : 0;
  flocc_status status = FLOCC_OK;
  if (!file || ferror(file)) {
    error_system(errno, "%s: cannot read the config file", path);
    status = error_set(FLOCC_ERR_CONFIG, "%s", error_last()->text);
  } else {
    struct parser parser = {.rest = {text, length}, .entry = entry, .context = context};
    status = parse(path, &parser);
  }
  if (file) {
    fclose(file);
  }
  free(text);
  return status;
}
