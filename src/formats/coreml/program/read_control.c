// Constants, branches, loops, lists, states and the classifier.
#include "formats/coreml/program/reader.h"
#include "ops/indexing.h"

static Value *read_const(Operation *operation) { return argument(operation, "val"); }

static bool is_fixed_list(Operation *operation, const char *parameter, int index) {
  Slice name = argument_name(operation, parameter, index);
  return name.size && find_variable(operation->scope, name).has_fixed_length;
}

static Value *read_identity(Operation *operation) {
  operation->has_fixed_length[0] = is_fixed_list(operation, "x", 0);
  return argument(operation, "x");
}

static Value *read_classify(Operation *operation) {
  return classify(operation->scope->reader->stage, argument(operation, "probabilities"),
                  argument(operation, "classes"));
}

// ---- Branches and loops. Their two blocks take whatever either uses from around them as further inputs.

typedef struct {
  BlockScope *scope;
  Values inputs, outputs;
} Block;

// A loop's sizes may change from turn to turn, so its blocks start from what they declare.
static Block read_inner_block(Operation *operation, int index, ValueList *captured, Values initial) {
  Arena *arena = operation->arena;
  require(field_count(operation->message, MIL_OPERATION__BLOCKS) == 2, "it does not have two blocks");
  const Message *message = get_message_at(operation->message, MIL_OPERATION__BLOCKS, index);
  require(field_count(message, MIL_BLOCK__INPUTS) == initial.count, "a block does not have %d inputs", initial.count);
  Block block = {block_scope(operation->scope, captured), values_new(arena, initial.count)};
  for (int i = 0; i < initial.count; i++) {
    const Message *input = get_message_at(message, MIL_BLOCK__INPUTS, i);
    Slice name = get_bytes(input, MIL_NAMED_VALUE_TYPE__NAME);
    Value *variable = block.inputs.at[i] = loop_variable(arena, initial.at[i], slice_to_text(arena, name));
    Type declared = read_value_type(arena, get_message(input, MIL_NAMED_VALUE_TYPE__TYPE));
    if (declared.rank == variable->type.rank && shapes_compatible(&declared, &initial.at[i]->type))
      memcpy(variable->type.dims, declared.dims, sizeof declared.dims);
    define_variable(block.scope, name, (Variable){variable, NULL, is_fixed_list(operation, "loop_vars", i)});
  }
  block.outputs = read_block(block.scope, message);
  return block;
}

static const Graph *finish_block(Arena *arena, Block block, bool returns_captures) {
  Values stand_ins = block_stand_ins(block.scope);
  Values outputs = returns_captures ? values_join(arena, block.outputs, stand_ins) : block.outputs;
  return finish_inner_graph(arena, values_join(arena, block.inputs, stand_ins), outputs);
}

static Value *read_control(Operation *operation) {
  Arena *arena = operation->arena;
  bool is_loop = operation->row->op == OP_WHILE;
  Values initial = is_loop ? argument_list(operation, "loop_vars") : values_new(arena, 0);
  ValueList captured = {0};
  Block first = read_inner_block(operation, 0, &captured, initial);
  Block second = read_inner_block(operation, 1, &captured, initial);
  require(!is_loop || second.outputs.count == initial.count, "its body does not give its %d variables", initial.count);
  for (int i = 0; i < initial.count && i < operation->output_count; i++)
    operation->has_fixed_length[i] = is_fixed_list(operation, "loop_vars", i);

  Values own = is_loop ? initial : values_copy(arena, VALUES(argument(operation, "pred")));
  Node request = {operation->row->op, .inputs = values_join(arena, own, listed_values(captured))};
  request.graphs[0] = finish_block(arena, first, false);
  request.graphs[1] = finish_block(arena, second, is_loop);
  return build_node(operation->builder, &request);
}

// ---- Lists

