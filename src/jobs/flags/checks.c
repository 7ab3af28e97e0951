// model_checks, on the operators that the written file has.
#include <ctype.h>

#include "base/nearest.h"
#include "jobs/flags/flags.h"
#include "jobs/inspect/outline.h"

enum { MAX_ALIASES = 5 };

// TOCO's names, and what the formats call the same. Its others differ from some format's only in spelling.
static const struct {
  const char *name, *aliases[MAX_ALIASES];
} toco_operators[] = {
    {"Conv", {"Conv2D", "convolution"}},
    {"DepthwiseConv", {"DEPTHWISE_CONV_2D", "DepthwiseConv2dNative"}},
    {"TransposeConv", {"ConvTranspose", "Conv2DBackpropInput"}},
    {"FullyConnected", {"Gemm", "MatMul", "innerProduct", "linear"}},
    {"Concatenation", {"Concat", "ConcatV2", "concatND"}},
    {"AveragePool", {"AVERAGE_POOL_2D", "AvgPool"}},
    {"MaxPool", {"MAX_POOL_2D"}},
    {"L2Pool", {"L2_POOL_2D"}},
    {"Logistic", {"Sigmoid"}},
    {"Relu1", {"RELU_N1_TO_1"}},
    {"LstmCell", {"LSTM"}},
    {"FakeQuant", {"FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"}},
    {"Dequantize", {"DequantizeLinear"}},
    {"BatchNormalization", {"FusedBatchNorm", "FusedBatchNormV3", "batchnorm"}},
    {"LocalResponseNormalization", {"LRN"}},
    {"Add", {"AddV2"}},
    {"Div", {"RealDiv"}},
    {"Mean", {"ReduceMean"}},
};

// Case and underscores do not count.
static bool is_spelled_alike(const char *a, const char *b) {
  for (;; a++, b++) {
    a += strspn(a, "_");
    b += strspn(b, "_");
    if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
    if (!*a) return true;
  }
}

static bool is_counted(const char *counted, const char *op_name) {
  for (int i = 0; i < COUNT_OF(toco_operators); i++) {
    const char *const *aliases = toco_operators[i].aliases;
    for (int j = 0; j < MAX_ALIASES && aliases[j] && text_equals(toco_operators[i].name, counted); j++) {
      if (is_spelled_alike(aliases[j], op_name)) return true;
    }
  }
  return text_equals(counted, "Total") || is_spelled_alike(counted, op_name);
}

// A misspelt name would count nothing, and pass every check for an absence.
static void require_known(Arena *arena, const char *counted) {
  Texts names = {0};
  APPEND(arena, names, "Total");
  APPEND(arena, names, "Arrays");
  for (int i = 0; i < COUNT_OF(toco_operators); i++) APPEND(arena, names, toco_operators[i].name);
  nf_operators *all = nf_list_operators(NULL, NULL, NULL);
  if (!all) fail_as(FAILURE_MEMORY, "there is no memory for the list of operators");
  arena_defer(arena, nf_result_free, all);
  for (int i = 0; i < all->count; i++) APPEND(arena, names, all->operators[i].name);
  for (int i = 0; i < names.count; i++) {
    if (is_spelled_alike(names.at[i], counted)) return;
  }
  fail("a model check counts '%s', which is not None, Total, Arrays or an operator%s", counted,
       suggestion(arena, counted, names));
}

static int64_t count_in(Arena *arena, const nf_model *written, const char *counted) {
  if (text_equals(counted, "Arrays")) return outline_new(arena, written)->wires.count;
  int64_t count = 0;
  for (int i = 0; i < written->info.operator_count; i++) {
    if (is_counted(counted, written->info.operators[i].name)) count += written->info.operators[i].count;
  }
  if (!count) require_known(arena, counted);
  return count;
}

void run_model_checks(Arena *arena, const ModelFlags *flags, const nf_model *written) {
  Texts problems = {0};
  for (const ModelCheck *check = flags->checks.at; check < flags->checks.at + flags->checks.count; check++) {
    if (text_equals(check->counted, "None")) continue;
    int64_t count = count_in(arena, written, check->counted);
    if (count >= check->fewest && count <= check->most) continue;
    const char *allowed = check->fewest == check->most ? format_text(arena, "%lld", (long long)check->most)
                                                       : format_text(arena, "from %lld to %lld",
                                                                     (long long)check->fewest, (long long)check->most);
    APPEND(arena, problems,
           format_text(arena, "%s: the count is %lld, not %s", check->counted, (long long)count, allowed));
  }
  if (problems.count)
    fail_with_list(FAILURE_MODEL, "the converted model fails its model checks:", problems.at, problems.count);
}
