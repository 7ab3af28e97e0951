// Files and folders that appear whole or not at all.
#include "base/system.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITE_BUFFER_SIZE = 1 << 16, OPEN_FOLDERS = 16, PERMISSIONS = S_IRWXU | S_IRWXG | S_IRWXO };

struct OutputFile {
  Arena *arena;
  const char *path;        // as the user knows it
  const char *destination; // with links followed; NULL in a folder's further files, which move with it
  const char *staged;      // the file or folder that becomes the destination; NULL until created, and once committed
  const char *temporary;   // where the stream's bytes are
  FILE *stream;
  size_t size;
  OutputFile *companion;
  char buffer[WRITE_BUFFER_SIZE];
};

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

// Links are removed, never followed.
static void remove_tree(const char *path) { nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS); }

static void discard(void *output) {
  OutputFile *file = output;
  if (file->stream) fclose(file->stream);
  if (file->staged) remove_tree(file->staged);
}

static _Noreturn void fail_to_write(const OutputFile *file) {
  fail("cannot write '%s': %s", file->path, strerror(errno));
}

static OutputFile *output_new(Arena *arena, const char *path) {
  OutputFile *file = NEW(arena, OutputFile);
  file->arena = arena;
  file->path = path;
  arena_defer(arena, discard, file);
  return file;
}

static void start_stream(OutputFile *file, const char *temporary) {
  file->temporary = temporary;
  file->stream = fopen(temporary, "wbxe");
  if (!file->stream) fail_to_write(file);
  setvbuf(file->stream, file->buffer, _IOFBF, WRITE_BUFFER_SIZE);
}

// Settles the destination, and returns an unused name beside it.
static const char *choose_staging_name(Arena *arena, OutputFile *file) {
  const char *linked = real_path(arena, file->path);
  file->destination = linked ? linked : file->path;
  return format_text(arena, "%s/.nnferry-%ld-%zx.tmp", folder_of(arena, file->destination), (long)getpid(),
                     (size_t)(uintptr_t)file);
}

static void keep_permissions(const OutputFile *file) {
  struct stat old;
  if (stat(file->destination, &old) == 0) chmod(file->staged, old.st_mode & PERMISSIONS);
}

OutputFile *output_open(Arena *arena, const char *path) {
  struct stat old;
  require(stat(path, &old) != 0 || S_ISREG(old.st_mode), "cannot write '%s': it exists and is not a regular file",
          path);
  OutputFile *file = output_new(arena, path);
  start_stream(file, choose_staging_name(arena, file));
  file->staged = file->temporary;
  keep_permissions(file);
  return file;
}

OutputFile *output_open_companion(Arena *arena, OutputFile *main, const char *path) {
  return main->companion = output_open(arena, path);
}

// ---- Folders

static bool is_listed(const char *name, const char *const *names) {
  while (*names && !text_equals(*names, name)) names++;
  return *names;
}

static void require_replaceable(Arena *arena, const char *path, const char *const *entries) {
  require(!is_same_file(path, "."), "cannot write '%s': the working folder cannot be replaced; name one inside it",
          path);
  Texts found = path_exists(path) ? list_folder(arena, path) : (Texts){0};
  bool is_model = path_exists(format_text(arena, "%s/%s", path, entries[0]));
  for (int i = 0; i < found.count; i++) {
    const char *name = file_name(found.at[i]);
    if (text_equals(name, ".DS_Store")) continue;
    require(is_model, "cannot write '%s': it is a folder without a %s, so it is not replaced", path, entries[0]);
    require(is_listed(name, entries), "cannot write '%s': replacing it would delete '%s', which is no part of a model",
            path, name);
  }
}

OutputFile *output_open_folder(Arena *arena, const char *path, const char *const *entries) {
  OutputFile *file = output_new(arena, path);
  require_replaceable(arena, path, entries);
  const char *staged = choose_staging_name(arena, file);
  if (mkdir(staged, PERMISSIONS) != 0) fail_to_write(file);
  file->staged = staged;
  keep_permissions(file);
  start_stream(file, format_text(arena, "%s/%s", staged, entries[0]));
  return file;
}

OutputFile *output_open_member(Arena *arena, OutputFile *main, const char *relative_path) {
  OutputFile *file = output_new(arena, format_text(arena, "%s/%s", main->path, relative_path));
  char *temporary = format_text(arena, "%s/%s", main->staged, relative_path);
  for (char *slash = temporary + strlen(main->staged); (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    if (mkdir(temporary, PERMISSIONS) != 0 && errno != EEXIST) fail_to_write(file);
  }
  start_stream(file, temporary);
  file->companion = main->companion;
  return main->companion = file;
}

// A folder cannot be renamed onto one that has files, so the old one steps aside first.
static void replace_folder(const OutputFile *file) {
  const char *old = format_text(file->arena, "%s.old", file->staged);
  if (rename(file->destination, old) != 0) fail_to_write(file);
  if (rename(file->staged, file->destination) != 0) {
    int error = errno;
    rename(old, file->destination);
    errno = error;
    fail_to_write(file);
  }
  remove_tree(old);
}

// ---- Writing

OutputFile *output_companion(const OutputFile *file) { return file->companion; }
const char *output_path(const OutputFile *file) { return file->path; }

void output_write(OutputFile *file, const void *data, size_t size) {
  if (size && fwrite(data, 1, size, file->stream) != size) fail_to_write(file);
  file->size += size;
}

const char *output_finish(OutputFile *file) {
  if (file->companion) output_finish(file->companion);
  FILE *stream = file->stream;
  file->stream = NULL;
  if (stream && fclose(stream) != 0) fail_to_write(file);
  return file->temporary;
}

size_t output_size(const OutputFile *file) { return file->size; }

void output_commit(OutputFile *file) {
  output_finish(file); // a full disk must show before anything is replaced
  if (file->companion && file->companion->destination) output_commit(file->companion);
  if (is_folder(file->staged) && is_folder(file->destination)) {
    replace_folder(file);
  } else if (rename(file->staged, file->destination) != 0) {
    fail_to_write(file);
  }
  file->staged = NULL;
}
