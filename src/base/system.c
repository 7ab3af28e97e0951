#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mappings.h"
#include "base/poison.h"

static _Noreturn void fail_to_read(const char *path) {
  int error = errno;
  struct stat link;
  require(error != ENOENT || lstat(path, &link) != 0, "'%s' is a link to a file that does not exist", path);
  fail_as(error == ENOMEM ? FAILURE_MEMORY : FAILURE_MODEL, "cannot open '%s': %s", path, strerror(error));
}

static size_t rest_of_page(size_t size) { return -size % (size_t)sysconf(_SC_PAGESIZE); }

static void unmap(void *mapping) {
  const Slice *bytes = mapping;
  UNPOISON(bytes->data + bytes->size, rest_of_page(bytes->size));
  munmap((void *)bytes->data, bytes->size);
}

Slice descriptor_map(Arena *arena, int descriptor, const char *path) {
  struct stat status = {0};
  require(fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), "'%s' is %s", path,
          S_ISDIR(status.st_mode) ? "a folder, not a file" : "a pipe or a device, not a regular file");
  if (!status.st_size) return (Slice){0};
  Slice *bytes = NEW(arena, Slice);
  *bytes = (Slice){mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0), (size_t)status.st_size};
  if (bytes->data == MAP_FAILED) fail_to_read(path);
  POISON(bytes->data + bytes->size, rest_of_page(bytes->size));
  arena_defer(arena, unmap, bytes);
  return *bytes;
}

Mappings mappings_of(Arena *arena, const Arena *owner, size_t least_size) {
  Mappings mappings = {0};
  const void *position = NULL;
  for (const Slice *file; (file = arena_next_resource(owner, unmap, &position));) {
    if (file->size >= least_size) APPEND(arena, mappings.files, *file);
  }
  return mappings;
}

void drop_pages(const Mappings *mappings, Slice bytes) {
  for (int i = 0; i < mappings->files.count; i++) {
    Slice file = mappings->files.at[i];
    size_t offset = (uintptr_t)bytes.data - (uintptr_t)file.data;
    if (offset >= file.size || bytes.size > file.size - offset) continue;
    size_t lead = offset % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)bytes.data - lead, lead + bytes.size, MADV_DONTNEED);
  }
}

void prepare_pages(void *memory, size_t size) {
#ifdef MADV_POPULATE_WRITE
  enum { LEAST_BYTES = 64 << 10, HUGE_PAGE = 2 << 20 };
  if (size < LEAST_BYTES || size >= HUGE_PAGE) return;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *start = (char *)memory + (-(uintptr_t)memory & (page - 1));
  size_t pages = (size_t)((char *)memory + size - start) / page;
  unsigned char is_resident = 0; // as memory is that has been used before
  if (pages && mincore(start + pages / 2 * page, page, &is_resident) == 0 && !(is_resident & 1))
    madvise(start, pages * page, MADV_POPULATE_WRITE);
#endif
}

static void close_descriptor(void *descriptor) { close(*(const int *)descriptor); }

Slice file_map(Arena *arena, const char *path) {
  Arena *scratch = arena_new(arena);
  int *descriptor = NEW(scratch, int);
  *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (*descriptor < 0) fail_to_read(path);
  arena_defer(scratch, close_descriptor, descriptor);
  Slice bytes = descriptor_map(arena, *descriptor, path);
  arena_free(scratch);
  return bytes;
}

const char *real_path(Arena *arena, const char *path) { return realpath(path, arena_array(arena, PATH_MAX, 1)); }

const char *folder_of(Arena *arena, const char *path) { return dirname(format_text(arena, "%s", path)); }

static bool is_inside(const char *path, const char *folder) {
  if (!folder) return false;
  size_t size = strlen(folder);
  return strncmp(path, folder, size) == 0 && (path[size] == '/' || size == 1);
}

const char *path_beside(Arena *arena, const char *model_path, const char *relative_path) {
  return format_text(arena, "%s/%s", folder_of(arena, model_path), relative_path);
}

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

typedef struct {
  struct dirent **entries;
  int count;
} Listing;

static void free_listing(void *resource) {
  Listing *listing = resource;
  for (int i = 0; i < listing->count; i++) free(listing->entries[i]);
  free((void *)listing->entries);
}

static int is_entry(const struct dirent *entry) {
  return !text_equals(entry->d_name, ".") && !text_equals(entry->d_name, "..");
}
static int by_name(const struct dirent **a, const struct dirent **b) { return strcmp((*a)->d_name, (*b)->d_name); }

Texts list_folder(Arena *arena, const char *path) {
  Listing *listing = NEW(arena, Listing);
  arena_defer(arena, free_listing, listing);
  listing->count = scandir(path, &listing->entries, is_entry, by_name);
  require(listing->count >= 0, "cannot open '%s' as a folder: %s", path, strerror(errno));
  Texts paths = {0};
  for (int i = 0; i < listing->count; i++)
    APPEND(arena, paths, format_text(arena, "%s/%s", path, listing->entries[i]->d_name));
  return paths;
}

bool path_exists(const char *path) { return access(path, F_OK) == 0; }

const char *without_final_slashes(Arena *arena, const char *path) {
  size_t size = strlen(path);
  while (size > 1 && path[size - 1] == '/') size--;
  return slice_to_text(arena, (Slice){path, size});
}

bool is_same_file(const char *a, const char *b) {
  struct stat first;
  struct stat second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

const char *file_beside(Arena *arena, const char *model_path, const char *relative_path) {
  require(relative_path[0] && relative_path[0] != '/', "'%s' is not a path relative to the model", relative_path);
  const char *folder = folder_of(arena, model_path);
  const char *path = real_path(arena, path_beside(arena, model_path, relative_path));
  require(path, "cannot open '%s' beside the model: %s", relative_path, strerror(errno));

  // In a Hugging Face cache, the model and its side files are all links into one other folder.
  const char *real_model = real_path(arena, model_path);
  bool is_confined =
      is_inside(path, real_path(arena, folder)) || (real_model && is_inside(path, folder_of(arena, real_model)));
  require(is_confined, "'%s' leads out of the model's folder", relative_path);
  return path;
}

const char *file_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *file_extension(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot && !strchr(dot, '/') ? dot + 1 : "";
}
