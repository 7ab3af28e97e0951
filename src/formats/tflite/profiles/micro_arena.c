// The tensor arena that TFLite Micro needs with its reference kernels. Activations share memory by their lifetimes,
// the largest placed first. The interpreter's own records come on top, at their sizes on a 64-bit processor.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/tflite/profiles/limits.h"
#include "ops/recurrent.h"

enum {
  ALIGNMENT = 16,
  INTERPRETER_BYTES = 1024,
  TENSOR_BYTES = 24,
  PORT_BYTES = 96,
  OPERATOR_BYTES = 192,     // its record, its options, and what its kernel works out beforehand
  CHANNEL_BYTES = 8,        // a multiplier and a shift
  PLANNING_BYTES = 48,      // for each tensor, while the plan is made in the activations' place
  MAX_PLACED_BLOCKS = 8192, // placing takes quadratic time
};

typedef struct {
  int64_t bytes, offset;
  int first, last; // the operators that need it
} Block;

typedef struct {
  Arena *arena;
  const Message *file;
  LIST(Block) blocks;
  int64_t lasting_bytes;
} Plan;

static int64_t bytes_for(const Slot *slot, int element_size) {
  double bytes = slot_elements(slot) * element_size;
  require(fabs(bytes) < 0x1p40, "a tensor is too large for a microcontroller");
  return round_up(max64((int64_t)bytes, 0), ALIGNMENT);
}

static int64_t bytes_of(const Slot *slot) {
  return slot->exists && slot->dtype != DTYPE_UNKNOWN ? bytes_for(slot, dtype_size(slot->dtype)) : 0;
}

// What a kernel asks for while it runs.
static int64_t scratch_bytes(const Site *site) {
  Slot result = site_result(site);
  int sum_size = result.dtype == DTYPE_INT16 ? 8 : 4;
  switch (site->builtin) {
  case BUILTIN(MEAN):
  case BUILTIN(SUM):
  case BUILTIN(TRANSPOSE_CONV):
    return result.scale_count ? bytes_for(&result, sum_size) + 2 * ALIGNMENT : 2 * ALIGNMENT;
  case BUILTIN(SVDF): return (1 + clamp64((int64_t)site_option(site, "rank"), 0, 1024)) * bytes_for(&result, 4);
  case BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM): return LSTM_GATES * bytes_of((Slot[]){site_input(site, LSTM_CELL_STATE)});
  default: return 0;
  }
}

// What it keeps between calls.
static int64_t kernel_bytes(const Site *site) {
  enum { LSTM_BYTES = 1024 };
  Slot operands[] = {site_input(site, 0), site_input(site, 1)};
  Slot result = site_result(site);
  switch (site->builtin) {
  case BUILTIN(CONV_2D):
  case BUILTIN(DEPTHWISE_CONV_2D):
  case BUILTIN(TRANSPOSE_CONV): return CHANNEL_BYTES * max64(slot_size(&result, 0), 0);
  case BUILTIN(FULLY_CONNECTED): return CHANNEL_BYTES * (int64_t)operands[1].scale_count;
  case BUILTIN(BATCH_MATMUL):
    return bytes_of(&operands[0]) * (site_option(site, "adj_x") != 0) +
           bytes_of(&operands[1]) * !site_option(site, "adj_y") + OPERATOR_BYTES;
  case BUILTIN(READ_VARIABLE): return bytes_of(&result);
  case BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM): return LSTM_BYTES;
  default: return 0;
  }
}

static void mark_uses(Block *blocks, const Plan *plan, const Message *subgraph, const Message *list, int field,
                      int step) {
  for (int i = 0; i < field_count(list, field); i++) {
    Slot slot = tensor_slot(plan->file, subgraph, get_int_at(list, field, i));
    if (!slot.exists || slot.is_constant || get_int(slot.message, TFL_TENSOR__IS_VARIABLE)) continue;
    Block *block = &blocks[slot.index];
    if (!block->bytes) *block = (Block){bytes_of(&slot), .first = step};
    block->last = step;
  }
}

