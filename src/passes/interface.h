// Changes that a user asks for in a model's interface.
#pragma once

#include "ir/model.h"

// Makes the named tensors the entry's inputs and outputs. An empty list keeps what is there, as far as it is needed.
void cut_entry(Arena *arena, Entry *entry, Texts input_names, Texts output_names);

// Makes every named tensor an output, after the entry's own.
void give_intermediates(Arena *arena, Entry *entry);

// Narrows the type of each input whose shape has a dtype, and all that follows. A negative size is left as it is.
void fix_input_shapes(Arena *arena, Entry *entry, const Tensor *shapes);

// Gives the caller's inputs, and then the outputs, these types. Each holds the same numbers in as many elements as the
// type that it replaces; quantised codes stay codes.
void change_port_types(Arena *arena, Entry *entry, const Type *types);

// The graph with origins that keep their names alone, for a writer that could not read what else they point to.
const Graph *without_native_origins(Arena *arena, const Graph *graph);

// A named value of the graph itself, not of one inside it; NULL if there is none.
Value *find_value(const Graph *graph, const char *name);

// For each name that its nodes' results have, the value that find_value() gives, in the graph's order.
Values named_values(Arena *arena, const Graph *graph);

// The graph with each replacement wherever it used the old value. Those that are not constants become further inputs.
const Graph *replace_values(Arena *arena, const Graph *graph, Values old, Values replacements);

// The graph with these of its values as its outputs.
const Graph *with_outputs(Arena *arena, const Graph *graph, Values outputs);
