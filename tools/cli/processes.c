#include "tools/cli/processes.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/arguments.h"

sigset_t job_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
  sigset_t signals;
  sigemptyset(&signals);
  for (size_t i = 0; i < LENGTH(numbers); i++) sigaddset(&signals, numbers[i]);
  return signals;
}

bool needs_forwarding(const siginfo_t *info) {
  const bool key = info->si_signo == SIGINT || info->si_signo == SIGQUIT;
  return info->si_signo != SIGCHLD && !(key && info->si_code == SI_KERNEL);
}

int shell_status(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* waitid knows only the caller's children, and their ids cannot be reused until they are reaped. */
static bool is_child(pid_t pid) {
  siginfo_t info;
  return pid > 0 && !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT);
}

static int kill_children(void) {
  DIR *processes = opendir("/proc");
  if (!processes) return 0;
  int killed = 0;
  for (const struct dirent *entry; (entry = readdir(processes));) {
    const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    killed += is_child(pid) && !kill(pid, SIGKILL);
  }
  closedir(processes);
  return killed;
}

/* The children of a killed child become the caller's, so each round takes a generation. */
void kill_descendants(void) {
  for (int killed; (killed = kill_children());) {
    while (killed--) wait(NULL);
  }
}
