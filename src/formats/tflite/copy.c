// From one dialect or form to another without the IR: for JSON, and for models that the IR cannot hold.
#include "formats/tflite/file.h"

typedef struct {
  Source source;
  Message *file;
  Map buffers; // from an id to the first tensor that has it
} Gathering;

static void gather_external_bytes(Message *tensor, void *context) {
  Gathering *gathering = context;
  int64_t id = get_int(tensor, TFL_TENSOR__EXTERNAL_BUFFER);
  if (!id) return;
  const Message *earlier = map_get(&gathering->buffers, SLICE_OF(id));
  put_int(tensor, TFL_TENSOR__BUFFER,
          earlier
              ? get_int(earlier, TFL_TENSOR__BUFFER)
              : add_buffer(gathering->file, stored_bytes(tensor->arena, &gathering->source, gathering->file, tensor)));
  put_int(tensor, TFL_TENSOR__EXTERNAL_BUFFER, 0);
  map_put(&gathering->buffers, SLICE_OF(id), tensor);
}

// The copy may go to another folder, so it holds all its weights.
static Message *whole_model(Arena *arena, const Model *model) {
  const SourceFile *source = model->native;
  Gathering gathering = {source_copy(arena, &source->source), message_copy(arena, source->message), {.arena = arena}};
  message_visit(gathering.file, TFL_TENSOR, gather_external_bytes, &gathering);
  clear_field(gathering.file, TFL_MODEL__EXTERNAL_BUFFERS);
  clear_field(gathering.file, TFL_MODEL__EXTERNAL_BUFFER_GROUPS);
  return gathering.file;
}

static bool has_operator(const Model *model, const char *name) {
  for (int i = 0; i < model->operators.count; i++) {
    if (text_equals(model->operators.at[i].name, name)) return true;
  }
  return false;
}

static void copy_as(Arena *arena, const Model *model, Dialect dialect, const WriteOptions *options,
                    OutputFile *output) {
  Message *file = whole_model(arena, model);
  require(!message_has_unknown_fields(file),
          "the model cannot be copied: it has fields from a newer schema, which would be lost");
  tflite_save(file, dialect, options, output);
  if (has_operator(model, "RUN_MODEL"))
    APPEND(arena, *options->changes, "the models that it runs are not copied; keep them beside the new file");
  write_attachments(arena, model, options, output);
}

void tflite_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  copy_as(arena, model, DIALECT_TFLITE, options, output);
}

void circle_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  copy_as(arena, model, DIALECT_CIRCLE, options, output);
}

// ---- When to copy

typedef struct {
  Arena *arena;
  const Model *model;
  Dialect dialect;
} Trial;

static void try_translating(void *context) {
  const Trial *trial = context;
  Message *file = whole_model(trial->arena, trial->model);
  flatbuffers_translate(trial->arena, file, dialect_schema(trial->arena, trial->dialect), "the dialect");
}

// A model that runs another file would lose it, and is written with that model inside instead.
static bool can_copy_as(Arena *arena, const Model *model, Dialect dialect) {
  Arena *scratch = arena_new(arena);
  bool fits = !attempt_in(scratch, try_translating, &(Trial){scratch, model, dialect});
  arena_free(scratch);
  return fits && !has_operator(model, "RUN_MODEL");
}

bool tflite_can_copy(Arena *arena, const Model *model) { return can_copy_as(arena, model, DIALECT_TFLITE); }
bool circle_can_copy(Arena *arena, const Model *model) { return can_copy_as(arena, model, DIALECT_CIRCLE); }

const char *tflite_obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  return first_unread_node(arena, model);
}

const char *circle_obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  const char *obstacle = tflite_obstacle(arena, model, options);
  if (obstacle || model->is_altered || model->is_narrowed || has_operator(model, "RUN_MODEL")) return obstacle;
  if (has_operator(model, "ATTENTION")) return "ATTENTION writes into its inputs, which only that operator can do";
  const SourceFile *source = model->native;
  return find_metadata(source->message, "CIRCLE_TRAINING") ? "its training settings refer to operators by position"
                                                           : NULL;
}
