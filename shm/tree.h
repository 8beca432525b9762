/* Whose flags a member polls when there are too many to poll them all. */
#pragma once

enum { TREE_RADIX = 8 };

/* The members of a NUMA node form a heap, and so do the nodes' first members: one flag line goes up
 * and one comes down between two nodes. */
struct tree {
  int parent; /* -1 at the root */
  int child_count;
  int children[2 * TREE_RADIX];
};

/* A group's members by NUMA node. Nodes are numbered from 0 in the order of their first members. */
struct nodes {
  int count;
  int *first;   /* by node, and one more: where its members start in `members` */
  int *members; /* node after node, ascending within each */
};

static inline int node_size(const struct nodes *nodes, int node) {
  return nodes->first[node + 1] - nodes->first[node];
}

static inline int node_member(const struct nodes *nodes, int node, int place) {
  return nodes->members[nodes->first[node] + place];
}

/* For the member at `place` among those of `node`. */
struct tree tree_around(const struct nodes *nodes, int node, int place);
