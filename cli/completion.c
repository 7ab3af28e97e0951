// nnferry completion
#include <string.h>

#include "grammar.h"
#include "terminal.h"

// For the inside of single quotes. Brackets and colons mean something to zsh there.
static void put_description(const char *text) {
  for (; *text; text++) {
    if (*text == '\'') {
      fputs("'\\''", stdout);
    } else if (!strchr("[]:", *text)) {
      putchar(*text);
    }
  }
}

static void complete_bash(void) {
  printf(
      "_nnferry() {\n  local word=${COMP_WORDS[COMP_CWORD]} words=\n  if ((COMP_CWORD == 1)); then\n    words='--help --version");
  for (const Verb *verb = verbs; verb->name; verb++) printf(" %s", verb->name);
  puts("'\n  elif [[ $word == -* ]]; then\n    case ${COMP_WORDS[1]} in");
  for (const Verb *verb = verbs; verb->name; verb++) {
    printf("      %s) words='--help", verb->name);
    for (const Option *option = options; option->name; option++) {
      if (option->verbs & verb->bit) printf(" --%s", option->name);
    }
    puts("' ;;");
  }
  puts("    esac\n  else\n    case ${COMP_WORDS[COMP_CWORD - 1]} in");
  for (const Option *option = options; option->name; option++) {
    if (choices_of(option)) printf("      --%s) words='%s' ;;\n", option->name, choices_of(option));
  }
  puts(
      "    esac\n  fi\n  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\ncomplete -o default -F _nnferry nnferry");
}

static void put_zsh_option(const Option *option) {
  printf(" \\\n    '*--%s[", option->name);
  put_description(option->help);
  putchar(']');
  if (choices_of(option)) {
    printf(":%s:(%s)", option->name, choices_of(option));
  } else if (option->value) {
    printf(":%s:%s", option->name, takes_path(option) ? "_files" : " ");
  }
  putchar('\'');
}

static void complete_zsh(void) {
  puts("#compdef nnferry\nlocal -a commands=(");
  for (const Verb *verb = verbs; verb->name; verb++) {
    printf("  '%s:", verb->name);
    put_description(verb->summary);
    puts("'");
  }
  puts(
      ")\nif ((CURRENT == 2)); then\n  _describe command commands\n  return\nfi\nshift words\n((CURRENT--))\ncase $words[1] in");
  for (const Verb *verb = verbs; verb->name; verb++) {
    printf("  %s) _arguments '*:file:_files'", verb->name);
    for (const Option *option = options; option->name; option++) {
      if (option->verbs & verb->bit) put_zsh_option(option);
    }
    puts(" ;;");
  }
  puts("esac");
}

static void complete_fish(void) {
  for (const Verb *verb = verbs; verb->name; verb++) {
    printf("complete -c nnferry -n __fish_use_subcommand -f -a %s -d '", verb->name);
    put_description(verb->summary);
    puts("'");
    for (const Option *option = options; option->name; option++) {
      if (!(option->verbs & verb->bit)) continue;
      printf("complete -c nnferry -n '__fish_seen_subcommand_from %s' -l %s", verb->name, option->name);
      if (option->value) printf(takes_path(option) ? " -r" : " -x");
      if (choices_of(option)) printf(" -a '%s'", choices_of(option));
      printf(" -d '");
      put_description(option->help);
      puts("'");
    }
  }
}

void completion(const Command *command) {
  static const struct {
    const char *name;
    void (*complete)(void);
  } shells[] = {{"bash", complete_bash}, {"zsh", complete_zsh}, {"fish", complete_fish}};
  for (int i = 0; i < COUNT_OF(shells); i++) {
    if (strcmp(shells[i].name, command->operands.at[0]) != 0) continue;
    shells[i].complete();
    return;
  }
  exit_with(EXIT_USAGE, "there is no completion for '%s'; the shells are bash, zsh and fish", command->operands.at[0]);
}
