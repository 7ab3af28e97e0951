// Files and folders that appear whole or not at all. Until the commit their bytes are in files without a name, so
// nothing is left behind, however the process ends.
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  WRITE_BUFFER_SIZE = 1 << 16,
  FILE_PERMISSIONS = 0666,
  ALL_PERMISSIONS = 0777,
};

struct OutputFile {
  Arena *arena;
  const char *path;        // as the user knows it
  const char *destination; // of the file or its folder, with links followed
  const char *member;      // its path inside that folder; NULL if it has none
  const char *staged;      // during the commit, the file or folder that becomes the destination
  FILE *stream;
  size_t size;
  OutputFile *companion;
};

static _Noreturn void fail_to_write(const OutputFile *file) {
  fail("cannot write '%s': %s", file->path, strerror(errno));
}

static void restore_signals(void *mask) { pthread_sigmask(SIG_SETMASK, mask, NULL); }

// Until the returned arena is freed.
static Arena *hold_signals(Arena *parent) {
  Arena *scope = arena_new(parent);
  sigset_t *outer = NEW(scope, sigset_t);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, outer);
  arena_defer(scope, restore_signals, outer);
  return scope;
}

static const char *temporary_name(Arena *arena, const OutputFile *file) {
  return format_text(arena, "%s/.nnferry-%ld-%zx.tmp", folder_of(arena, file->destination), (long)getpid(),
                     (size_t)(uintptr_t)file);
}

// ---- Opening

static void close_stream(void *stream) { fclose(stream); }

// For a file system without O_TMPFILE, such as NFS.
static int open_and_unlink(const OutputFile *file) {
  Arena *held = hold_signals(file->arena);
  const char *path = temporary_name(held, file);
  int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_PERMISSIONS);
  if (descriptor < 0) fail_to_write(file);
  unlink(path);
  arena_free(held);
  return descriptor;
}

static OutputFile *open_nameless(Arena *arena, const char *path, const char *destination, const char *member) {
  OutputFile *file = arena_copy(arena, &(OutputFile){arena, path, destination, member}, sizeof *file);
  char *buffer = arena_buffer(arena, WRITE_BUFFER_SIZE);
  int descriptor = open(folder_of(arena, destination), O_RDWR | O_TMPFILE | O_CLOEXEC, FILE_PERMISSIONS);
  if (descriptor < 0) descriptor = open_and_unlink(file);
  file->stream = fdopen(descriptor, "wb");
  if (!file->stream) {
    close(descriptor);
    fail_as(FAILURE_MEMORY, "out of memory");
  }
  arena_defer(arena, close_stream, file->stream);
  setvbuf(file->stream, buffer, _IOFBF, WRITE_BUFFER_SIZE);
  return file;
}

static const char *with_links_followed(Arena *arena, const char *path) {
  require(*path, "the output's name is empty");
  require(!text_equals(path, "-"), "the output must be a file; it cannot go to standard output");
  const char *folder = folder_of(arena, path);
  require(path_exists(folder), "cannot write '%s': there is no folder '%s'", path, folder);
  const char *linked = real_path(arena, path);
  return linked ? linked : path;
}

OutputFile *output_open(Arena *arena, const char *path) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  require(exists ? !S_ISDIR(old.st_mode) : !*path || *file_name(path),
          "cannot write '%s': that names a folder, but the output is one file", path);
  require(!exists || S_ISREG(old.st_mode), "cannot write '%s': it exists and is not a regular file", path);
  return open_nameless(arena, path, with_links_followed(arena, path), NULL);
}

OutputFile *output_open_companion(Arena *arena, OutputFile *main, const char *path) {
  return main->companion = output_open(arena, path);
}

static bool is_listed(const char *name, const char *const *names) {
  while (*names && !text_equals(*names, name)) names++;
  return *names;
}

static void require_replaceable(Arena *arena, const char *path, const char *const *entries) {
  if (!path_exists(path)) return;
  require(is_folder(path), "cannot write '%s': it is a file, but the output is a folder", path);
  require(!is_same_file(path, "."), "cannot write '%s': the working folder cannot be replaced; name one inside it",
          path);
  Texts found = list_folder(arena, path);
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
  require_replaceable(arena, path, entries);
  return open_nameless(arena, path, with_links_followed(arena, path), entries[0]);
}

OutputFile *output_open_member(Arena *arena, OutputFile *main, const char *relative_path) {
  const char *path = format_text(arena, "%s/%s", main->path, relative_path);
  OutputFile *file = open_nameless(arena, path, main->destination, format_text(arena, "%s", relative_path));
  file->companion = main->companion;
  return main->companion = file;
}

