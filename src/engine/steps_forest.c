// Ensembles of trees whose votes add up. An item is a sample. Many walks go side by side, with no branch that depends
// on the data, so that each waits for memory while the others work.
#include "engine/steps.h"
#include "ops/forest.h"

enum {
  WALKS = 16,
  BLOCK_SAMPLES = 256, // that go down a tree while it is in the cache
};

// All that a step of a walk reads, in one line of the cache.
typedef struct {
  double threshold;
  int32_t feature, leaf;
  int32_t next[OUTCOME_COUNT];
} PackedFork;

typedef struct {
  const Slot *x, *y;
  const PackedFork *forks;
  const int32_t *roots, *targets; // the second may be NULL
  const void *votes;
  int64_t trees, depth;
  int64_t feature_count, target_count;
} Ensemble;

typedef struct {
  int count;
  int32_t forks[WALKS];
  const char *samples[WALKS];
  char *scores[WALKS];
} Walks;

#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void descend(size_t size, const Ensemble *ensemble, Walks *walks) {
  const PackedFork *forks = ensemble->forks;
  const int count = walks->count;
  for (int64_t level = 0, moves = 1; level < ensemble->depth && moves; level++) {
    moves = 0;
    for (int i = 0; i < count; i++) {
      const PackedFork *fork = &forks[walks->forks[i]];
      const void *sample = walks->samples[i];
      double x =
          size == sizeof(float) ? ((const float *)sample)[fork->feature] : ((const double *)sample)[fork->feature];
      int32_t next = fork->next[(x <= fork->threshold) * IS_BELOW + (x >= fork->threshold) * IS_ABOVE];
      moves |= next ^ walks->forks[i];
      walks->forks[i] = next;
    }
  }
}

SPECIALISED void finish_walks(size_t size, const Ensemble *ensemble, Walks *walks) {
  descend(size, ensemble, walks);
  const int64_t width = ensemble->targets ? 1 : ensemble->target_count;
  for (int i = 0; i < walks->count; i++) {
    const int64_t leaf = ensemble->forks[walks->forks[i]].leaf;
    const int64_t first = ensemble->targets ? ensemble->targets[leaf] : 0;
    void *scores = walks->scores[i];
    for (int64_t j = 0; j < width; j++) {
      if (size == sizeof(float)) ((float *)scores)[first + j] += ((const float *)ensemble->votes)[leaf * width + j];
      if (size == sizeof(double)) ((double *)scores)[first + j] += ((const double *)ensemble->votes)[leaf * width + j];
    }
  }
  walks->count = 0;
}

// The size is that of a number.
SPECIALISED void score_samples(size_t size, const Ensemble *ensemble, int64_t begin, int64_t end, int worker) {
  const char *x = slot_data(ensemble->x, worker);
  char *y = slot_data(ensemble->y, worker);
  const int64_t sample_bytes = ensemble->feature_count * (int64_t)size;
  const int64_t score_bytes = ensemble->target_count * (int64_t)size;
  memset(y + begin * score_bytes, 0, (size_t)((end - begin) * score_bytes));
  Walks walks;
  walks.count = 0;
  for (int64_t first = begin; first < end; first += BLOCK_SAMPLES) {
    for (int64_t tree = 0; tree < ensemble->trees; tree++) {
      for (int64_t sample = first; sample < min64(first + BLOCK_SAMPLES, end); sample++) {
        walks.forks[walks.count] = ensemble->roots[tree];
        walks.samples[walks.count] = x + sample * sample_bytes;
        walks.scores[walks.count] = y + sample * score_bytes;
        if (++walks.count == WALKS) finish_walks(size, ensemble, &walks);
      }
    }
  }
  finish_walks(size, ensemble, &walks);
}

static void score(const void *context, int64_t begin, int64_t end, int worker) {
  const Ensemble *ensemble = ((const Step *)context)->state;
  ensemble->x->tensor.dtype == DTYPE_FLOAT32 ? score_samples(sizeof(float), ensemble, begin, end, worker)
                                             : score_samples(sizeof(double), ensemble, begin, end, worker);
}

