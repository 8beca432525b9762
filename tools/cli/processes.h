/* Signals and children, as the two processes that supervise a job see them. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* SIGCHLD, and the signals that are forwarded to the ranks. */
sigset_t job_signals(void);
/* False for SIGCHLD, and for a key at the terminal, which has reached the ranks already. */
bool needs_forwarding(const siginfo_t *info);
/* A wait status as a shell reports it: the exit status, or 128 plus the signal. */
int shell_status(int status);
/* Kills and reaps every descendant. The caller is a child subreaper. */
void kill_descendants(void);
