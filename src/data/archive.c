#include "data/archive.h"

#include <errno.h>
#include <limits.h>
#include <zip.h>

enum {
  BEST_DEFLATE_RATIO = 1032,
  FIRST_DOS_DATE = (1 << 5) | 1, // 1 January 1980
  COPY_SIZE = 1 << 16,
};

struct Archive {
  zip_source_t *source;
  zip_t *zip; // NULL once closed
  zip_error_t error;
  size_t size;
};

static void release_archive(void *handle) {
  Archive *archive = handle;
  if (archive->zip) zip_discard(archive->zip);
  zip_source_free(archive->source);
  zip_error_fini(&archive->error);
}

// libzip passes some failures to allocate off as damage, or as no error. `errno` is cleared when an archive is opened.
#define require_of_zip(condition, ...)                                                                                 \
  ((condition) ? (void)0 : errno == ENOMEM ? fail_as(FAILURE_MEMORY, "out of memory") : fail(__VA_ARGS__))

static void release_member(void *member) { zip_fclose(member); }
static void release_source(void *source) { zip_source_free(source); }

static Archive *open_in_memory(Arena *arena, Slice bytes, int flags) {
  Archive *archive = NEW(arena, Archive);
  archive->size = bytes.size;
  zip_error_init(&archive->error);
  arena_defer(arena, release_archive, archive);
  errno = 0;
  archive->source = zip_source_buffer_create(bytes.data, bytes.size, false, &archive->error);
  if (archive->source) archive->zip = zip_open_from_source(archive->source, flags, &archive->error);
  require_of_zip(archive->zip, "the zip archive is truncated or damaged: %s", zip_error_strerror(&archive->error));
  zip_source_keep(archive->source); // the zip_t took over the first reference
  return archive;
}

// ---- Reading

bool is_archive(Slice file) { return slice_starts_with(file, "PK\3\4") || slice_starts_with(file, "PK\5\6"); }

// An archive that follows other bytes counts its offsets from the start of the file or from its own, and libzip knows
// only the first way. The directory ends where the end record begins, which shows where offset 0 is.
static Slice from_offset_zero(Slice file) {
  enum { END_RECORD_SIZE = 22, DIRECTORY_FIELDS = 12 };
  if (is_archive(file) || file.size < END_RECORD_SIZE) return file;
  struct {
    uint32_t size, offset;
  } directory;
  memcpy(&directory, file.data + file.size - END_RECORD_SIZE + DIRECTORY_FIELDS, sizeof directory);
  uint64_t size = (uint64_t)directory.offset + directory.size + END_RECORD_SIZE;
  if (size > file.size) return file;
  Slice archive = {file.data + file.size - size, size};
  return is_archive(archive) ? archive : file;
}

Archive *archive_open(Arena *arena, Slice file) { return open_in_memory(arena, from_offset_zero(file), ZIP_RDONLY); }

int archive_count(const Archive *archive) {
  zip_int64_t count = zip_get_num_entries(archive->zip, 0);
  require(count <= INT_MAX, "the zip archive has too many files");
  return (int)count;
}

static zip_stat_t member_status(const Archive *archive, int index) {
  zip_stat_t status;
  require_of_zip(zip_stat_index(archive->zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW, &status) == 0,
                 "the zip archive is damaged: %s", zip_strerror(archive->zip));
  return status;
}

const char *archive_name(const Archive *archive, int index) { return member_status(archive, index).name; }

void require_modest_growth(const Archive *archive) {
  size_t room = archive->size + MAX_ATTACHMENT_GROWTH_BYTES;
  for (int i = 0; i < archive_count(archive); i++) {
    size_t size = member_status(archive, i).size;
    require_within_limit(size <= room, "the attached files grow by more than %d MB when unpacked",
                         MAX_ATTACHMENT_GROWTH_BYTES >> 20);
    room -= size;
  }
}

struct MemberStream {
  Arena *reading; // holds `member`
  const Archive *archive;
  int index;
  zip_file_t *member; // may be NULL
  size_t size, position;
};