// ---- Planning

// Each of its elements is from 0 to below the limit. NULL if the node lacks it.
static const int32_t *checked_table(Plan *plan, const Node *node, int operand, int64_t limit) {
  const Value *table = node_input(node, operand);
  const int32_t *positions = table ? lasting_bytes(plan, table) : NULL;
  for (int64_t i = 0, count = table ? type_count(&table->type) : 0; i < count; i++) {
    require(positions[i] >= 0 && positions[i] < limit, "a tree refers to number %d of %lld", positions[i],
            (long long)limit);
  }
  return positions;
}

static const PackedFork *pack_forks(Plan *plan, const Node *node, int64_t feature_count) {
  Value *const *tables = node->inputs.at;
  const int64_t count = type_count(&tables[FOREST_FEATURES]->type);
  const int64_t leaf_count = tables[FOREST_VOTES]->type.dims[0].constant;
  uint64_t key[] = {tables[FOREST_THRESHOLDS]->fingerprint,
                    tables[FOREST_FEATURES]->fingerprint,
                    tables[FOREST_NEXT]->fingerprint,
                    tables[FOREST_LEAVES]->fingerprint,
                    (uint64_t)feature_count,
                    (uint64_t)leaf_count};
  PackedFork *forks = plan_find_shared(plan, SLICE_OF(key));
  if (forks) return forks;
  const int32_t *features = checked_table(plan, node, FOREST_FEATURES, feature_count);
  const int32_t *leaves = checked_table(plan, node, FOREST_LEAVES, leaf_count);
  const int32_t *next = checked_table(plan, node, FOREST_NEXT, count);
  Tensor thresholds = tensor_view(&tables[FOREST_THRESHOLDS]->type, lasting_bytes(plan, tables[FOREST_THRESHOLDS]));
  forks = plan_add_shared(plan, SLICE_OF(key), (size_t)count * sizeof *forks);
  for (int64_t i = 0; i < count; i++) {
    forks[i] = (PackedFork){tensor_real(&thresholds, i), features[i], leaves[i]};
    memcpy(forks[i].next, next + i * OUTCOME_COUNT, sizeof forks[i].next);
  }
  return forks;
}

bool runs_as_forest(const Node *node) {
  return node->op == OP_FOREST && node->attributes.combiner == COMBINE_ADD && node_has_work(node) &&
         (input_type(node, 0)->dtype == DTYPE_FLOAT32 || input_type(node, 0)->dtype == DTYPE_FLOAT64);
}

bool prepare_forest(Plan *plan, const Node *node) {
  enum { CYCLES_PER_LEVEL = 3 };
  if (!runs_as_forest(node)) return false;
  Slot *x = slot_of(plan, node->inputs.at[FOREST_SAMPLES]);
  Slot *y = slot_of(plan, node->outputs.at[0]);
  Ensemble *ensemble = NEW(plan->arena, Ensemble);
  *ensemble = (Ensemble){x,
                         y,
                         .trees = type_count(input_type(node, FOREST_ROOTS)),
                         .depth = node->attributes.size,
                         .feature_count = x->tensor.dims[1],
                         .target_count = y->tensor.dims[1]};
  ensemble->forks = pack_forks(plan, node, ensemble->feature_count);
  ensemble->roots = checked_table(plan, node, FOREST_ROOTS, type_count(input_type(node, FOREST_FEATURES)));
  ensemble->targets = checked_table(plan, node, FOREST_TARGETS, ensemble->target_count);
  ensemble->votes = lasting_bytes(plan, node->inputs.at[FOREST_VOTES]);
  int64_t cycles = checked_multiply(ensemble->trees, (ensemble->depth + 1) * CYCLES_PER_LEVEL);
  Step *step = add_task(plan, "forest", score, ensemble, x->tensor.dims[0], cycles);
  step->grain = max64(step->grain, min64(BLOCK_SAMPLES, step->items / plan_threads(plan)));
  step_read(step, x, ANYWHERE);
  step_write(step, y, ANYWHERE);
  return true;
}
