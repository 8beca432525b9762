/* Keeps a forked child from holding a rank's sockets open, or acting as the rank. */
#pragma once

/* Has children close fd, and returns it. A negative fd passes through, errno intact. */
int fd_track(int fd);
/* Closes *fd, tracked or not, and sets it to -1. Does nothing for -1. */
void fd_close(int *fd);

/* Grows by one in each forked child, once a descriptor has been tracked. An object that remembers
 * an older value is the parent's. */
extern unsigned fork_generation;
