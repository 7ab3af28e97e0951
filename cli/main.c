#include "command.h"
#include "progress.h"
#include "signals.h"
#include "terminal.h"

int main(int count, char **arguments) {
  static Command command; // its lists last as long as the process
  static char error_buffer[BUFSIZ];
  setvbuf(stderr, error_buffer, _IOLBF, sizeof error_buffer); // a message is put together character by character
  command_parse(&command, count, arguments);
  signals_begin();
  progress_begin();
  command.act(&command);
  finish(EXIT_DONE);
}
