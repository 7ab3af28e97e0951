#include "data/npz.h"

#include "base/map.h"
#include "data/archive.h"
#include "data/npy.h"

typedef struct {
  Arena *arena;
  const Archive *archive;
  int index;
  Tensor tensor;
} MemberReading;

static void read_member(void *argument) {
  MemberReading *reading = argument;
  reading->tensor = npy_read(reading->arena, archive_read(reading->arena, reading->archive, reading->index));
}

NamedTensors npz_read(Arena *arena, Slice file) {
  NamedTensors arrays = {0};
  MemberReading reading = {.arena = arena, .archive = archive_open(arena, file)};
  for (; reading.index < archive_count(reading.archive); reading.index++) {
    const char *member = archive_name(reading.archive, reading.index);
    require(text_equals(file_extension(member), "npy"), "it is a zip archive but not an .npz file: it holds '%s'",
            member);
    const char *name = slice_to_text(arena, (Slice){member, strlen(member) - strlen(".npy")});
    const char *problem = attempt_in(arena, read_member, &reading);
    require(!problem, "array '%s': %s", name, problem);
    APPEND(arena, arrays, (NamedTensor){name, reading.tensor});
  }
  return arrays;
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
