// What the viewer and the list of operators say about programs.
#include "formats/coreml/program/reader.h"

// A setting is shown as an attribute, and a weight or an activation as an input.
static bool is_setting(const Value *value) {
  return value->is_constant && value->type.rank <= 1 &&
         type_count(&value->type) <= (dtype_in(value->type.dtype, FLOATS) ? 1 : 2 * MAX_RANK);
}

static void add_setting(Facts *facts, const char *parameter, const Value *value) {
  Tensor tensor = constant_tensor(facts->arena, value);
  Buffer text = {.arena = facts->arena};
  for (int64_t i = 0; i < tensor_count(&tensor); i++) {
    if (i) buffer_print(&text, ", ");
    if (tensor.dtype == DTYPE_STRING) {
      buffer_print(&text, "%s", slice_to_text(facts->arena, ((const Slice *)tensor.data)[i]));
    } else if (tensor.dtype == DTYPE_BOOL) {
      buffer_print(&text, "%s", tensor_integer(&tensor, i) ? "true" : "false");
    } else {
      buffer_print(&text, dtype_in(tensor.dtype, FLOATS) ? "%.7g" : "%.0f", tensor_real(&tensor, i));
    }
  }
  add_fact(facts, parameter, tensor.rank ? "[%s]" : "%s", buffer_text(&text));
}

void describe_program_node(Arena *arena, const FileNode *node, NodeDetails *details) {
  const Message *message = node->origin->native;
  ValueList inputs = {0};
  for (int i = 0, next = 0; i < field_count(message, MIL_OPERATION__INPUTS); i++) {
    const Message *entry = get_message_at(message, MIL_OPERATION__INPUTS, i);
    const Message *bindings = get_message(entry, MIL_OPERATION_INPUTS_ENTRY__VALUE);
    const char *parameter = get_text(arena, entry, MIL_OPERATION_INPUTS_ENTRY__KEY);
    for (int j = 0; j < field_count(bindings, MIL_ARGUMENT__ARGUMENTS); j++) {
      Value *value = node->inputs.at[next++];
      if (is_setting(value)) {
        add_setting(&details->attributes, parameter, value);
        continue;
      }
      APPEND(arena, inputs, value);
      APPEND(arena, details->input_roles, parameter);
      APPEND(arena, details->input_names,
             get_text(arena, get_message_at(bindings, MIL_ARGUMENT__ARGUMENTS, j), MIL_ARGUMENT_BINDING__NAME));
    }
  }
  details->inputs = listed_values(inputs);
  for (int i = 0; i < field_count(message, MIL_OPERATION__OUTPUTS); i++)
    APPEND(arena, details->output_names,
           get_text(arena, get_message_at(message, MIL_OPERATION__OUTPUTS, i), MIL_NAMED_VALUE_TYPE__NAME));
  if (!field_present(message, MIL_OPERATION__BLOCKS)) return;
  bool is_loop = text_equals(node->origin->op_name, "while_loop");
  APPEND(arena, details->graph_names, is_loop ? "condition" : "true");
  APPEND(arena, details->graph_names, is_loop ? "body" : "false");
}

// ---- Operators

static bool is_written(const char *name) {
  static const char *const others = // than the counterparts of the IR's operators
      " argsort classify const constexpr_affine_dequantize constexpr_blockwise_shift_scale constexpr_cast"
      " constexpr_lut_to_dense constexpr_sparse_to_dense fill identity instance_norm linear pixel_shuffle"
      " pixel_unshuffle random_normal random_uniform read_state relu relu6 resize_bilinear resize_nearest_neighbor"
      " upsample_bilinear upsample_nearest_neighbor write_state ";
  for (const char *at = others; (at = strstr(at, name)); at++) {
    if (at[-1] == ' ' && at[strlen(name)] == ' ') return true;
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    if (mil_counterparts[op].name && text_equals(name, mil_counterparts[op].name)) return true;
  }
  return false;
}

static const char *gap_of(const char *name) {
  if (text_equals(name, "lstm") || text_equals(name, "gru") || text_equals(name, "rnn"))
    return "not with scaled_tanh, whose factors are not defined";
  if (text_equals(name, "resize")) return "the nearest neighbour only in the DEFAULT sampling mode";
  return text_equals(name, "write_state") ? "not inside a branch or a loop" : NULL;
}

void list_program_operators(Arena *arena, OperatorSupports *supports) {
  OperationReaders rows = all_operation_readers(arena);
  for (int i = 0; i < rows.count; i++) {
    const char *name = rows.at[i].name;
    APPEND(arena, *supports,
           (OperatorSupport){format_text(arena, "mil.%s", name), true, .is_written = is_written(name),
                             .gap = gap_of(name)});
  }
  APPEND(arena, *supports,
         (OperatorSupport){"mil.conv_quantized",
                           .gap = "an experiment that Apple has not defined, and its tools do not write"});
  APPEND(arena, *supports,
         (OperatorSupport){"mil.custom_layer", .gap = "its code is part of the application, not of the file"});
}
