/* flocc run */
#include <errno.h>
#include <unistd.h>

#include "tools/cli/arguments.h"
#include "tools/cli/commands.h"
#include "tools/cli/fatal.h"
#include "tools/cli/launch.h"

static const char usage[] =
    "usage: flocc run -n N [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "Starts N copies of PROGRAM on this host as the ranks of one job. Rank 0 gets stdin.\n"
    "The exit status is that of the first rank to fail, or 0.\n"
    "\n"
    "  -n, --ranks N     the number of ranks\n"
    "      --keep-going  when a rank fails, leave the others running\n"
    "      --no-pin      do not give each rank its own share of the CPUs\n";

enum { KEEP_GOING = LONG_ONLY, NO_PIN };
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

int run_command(int argc, char **argv) {
  static const struct option options[] = {{"ranks", required_argument, NULL, 'n'},
                                          {"keep-going", no_argument, NULL, KEEP_GOING},
                                          {"no-pin", no_argument, NULL, NO_PIN},
                                          {0}};
  struct launch launch = {0};
  for (int option; (option = next_leading_option(argc, argv, options, usage)) != -1;) {
    if (option == 'n') launch.ranks = (int)parse_integer("-n", optarg, 1, MAX_LOCAL_RANKS);
    if (option == KEEP_GOING) launch.keep_going = true;
    if (option == NO_PIN) launch.unpinned = true;
  }
  if (!launch.ranks) usage_error("run needs the number of ranks: flocc run -n N PROGRAM");
  if (optind == argc) usage_error("run needs a program: flocc run -n N PROGRAM");

  char **program = argv + optind;
  const int rank = become_ranks(launch);
  execvp(program[0], program);
  const int error = errno;
  const bool same_on_all_ranks = error == ENOENT || error == EACCES;
  if (rank == 0 || !same_on_all_ranks) complain("cannot run \"%s\": %m", program[0]);
  return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
