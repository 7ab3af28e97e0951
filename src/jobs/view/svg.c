// A view as a picture. It has the elements and the classes that page/stage.js makes, with every box closed.
#include "base/escape.h"
#include "base/numbers.h"
#include "jobs/view/view.h"

enum { MARGIN = 24, CAPTION_HEIGHT = 28, COLUMN_GAP = 56, LONGEST_NAME = 32 };

typedef struct {
  const View *view;
  Buffer *text;
  const Drawing *drawing;
  int *row_tops; // and the top of the row after the last
} Picture;

static void put_label(Buffer *text, const char *style, int x, int y, const char *label) {
  if (!*label) return;
  buffer_print(text, "<text class=\"%s\" x=\"%d\" y=\"%d\">", style, x, y);
  append_escaped(text, slice_of_text(label), ESCAPE_XML);
  buffer_print(text, "</text>");
}

static void put_box(const Picture *picture, int index, const Mark *mark) {
  const Box *box = &picture->drawing->boxes.at[index];
  const Slot *slot = &picture->drawing->layout.slots.at[index];
  Buffer *text = picture->text;
  bool is_round = text_equals(box->style, "port") || text_equals(box->style, "terminal");
  buffer_print(text, "<g class=\"box %s", box->style);
  if (mark) buffer_print(text, mark->text ? " heat-%d" : " cold", mark->heat);
  buffer_print(text, "\" transform=\"translate(%d %d)\"><rect x=\"%d\" width=\"%d\" height=\"%d\" rx=\"%d\"/>", slot->x,
               picture->row_tops[slot->row], -box->width / 2, box->width, box->height, is_round ? box->height / 2 : 6);
  put_label(text, "title", 0, 17, box->title);
  put_label(text, "subtitle", 0, 30, box->subtitle);
  if (mark && mark->text) put_label(text, "mark", 8, -4, mark->text);
  buffer_print(text, "</g>\n");
}

// Where a line that heads for `x` meets the box.
static int meeting_point(const Picture *picture, int index, int x) {
  int centre = picture->drawing->layout.slots.at[index].x;
  int reach = picture->drawing->boxes.at[index].width / 2 - 14;
  return centre + (int)clamp64((x - centre) / 4, -reach, reach);
}

// From the bottom of a row to the top of a later one.
static void put_curve(const Picture *picture, int row, int x, int next_row, int next_x) {
  int top = picture->row_tops[row + 1] - ROW_GAP;
  int bottom = picture->row_tops[next_row];
  buffer_print(picture->text, "V%dC%d %d %d %d %d %d", top, x, (top + bottom) / 2, next_x, (top + bottom) / 2 - 4,
               next_x, bottom);
}

static void put_link(const Picture *picture, int index) {
  const Slot *slots = picture->drawing->layout.slots.at;
  const Route *route = &picture->drawing->layout.routes.at[index];
  Buffer *text = picture->text;
  int first_row = slots[route->from].row;
  int start_x = slots[route->from].x;
  int start_y = picture->row_tops[first_row] + picture->drawing->boxes.at[route->from].height;
  buffer_print(text, "<g class=\"link\"><path d=\"M%d %d", start_x, start_y);
  for (int i = 0, x = start_x; i < route->length; x = route->trunk[i++]) {
    if (route->trunk[i] != x || i + 1 == route->length)
      put_curve(picture, first_row + i, x, first_row + i + 1, route->trunk[i]);
  }
  for (int i = 0; i < route->to.count; i++) {
    int row = slots[route->to.at[i]].row;
    int passed = (int)min64(row - first_row - 1, route->length);
    int x = passed ? route->trunk[passed - 1] : start_x;
    buffer_print(text, "M%d %d", x, passed ? picture->row_tops[first_row + passed] : start_y);
    put_curve(picture, first_row + passed, x, row, meeting_point(picture, route->to.at[i], x));
    buffer_print(text, "m-3 -5l3 5l3 -5");
  }
  buffer_print(text, "\"/>");
  const Link *link = &picture->drawing->links.at[index];
  put_label(text, link->label_x < 0 ? "label left" : "label", start_x + link->label_x, start_y + link->label_y,
            link->label);
  buffer_print(text, "</g>\n");
}

// Returns its height.
static int put_drawing(const View *view, Buffer *text, const Drawing *drawing) {
  const Layout *layout = &drawing->layout;
  Picture picture = {view, text, drawing, NEW_ARRAY(view->arena, int, layout->row_count + 1)};
  for (int i = 0; i < drawing->boxes.count; i++) {
    int *height = &picture.row_tops[layout->slots.at[i].row + 1];
    *height = (int)max64(*height, drawing->boxes.at[i].height);
  }
  for (int row = 0; row < layout->row_count; row++) picture.row_tops[row + 1] += picture.row_tops[row] + ROW_GAP;
  const Mark *marks = view->shown ? mark_boxes(view->arena, view->shown, drawing) : NULL;
  for (int i = 0; i < drawing->links.count; i++) put_link(&picture, i);
  for (int i = 0; i < drawing->boxes.count; i++) put_box(&picture, i, marks ? &marks[i] : NULL);
  return (int)max64(0, picture.row_tops[layout->row_count] - ROW_GAP);
}

typedef struct {
  const Drawing *drawing;
  const char *caption;
} Column;

// The graphs inside branches, loops and calls stand in columns beside the main one.
void write_svg(const View *view, Buffer *text) {
  Arena *arena = view->arena;
  Drawings drawings = {arena};
  LIST(Column) columns = {0};
  APPEND(arena, columns,
         (Column){draw_sheet(&drawings, view->outline->entries.at[0], view->options->groups_scopes), ""});
  Buffer body = {.arena = arena};
  int left = MARGIN;
  int height = 0;
  for (int i = 0; i < columns.count; i++) {
    Column column = columns.at[i];
    int top = MARGIN + (i ? CAPTION_HEIGHT : 0);
    buffer_print(&body, "<g transform=\"translate(%d %d)\">\n", left, top);
    put_label(&body, "caption", 0, -CAPTION_HEIGHT / 2, column.caption);
    height = (int)max64(height, top + put_drawing(view, &body, column.drawing));
    buffer_print(&body, "</g>\n");
    left += (int)max64(column.drawing->layout.width, 6 * (int64_t)strlen(column.caption)) + COLUMN_GAP;
    for (const Box *box = column.drawing->boxes.at; box < column.drawing->boxes.at + column.drawing->boxes.count;
         box++) {
      for (int j = 0; box->layer && j < box->panes.count; j++) {
        const char *caption = format_text(arena, "%s %s %s", box->title,
                                          text_ending(arena, box->layer->name, LONGEST_NAME), box->panes.at[j]->name);
        APPEND(arena, columns, (Column){box->panes.at[j], caption});
      }
    }
  }
  int width = left - COLUMN_GAP + MARGIN;
  height += MARGIN;
  buffer_print(
      text,
      "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"graph\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n<title>",
      width, height, width, height);
  append_escaped(text, slice_of_text(view->name), ESCAPE_XML);
  buffer_print(text, "</title>\n<style>\n%s</style>\n%s</svg>\n", view_graph_css, buffer_text(&body));
}
