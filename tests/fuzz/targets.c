// The table of targets, and what they share.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"

static const FuzzTarget targets[] = {
    {"protobuf", fuzz_protobuf},
    {"protobuf-text", fuzz_protobuf_text},
    {"json", fuzz_json},
    {"flatbuffers", fuzz_flatbuffers},
    {"flexbuffers", fuzz_flexbuffers},
    {"checkpoint", fuzz_checkpoint},
    {"blob", fuzz_blob},
    {"npy", fuzz_npy},
    // A model's format comes from its content, so these differ in their seeds.
    {"ir-text", fuzz_model},
    {"onnx", fuzz_model, .mutates_trees = true},
    {"tflite", fuzz_model, .mutates_trees = true},
    {"circle", fuzz_model, .mutates_trees = true},
    {"mlmodel", fuzz_model, .mutates_trees = true},
    {"mlprogram", fuzz_model, .mutates_trees = true},
    {"tensorflow", fuzz_model, .mutates_trees = true},
    {"every-job", fuzz_model_fully}, // for replays
};

const FuzzTarget *fuzz_target_at(int index) { return index < COUNT_OF(targets) ? &targets[index] : NULL; }

const FuzzTarget *fuzz_target_named(const char *name) {
  for (int i = 0; i < COUNT_OF(targets); i++) {
    if (text_equals(targets[i].name, name)) return &targets[i];
  }
  return NULL;
}

#define FAULT_MARK "internal error"

void judge_message(const char *message) {
  if (!message || !strstr(message, FAULT_MARK)) return;
  fprintf(stderr, "%s\n", message);
  abort();
}

typedef struct {
  const FuzzTarget *target;
  Slice input;
  Arena *arena;
} Trial;

static void run_trial(void *context) {
  Trial *trial = context;
  trial->arena = arena_new(NULL);
  trial->target->run(trial->arena, trial->input);
}

void fuzz_run(const FuzzTarget *target, Slice input) {
  if (memmem(input.data, input.size, FAULT_MARK, strlen(FAULT_MARK))) return; // messages quote their input
  Trial trial = {target, input};
  Failure *failure = attempt(run_trial, &trial);
  allow_memory(SIZE_MAX, SIZE_MAX);
  if (failure) judge_message(failure->message);
  failure_free(failure);
  arena_free(trial.arena);
}

// ---- Files

Files split_files(Arena *arena, Slice input) {
  static const char mark[] = "\n--file ";
  Files files = {0};
  const char *name = NULL;
  for (const char *at = input.data, *end = at + input.size; files.count < MAX_FILES;) {
    const char *next = memmem(at, (size_t)(end - at), mark, strlen(mark));
    size_t size = (size_t)((next ? next : end) - at);
    files.at[files.count++] = (nf_file){name, arena_copy(arena, at, size), size}; // so that each has its own end
    const char *name_end = next ? memchr(next + 1, '\n', (size_t)(end - next - 1)) : NULL;
    if (!name_end) break;
    name = format_text(arena, "%.*s", (int)(name_end - next - strlen(mark)), next + strlen(mark));
    at = name_end + 1;
  }
  return files;
}

static char *scratch_folder;

static void remove_scratch_folder(void) {
  rmdir(scratch_folder);
  free(scratch_folder);
}

const char *scratch_path(Arena *arena, const char *name) {
  if (!scratch_folder) {
    const char *parent = getenv("TMPDIR");
    scratch_folder = strdup(format_text(arena, "%s/nnferry-fuzz-XXXXXX", parent ? parent : "/tmp"));
    if (!scratch_folder || !mkdtemp(scratch_folder)) abort();
    atexit(remove_scratch_folder);
  }
  return format_text(arena, "%s/%s", scratch_folder, name);
}

static void remove_file(void *path) { unlink(path); }

const char *scratch_file(Arena *arena, Slice bytes) {
  const char *path = scratch_path(arena, "file");
  OutputFile *file = output_open(arena, path);
  output_write(file, bytes.data, bytes.size);
  output_commit(file);
  arena_defer(arena, remove_file, (void *)path);
  return path;
}
