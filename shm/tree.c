#include "shm/tree.h"

struct tree tree_around(const struct nodes *nodes, int node, int place) {
  struct tree tree = {.parent = -1};
  if (place > 0) {
    tree.parent = node_member(nodes, node, (place - 1) / TREE_RADIX);
  } else if (node > 0) {
    tree.parent = node_member(nodes, (node - 1) / TREE_RADIX, 0);
  }
  for (int i = 1; i <= TREE_RADIX && place * TREE_RADIX + i < node_size(nodes, node); i++) {
    tree.children[tree.child_count++] = node_member(nodes, node, place * TREE_RADIX + i);
  }
  for (int i = 1; place == 0 && i <= TREE_RADIX && node * TREE_RADIX + i < nodes->count; i++) {
    tree.children[tree.child_count++] = node_member(nodes, node * TREE_RADIX + i, 0);
  }
  return tree;
}