static void plan_subgraph(Plan *plan, const Message *subgraph) {
  int tensor_count = field_count(subgraph, TFL_SUB_GRAPH__TENSORS);
  int operator_count = field_count(subgraph, TFL_SUB_GRAPH__OPERATORS);
  Block *blocks = NEW_ARRAY(plan->arena, Block, tensor_count);
  mark_uses(blocks, plan, subgraph, subgraph, TFL_SUB_GRAPH__INPUTS, 0);
  for (int i = 0; i < operator_count; i++) {
    Site site = site_at(plan->arena, plan->file, subgraph, i);
    mark_uses(blocks, plan, subgraph, site.message, TFL_OPERATOR__INPUTS, i);
    mark_uses(blocks, plan, subgraph, site.message, TFL_OPERATOR__OUTPUTS, i);
    if (scratch_bytes(&site)) APPEND(plan->arena, plan->blocks, (Block){scratch_bytes(&site), 0, i, i});
    plan->lasting_bytes += OPERATOR_BYTES + kernel_bytes(&site);
  }
  mark_uses(blocks, plan, subgraph, subgraph, TFL_SUB_GRAPH__OUTPUTS, operator_count);
  for (int i = 0; i < tensor_count; i++) {
    Slot slot = tensor_slot(plan->file, subgraph, i);
    plan->lasting_bytes += TENSOR_BYTES + (get_int(slot.message, TFL_TENSOR__IS_VARIABLE) ? bytes_of(&slot) : 0);
    if (blocks[i].bytes) APPEND(plan->arena, plan->blocks, blocks[i]);
  }
}

static int by_falling_size(const void *a, const void *b) {
  const Block *first = a;
  const Block *second = b;
  if (first->bytes != second->bytes) return first->bytes < second->bytes ? 1 : -1;
  return first->first != second->first ? second->first - first->first : second->last - first->last;
}

// Each goes into the lowest gap among those whose lifetimes meet its own. Those placed so far are kept by offset.
static int64_t place_blocks(Block *blocks, int count) {
  int64_t end = 0;
  if (count) qsort(blocks, (size_t)count, sizeof *blocks, by_falling_size);
  for (int i = 0; i < count; i++) {
    Block block = blocks[i];
    for (const Block *other = blocks; other < blocks + i && other->offset < block.offset + block.bytes; other++) {
      if (other->first <= block.last && block.first <= other->last)
        block.offset = max64(block.offset, other->offset + other->bytes);
    }
    int place = i;
    for (; place > 0 && blocks[place - 1].offset > block.offset; place--) blocks[place] = blocks[place - 1];
    blocks[place] = block;
    end = max64(end, block.offset + block.bytes);
  }
  return end;
}

// The sub-graphs are planned apart and added up, since one runs inside another.
int64_t estimate_arena(Arena *arena, const Message *file) {
  const Message *main = get_message_at(file, TFL_MODEL__SUBGRAPHS, 0);
  int64_t ports = field_count(main, TFL_SUB_GRAPH__INPUTS) + field_count(main, TFL_SUB_GRAPH__OUTPUTS);
  int64_t lasting = INTERPRETER_BYTES + PORT_BYTES * ports;
  int64_t shared = 0;
  int64_t planning = 0;
  for (int i = 0; i < field_count(file, TFL_MODEL__SUBGRAPHS); i++) {
    const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, i);
    Plan plan = {arena, file};
    plan_subgraph(&plan, subgraph);
    if (plan.blocks.count > MAX_PLACED_BLOCKS) return 0;
    shared += place_blocks(plan.blocks.at, plan.blocks.count);
    planning += PLANNING_BYTES * (int64_t)field_count(subgraph, TFL_SUB_GRAPH__TENSORS);
    lasting += plan.lasting_bytes;
  }
  return round_up(lasting + max64(shared, planning), ALIGNMENT);
}
