// What lies behind the public handles, and the edge between the public API and the library's own types.
#pragma once

#include "ir/model.h"
#include "nnferry.h"

struct nf_model {
  Arena *arena;
  Model *model;
  nf_model_info info;
};

static inline const Entry *chosen_entry(const nf_model *model) { return &model->model->entries.at[0]; }

// Runs the body of an API function. Returns whether it succeeded; if not, hands the failure to the caller.
bool guarded(void (*body)(void *), void *argument, nf_error **error);

// The same for a body that makes a handle in a new arena. The arena is freed if the body fails.
void *guarded_new(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error);

// Fails on a tensor that makes no sense. Only containers need the arena.
Tensor tensor_from_public(Arena *arena, const nf_tensor *tensor);
nf_tensor tensor_to_public(Arena *arena, const Tensor *tensor, const char *name);

// The position of the input with this name, which may be NULL if there is only one. Fails with the candidates.
int find_input(const Entry *entry, const char *name);

// Fails, naming the input, unless the tensor has its type and a shape that it allows.
void check_input(const Value *input, const Tensor *tensor);

// Puts the caller's tensors in the order of the entry's inputs, and checks them. The others get DTYPE_UNKNOWN.
void arrange_inputs(Arena *arena, const Entry *entry, const nf_tensor *given, int count, Tensor *arranged);
