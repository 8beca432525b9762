#include <cpuid.h>

#include "runtime/base/cpu.h"
#include "runtime/base/error.h"
#include "shm/kernels/reduce.h"

/* Not every compiler's __builtin_cpu_supports knows this one. */
static bool has_f16c(void) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static const struct kernels *widest(void) {
  __builtin_cpu_init(); /* flocc_init may be called from a constructor */
  if (!__builtin_cpu_supports("avx2") || !has_f16c()) return &kernels_scalar;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? &kernels_avx512 : &kernels_avx2;
}

flocc_status kernels_select(enum isa isa, const struct kernels **kernels) {
  const struct kernels *best = widest();
  const struct kernels *const named[] = {[ISA_AUTO] = best,
                                         [ISA_AVX512] = &kernels_avx512,
                                         [ISA_AVX2] = &kernels_avx2,
                                         [ISA_SCALAR] = &kernels_scalar};
  /* enum isa lists the widest first. */
  if (named[isa]->isa < best->isa) {
    return error_set(FLOCC_ERR_CONFIG,
                     "[shm] isa is %s, which this CPU lacks; set it to auto or %s",
                     named[isa]->name, best->name);
  }
  *kernels = named[isa];
  return FLOCC_OK;
}

const struct kernels *kernels_for_short_sums(enum isa isa, const struct kernels *selected) {
  const bool narrower = isa == ISA_AUTO && selected == &kernels_avx512 && this_cpu.narrow_sums;
  return narrower ? &kernels_avx2 : selected;
}
