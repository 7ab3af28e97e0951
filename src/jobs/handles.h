// What lies behind the public handles, and the edge between the public API and the library's own types.
#pragma once

#include "formats/format.h"
#include "nnferry.h"

typedef struct ModelFlags ModelFlags;

struct nf_model {
  Arena *arena;
  Model *model;
  nf_model_info info;
  const Format *format;    // if it has no read(), the file is no model, and the one entry point is empty
  Source source;           // read it again only through source_copy()
  Map inputs;              // from a name to its port in `info`
  const ModelFlags *flags; // may be NULL
};

static inline const Entry *chosen_entry(const nf_model *model) { return &model->model->entries.at[0]; }

// ---- open.c

// A path, or else files in memory.
typedef struct {
  const char *path;
  const nf_file *files;
  int file_count;
} Whereabouts;

// The files there, and what the options ask of their reader.
Source source_with(Arena *arena, Whereabouts where, const nf_open_options *options);
// The model with the inputs, outputs and shapes of the options.
Model *read_cut(Arena *arena, Source source, const nf_open_options *options);
nf_model *model_open(Arena *arena, const Source *source, const nf_open_options *options);
// Fails for a file that is no model.
void require_model(const nf_model *model);
// For Source.input_types.
Map input_types_of(Arena *arena, const Entry *entry);

// ---- handles.c

// Runs the body of an API function. Returns whether it succeeded; if not, hands the failure to the caller.
bool guarded(void (*body)(void *), void *argument, nf_error **error);

// The same for a body that makes a handle in a new arena. The arena is freed if the body fails.
void *guarded_new(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error);

// Fails on a tensor that makes no sense. Only containers need the arena.
Tensor tensor_from_public(Arena *arena, const nf_tensor *tensor);
nf_tensor tensor_to_public(Arena *arena, const Tensor *tensor, const char *name);

// The position of the input with this name, which may be NULL if there is only one. Fails with the candidates.
int find_input(const Entry *entry, const char *name);

// The same without a search.
int model_input(const nf_model *model, const char *name);

// Fails, naming the input, unless the tensor has its type and a shape that it allows.
void check_input(const Value *input, const Tensor *tensor);

// Puts the caller's tensors in the order of the entry's inputs, and checks them. The others get DTYPE_UNKNOWN.
void arrange_inputs(Arena *arena, const nf_model *model, const nf_tensor *given, int count, Tensor *arranged);

// ---- data.c

// One tensor for each input: the caller's, its default, or seeded values.
const nf_tensor *with_seeded_inputs(Arena *arena, const nf_model *model, const nf_tensor *given, int count);