MemberStream *archive_stream(Arena *arena, const Archive *archive, int index) {
  size_t size = member_status(archive, index).size;
  require(size / BEST_DEFLATE_RATIO <= archive->size, "its size of %zu bytes is more than the archive can hold", size);
  return arena_copy(arena, &(MemberStream){arena_new(arena), archive, index, .size = size}, sizeof(MemberStream));
}

size_t stream_size(const MemberStream *stream) { return stream->size; }

static void restart(MemberStream *stream) {
  arena_clear(stream->reading);
  stream->position = 0;
  stream->member = zip_fopen_index(stream->archive->zip, (zip_uint64_t)stream->index, 0);
  require_of_zip(stream->member, "it cannot be unpacked: %s", zip_strerror(stream->archive->zip));
  arena_defer(stream->reading, release_member, stream->member);
}

static void read_on(MemberStream *stream, size_t size, void *destination) {
  zip_int64_t size_read = zip_fread(stream->member, destination, size);
  stream->position += size;
  char extra = 0; // reaching the end is what checks the CRC
  zip_int64_t extra_read = stream->position == stream->size ? zip_fread(stream->member, &extra, 1) : 0;
  require_of_zip(size_read >= 0 && extra_read >= 0, "it is damaged: %s", zip_file_strerror(stream->member));
  require((size_t)size_read == size && extra_read == 0, "it is damaged: its size is not what the archive says");
}

void stream_read(MemberStream *stream, size_t offset, size_t size, void *destination) {
  if (!stream->member || offset < stream->position) restart(stream);
  for (char skipped[4096]; stream->position < offset;)
    read_on(stream, offset - stream->position < sizeof skipped ? offset - stream->position : sizeof skipped, skipped);
  read_on(stream, size, destination);
}

Slice archive_read(Arena *arena, const Archive *archive, int index) {
  Arena *scratch = arena_new(arena);
  MemberStream *stream = archive_stream(scratch, archive, index);
  Slice contents = {arena_buffer(arena, stream->size), stream->size};
  stream_read(stream, 0, contents.size, (char *)contents.data);
  arena_free(scratch);
  return contents;
}

// ---- Writing

static bool try_to_store(Arena *arena, zip_t *zip, const ArchiveMember *member) {
  zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)member->head.data, member->head.size},
                                   {(zip_uint8_t *)member->body.data, member->body.size}};
  int first = member->head.size ? 0 : 1; // libzip 1.7 loses its place after an empty fragment
  zip_source_t *source = zip_source_buffer_fragment(zip, parts + first, COUNT_OF(parts) - first, false);
  if (!source) return false;
  arena_defer(arena, release_source, source);
  zip_int64_t index = zip_file_add(zip, member->name, source, ZIP_FL_ENC_GUESS);
  if (index < 0) return false;
  zip_source_keep(source);
  return zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(zip, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0) == 0;
}

static void copy_out(Arena *arena, zip_source_t *source, OutputFile *output) {
  char *chunk = arena_buffer(arena, COPY_SIZE);
  zip_int64_t size = zip_source_open(source) == 0 ? zip_source_read(source, chunk, COPY_SIZE) : -1;
  for (; size > 0; size = zip_source_read(source, chunk, COPY_SIZE)) output_write(output, chunk, (size_t)size);
  require_of_zip(size == 0, "cannot make a zip archive: %s", zip_error_strerror(zip_source_error(source)));
}

// libzip seeks back as it writes, so the archive is made in memory.
void archive_write(Arena *arena, OutputFile *output, const ArchiveMember *members, int count) {
  Archive *archive = open_in_memory(arena, (Slice){0}, ZIP_TRUNCATE);
  for (int i = 0; i < count; i++) {
    require_of_zip(try_to_store(arena, archive->zip, &members[i]), "cannot store '%s' in a zip archive: %s",
                   members[i].name, zip_strerror(archive->zip));
  }
  require_of_zip(zip_close(archive->zip) == 0, "cannot make a zip archive: %s", zip_strerror(archive->zip));
  archive->zip = NULL;
  copy_out(arena, archive->source, output);
}
