#include "formats/onnx/port_notes.h"

#include <strings.h>

#include "formats/onnx/writer.h"

#define OPTIONAL_KEY "nnferry.optional_input." // and its position
#define PIXEL_FORMAT_KEY "Image.BitmapPixelFormat"
#define PIXEL_RANGE_KEY "Image.NominalPixelRange"
#define FULL_RANGE "NominalRange_0_255"

static const char *const pixel_formats[] = {[PICTURE_GRAY] = "Gray8", [PICTURE_RGB] = "Rgb8", [PICTURE_BGR] = "Bgr8"};

// NULL if the file has none.
static const char *find_property(const Message *file, const char *key) {
  return find_string_entry(file->arena, file, ONNX_MODEL__METADATA_PROPS, key);
}

static const char *optional_key(Arena *arena, int position) { return format_text(arena, OPTIONAL_KEY "%d", position); }

bool is_marked_optional(const Message *file, int position) {
  return find_property(file, optional_key(file->arena, position));
}

// ---- Reading

static PictureKind declared_picture(const Message *file) {
  const char *format = find_property(file, PIXEL_FORMAT_KEY);
  const char *range = find_property(file, PIXEL_RANGE_KEY);
  if (!format || !range || strcasecmp(range, FULL_RANGE) != 0) return NO_PICTURE;
  for (PictureKind kind = PICTURE_GRAY; kind <= PICTURE_BGR; kind++) {
    if (strcasecmp(format, pixel_formats[kind]) == 0) return kind;
  }
  return NO_PICTURE;
}

static bool holds_picture(const Type *type, PictureKind kind) {
  return kind && type->dtype == DTYPE_FLOAT32 && type->rank == 4 && dim_is(type->dims[0], 1) &&
         dim_is(type->dims[1], kind == PICTURE_GRAY ? 1 : 3);
}

static void drop_properties(Model *model, bool has_pictures) {
  int kept = 0;
  for (int i = 0; i < model->properties.count; i++) {
    const char *key = model->properties.at[i].key;
    bool is_about_pixels = text_equals(key, PIXEL_FORMAT_KEY) || text_equals(key, PIXEL_RANGE_KEY);
    if (slice_starts_with(slice_of_text(key), OPTIONAL_KEY) || (has_pictures && is_about_pixels)) continue;
    model->properties.at[kept++] = model->properties.at[i];
  }
  model->properties.count = kept;
}

void read_port_notes(Reader *reader, const Message *file, Entry *entry) {
  const Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  PictureKind kind = declared_picture(file);
  bool has_pictures = false;
  for (int i = 0, next = 0; i < field_count(graph, ONNX_GRAPH__INPUT) && next < entry_input_count(entry); i++) {
    const Message *info = get_message_at(graph, ONNX_GRAPH__INPUT, i);
    const Value *input = entry->graph->inputs.at[next];
    if (!slice_is(get_bytes(info, ONNX_VALUE_INFO__NAME), input->name)) continue;
    next++;
    bool is_image = slice_is(get_bytes(get_message(info, ONNX_VALUE_INFO__TYPE), ONNX_TYPE__DENOTATION), "IMAGE");
    if (!is_image || !holds_picture(&input->type, kind) || entry_note(entry, input->name)) continue;
    put_note(reader->arena, entry, (PortNote){input->name, .picture = kind});
    has_pictures = true;
  }
  drop_properties(reader->model, has_pictures);
}

// ---- Writing

// The file has one pixel format for all its images.
static void mark_picture(Message *file, Message *info, const PortNote *note, Texts *changes) {
  const char *format = find_property(file, PIXEL_FORMAT_KEY);
  if (format && !text_equals(format, pixel_formats[note->picture])) {
    APPEND(file->arena, *changes,
           format_text(file->arena, "'%s' is not marked as a picture, since it is of another kind than the first",
                       note->name));
    return;
  }
  put_text(get_message(info, ONNX_VALUE_INFO__TYPE), ONNX_TYPE__DENOTATION, "IMAGE");
  if (format) return;
  put_string_entry(file, ONNX_MODEL__METADATA_PROPS, PIXEL_FORMAT_KEY, slice_of_text(pixel_formats[note->picture]));
  put_string_entry(file, ONNX_MODEL__METADATA_PROPS, PIXEL_RANGE_KEY, slice_of_text(FULL_RANGE));
}

void write_port_notes(Message *file, const Entry *entry, Texts *changes) {
  Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  for (int i = 0; i < entry_input_count(entry); i++) {
    Message *info = get_message_at(graph, ONNX_GRAPH__INPUT, i);
    const PortNote *note = entry_note(entry, entry->graph->inputs.at[i]->name);
    if (!note) continue;
    if (note->description) put_text(info, ONNX_VALUE_INFO__DOC_STRING, note->description);
    if (note->picture) mark_picture(file, info, note, changes);
    if (!note->fallback) continue;
    put_initializer(graph, note->name, note->fallback);
    put_string_entry(file, ONNX_MODEL__METADATA_PROPS, optional_key(file->arena, i), slice_of_text(note->name));
  }
}
