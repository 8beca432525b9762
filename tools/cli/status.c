/* flocc status */
#include <limits.h>
#include <stdio.h>

#include "tools/cli/arguments.h"
#include "tools/cli/commands.h"
#include "tools/cli/fatal.h"
#include "tools/cli/info_records.h"

static const char usage[] =
    "usage: flocc status [--json] PID\n"
    "Shows what each rank of a job on this host is doing, and whom the others wait for, without\n"
    "disturbing it. PID is one of its ranks, or the process that launched them.\n"
    "\n"
    "      --json  print JSON\n";

enum { JSON = LONG_ONLY };

static void print_activity(const char *rank) {
  if (*field_text(rank, "waiting_in")) {
    printf("in %s for %.1f s, waiting for %s", field_text(rank, "waiting_in"),
           (double)field_number(rank, "waiting_ns") / 1e9, field_text(rank, "waiting_for"));
  } else if (*field_text(rank, "failure")) {
    fputs(field_text(rank, "failure"), stdout);
  } else if (*field_text(rank, "last_collective")) {
    printf("%s call %s, %s", field_flag(rank, "in_collective") ? "in" : "after",
           field_text(rank, "last_number"), field_text(rank, "last_collective"));
  } else if (!field_is(rank, "state", "finished")) {
    fputs("before its first collective", stdout);
  }
}

static void print_finding(const char *rank) {
  const bool awaited = field_flag(rank, "awaited");
  const bool stopped = field_is(rank, "state", "stopped"), dead = field_is(rank, "state", "dead");
  if (!awaited && !stopped && !dead) return;
  printf("rank %s (pid %s) ", field_text(rank, "rank"), field_text(rank, "pid"));
  if (stopped || dead) {
    printf("is %s%s\n", field_text(rank, "state"), awaited ? ", and others wait for it" : "");
  } else {
    printf("has not entered the collective that others wait in%s\n",
           field_is(rank, "state", "waiting") ? ", and itself waits in another call" : "");
  }
}

static void print_job(const struct records *report, const char *job) {
  const char *number = field_text(job, "job");
  printf("%sjob of size %s, with %s on this host\n%6s %8s  %-9s %s\n",
         field_number(job, "job") ? "\n" : "", field_text(job, "size"),
         field_text(job, "ranks_here"), "rank", "pid", "state", "call");
  FOR_RECORDS(rank, report, "rank") {
    if (!field_is(rank, "job", number)) continue;
    printf("%6s %8s  %-9s ", field_text(rank, "rank"), field_text(rank, "pid"),
           field_text(rank, "state"));
    print_activity(rank);
    putchar('\n');
  }
  FOR_RECORDS(rank, report, "rank") {
    if (field_is(rank, "job", number)) print_finding(rank);
  }
}

int status_command(int argc, char **argv) {
  static const struct option options[] = {{"json", no_argument, NULL, JSON}, {0}};
  static const char *const kinds[] = {"job", "rank", "membership", NULL};
  bool json = false;
  while (next_option(argc, argv, options, usage) == JSON) json = true;
  if (optind != argc - 1) usage_error("status needs one process id: flocc status PID");

  const int pid = (int)parse_integer("PID", argv[optind], 1, INT_MAX);
  struct records report = {0};
  check(flocc_report_job(pid, records_add, &report));
  if (json) {
    records_print_json(&report, kinds);
  } else {
    FOR_RECORDS(job, &report, "job") print_job(&report, job);
  }
  records_free(&report);
  return 0;
}
