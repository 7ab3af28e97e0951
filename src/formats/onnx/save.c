// From the message tree to files: the model, and beside it the weights if they are too large for it.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"

enum {
  SMALLEST_EXTERNAL_TENSOR = 1024, // shapes and the like stay where inference finds them
  PAGE_SIZE = 4096,                // a runtime can map a tensor that starts on a page
};

static void bring_in(Message *tensor, void *reader) {
  if (get_int(tensor, ONNX_TENSOR__DATA_LOCATION) != ONNX_TENSOR_DATA_LOCATION__EXTERNAL) return;
  put_tensor_data(tensor, read_tensor(reader, tensor));
  clear_field(tensor, ONNX_TENSOR__DATA_LOCATION);
  clear_field(tensor, ONNX_TENSOR__EXTERNAL_DATA);
}

typedef struct {
  const char *location;
  OutputFile *file;
  Arena *scratch;
} WeightFile;

static void move_out(Message *tensor, void *context) {
  static const char zeros[PAGE_SIZE];
  const WeightFile *side = context;
  const Field *data = message_field(tensor, ONNX_TENSOR__RAW_DATA);
  size_t size = data->count ? field_bytes_size(data, 0) : 0;
  if (size < SMALLEST_EXTERNAL_TENSOR) return;
  size_t offset = (size_t)round_up((int64_t)output_size(side->file), PAGE_SIZE);
  output_write(side->file, zeros, offset - output_size(side->file));
  field_bytes_write(data, 0, side->scratch, side->file);

  clear_field(tensor, ONNX_TENSOR__RAW_DATA);
  put_int(tensor, ONNX_TENSOR__DATA_LOCATION, ONNX_TENSOR_DATA_LOCATION__EXTERNAL);
  put_string_entry(tensor, ONNX_TENSOR__EXTERNAL_DATA, "location", slice_of_text(side->location));
  put_string_entry(tensor, ONNX_TENSOR__EXTERNAL_DATA, "offset",
                   slice_of_text(format_text(tensor->arena, "%zu", offset)));
  put_string_entry(tensor, ONNX_TENSOR__EXTERNAL_DATA, "length",
                   slice_of_text(format_text(tensor->arena, "%zu", size)));
}

typedef struct {
  const char *source_path, *side_path;
} Neighbours;

static void protect_source_data(Message *entry, void *context) {
  const Neighbours *paths = context;
  if (!slice_is(get_bytes(entry, ONNX_STRING_STRING_ENTRY__KEY), "location")) return;
  const char *location = get_text(entry->arena, entry, ONNX_STRING_STRING_ENTRY__VALUE);
  require(!is_same_file(path_beside(entry->arena, paths->source_path, location), paths->side_path),
          "'%s' holds the source's weights and would be replaced; choose another name for the output",
          paths->side_path);
}

static void write_side_file(Message *file, const SourceFile *source, const WriteOptions *options, OutputFile *output) {
  Arena *arena = file->arena;
  const char *path = format_text(arena, "%s.data", output_path(output));
  if (source && !is_same_file(source->source.path, output_path(output))) {
    message_visit(message_copy(arena, source->message), ONNX_STRING_STRING_ENTRY, protect_source_data,
                  &(Neighbours){source->source.path, path});
  }
  WeightFile side = {file_name(path), output_open_companion(arena, output, path), arena_new(arena)};
  message_visit(file, ONNX_TENSOR, move_out, &side);
  APPEND(
      arena, *options->changes,
      format_text(arena, "an ONNX file holds 2 GB at most, so the weights are in '%s'; keep the two together", path));
}

void onnx_save(Message *file, const SourceFile *source, const WriteOptions *options, OutputFile *output) {
  static void (*const writers[FORM_COUNT])(Message *, OutputFile *) = {
      [FORM_BINARY] = protobuf_write, [FORM_TEXT] = protobuf_text_write, [FORM_JSON] = protobuf_json_write};
  Arena *arena = file->arena;
  if (source) {
    Source own = source_copy(arena, &source->source);
    Reader reader = {.arena = arena, .source = &own};
    message_visit(file, ONNX_TENSOR, bring_in, &reader);
  }
  if (protobuf_size(file) > MAX_PROTOBUF_SIZE) write_side_file(file, source, options, output);
  if (options->form != FORM_BINARY && message_has_unknown_fields(file))
    APPEND(arena, *options->changes,
           "fields that ONNX's schema lacks are left out: only the binary form can hold them");
  writers[options->form](file, output);
}

void onnx_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  const SourceFile *source = model->native;
  onnx_save(message_copy(arena, source->message), source, options, output);
}
