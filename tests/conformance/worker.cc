#include <cstdio>
#include <exception>

#include "tests/conformance/conformance.h"

int main(int argc, char **argv) {
  try {
    std::printf("conformance: %zu calls gave the right result\n",
                conformance::run({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "conformance: %s\n", error.what());
    return 1;
  }
}
