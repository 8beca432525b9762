#include "runtime/base/cpu.h"

#include <cpuid.h>
#include <stdbool.h>

enum { ZEN_5 = 0x1a };

struct cpu this_cpu;

static unsigned family(void) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  return (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
}

__attribute__((constructor)) static void identify(void) {
  __builtin_cpu_init();
  const bool amd = __builtin_cpu_is("amd"), intel = __builtin_cpu_is("intel");
  this_cpu = (struct cpu){.slow_movsb = amd && family() < ZEN_5,
                          .slow_snoops = amd,
                          .interleaves = intel,
                          .narrow_sums = intel};
}
