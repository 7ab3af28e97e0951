// A model as its file has it: its own operators and tensors, with the types that the IR has found for them.
// It is the same for every format, and is what `info`, `check`, `diff` and `view` work on.
#pragma once

#include "formats/inspector.h"
#include "jobs/handles.h"

typedef struct Layer Layer;
typedef struct Sheet Sheet;

// A tensor.
typedef struct {
  int index; // in the outline
  const char *name;
  const Value *value;
  Layer *producer; // NULL for a constant that stands by itself
  bool is_weight;  // the file stores it; else such a constant is computed in an outer graph
  int last_use;    // the position of the last layer that takes it; -1 if none does
} Wire;

typedef struct {
  const char *role; // may be NULL
  Wire *wire;
} Operand;

typedef enum { LAYER_OPERATOR, LAYER_INPUT, LAYER_OUTPUT } LayerKind;

struct Layer {
  LayerKind kind;
  int index, position; // in the outline, and in its sheet
  const char *name, *op;
  const Origin *origin; // NULL for an input or an output
  Sheet *sheet;
  LIST(Operand) inputs;
  LIST(Wire *) outputs;
  Facts attributes;
  LIST(Sheet *) inner;
  Op heaviest; // the IR's operator that says most about it; OP_NONE if nothing is left of it
  double multiply_adds;
  int64_t parameters;
};

// An entry point, a branch, a loop's body or a function's.
struct Sheet {
  const char *name;
  Layer *owner;         // NULL for an entry point
  LIST(Layer *) layers; // each after those that it depends on
  int depth;
};

typedef struct {
  LIST(Sheet *) entries; // the chosen one first
  LIST(Layer *) layers;  // each followed by those inside it
  LIST(Wire *) wires;
  LIST(Wire *) weights; // each stored tensor once
} Outline;

const Outline *outline_new(Arena *arena, const nf_model *model);

static inline const char *layer_problem(const Layer *layer) { return layer->origin ? layer->origin->problem : NULL; }
// Whether it belongs to the chosen entry point.
bool layer_is_chosen(const Outline *outline, const Layer *layer);
