// What the readers of the recurrent operators share.
#pragma once

#include "formats/tflite/reader.h"

// ---- read_recurrent.c

// As float32. The first is NULL if the operand is absent.
Value *optional_weight(Import *import, int index);
Value *weight_operand(Import *import, int index);
float operand_scale(Import *import, int index);
// An integer kernel adds its bias to sums of this scale, whatever scale the bias declares.
Value *bias_in_steps(Import *import, int index, float scale);
Value *dense_layer(Builder *builder, Value *x, Value *weight, Value *bias);

// A state as [batch, `width`], and its next value from floats or codes in any shape.
Value *state_rows(Import *import, int index, Value *width);
void set_state(Import *import, int index, Value *next);

// From the operator's order of axes to [steps, batch, features], or back.
Value *time_major(Import *import, Value *x);
// The sequence that one direction takes. A second input joins the first if it has weights, and else goes backward.
Value *direction_input(Import *import, int auxiliary, bool has_auxiliary_weights, bool is_backward);
Value *both_directions(Import *import, Value *forward, Value *backward);

// ---- read_lstm.c

Value *read_full_lstm(Import *import);
Value *read_sequence_lstm(Import *import);
Value *read_bidirectional_lstm(Import *import);
