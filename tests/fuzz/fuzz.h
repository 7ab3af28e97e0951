// The fuzz targets. Each takes any bytes, and may fail; the sanitizers are the judges.
#pragma once

#include "formats/format.h"
#include "nnferry.h"

// ---- targets.c

typedef struct {
  const char *name;
  void (*run)(Arena *arena, Slice input);
  bool mutates_trees; // its inputs are mostly changed field by field, so that they get past the parser
} FuzzTarget;

// NULL after the last.
const FuzzTarget *fuzz_target_at(int index);
// NULL if there is none.
const FuzzTarget *fuzz_target_named(const char *name);
// Runs the target, and ignores its failure unless that is a finding.
void fuzz_run(const FuzzTarget *target, Slice input);

// Ends the process if the message tells of a fault in the library.
void judge_message(const char *message);

enum { MAX_FILES = 8 };

typedef struct {
  nf_file at[MAX_FILES];
  int count;
} Files;

// An input is a main file, and then each side file after a line "--file NAME".
Files split_files(Arena *arena, Slice input);

// A path in a folder that is removed when the process ends.
const char *scratch_path(Arena *arena, const char *name);
// Returns where the bytes are, for the arena's life.
const char *scratch_file(Arena *arena, Slice bytes);

// ---- parsers.c

void fuzz_protobuf(Arena *arena, Slice input);
void fuzz_protobuf_text(Arena *arena, Slice input);
void fuzz_json(Arena *arena, Slice input);
void fuzz_flatbuffers(Arena *arena, Slice input);
void fuzz_flexbuffers(Arena *arena, Slice input);
void fuzz_checkpoint(Arena *arena, Slice input);
void fuzz_blob(Arena *arena, Slice input);
void fuzz_npy(Arena *arena, Slice input);

// ---- models.c

// Opens and runs the model, and does one further job with it, which the input's hash picks.
void fuzz_model(Arena *arena, Slice input);
// The same with every job.
void fuzz_model_fully(Arena *arena, Slice input);

// ---- confinement.c

// From now on the library may allocate this many bytes in all, and no more than `largest` at once.
void allow_memory(size_t total, size_t largest);

// ---- mutator.c

// The input with a few fields changed, some to what the donor has. Fails if either is no message tree.
Slice mutated_tree(Arena *arena, Slice input, Slice donor, unsigned seed);
// The text with one of its numbers changed to an awkward one. Fails if it has none.
Slice mutated_number(Arena *arena, Slice text, unsigned seed);