// ---- Writing

OutputFile *output_companion(const OutputFile *file) { return file->companion; }
const char *output_path(const OutputFile *file) { return file->path; }
const char *output_name(const OutputFile *file) { return file->member ? file->member : file_name(file->path); }
size_t output_size(const OutputFile *file) { return file->size; }

void output_write(OutputFile *file, const void *data, size_t size) {
  if (size && fwrite(data, 1, size, file->stream) != size) fail_to_write(file);
  file->size += size;
}

void output_finish(OutputFile *file) {
  for (; file; file = file->companion) {
    if (fflush(file->stream) != 0) fail_to_write(file);
  }
}

Slice output_contents(Arena *arena, OutputFile *file) {
  output_finish(file);
  return descriptor_map(arena, fileno(file->stream), file->path);
}

// ---- Committing

// Links are removed, never followed. Unlike nftw(), this needs no memory, the lack of which may be why it is called.
static void remove_tree(int parent, const char *name) {
  int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  _Alignas(struct dirent64) char entries[sizeof(struct dirent64)];
  for (ssize_t size = 0; folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
      const char *inner = at + offsetof(struct dirent64, d_name);
      if (!text_equals(inner, ".") && !text_equals(inner, "..")) remove_tree(folder, inner);
    }
  }
  if (folder >= 0) close(folder);
  unlinkat(parent, name, folder >= 0 ? AT_REMOVEDIR : 0);
}

static void unstage(void *output) {
  const OutputFile *file = output;
  if (file->staged) remove_tree(AT_FDCWD, file->staged);
}

static void copy_to(Arena *arena, OutputFile *file, const char *path) {
  Slice bytes = output_contents(arena, file);
  FILE *copy = fopen(path, "wbxe");
  if (!copy) fail_to_write(file);
  bool is_written = !bytes.size || fwrite(bytes.data, 1, bytes.size, copy) == bytes.size;
  if (fclose(copy) != 0 || !is_written) fail_to_write(file);
}

static void give_name(Arena *arena, OutputFile *file, const char *path) {
  const char *nameless = format_text(arena, "/proc/self/fd/%d", fileno(file->stream));
  if (linkat(AT_FDCWD, nameless, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0) copy_to(arena, file, path);
}

static void fill_folder(Arena *arena, OutputFile *main) {
  for (OutputFile *file = main; file; file = file->companion) {
    char *path = format_text(arena, "%s/%s", main->staged, file->member);
    for (char *slash = path + strlen(main->staged); slash; slash = strchr(slash + 1, '/')) {
      *slash = 0;
      if (mkdir(path, ALL_PERMISSIONS) != 0 && errno != EEXIST) fail_to_write(file);
      *slash = '/';
    }
    give_name(arena, file, path);
  }
}

// Puts the file, or its whole folder, beside the destination.
static void stage(Arena *arena, OutputFile *file) {
  file->staged = temporary_name(arena, file);
  arena_defer(arena, unstage, file);
  if (file->member) {
    fill_folder(arena, file);
  } else {
    give_name(arena, file, file->staged);
  }
  struct stat old;
  if (stat(file->destination, &old) == 0) chmod(file->staged, old.st_mode & ALL_PERMISSIONS);
}

// A folder cannot be renamed onto one that has files, so the old one steps aside first.
static void replace_folder(Arena *arena, const OutputFile *file) {
  const char *old = format_text(arena, "%s.old", file->staged);
  if (rename(file->destination, old) != 0) fail_to_write(file);
  if (rename(file->staged, file->destination) != 0) {
    int error = errno;
    rename(old, file->destination);
    errno = error;
    fail_to_write(file);
  }
  remove_tree(AT_FDCWD, old);
}

static void replace(Arena *arena, OutputFile *file) {
  if (file->member && is_folder(file->destination)) {
    replace_folder(arena, file);
  } else if (rename(file->staged, file->destination) != 0) {
    fail_to_write(file);
  }
  file->staged = NULL;
}

// Whatever needs room on the disk comes before anything is replaced.
void output_commit(OutputFile *file) {
  output_finish(file);
  Arena *held = hold_signals(file->arena);
  OutputFile *side_file = file->member ? NULL : file->companion;
  stage(held, file);
  if (side_file) {
    stage(held, side_file);
    replace(held, side_file);
  }
  replace(held, file);
  arena_free(held);
}