// A size that is given by a name is 1 until the first item tells it.
static Value *read_make_list(Operation *operation) {
  Builder *builder = operation->builder;
  Value *length = optional_argument(operation, "init_length");
  Values item_sizes = argument_list(operation, "elem_shape");
  Values sizes = values_join(operation->arena, VALUES(length), item_sizes);
  for (int i = 0; i < sizes.count; i++) {
    bool is_number = sizes.at[i] && sizes.at[i]->type.dtype != DTYPE_STRING;
    sizes.at[i] = is_number ? flattened(builder, cast(builder, sizes.at[i], DTYPE_INT64)) : INTEGERS_OF(builder, 1);
  }
  operation->has_fixed_length[0] = !int_argument(operation, "dynamic_length", true);
  DType dtype = element_named(text_argument(operation, "dtype", "fp32"))->dtype;
  require_supported(dtype_in(dtype, PLAIN_TYPES), "a list of %s is not supported", dtype_name(dtype));
  return expand(builder, scalar(builder, dtype, 0), concat(builder, sizes, 0));
}

static Value *read_list_length(Operation *operation) {
  return as_scalar(operation->builder, size_of(operation->builder, argument(operation, "ls"), 0));
}

static Value *read_list_items(Operation *operation) {
  Value *index = optional_argument(operation, "index");
  Value *indices = index ? as_scalar(operation->builder, index) : argument(operation, "indices");
  return gather(operation->builder, argument(operation, "ls"), indices, 0);
}

// The list grows to the items' shape and, unless its length is fixed, to the highest index.
static Value *with_items(Operation *operation, Value *indices, Value *items) {
  Builder *builder = operation->builder;
  Value *list = argument(operation, "ls");
  if (rank_of(items) == 1 && rank_of(list) == 2) items = unsqueeze(builder, items, AXES(1)); // scalars are [1]
  int rank = rank_of(items);
  require_rank(operation->arena, &list->type, rank, "the list");
  Value *added = INTEGERS_OF(builder, 0);
  operation->has_fixed_length[0] = is_fixed_list(operation, "ls", 0);
  if (!operation->has_fixed_length[0]) {
    Value *last = reduce(builder, OP_REDUCE_MAX, cast(builder, indices, DTYPE_INT64), AXES(0), true);
    Value *missing = binary(builder, OP_SUB, with_number(builder, OP_ADD, last, 1), size_of(builder, list, 0));
    added = with_number(builder, OP_MAX, missing, 0);
  }
  Axes item_axes = axes_range(1, rank);
  Value *growth = binary(builder, OP_SUB, sizes_of(builder, items, item_axes), sizes_of(builder, list, item_axes));
  Value *none = expand(builder, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, rank));
  list = pad(builder, list, none, concat(builder, VALUES(added, growth), 0), NULL);
  return build(builder, OP_SCATTER_ND, NULL, VALUES(list, unsqueeze(builder, indices, AXES(1)), items));
}

static Value *read_list_write(Operation *operation) {
  Builder *builder = operation->builder;
  return with_items(operation, reshape(builder, argument(operation, "index"), INTEGERS_OF(builder, 1)),
                    unsqueeze(builder, argument(operation, "value"), AXES(0)));
}

static Value *read_list_scatter(Operation *operation) {
  return with_items(operation, argument(operation, "indices"), argument(operation, "value"));
}

// ---- States

static Value *read_state(Operation *operation) { return argument(operation, "input"); }

static Value *read_state_update(Operation *operation) {
  require(!operation->scope->outer, "a state cannot be written inside a branch or a loop");
  const Type *kept = &argument(operation, "input")->type;
  Value *data = argument(operation, "data");
  require(shapes_compatible(kept, &data->type), "the state is %s, but is given %s", type_text(operation->arena, kept),
          type_text(operation->arena, &data->type));
  define_variable(operation->scope, argument_name(operation, "input", 0), (Variable){data});
  return data;
}

const OperationReader mil_control_readers[] = {
    {"const", read_const},
    {"identity", read_identity},
    {"classify", read_classify},
    {"cond", read_control, OP_IF},
    {"while_loop", read_control, OP_WHILE},
    {"make_list", read_make_list},
    {"list_length", read_list_length},
    {"list_read", read_list_items},
    {"list_gather", read_list_items},
    {"list_write", read_list_write},
    {"list_scatter", read_list_scatter},
    {"read_state", read_state},
    {"write_state", read_state_update},
    {0},
};
