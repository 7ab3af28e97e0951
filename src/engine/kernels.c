#include "engine/kernels.h"

#include <string.h>

#include "base/failure.h"

extern const Kernels kernels_portable, kernels_avx2, kernels_avxvnni, kernels_avx512, kernels_avx512vnni, kernels_neon,
    kernels_neondot;

static bool always(void) { return true; }

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

// A virtual machine takes microseconds to answer CPUID, so the compiler's record is better, if it has one.
static bool has_avxvnni(void) {
#if __GNUC__ >= 11 && !defined(__clang__)
  return has_avx2() && __builtin_cpu_supports("avxvnni");
#else
  unsigned features[4] = {0};
  __get_cpuid_count(7, 1, &features[0], &features[1], &features[2], &features[3]);
  return has_avx2() && features[0] >> 4 & 1;
#endif
}

static bool has_avx512(void) {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}

static bool has_avx512vnni(void) { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool has_neondot(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
static bool has_neondot(void) { return true; }
#elif defined(__aarch64__)
static bool has_neondot(void) { return false; }
#endif

static const struct {
  const Kernels *kernels;
  bool (*is_supported)(void);
} sets[] = {
#if defined(__x86_64__)
    {&kernels_avx512vnni, has_avx512vnni}, {&kernels_avx512, has_avx512},
    {&kernels_avxvnni, has_avxvnni},       {&kernels_avx2, has_avx2},
#elif defined(__aarch64__)
    {&kernels_neondot, has_neondot},
    {&kernels_neon, always},
#endif
    {&kernels_portable, always},
};

const Kernels *available_kernels(int index) {
  for (int i = 0; i < COUNT_OF(sets); i++) {
    if (sets[i].is_supported() && index-- == 0) return sets[i].kernels;
  }
  return NULL;
}

const Kernels *choose_kernels(const char *name) {
  for (int i = 0; i < COUNT_OF(sets); i++) {
    if ((!name || strcmp(name, sets[i].kernels->name) == 0) && sets[i].is_supported()) return sets[i].kernels;
  }
  fail_as(FAILURE_USAGE, "'%s' is not an instruction set that this processor has", name);
}
