#include "data/npz.h"

#include "base/map.h"
#include "data/npy.h"

typedef struct {
  Arena *arena;
  const Archive *archive;
  bool streams;
  int index;
  NamedTensor array;
} MemberReading;

static void read_member(void *argument) {
  enum { LONGEST_HEADER = 1 << 17 };
  MemberReading *reading = argument;
  NamedTensor *array = &reading->array;
  MemberStream *stream = reading->streams ? archive_stream(reading->arena, reading->archive, reading->index) : NULL;
  if (stream && stream_size(stream) > LONGEST_HEADER) {
    char *start = arena_buffer(reading->arena, LONGEST_HEADER);
    stream_read(stream, 0, LONGEST_HEADER, start);
    *array = (NamedTensor){array->name, npy_outline((Slice){start, LONGEST_HEADER}, stream_size(stream)), stream};
    if (array->tensor.dtype) return;
  }
  Slice whole = archive_read(reading->arena, reading->archive, reading->index);
  *array = (NamedTensor){array->name, npy_read(reading->arena, whole)};
}

static NamedTensors read_members(Arena *arena, Slice file, bool streams) {
  NamedTensors arrays = {0};
  MemberReading reading = {arena, archive_open(arena, file), streams};
  for (; reading.index < archive_count(reading.archive); reading.index++) {
    const char *member = archive_name(reading.archive, reading.index);
    require(text_equals(file_extension(member), "npy"), "it is a zip archive but not an .npz file: it holds '%s'",
            member);
    reading.array.name = slice_to_text(arena, (Slice){member, strlen(member) - strlen(".npy")});
    const char *problem = attempt_in(arena, read_member, &reading);
    require(!problem, "array '%s': %s", reading.array.name, problem);
    APPEND(arena, arrays, reading.array);
  }
  return arrays;
}

bool npz_is_unnamed(NamedTensors arrays) {
  return arrays.count == 1 && arrays.at[0].name && text_equals(arrays.at[0].name, "arr_0");
}

NamedTensors npz_read(Arena *arena, Slice file) { return read_members(arena, file, false); }
NamedTensors npz_open(Arena *arena, Slice file) { return read_members(arena, file, true); }

Tensor npz_rows(Arena *scratch, const NamedTensor *array, int64_t first, int64_t count) {
  Tensor rows = array->tensor;
  rows.dims[0] = count;
  size_t offset = (size_t)(first * tensor_stride(&rows, 0) * dtype_size(rows.dtype));
  rows.data = array->stream ? arena_buffer(scratch, tensor_bytes(&rows)) : (char *)rows.data + offset;
  if (!array->stream) return rows;
  size_t header_size = stream_size(array->stream) - tensor_bytes(&array->tensor);
  stream_read(array->stream, header_size + offset, tensor_bytes(&rows), rows.data);
  return rows;
}

static bool same_member(const ArchiveMember *a, const ArchiveMember *b) {
  return slice_equals(a->head, b->head) && slice_equals(a->body, b->body);
}

void npz_write(Arena *arena, const char *path, NamedTensors arrays) {
  ArchiveMember *members = NEW_ARRAY(arena, ArchiveMember, arrays.count);
  int count = 0;
  Map by_name = {.arena = arena};
  for (int i = 0; i < arrays.count; i++) {
    const char *name = arrays.at[i].name;
    NpyParts parts = npy_parts(arena, &arrays.at[i].tensor);
    members[count] = (ArchiveMember){format_text(arena, "%s.npy", name), parts.header, parts.elements};
    const ArchiveMember *namesake = map_get(&by_name, slice_of_text(name));
    if (!namesake) {
      map_put(&by_name, slice_of_text(name), &members[count++]);
    } else if (!same_member(namesake, &members[count])) {
      fail_as(FAILURE_USAGE, "two different tensors are called '%s'", name);
    }
  }
  OutputFile *output = output_open(arena, path);
  archive_write(arena, output, members, count);
  output_commit(output);
}
