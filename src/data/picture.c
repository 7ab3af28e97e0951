#include "data/picture.h"

#include <errno.h>
#include <stdio.h> // jpeglib.h needs it first

#include <jerror.h>
#include <jpeglib.h>
#include <png.h>

#include "base/limits.h"
#include "data/orientation.h"

static bool is_png(Slice file) { return slice_starts_with(file, "\x89PNG"); }
static bool is_jpeg(Slice file) { return slice_starts_with(file, "\xFF\xD8\xFF"); }
bool is_picture(Slice file) { return is_png(file) || is_jpeg(file); }

static Picture picture_new(Arena *arena, uint32_t height, uint32_t width, bool is_grey) {
  uint64_t count = (uint64_t)height * width;
  require(count <= MAX_PICTURE_PIXELS, "a picture of %u x %u pixels is past the limit of %d pixels", width, height,
          MAX_PICTURE_PIXELS);
  return (Picture){height, width, is_grey, arena_buffer(arena, count * PIXEL_SIZE)};
}

// ---- PNG

static void release_png(void *image) { png_image_free(image); }

static void check_png(const png_image *image, int succeeded) {
  if (!succeeded && errno == ENOMEM) fail_as(FAILURE_MEMORY, "out of memory");
  require(succeeded, "the PNG file is truncated or damaged: %s", image->message);
}

static Picture decode_png(Arena *arena, Slice file) {
  png_image *image = NEW(arena, png_image);
  image->version = PNG_IMAGE_VERSION;
  arena_defer(arena, release_png, image);
  errno = 0;
  check_png(image, png_image_begin_read_from_memory(image, file.data, file.size));
  Picture picture = picture_new(arena, image->height, image->width, !(image->format & PNG_FORMAT_FLAG_COLOR));
  image->format = PNG_FORMAT_RGBA;
  image->flags |= PNG_IMAGE_FLAG_16BIT_sRGB; // or libpng takes 16-bit samples for linear light, and brightens them
  check_png(image, png_image_finish_read(image, NULL, picture.pixels, 0, NULL));
  return picture;
}

// ---- JPEG

static void release_jpeg(void *decoder) { jpeg_destroy_decompress(decoder); }

// libjpeg asks that this leave by longjmp.
static void fail_on_jpeg_error(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  fail_as(decoder->err->msg_code == JERR_OUT_OF_MEMORY ? FAILURE_MEMORY : FAILURE_MODEL,
          "the JPEG file cannot be decoded: %s", message);
}

// After most warnings libjpeg would invent the pixels that it could not read.
static void fail_on_jpeg_damage(j_common_ptr decoder, int level) {
  bool is_harmless = decoder->err->msg_code == JWRN_EXTRANEOUS_DATA || decoder->err->msg_code == JWRN_JFIF_MAJOR;
  if (level < 0 && !is_harmless) fail_on_jpeg_error(decoder);
}

// Each scan may take a few bytes, and a pass over the whole picture.
static void limit_scans(j_common_ptr decoder) {
  require(((j_decompress_ptr)decoder)->input_scan_number <= MAX_JPEG_SCANS, "the JPEG file has more than %d scans",
          MAX_JPEG_SCANS);
}

// Without a colour profile. The inks are stored inverted, as Adobe's programs began to: 255 is none.
static void inks_to_colours(const Picture *picture) {
  enum { BLACK = ALPHA };
  uint8_t *end = picture->pixels + picture->height * picture->width * PIXEL_SIZE;
  for (uint8_t *pixel = picture->pixels; pixel < end; pixel += PIXEL_SIZE) {
    for (int channel = RED; channel <= BLUE; channel++)
      pixel[channel] = (uint8_t)((pixel[channel] * pixel[BLACK] + UINT8_MAX / 2) / UINT8_MAX);
    pixel[ALPHA] = UINT8_MAX;
  }
}

static Slice exif_of(const struct jpeg_decompress_struct *decoder) {
  static const char opening[] = "Exif\0";
  for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker; marker = marker->next) {
    if (marker->data_length >= sizeof opening && !memcmp(marker->data, opening, sizeof opening))
      return (Slice){(const char *)marker->data + sizeof opening, marker->data_length - sizeof opening};
  }
  return (Slice){0};
}

static Picture decode_jpeg(Arena *arena, Slice file) {
  struct jpeg_decompress_struct *decoder = NEW(arena, struct jpeg_decompress_struct);
  decoder->err = jpeg_std_error(NEW(arena, struct jpeg_error_mgr));
  decoder->err->error_exit = fail_on_jpeg_error;
  decoder->err->emit_message = fail_on_jpeg_damage;
  arena_defer(arena, release_jpeg, decoder);
  jpeg_create_decompress(decoder);
  jpeg_mem_src(decoder, (const unsigned char *)file.data, file.size);
  decoder->progress = NEW(arena, struct jpeg_progress_mgr);
  decoder->progress->progress_monitor = limit_scans;
  jpeg_save_markers(decoder, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(decoder, TRUE);

  bool is_grey = decoder->out_color_space == JCS_GRAYSCALE;
  Picture picture = picture_new(arena, decoder->image_height, decoder->image_width, is_grey);
  bool has_inks = decoder->out_color_space == JCS_CMYK;
  if (!has_inks) decoder->out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(decoder);
  while (decoder->output_scanline < picture.height) {
    JSAMPROW row = picture.pixels + decoder->output_scanline * picture.width * PIXEL_SIZE;
    jpeg_read_scanlines(decoder, &row, 1);
  }
  if (has_inks) inks_to_colours(&picture);
  return picture_upright(arena, picture, exif_of(decoder));
}

Picture picture_decode(Arena *arena, Slice file) {
  return is_png(file) ? decode_png(arena, file) : decode_jpeg(arena, file);
}
