#include "ops/rearranged.h"

#include "ops/operator.h"

// Splits levels until each axis of the tensor is some whole ones, and notes where each axis starts among them.
static bool align_levels(Loop *loop, const Tensor *shape, int *first) {
  Loop whole = *loop;
  loop->rank = 0;
  Level *next = whole.levels;
  for (int axis = 0; axis < shape->rank; axis++) {
    first[axis] = loop->rank;
    for (int64_t left = shape->dims[axis]; left > 1;) {
      int64_t size = next->size < left ? next->size : left;
      if (left % size || next->size % size || loop->rank == MAX_LOOP_RANK) return false;
      next->size /= size;
      loop->levels[loop->rank++] = (Level){size, {0, next->size * next->strides[1]}};
      left /= size;
      next += next->size == 1;
    }
  }
  first[shape->rank] = loop->rank;
  return true;
}

static bool transpose_levels(Loop *loop, const Node *transposition) {
  Tensor shape = tensor_view(input_type(transposition, 0), NULL);
  Axes permutation = transposition->attributes.axes;
  Loop old = *loop;
  int first[MAX_RANK + 1];
  if (!align_levels(&old, &shape, first)) return false;
  loop->rank = 0;
  for (int i = 0; i < permutation.count; i++) {
    int axis = permutation.at[i];
    for (int level = first[axis]; level < first[axis + 1]; level++) loop_nest(loop, old.levels[level]);
  }
  return true;
}

bool find_rearranged(const Value *constant, Rearranged *found) {
  if (constant->data) {
    *found = (Rearranged){constant->data};
    loop_nest(&found->loop, (Level){type_count(&constant->type), {0, 1}});
    return true;
  }
  const Node *recipe = constant->decoder ? NULL : constant->producer;
  if (!recipe || (recipe->op != OP_TRANSPOSE && !op_has(recipe->op, VIEW))) return false;
  return find_rearranged(recipe->inputs.at[0], found) &&
         (recipe->op != OP_TRANSPOSE || transpose_levels(&found->loop, recipe));
}
