#include "engine/kernels.h"

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

#define X(name) [OP_##name] = true,
static const bool is_unary[OP_COUNT] = {UNARY_KERNELS(X)};
static const bool is_binary[OP_COUNT] = {BINARY_KERNELS(X)};
#undef X

bool has_unary_kernel(Op op) { return is_unary[op]; }
bool has_binary_kernel(Op op) { return is_binary[op]; }

const Kernels *choose_kernels(const char *name) {
  const struct {
    const Kernels *kernels;
    bool is_supported;
  } sets[] = {
#ifdef __x86_64__
      {&avx512_kernels, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")},
      {&avx2_kernels, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
      {&portable_kernels, true},
  };
  for (int i = 0; i < COUNT_OF(sets); i++) {
    if (sets[i].is_supported && (!name || text_equals(name, sets[i].kernels->name))) return sets[i].kernels;
  }
  fail_as(FAILURE_USAGE, "'%s' is not an instruction set that this processor has", name);
}
