// Every instruction set's kernels agree with the reference kernels, on seeded graphs of awkward sizes. Each tensor that
// a step touches ends, or starts, at a page that faults. This needs only libc, so that it can run under an emulator:
//   test_kernels [ROUNDS [FIRST_ROUND]]
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/plan.h"
#include "kernel_cases.h"
#include "passes/legalize.h"

static const double tolerance = 1e-5; // of the largest result

typedef struct {
  void *start;
  size_t size;
} Mapping;

static void unmap(void *resource) { munmap(((Mapping *)resource)->start, ((Mapping *)resource)->size); }

static void *guarded_memory(Arena *arena, int64_t size, int64_t alignment, bool guards_end) {
  int64_t page = sysconf(_SC_PAGESIZE);
  int64_t usable = round_up(size + 1, page);
  Mapping *mapping = NEW(arena, Mapping);
  mapping->size = (size_t)(usable + 2 * page);
  mapping->start = mmap(NULL, mapping->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping->start != MAP_FAILED, "cannot map memory");
  arena_defer(arena, unmap, mapping);
  char *start = (char *)mapping->start + page;
  require(mprotect(start, (size_t)usable, PROT_READ | PROT_WRITE) == 0, "cannot use the mapped memory");
  memset(start, 0xFF, (size_t)usable); // NaN, for whatever reads before it is written
  return guards_end ? start + usable - round_up(size, alignment) : start;
}

// Steps find their operands when they run, so those can be moved out of the plan's block.
static void guard_slots(Plan *plan, bool guards_ends) {
  for (int i = 0; i < plan->planned.count; i++) {
    Slot *slot = plan->planned.at[i];
    bool is_raw = slot->shifts || (slot->tensor.dtype == DTYPE_UINT8 && slot->tensor.rank == 2); // maybe scratch
    int64_t size =
        slot->size + (dtype_in(slot->tensor.dtype, BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT16)) ? CODE_OVERREAD : 0);
    int64_t alignment = is_raw ? SLOT_ALIGNMENT : dtype_size(slot->tensor.dtype);
    slot->tensor.data = guarded_memory(plan->arena, size, alignment, guards_ends);
  }
}

static void compare(const Tensor *actual, const Tensor *expected, bool is_exact) {
  require(actual->dtype == expected->dtype && tensor_same_shape(actual, expected), "the result has another type");
  int64_t count = tensor_count(expected);
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(tensor_real(expected, i))) largest = fmax(largest, fabs(tensor_real(expected, i)));
  }
  double allowed = is_exact || !dtype_in(expected->dtype, FLOATS) ? 0 : tolerance * fmax(largest, 0.1);
  for (int64_t i = 0; i < count; i++) {
    double got = tensor_real(actual, i);
    double wanted = tensor_real(expected, i);
    require(got == wanted || fabs(got - wanted) <= allowed || (isnan(got) && isnan(wanted)),
            "element %lld of %lld is %.9g, not %.9g", (long long)i, (long long)count, got, wanted);
  }
}

// Each node by its reference kernel, or else by those of its decomposition.
static Value *decompose_all(Builder *builder, const Node *node) {
  return node_can_evaluate(node) ? NULL : operators[node->op]->decompose(builder, node);
}

typedef struct {
  Arena *arena;
  const Family *family;
  int round;
  const char *kernels; // that are being tried
  Map *used;           // the names of the steps' kernels
} Trial;

static void note_kernels(const Trial *trial, const Profile *profile) {
  for (int i = 0; i < profile->steps.count; i++)
    map_put(trial->used, slice_of_text(profile->steps.at[i]->kernel), trial);
}

static void run_trial(void *context) {
  Trial *trial = context;
  Arena *arena = trial->arena;
  Draw draw = {builder_new(&(Pass){.arena = arena}),
               hash_bytes((uint64_t)trial->round, slice_of_text(trial->family->name))};
  Value *result = trial->family->build(&draw);
  const Graph *graph = graph_finish(arena, listed_values(draw.inputs), VALUES(result));
  Builder *folder = builder_new(&(Pass){arena, decompose_all, .folds_everything = true});
  Tensor expected = constant_tensor(arena, build_graph(folder, graph, listed_values(draw.arguments)).at[0]);

  for (int set = 0; available_kernels(set); set++) {
    const int variant = trial->round + set;
    Arena *own = arena_new(arena);
    Engine *engine = engine_new(own, variant % 3 ? 1 : 3, trial->kernels = available_kernels(set)->name);
    Target target = engine_target();
    Plan *plan =
        plan_new(own, engine, legalize(own, graph, graph->inputs, &(Legalization){&target, .folds_everything = true}));
    guard_slots(plan, variant % 4);
    Tensor *inputs = NEW_ARRAY(own, Tensor, draw.arguments.count);
    for (int i = 0; i < draw.arguments.count; i++) {
      Tensor given = inputs[i] = constant_tensor(own, draw.arguments.at[i]);
      inputs[i].data = guarded_memory(own, (int64_t)tensor_bytes(&given), 1, variant % 4);
      memcpy(inputs[i].data, given.data, tensor_bytes(&given));
    }
    engine->profile = profile_new(own);
    compare(plan_run(plan, inputs), &expected, trial->family->is_exact);
    note_kernels(trial, engine->profile);
    arena_free(own);
  }
}

int main(int count, char **arguments) {
  static const char *const tuned[] = {"gemm",
                                      "gemm by pairs",
                                      "dots",
                                      "int8 gemm",
                                      "int8 depthwise",
                                      "pack",
                                      "winograd",
                                      "depthwise",
                                      "pool",
                                      "pointwise",
                                      "rows",
                                      "copy",
                                      "resize",
                                      "fourier",
                                      "bands",
                                      "zero point",
                                      "compressed dots",
                                      "forest",
                                      "wide product"};
  int rounds = count > 1 ? (int)strtol(arguments[1], NULL, 10) : 16;
  int first = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;
  Arena *root = arena_new(NULL);
  Map used = {.arena = root};
  int failures = 0;
  for (const Family *family = families; family < families + COUNT_OF(families); family++) {
    for (int round = first; round < first + rounds; round++) {
      Trial trial = {arena_new(root), family, round, "reference", &used};
      Failure *failure = attempt(run_trial, &trial);
      if (failure) printf("%s, round %d, %s: %s\n", family->name, round, trial.kernels, failure->message);
      failures += failure != NULL;
      if (failure) failure_free(failure);
      arena_free(trial.arena);
    }
  }
  for (int i = 0; count == 1 && i < COUNT_OF(tuned); i++) {
    if (!map_get(&used, slice_of_text(tuned[i]))) failures += printf("no graph ran on '%s'\n", tuned[i]) > 0;
  }
  for (int set = 0; available_kernels(set); set++) printf("%s ", available_kernels(set)->name);
  printf("on %d graphs: %d failures\n", rounds * COUNT_OF(families), failures);
  arena_free(root);
  return failures > 0;
}
