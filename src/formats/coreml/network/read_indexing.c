// Layers that choose elements: by index, by order, or by place.
#include "formats/coreml/network/reader.h"
#include "formats/coreml/operations.h"
#include "recipes/diagonals.h"
#include "recipes/lookup.h"

// ---- By index

static Value *read_gather(Layer *layer) {
  Value *data = data_inputs(layer, 1).at[0];
  Attributes attributes = {.wraps = true};
  if (layer->row->op != OP_GATHER_ND) attributes.axis = axis_parameter(layer, CML_GATHER_LAYER__AXIS, rank_of(data));
  return build(layer->builder, layer->row->op, &attributes, VALUES(data, integer_input(layer, 1)));
}

// The row's operator is the gather that it undoes.
static Value *read_scatter(Layer *layer) {
  ScatterForm form = {layer->row->op, .mode = choice_parameter(layer, CML_SCATTER_LAYER__MODE)};
  Value *data = blob_input(layer, 0);
  Value *indices = integer_input(layer, 1);
  Value *updates = blob_input(layer, 2);
  if (form.inverse != OP_GATHER_ND) {
    form.axis = axis_parameter(layer, CML_SCATTER_LAYER__AXIS, rank_of(data));
  } else if (rank_of(indices) == 1 && dim_is(indices->type.dims[0], rank_of(data))) {
    updates = as_scalar(layer->builder, updates);
  }
  return scatter_in_form(layer->builder, form, data, indices, updates);
}

// A second input replaces the parameter.
static Value *count_operand(const Layer *layer, int index, int field) {
  return as_scalar(layer->builder, layer->inputs.count > index
                                       ? integer_input(layer, index)
                                       : INTEGERS_OF(layer->builder, int_parameter(layer, field)));
}

static Value *read_one_hot(Layer *layer) {
  Builder *builder = layer->builder;
  Value *indices = integer_input(layer, 0);
  return one_hot(builder, indices, count_operand(layer, 1, CML_ONE_HOT_LAYER__ONE_HOT_VECTOR_SIZE),
                 scalar(builder, DTYPE_FLOAT32, real_parameter(layer, CML_ONE_HOT_LAYER__ON_VALUE)),
                 scalar(builder, DTYPE_FLOAT32, real_parameter(layer, CML_ONE_HOT_LAYER__OFF_VALUE)),
                 axis_parameter(layer, CML_ONE_HOT_LAYER__AXIS, rank_of(indices) + 1));
}

static Value *read_non_zero(Layer *layer) {
  return build(layer->builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(truth_input(layer, 0)));
}

// ---- By order

static Value *read_top_k(Layer *layer) {
  Value *x = blob_input(layer, 0);
  Attributes attributes = {.axis = axis_parameter(layer, CML_TOP_K_LAYER__AXIS, rank_of(x)),
                           .reverse = int_parameter(layer, CML_TOP_K_LAYER__USE_BOTTOM_K)};
  return build(layer->builder, OP_TOP_K, &attributes, VALUES(x, count_operand(layer, 1, CML_TOP_K_LAYER__K)));
}

static Value *read_arg_sort(Layer *layer) {
  Value *x = blob_input(layer, 0);
  Attributes attributes = {.axis = axis_parameter(layer, CML_ARG_SORT_LAYER__AXIS, rank_of(x)),
                           .reverse = !int_parameter(layer, CML_ARG_SORT_LAYER__DESCENDING)};
  return build(layer->builder, OP_TOP_K, &attributes, VALUES(x, size_of(layer->builder, x, attributes.axis)))
      ->members.at[1];
}

static Value *threshold_operand(const Layer *layer, int index, int field) {
  return layer->inputs.count > index ? blob_input(layer, index)
                                     : scalar(layer->builder, DTYPE_FLOAT32, real_parameter(layer, field));
}

static Value *read_suppression(Layer *layer) {
  BoxSuppression given = {blob_input(layer, 0),
                          blob_input(layer, 1),
                          .overlap = threshold_operand(layer, 2, CML_NON_MAXIMUM_SUPPRESSION_LAYER__IOU_THRESHOLD),
                          .floor = threshold_operand(layer, 3, CML_NON_MAXIMUM_SUPPRESSION_LAYER__SCORE_THRESHOLD),
                          .limit = count_operand(layer, 4, CML_NON_MAXIMUM_SUPPRESSION_LAYER__MAX_BOXES),
                          .is_per_class =
                              int_parameter(layer, CML_NON_MAXIMUM_SUPPRESSION_LAYER__PER_CLASS_SUPPRESSION),
                          .keeps_best = true};
  return suppress_boxes(layer->builder, given);
}

// ---- By place

static Value *read_sliding_windows(Layer *layer) {
  Value *x = blob_input(layer, 0);
  return sliding_windows(layer->builder, x, axis_parameter(layer, CML_SLIDING_WINDOWS_LAYER__AXIS, rank_of(x)),
                         int_parameter(layer, CML_SLIDING_WINDOWS_LAYER__WINDOW_SIZE),
                         int_parameter(layer, CML_SLIDING_WINDOWS_LAYER__STEP));
}

static Value *read_triangle(Layer *layer) {
  Value *diagonal = INTEGERS_OF(layer->builder, int_parameter(layer, CML_UPPER_TRIANGULAR_LAYER__K));
  return matrix_triangle(layer->builder, blob_input(layer, 0), diagonal, layer->row->kind == LAYER(UPPER_TRIANGULAR));
}

static Value *read_band_part(Layer *layer) {
  Builder *builder = layer->builder;
  return matrix_band(builder, blob_input(layer, 0),
                     INTEGERS_OF(builder, int_parameter(layer, CML_MATRIX_BAND_PART_LAYER__NUM_LOWER)),
                     INTEGERS_OF(builder, int_parameter(layer, CML_MATRIX_BAND_PART_LAYER__NUM_UPPER)));
}

const LayerReader coreml_index_layers[] = {
    {LAYER(GATHER), read_gather, 2, 2, OP_GATHER},
    {LAYER(GATHER_ND), read_gather, 2, 2, OP_GATHER_ND},
    {LAYER(GATHER_ALONG_AXIS), read_gather, 2, 2, OP_GATHER_ELEMENTS},
    {LAYER(SCATTER), read_scatter, 3, 3, OP_GATHER},
    {LAYER(SCATTER_ND), read_scatter, 3, 3, OP_GATHER_ND},
    {LAYER(SCATTER_ALONG_AXIS), read_scatter, 3, 3, OP_GATHER_ELEMENTS},
    {LAYER(ONE_HOT), read_one_hot, 1, 2},
    {LAYER(WHERE_NON_ZERO), read_non_zero, 1, 1},
    {LAYER(TOP_K), read_top_k, 1, 2},
    {LAYER(ARG_SORT), read_arg_sort, 1, 1},
    {LAYER(NON_MAXIMUM_SUPPRESSION), read_suppression, 2, 5},
    {LAYER(SLIDING_WINDOWS), read_sliding_windows, 1, 1},
    {LAYER(UPPER_TRIANGULAR), read_triangle, 1, 1},
    {LAYER(LOWER_TRIANGULAR), read_triangle, 1, 1},
    {LAYER(MATRIX_BAND_PART), read_band_part, 1, 1},
    {0},
};
