// What the runtimes and delegates take. Their limits are stated once, on operators as a file has them. A file is judged
// by them directly, and a node of the IR by what the writer makes of it.
#pragma once

#include "formats/profile.h"
#include "formats/tflite/file.h"
#include "formats/tflite/profiles/profiles.h"

// ---- An operator in a file

typedef struct {
  Arena *arena;
  const Message *file, *subgraph, *message;
  const Message *options; // may be NULL
  int builtin, version;
  const char *name;
  const bool *is_weight; // for each tensor, whether an operator only widens it from a constant; may be NULL
} Site;

// One of its tensors. An absent one is all zeros.
typedef struct {
  bool exists, is_constant;
  int index; // in the sub-graph
  DType dtype;
  int rank, scale_count;
  int64_t dims[MAX_RANK];
  const Message *message;
} Slot;

Site site_at(Arena *arena, const Message *file, const Message *subgraph, int index);
Slot tensor_slot(const Message *file, const Message *subgraph, int64_t index);
int site_input_count(const Site *site);
Slot site_input(const Site *site, int index);
Slot site_result(const Site *site);
// The operand whose type chooses the kernel.
Slot site_data(const Site *site);
// 0 if the operator has no such option.
static inline double site_option(const Site *site, const char *name) { return option_or_zero(site->options, name); }
// The elements of a small constant operand. Returns how many there are: 0 for any other operand.
int site_integers(const Site *site, int index, int64_t numbers[2 * MAX_RANK]);
// Whether the operand is a float32 constant of one element.
bool site_number(const Site *site, int index, float *number);
// Whether it is a layer with float inputs and integer weights.
bool site_is_hybrid(const Site *site);

// Counted from the back, as broadcasting does: 1 beyond the rank.
int64_t slot_size(const Slot *slot, int from_back);
double slot_elements(const Slot *slot);
bool slots_have_one_shape(const Slot *a, const Slot *b);
bool is_port(const Site *site, int side, const Slot *slot);

// ---- Limits

// What a rewrite would have to change.
typedef enum {
  NO_LIMIT,
  LIMIT_OPERATOR, // the operator, or this form of it
  LIMIT_VERSION,
  LIMIT_TYPE,
  LIMIT_HIGH_RANK,
  LIMIT_LOW_RANK,
  LIMIT_UNEQUAL_RANKS,
  LIMIT_BROADCAST,
  LIMIT_OTHER, // none would help
} Limit;

typedef struct {
  Limit limit;
  const char *reason;
  bool is_risk; // only some devices or ports fail on it
} Breach;

#define FITS ((Breach){NO_LIMIT})
#define BREACH(limit, ...) ((Breach){limit, __VA_ARGS__})

enum { BUILTIN_COUNT = 256 };

typedef struct {
  unsigned types;                    // of its data; 0 if there is no kernel
  Breach (*check)(const Site *site); // whatever the other fields cannot say; may be NULL
  int min_rank, max_rank;            // of its data; 0 for the runtime's own
  bool has_no_activation;            // fused into it
  bool takes_computed_shape;
  const char *registration; // the call that registers it, where a program has to
} Kernel;

typedef struct {
  const char *name;
  Kernel kernel;
} CustomKernel;

typedef struct {
  const char *title;           // for a sentence
  const Kernel *kernels;       // by builtin; NULL for all that its release has
  const CustomKernel *customs; // ends with one that has no name
  int max_rank;
  Breach (*check)(const Site *site, int release); // for every operator; may be NULL
  // What no single operator shows; may be NULL.
  void (*survey)(const Message *file, const Map *places, Prediction *prediction);
  // The way around what only survey() would find; may be NULL.
  Verdict (*judge_neighbours)(const Node *node);
  bool computes_only_on_codes;
  bool is_whole_runtime;      // of some release, on a processor
  bool has_little_memory;     // too little to widen weights in
  bool copies_shared_outputs; // see profiles.h
} Limits;

static inline const Limits *limits_of(const TargetProfile *profile) { return profile->limits; }

extern const Limits gpu_limits, micro_limits, edgetpu_limits, release_limits;

enum {
  REAL = DTYPE_BIT(DTYPE_FLOAT32),
  INT8 = DTYPE_BIT(DTYPE_INT8),
  INT16 = DTYPE_BIT(DTYPE_INT16),
  INT32 = DTYPE_BIT(DTYPE_INT32),
  INT64 = DTYPE_BIT(DTYPE_INT64),
  ANY_TYPE = ALL_TYPES | DTYPE_BIT(DTYPE_UNKNOWN),
};

// ---- judge.c

// NULL if the profile has none for the operator.
const Kernel *kernel_at(const TargetProfile *profile, const Site *site);
Breach judge_site(const TargetProfile *profile, const Site *site);
// As in "node 'conv1' (Conv)". `places` leads from an operator's message to the Origin that it was made from.
const char *site_place(const Site *site, const Map *places);
void judge_tree(const TargetProfile *profile, const Message *file, const Map *places, Prediction *prediction);
// Rules that several profiles have.
Breach check_dense_scales(const Site *site);

// ---- releases.c. A release of TensorFlow is a number: 205 is 2.5.

enum { FIRST_RELEASE = 105, LAST_RELEASE = 222, BLOCKS_RELEASE = 219 };

// Above LAST_RELEASE for what none of them has.
int release_of(int builtin, int version);
const char *release_text(Arena *arena, int release);

// ---- gpu_faults.c

#define GPU_MISCOMPUTES "LiteRT's GPU accelerator computes wrong numbers for "

void find_gpu_faults(const Message *file, const Map *places, Prediction *prediction);
Verdict avoid_gpu_faults(const Node *node);

// ---- micro_arena.c

int64_t estimate_arena(Arena *arena, const Message *file);
