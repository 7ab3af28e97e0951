#include <errno.h>
#include <string.h>

#include "command.h"
#include "progress.h"
#include "terminal.h"

int main(int count, char **arguments) {
  static Command command; // its lists last as long as the process
  command_parse(&command, count, arguments);
  progress_begin();
  command.act(&command);
  if (fflush(stdout) != 0 || ferror(stdout)) exit_with(EXIT_FAILED, "cannot write the results: %s", strerror(errno));
  return EXIT_DONE;
}
